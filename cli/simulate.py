"""asdl simulate"""

from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, Command

_COUNT = click.IntRange(0, 10_000)


@click.command(cls=Command)
@click.option("--out", type=PATH, default="data/simulated", help="A new or empty folder.")
@click.option(
    "--array",
    type=PATH,
    help="A manifest whose array, field of view, frame rate and views to use instead of the "
    "built-in studio's. It needs no recordings.",
)
@click.option("--speech", type=PATH, help="Real speech: a subfolder of WAV or FLAC files a talker.")
@click.option("--train", type=click.IntRange(1, 10_000), default=14, help="Training recordings.")
@click.option("--val", type=_COUNT, default=2, help="Validation recordings.")
@click.option("--test", type=_COUNT, default=4, help="Test recordings, of unheard talkers.")
@click.option("--seconds", type=click.FloatRange(2, 300), default=12.0, help="Of each recording.")
@click.option("--sample-rate", type=click.IntRange(8000, 192_000), default=48000)
@click.option("--rt60", type=click.FloatRange(0.15, 1), default=0.3, help="In seconds.")
@click.option(
    "--distance",
    type=click.FloatRange(0.2, 10),
    nargs=2,
    default=(3.0, 4.0),
    metavar="NEAR FAR",
    help="Of the talkers, in metres.",
)
@click.option("--seed", type=click.IntRange(0), default=0)
def simulate(out: Path, array: Path | None, **options: Any) -> None:
    """Make a labelled corpus in a simulated room."""
    from asdl.pipeline.manifest import Rig
    from asdl.pipeline.simulation import conversation
    from asdl.pipeline.simulation.studio import STUDIO
    from asdl.pipeline.workers import Workers, allocated_cores
    from asdl.pipeline.yamlfile import read_yaml

    scenario = conversation.Scenario(read_yaml(array, Rig) if array else STUDIO, **options)
    conversation.simulate(scenario, out, Workers(allocated_cores()))
