"""asdl eval"""

from pathlib import Path
from typing import Any

import click

from asdl.cli import common
from asdl.cli.common import PATH

_FORMS = click.Choice(["polar", "cartesian"], case_sensitive=False)
_OF_A_RUN = ("store", "mics", "snr", "model", "device", "task", "tolerance")
_OF_FILES = ("task", "tolerance", "classes", "prediction_form", "truth_form")


@click.command("eval", cls=common.Command)
@click.option(
    "--run",
    type=PATH,
    help="A folder that asdl-train made. With --store alone, the shipped model is scored.",
)
@click.option("--store", type=PATH, show_default="the run's", help="Where the test recordings are.")
@click.option(
    "--mics", show_default="the run's", help="Another subset, for a model that suits any array."
)
@click.option("--snr", show_default="the cleanest trained on", help="One SNR: clean, 10 or fan:5.")
@common.variant_option
@common.device_option
@click.option("--predictions", type=PATH, help="Score this file, or for seld this folder, instead.")
@click.option("--truth", type=PATH, help="Its labels: a manifest, or a folder of the data set's.")
@common.task_option
@common.tolerance_option
@click.option(
    "--classes",
    type=click.IntRange(1, 1000),
    show_default="13",
    help="How many classes the seld files have.",
)
@click.option(
    "--prediction-form",
    type=_FORMS,
    show_default="cartesian",
    help="How seld predictions with six or seven columns give a direction.",
)
@click.option(
    "--truth-form",
    type=_FORMS,
    show_default="polar",
    help="How seld labels with six or seven columns give a direction.",
)
@common.json_option
def evaluate(
    run: Path | None, predictions: Path | None, truth: Path | None, as_json: bool, **options: Any
) -> None:
    """Score a run, or predictions in files, on the test recordings."""
    from asdl import models

    if (run or options["store"]) and not (predictions or truth):
        scores = models.evaluate(run, **_given(options, _OF_A_RUN))
        about = ", ".join(f"{name} {scores[name]}" for name in ("model", "feature", "mics", "snr"))
    elif predictions and truth and not run:
        scores = models.score_files(predictions, truth, **_given(options, _OF_FILES))
        about = str(predictions)
    else:
        raise click.UsageError("Give --run or --store; or --predictions and --truth.")
    if as_json:
        common.print_json(scores)
    else:
        click.echo(f"Test scores ({about}):\n{scores}")


def _given(options: dict[str, Any], usable: tuple[str, ...]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in usable:
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply here. Leave it out.")
    return given
