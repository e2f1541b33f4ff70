"""asdl eval"""

from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, Command, device_option, json_option, print_json


@click.command("eval", cls=Command)
@click.option("--run", type=PATH, required=True, help="A folder that asdl-train made.")
@click.option("--store", type=PATH, show_default="the run's", help="Where the test recordings are.")
@click.option("--snr", show_default="the cleanest trained on")
@click.option("--tolerance", default="2", help="In degrees, or in pixels as 89px.")
@device_option
@json_option
def evaluate(run: Path, as_json: bool, **options: Any) -> None:
    """Score a run on the test recordings."""
    from asdl.models import evaluation, scoring

    scores = evaluation.evaluate(run, **options)
    if as_json:
        print_json(scores)
    else:
        about = ", ".join(f"{name} {scores[name]}" for name in ("model", "feature", "mics", "snr"))
        click.echo(f"Test scores ({about}):\n{scoring.describe(scores)}")
