"""One trained model of a study, and what is known of it on disk."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models.inference.corpora import for_store
from asdl.models.inference.evaluation import predict_tests
from asdl.models.inference.predictor import Predictor
from asdl.models.runs import run as runs
from asdl.models.runs.run import Run, Spec
from asdl.models.study.plans import snr_in_path
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.models.tasks.task import Tolerance
from asdl.models.training.start import Start
from asdl.models.training.training import Options, planned_run, train_run
from asdl.pipeline.io import files
from asdl.pipeline.messages import log
from asdl.pipeline.store import nodes
from asdl.pipeline.store.reader import Store

_FAILURE = "failure.txt"


@dataclass(frozen=True)
class Trial:
    """Its folder is named after all that decides its weights, so changed data gets a new one."""

    store: Store
    spec: Spec
    start: Start | None
    folder: Path
    tolerance: Tolerance
    mics: str  # the subset that it is tested on

    @property
    def _task(self) -> SpeakerTask:
        return SpeakerTask.of_store(self.store, "A study")

    @property
    def _tolerance_deg(self) -> float:
        return self._task.tolerance_deg(self.tolerance)

    def _scores(self) -> dict[str, Any] | None:
        """The run's own, if it has finished and was scored at this tolerance."""
        path = self.folder / runs.SCORES
        if not path.exists():
            return None
        found = _read(path)
        stale = "val" in found and found["val"]["tolerance_deg"] != self._tolerance_deg
        return None if stale else found

    def _result_path(self, snr: str) -> Path:
        names = self.store.labelled("test")
        tests = runs.data_digest(self.store, names, self.spec.feature, self.mics)
        noises = self.store.noise_digests(names, [snr])
        digest = nodes.digest([tests, self._tolerance_deg, *noises])[:6]
        return self.folder / f"test-{snr_in_path(snr)}-{digest}.json"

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

    def refusal(self) -> str | None:
        """Why `finish` would stop before it trains."""
        if self._scores():
            return None
        options = Options(torch.device("cpu"), self.tolerance)
        try:
            planned_run([self.store], self.spec, self.start, self.folder, options)
        except AsdlError as error:
            return str(error)
        except Exception:  # a fault in a user's own network, which `finish` records as a failure
            return None
        return None

    def finish(self, test_snrs: Sequence[str], device: torch.device) -> None:
        """Do whatever is left. A failure is recorded, and does not stop the study."""
        (self.folder / _FAILURE).unlink(missing_ok=True)
        try:
            if not self._scores():
                options = Options(device, self.tolerance)
                train_run([self.store], self.spec, self.start, self.folder, options)
            for snr in test_snrs:
                if not self._result_path(snr).exists():
                    self._test(snr, device)
        except Exception as error:  # a user's own network may raise anything
            reason = str(error) if isinstance(error, AsdlError) else repr(error)
            log.info(f"Failed: {reason}")
            if not (self.folder / runs.SETTINGS).exists():
                Run(self.folder, self.spec, self.store.root, []).claim(overwrite=False)
            files.ensure(self.folder / _FAILURE, reason.encode())

    def _test(self, snr: str, device: torch.device) -> None:
        predictor = Predictor.named(self.folder, None, str(device))
        recordings = predict_tests(
            predictor, for_store(predictor, self.store, snr, self.mics), self.store, snr
        )
        counts: dict[str, Any] = {}
        for recording in recordings:
            found = self._task.counts(recording, self.tolerance)
            counts[recording.group] = counts.get(recording.group, 0) + found
        scores = self._task.score(recordings, self.tolerance)
        scores["counts"] = {group: found.tolist() for group, found in counts.items()}
        files.ensure(self._result_path(snr), json.dumps(scores).encode(), sync=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise AsdlError(f"{path} is damaged. Delete it, and run this again.") from None
