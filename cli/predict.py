"""asdl predict"""

from typing import Any

import click

from asdl.cli.common import PATH, SPLITS, Command, channels_option, device_option, variant_option


@click.command(cls=Command)
@click.argument("audio", type=PATH, nargs=-1)
@click.option("--run", type=PATH, required=True, help="A folder that asdl-train made.")
@channels_option
@click.option("--manifest", type=PATH, help="Predict its recordings instead of AUDIO.")
@click.option("--store", type=PATH, help="Predict from its cached features instead.")
@click.option("--split", type=click.Choice(SPLITS), help="Only these, of a manifest or store.")
@click.option("--snr", default="clean", help="Of the store.")
@click.option("--out", type=PATH, show_default="predictions.csv; for seld, the folder predictions")
@variant_option
@device_option
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions.")
def predict(**given: Any) -> None:
    """Apply a run to audio of any length."""
    from asdl.models import predicting

    options = predicting.Options(**given)
    if sum(map(bool, (options.audio, options.manifest, options.store))) != 1:
        raise click.UsageError("Give one of: audio files, --manifest and --store.")
    if (options.snr != "clean" and not options.store) or (options.split and options.audio):
        raise click.UsageError("--snr needs --store, and --split needs --store or --manifest.")
    if options.channels and not options.audio:
        raise click.UsageError("--channels is for audio files. A manifest has array.channels.")
    predicting.predict(options)
