"""Score a finished run on a store's test recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models import inference, scoring
from asdl.models.checkpoint import Checkpoint
from asdl.models.registry import find_device
from asdl.models.runs import Run
from asdl.pipeline.selection import snr_name
from asdl.pipeline.store.reader import Store, open_store


def labelled(store: Store, *splits: str) -> list[str]:
    return [entry.id for entry in store.recordings if entry.split in splits and entry.labels]


def _check_suits(run: Run, checkpoint: Checkpoint, store: Store, tests: Sequence[str]) -> None:
    checkpoint.check_suits(store.settings, store.catalog.subsets, store.catalog.views, store.root)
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
) -> list[scoring.Outcome]:
    tests = labelled(store, "test")
    _check_suits(run, checkpoint, store, tests)
    clips = inference.clips_for(checkpoint, store, tests, [snr])
    return inference.outcomes(checkpoint.network(device), checkpoint, store, clips)


def evaluate(
    folder: Path,
    *,
    store: Path | None = None,
    snr: str | None = None,
    tolerance: str = "2",
    device: str | None = None,
) -> dict[str, Any]:
    """By default on the run's own store, at the cleanest SNR that it trained on."""
    run = Run.open(folder)
    checkpoint, snr = run.trained(), snr_name(snr or run.spec.snrs[0])
    tolerance_deg = checkpoint.image.tolerance_deg(tolerance)
    if store is None and not run.store.is_dir():
        raise AsdlError(f"{folder} was trained on {run.store}, which has gone. Give --store.")
    found = test_outcomes(run, checkpoint, open_store(store or run.store), snr, find_device(device))
    about = {
        "model": run.spec.model,
        "feature": run.spec.feature,
        "mics": run.spec.mics,
        "snr": snr,
    }
    return about | scoring.score(found, tolerance_deg, checkpoint.image)
