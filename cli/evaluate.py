"""asdl eval"""

from pathlib import Path
from typing import Any

import click

from asdl.cli import common
from asdl.cli.common import PATH

_FORMS = click.Choice(["polar", "cartesian"], case_sensitive=False)


@click.command("eval", cls=common.Command)
@click.option("--run", type=PATH, help="A folder that asdl-train made.")
@click.option("--store", type=PATH, show_default="the run's", help="Where the test recordings are.")
@click.option("--snr", show_default="the cleanest trained on")
@common.variant_option
@common.device_option
@click.option("--predictions", type=PATH, help="Score this file, or for seld this folder, instead.")
@click.option("--truth", type=PATH, help="Its labels: a manifest, or a folder of the data set's.")
@common.task_option
@common.tolerance_option
@click.option("--classes", type=click.IntRange(1, 1000), show_default="13", help="Of seld.")
@click.option("--prediction-form", type=_FORMS, show_default="cartesian", help="If of six columns.")
@click.option("--truth-form", type=_FORMS, show_default="polar", help="If of six columns.")
@common.json_option
def evaluate(
    run: Path | None, predictions: Path | None, truth: Path | None, as_json: bool, **options: Any
) -> None:
    """Score a run, or predictions in files, on the test recordings."""
    from asdl.models import scoring

    def only(*names: str) -> dict[str, Any]:
        for name in (
            name for name, value in options.items() if value and name not in (*names, "task")
        ):
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply here. Leave it out.")
        return {name: options[name] for name in names}

    about = str(predictions)
    if run and not (predictions or truth):
        from asdl.models import evaluation

        scores = evaluation.evaluate(
            run, **only("store", "snr", "model", "device", "task", "tolerance")
        )
        about = ", ".join(f"{name} {scores[name]}" for name in ("model", "feature", "mics", "snr"))
    elif run or not (predictions and truth):
        raise click.UsageError("Give either --run, or --predictions and --truth.")
    elif options["task"] == "seld":
        from asdl.models.seld.predictions import score_folder

        scores = score_folder(
            predictions, truth, **only("classes", "prediction_form", "truth_form")
        )
    elif predictions.is_dir():
        raise click.UsageError(f"{predictions} is a folder. Give a CSV file, or add --task seld.")
    else:
        from asdl.models.predictions import score_file

        scores = score_file(predictions, truth, **only("tolerance"))
    if as_json:
        common.print_json(scores)
    else:
        click.echo(f"Test scores ({about}):\n{scoring.describe(scores)}")
