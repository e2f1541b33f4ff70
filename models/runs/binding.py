"""What a run that learnt one array is bound to, and how a store or manifest differs from that."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.features.sets import eigenvector
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.tasks.task import Task
from asdl.pipeline.corpus.selection import find_subset
from asdl.pipeline.store import records
from asdl.pipeline.store.plain_settings import plain_settings
from asdl.pipeline.store.reader import Store


def _bound(task: Task) -> dict[str, Any]:
    """Under the names that messages use."""
    views, classes = task.labelling.views, task.labelling.events.classes
    labels = {"classes": classes, "views": views.count, "image width": views.width}
    plain = plain_settings(task.settings, task.name, task.labelling.field_of_view_deg)
    plain.pop("fuma", None)  # which is AmbiX by the time that a network hears it
    return plain | labels


def differences(
    checkpoint: Checkpoint, task: Task, subsets: Mapping[str, Subset], mics: str
) -> str:
    trained, given = _bound(checkpoint.task), _bound(task)
    if trained == given:
        trained["subset"] = [mic + 1 for mic in checkpoint.subset]
        given["subset"] = [mic + 1 for mic in find_subset(mics, subsets, task.settings)]
        offsets, axes_deg = task.labelling.views.offsets, checkpoint.labelling.views.axes_deg
        if offsets and not np.allclose(offsets, axes_deg, atol=1):
            trained["offsets"], given["offsets"] = axes_deg, offsets
    return records.differences(trained, given)


def check_salsa(checkpoint: Checkpoint, store: Store) -> None:
    if checkpoint.planes != eigenvector.with_kind(checkpoint.planes, store.salsa_kind):
        whose = "today's" if eigenvector.KIND in checkpoint.custom_kinds else "asdl 0.2.0's"
        raise AsdlError(
            f"This run learnt {whose} definition of salsa, which {store.root} does not hold. "
            "Give the store that it learnt from, predict from audio, or train again."
        )
