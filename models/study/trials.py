"""One trained model of a study, and what is known of it on disk."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models import runs, training
from asdl.models.evaluation import labelled, test_outcomes
from asdl.models.runs import Run, Spec
from asdl.models.tasks import task_in
from asdl.pipeline import files
from asdl.pipeline.progress import say
from asdl.pipeline.store import nodes
from asdl.pipeline.store.reader import Store

_FAILURE = "failure.txt"


@dataclass(frozen=True)
class Trial:
    """Its folder is named after all that decides its weights, so changed data gets a new one."""

    store: Store
    options: training.Options
    spec: Spec
    folder: Path

    @classmethod
    def of(cls, store: Store, options: training.Options, out: Path) -> "Trial":
        spec = training.settle(options, store, torch.device("cpu"))
        folder = out / spec.default_folder()
        return cls(store, replace(options, out=folder), spec, folder)

    @property
    def _tolerance_deg(self) -> float:
        return task_in(self.store).tolerance_deg(self.options.tolerance)

    def _scores(self) -> dict[str, Any] | None:
        """The run's own, if it has finished and was scored at this tolerance."""
        path = self.folder / runs.SCORES
        if not path.exists():
            return None
        found = _read(path)
        stale = "val" in found and found["val"]["tolerance_deg"] != self._tolerance_deg
        return None if stale else found

    def _result_path(self, snr: str) -> Path:
        names = labelled(self.store, "test")
        tests = runs.data_digest(self.store, names, self.spec.feature, self.spec.mics)
        return self.folder / f"test-{snr}-{nodes.digest([tests, self._tolerance_deg])[:6]}.json"

    def result(self, snr: str) -> dict[str, Any] | None:
        """The scores at a test SNR, and each group's `counts`."""
        path = self._result_path(snr)
        return _read(path) if path.exists() else None

    def validation_f1(self) -> float | None:
        return (scores["val"]["f1"] or 0.0) if (scores := self._scores()) else None

    def failure(self) -> str | None:
        path = self.folder / _FAILURE
        return path.read_text(encoding="utf-8") if path.exists() else None

    def is_done(self, test_snrs: Sequence[str]) -> bool:
        return bool(self._scores()) and all(self._result_path(snr).exists() for snr in test_snrs)

    def finish(self, test_snrs: Sequence[str], device: torch.device) -> None:
        """Do whatever is left. A failure is recorded, and does not stop the study."""
        (self.folder / _FAILURE).unlink(missing_ok=True)
        try:
            if not self._scores():
                training.train(self.options)
            run = Run.open(self.folder)
            checkpoint = run.trained()
            for snr in (snr for snr in test_snrs if not self._result_path(snr).exists()):
                outcomes = test_outcomes(run, checkpoint, self.store, snr, device)
                scores = checkpoint.task.score(outcomes, self.options.tolerance)
                counts: dict[str, Any] = {}
                for outcome in outcomes:
                    found = outcome.counts(self._tolerance_deg)
                    counts[outcome.group] = counts.get(outcome.group, 0) + found
                scores["counts"] = {group: found.tolist() for group, found in counts.items()}
                files.ensure(self._result_path(snr), json.dumps(scores).encode(), sync=True)
        except Exception as error:  # a user's own network may raise anything
            reason = str(error) if isinstance(error, AsdlError) else repr(error)
            say(f"Failed: {reason}")
            if not (self.folder / runs.SETTINGS).exists():
                Run(self.folder, self.spec, self.store.root, []).claim(overwrite=False)
            files.ensure(self.folder / _FAILURE, reason.encode())


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise AsdlError(f"{path} is damaged. Delete it, and run this again.") from None
