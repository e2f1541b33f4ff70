"""asdl simulate"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, Command, task_option

_COUNT = click.IntRange(0, 10_000)


@click.command(cls=Command)
@task_option
@click.option("--out", type=PATH, show_default="data/simulated or data/seld", help="A new folder.")
@click.option(
    "--array",
    type=PATH,
    help="A manifest whose array, field of view, frame rate and views to use instead of the "
    "built-in ones. It needs no recordings.",
)
@click.option("--speech", type=PATH, help="Real speech: a subfolder of WAV or FLAC files a talker.")
@click.option("--train", type=click.IntRange(1, 10_000), show_default="14; seld 80")
@click.option("--val", type=_COUNT, show_default="2; seld 8")
@click.option("--test", type=_COUNT, show_default="4; seld 24", help="Recordings of each split.")
@click.option("--seconds", type=click.FloatRange(2, 300), show_default="12; seld 30")
@click.option("--sample-rate", type=click.IntRange(8000, 192_000), show_default="48000; seld 24000")
@click.option("--rt60", type=click.FloatRange(0.15, 1), default=0.3, help="In seconds.")
@click.option(
    "--distance",
    type=click.FloatRange(0.2, 10),
    nargs=2,
    show_default="3 4; seld 1 2",
    metavar="NEAR FAR",
    help="Of the sources, in metres.",
)
@click.option("--seed", type=click.IntRange(0), default=0)
def simulate(task: str | None, out: Path | None, array: Path | None, **options: Any) -> None:
    """Make a labelled corpus in a simulated room."""
    from asdl.pipeline.manifest import Rig
    from asdl.pipeline.simulation import conversation, scenario, scenes
    from asdl.pipeline.workers import Workers, allocated_cores
    from asdl.pipeline.yamlfile import read_yaml

    given = {name: value for name, value in options.items() if value is not None}
    if array:
        given["rig"] = rig = read_yaml(array, Rig)
        if task not in (None, rig.task):
            raise click.UsageError(f"{array} is for the task {rig.task}. Add `task: {task}` to it.")
        task = rig.task
    kind, folder = (scenes, "seld") if task == "seld" else (conversation, "simulated")
    out, workers = out or Path("data", folder), Workers(allocated_cores())
    scenario.simulate(replace(kind.USUAL, **given), kind.renderers, out, workers)
