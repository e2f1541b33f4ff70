"""asdl predict"""

from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, SPLITS, Command, array_options, device_option, variant_option


@click.command(cls=Command)
@click.argument("audio", type=PATH, nargs=-1)
@click.option(
    "--run", type=PATH, show_default="the shipped model", help="A folder that asdl-train made."
)
@array_options
@click.option("--manifest", type=PATH, help="Predict its recordings instead of AUDIO.")
@click.option("--store", type=PATH, help="Predict from its cached features instead.")
@click.option(
    "--split", type=click.Choice(SPLITS), help="Only these recordings of a manifest or store."
)
@click.option("--snr", default="clean", help="Which of the store's SNRs to read.")
@click.option(
    "--out",
    type=PATH,
    show_default="predictions.csv; for seld, the folder predictions",
    help="Where to write.",
)
@variant_option
@device_option
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions.")
def predict(audio: tuple[Path, ...], **options: Any) -> None:
    """Find when someone speaks and from where, in audio of any length."""
    from asdl import models

    models.predict(*audio, **options)
