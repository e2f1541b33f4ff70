"""asdl select"""

from typing import Any

import click

from asdl.cli import common
from asdl.cli.common import PATH


@click.command(cls=common.Command)
@click.option("--keep", type=int, required=True, metavar="K", help="How many microphones to keep.")
@click.option(
    "--store",
    type=PATH,
    show_default="the run's, or feats.zarr",
    help="A store with magphase planes of the whole array.",
)
@click.option(
    "--run", type=PATH, show_default="the shipped weights", help="A run of the model steered."
)
@click.option("--snr", show_default="the cleanest", help="One of the store's SNRs.")
@common.tolerance_option
@click.option(
    "--tries",
    type=int,
    show_default="as many as make an hour of audio, from 24 to 200",
    help="How many subsets of that size the network scores. If there are no more, it scores all.",
)
@click.option(
    "--out",
    type=PATH,
    default="pictures/select.png",
    help="A .png, .pdf or .svg, for F1 against count and the chosen layout.",
)
@common.device_option
@common.json_option
def select(as_json: bool, **options: Any) -> None:
    """Find the best K microphones of the array, with no retraining."""
    from asdl import models

    found = models.select(**options)
    if as_json:
        common.print_json(found)
    else:
        click.echo(found)
