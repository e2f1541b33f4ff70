"""Score a finished run on a store's test recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models import inference
from asdl.models.checkpoint import Checkpoint
from asdl.models.registry import find_device
from asdl.models.runs import Run
from asdl.models.tasks import task_in
from asdl.pipeline.selection import snr_name
from asdl.pipeline.store.reader import Store, open_store


def labelled(store: Store, *splits: str) -> list[str]:
    return [entry.id for entry in store.recordings if entry.split in splits and entry.labels]


def _check_suits(run: Run, checkpoint: Checkpoint, store: Store, tests: Sequence[str]) -> None:
    checkpoint.check_store(store)
    if not tests:
        raise AsdlError(f"{store.root} has no labelled test recordings. Add some to the manifest.")
    learnt = set(run.learnt_from)
    for name in tests:
        if store.audio_digest(name) in learnt:
            raise AsdlError(
                f"{store.root} tests on {name!r}, but {run.folder} learnt from the same audio. "
                "Keep each recording in one split, and train again."
            )


def test_outcomes(
    run: Run, checkpoint: Checkpoint, store: Store, snr: str, device: torch.device
) -> list[Any]:
    tests = labelled(store, "test")
    _check_suits(run, checkpoint, store, tests)
    clips = inference.clips_for(checkpoint, store, tests, [snr])
    return inference.outcomes(checkpoint.network(device), checkpoint, store, clips)


def evaluate(
    folder: Path,
    *,
    store: Path | None = None,
    snr: str | None = None,
    tolerance: str | None = None,
    model: str | None = None,
    task: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """By default on the run's own store, at the cleanest SNR that it trained on."""
    run = Run.open(folder)
    checkpoint, snr = run.trained(model), snr_name(snr or run.spec.snrs[0])
    if task not in (None, checkpoint.settings.task):
        raise AsdlError(
            f"{folder} is a run of the task {checkpoint.settings.task}. Leave out --task."
        )
    opened = open_store(store) if store else run.open_store()
    found = test_outcomes(run, checkpoint, opened, snr, find_device(device))
    about = {"model": checkpoint.model_name, "feature": run.spec.feature, "mics": run.spec.mics}
    return about | {"snr": snr} | task_in(opened).score(found, tolerance)
