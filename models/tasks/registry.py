"""The tasks that a manifest can name."""

import inspect
import os
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.features.settings import Settings
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.seld.task import SeldTask
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.models.tasks.task import Task, Tolerance
from asdl.pipeline.corpus.labelling import Labelling
from asdl.pipeline.store.reader import Store

TASKS: dict[str, type[Task]] = {"speaker": SpeakerTask, "seld": SeldTask}


def task_of(settings: Settings, labelling: Labelling) -> Task:
    return TASKS[labelling.task](settings, labelling)


def task_in(store: Store) -> Task:
    return task_of(store.settings, store.labelling)


def score_files(
    predictions: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    *,
    task: str = "speaker",
    tolerance: Tolerance = None,
    classes: int | None = None,
    prediction_form: str | None = None,
    truth_form: str | None = None,
) -> Scores:
    """Score predictions in files against labels. It needs no store, run or torch.

    Parameters
    ----------
    predictions : path
        A CSV file as `predict` writes it, or as the paper's authors do. For seld, a folder with
        a DCASE file for each recording.
    truth : path
        A manifest, whose test recordings are scored, or a folder of the data set's own labels.
    task : {"speaker", "seld"}
    tolerance : float or str, optional
        For speaker: how far off a true positive may be, in degrees or as "89px". By default 2.
    classes : int, optional
        For seld: the count of classes. By default the manifest's, or 13.
    prediction_form, truth_form : {"polar", "cartesian"}, optional
        For seld: what a file of six columns holds. By default cartesian and polar.

    Returns
    -------
    Scores

    Examples
    --------
    >>> from asdl.models import predict
    >>> out = predict(run="runs/mine", manifest="data_manifest.yaml", out="to-score.csv")
    >>> score_files(out, "data_manifest.yaml", tolerance=5)["tolerance_deg"]
    5.0
    """
    if task not in TASKS:
        raise AsdlError(f"The task is {task!r}. Give {' or '.join(TASKS)}.")
    options = {
        "tolerance": tolerance,
        "classes": classes,
        "prediction_form": prediction_form,
        "truth_form": truth_form,
    }
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in inspect.signature(TASKS[task].score_files).parameters:
            option = name.replace("_", "-")
            raise AsdlError(f"--{option} does not apply to the task {task}. Leave it out.")
    return TASKS[task].score_files(Path(predictions), Path(truth), **given)
