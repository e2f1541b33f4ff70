"""asdl eval"""

from pathlib import Path
from typing import Any

import click

from asdl.cli.common import PATH, Command, device_option, json_option, print_json


@click.command("eval", cls=Command)
@click.option("--run", type=PATH, help="A folder that asdl-train made.")
@click.option("--store", type=PATH, show_default="the run's", help="Where the test recordings are.")
@click.option("--snr", show_default="the cleanest trained on")
@click.option("--predictions", type=PATH, help="Score this file instead of a run.")
@click.option("--truth", type=PATH, help="Its labels: a manifest, or TragicTalkers' GT folder.")
@click.option("--tolerance", default="2", help="In degrees, or in pixels as 89px.")
@device_option
@json_option
def evaluate(
    run: Path | None,
    predictions: Path | None,
    truth: Path | None,
    tolerance: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Score a run, or a file of predictions, on the test recordings."""
    from asdl.models import scoring

    if run and not (predictions or truth):
        from asdl.models import evaluation

        scores = evaluation.evaluate(run, tolerance=tolerance, **options)
        about = ", ".join(f"{name} {scores[name]}" for name in ("model", "feature", "mics", "snr"))
    elif predictions and truth and not (run or any(options.values())):
        from asdl.models.predictions import score_file

        scores, about = score_file(predictions, truth, tolerance), str(predictions)
    else:
        raise click.UsageError("Give either --run, or just --predictions and --truth.")
    if as_json:
        print_json(scores)
    else:
        click.echo(f"Test scores ({about}):\n{scoring.describe(scores)}")
