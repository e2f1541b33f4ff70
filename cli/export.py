"""asdl export"""

from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, SPLITS, Command, store_option


@click.command(cls=Command)
@store_option
@click.option("--out", type=PATH, required=True, help="A folder for the files.")
@click.option("--feature", default="gcc-ref", help="The feature set to export.")
@click.option("--mics", show_default="the whole array", help="One subset, such as 16.")
@click.option("--snr", default="clean", help="One SNR: clean, 10 or fan:5.")
@click.option(
    "--split",
    "splits",
    type=click.Choice(SPLITS),
    multiple=True,
    default=SPLITS,
    help="Export only these recordings. Train and val share one file.",
)
@click.option("--overwrite", is_flag=True, help="Replace files in that folder.")
def export(store: Path, out: Path, **options: Any) -> None:
    """Write one feature set as HDF5, for the code of the paper's authors."""
    from asdl import models

    models.export(store, out, **options)
