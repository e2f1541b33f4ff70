"""A run's folder: what was asked for, and the files that training leaves."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from asdl.features.errors import AsdlError
from asdl.features.plugins import spelling
from asdl.models.holdings import refuse_overlap
from asdl.models.locating.registry import ESTIMATORS
from asdl.models.runs import checkpoint
from asdl.pipeline.io import files
from asdl.pipeline.store import nodes, records
from asdl.pipeline.store.reader import Store, open_store
from asdl.pipeline.tasks import CORPUS_TASKS

if TYPE_CHECKING:
    from asdl.models.network import Model

SETTINGS, CHECKPOINT, SCORES = "settings.json", "checkpoint.pt", "scores.json"
HISTORY, LOSS_PLOT, POSITIONS_PLOT, FOLDS = "history.csv", "loss.png", "positions.png", "folds"
TENSORBOARD, EXTENSION = "tensorboard", "extension"
RESULTS = (HISTORY, LOSS_PLOT, POSITIONS_PLOT, SCORES)  # in the order of writing


@dataclass(frozen=True)
class Spec:
    """Everything that decides a run's weights."""

    feature: str
    mics: str
    snrs: list[str]
    model: str
    epochs: int
    rate: float
    folds: int
    seed: int
    data: str  # a digest of the recordings that it learns from
    crop: int | None = None  # label frames
    start: str | None = None  # a digest of the weights that it starts from, if not random ones
    keep_best: bool | None = None  # None, not False, which would change every earlier digest
    patience: int | None = None  # epochs
    extended_from: list[int] | None = None  # the epochs that were asked for before, oldest first

    @property
    def digest(self) -> str:
        """A digest of the fields that are set, so that a new optional one orphans no run."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return nodes.digest(given)

    @property
    def first_digest(self) -> str:
        """Before any extension. Checkpoints carry it, so they can be replaced one by one."""
        if not self.extended_from:
            return self.digest
        return replace(self, epochs=self.extended_from[0], extended_from=None).digest

    @property
    def checkpoints(self) -> list[Path]:
        """Within the run's folder: each fold's, and then the final fit's."""
        folds = [Path(FOLDS, str(n), CHECKPOINT) for n in range(1, self.folds + 1)]
        return [*folds, Path(CHECKPOINT)]

    @property
    def title(self) -> str:
        snrs = ",".join(self.snrs)
        return f"{self.feature}, microphones {self.mics}, SNR {snrs}, model {self.model}"

    def default_folder(self) -> Path:
        subset = f"{self.mics}mics" if self.mics.isdecimal() else "subset"
        name = re.sub(r"[^\w-]", "_", f"{self.feature[:40]}-{subset}-{self.model}")
        # The 2 keeps a study from taking up runs of format 1, whose networks learnt otherwise.
        return Path("runs") / f"{name}-{nodes.digest([self.digest, 2])[:6]}"


def data_digest(store: Store, recordings: Sequence[str], feature: str, mics: str) -> str:
    """It leaves out the talkers' names, which are not learnt, and format 4 if that adds nothing."""
    entries = [replace(store.entry(name), names=(), named_labels=None) for name in recordings]
    recipe = store.recipe
    if recipe.format == 4 and not any(entry.extra_fields for entry in entries):
        recipe = replace(recipe, format=3 if recipe.dtype == "uint8" else 2)
    audio = [store.audio_digest(name) for name in recordings]
    rig = [recipe.digest, store.subset(mics), store.catalog.views.model_dump()]
    rig += store.custom_kinds(store.planes(feature, mics))
    rig += CORPUS_TASKS[store.labelling.task].stored_events(store.catalog.events).values()
    return nodes.digest([rig, [entry.to_plain() for entry in entries], audio])


def _recipe(model: str) -> "Model":
    from asdl.models.networks.registry import find_model  # which an estimator's run does without

    return find_model(model)


def write_json(path: Path, value: Any) -> None:
    files.ensure(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode(), sync=True)


@dataclass(frozen=True)
class Run:
    folder: Path
    spec: Spec
    store: Path
    learnt_from: list[str]  # digests of the training audio, so that none is later tested on
    format: int = checkpoint.FORMAT
    chosen_on: list[str] = field(default_factory=list)  # likewise, of audio that chose an epoch

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / SETTINGS
        try:
            saved = json.loads(path.read_bytes())
            checkpoint.check_format(path, saved["format"])
            places = [folder / saved["store_from_here"], Path(saved["store"])]
            store = next((place for place in places if place.is_dir()), places[-1])
            spec, chosen_on = Spec(**saved["spec"]), saved.get("chosen_on", [])
            return cls(folder, spec, store, saved["learnt_from"], saved["format"], chosen_on)
        except AsdlError:
            raise
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise AsdlError(f"{folder} is not an asdl run: it has no valid {SETTINGS}.") from None

    def claim(self, *, overwrite: bool) -> Self:
        """Start this run's folder, or confirm that it already is this run's.

        A run that is continued keeps its format.
        """
        held, run = files.is_ours(self.folder, SETTINGS, "run"), self
        if held and overwrite:
            self.delete_results()
            for name in (EXTENSION, FOLDS, TENSORBOARD):
                shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / CHECKPOINT).unlink(missing_ok=True)
        elif held:
            old = Run.open(self.folder)
            if old.spec != self.spec:
                changes = records.differences(asdict(old.spec), asdict(self.spec))
                remedy = "Give another --out, or add --overwrite to replace it."
                longer = replace(old.spec, epochs=self.spec.epochs, extended_from=None)
                if self.spec == longer and self.spec.epochs > old.spec.epochs:
                    remedy += " To train it for longer, give --extend in place of --out."
                raise AsdlError(f"{self.folder} holds another run: {changes}. {remedy}")
            run = replace(self, format=old.format)
        run.write_settings()
        return run

    def write_settings(self) -> None:
        record = {
            "format": self.format,
            "spec": asdict(self.spec),
            "store": str(self.store),
            "store_from_here": os.path.relpath(self.store.resolve(), self.folder.resolve()),
            "learnt_from": self.learnt_from,
            "chosen_on": self.chosen_on,
        }
        write_json(self.folder / SETTINGS, record)

    def delete_results(self) -> None:
        for name in reversed(RESULTS):
            (self.folder / name).unlink(missing_ok=True)

    def check_still_ours(self) -> None:
        """Training calls this before each write, since some file systems have no locks."""
        now = Run.open(self.folder).spec
        if now != self.spec:
            raise AsdlError(
                f"Another command has replaced the run in {self.folder}, with {now.title}. "
                "Give each training its own --out."
            )

    def save(self, fit: checkpoint.Checkpoint, path: Path) -> None:
        self.check_still_ours()
        fit.save(path)

    def load(self, path: Path) -> checkpoint.Checkpoint:
        """One of this run's checkpoints, and no other run's."""
        found = checkpoint.Checkpoint.load(path)
        if found.run not in (None, self.spec.first_digest):
            raise AsdlError(
                f"{path} is from another run than {self.folder / SETTINGS} describes: "
                f"{found.feature}, model {found.model_name}. Train again with --overwrite."
            )
        return found

    def check_tests(self, store: Store, tests: Sequence[str]) -> None:
        """Refuse tests whose audio it has learnt, or whose overlap it cannot have learnt."""
        if self.spec.model not in ESTIMATORS and not _recipe(self.spec.model).takes_overlap:
            refuse_overlap(store, tests, f"the model {self.spec.model}")
        uses = dict.fromkeys(self.chosen_on, "chose its epoch on")
        uses |= dict.fromkeys(self.learnt_from, "learnt from")
        for name in tests:
            if use := uses.get(store.audio_digest(name)):
                raise AsdlError(
                    f"{store.root} tests on {name!r}, but {self.folder} {use} the same "
                    "audio. Keep each recording in one split, and train again."
                )

    def open_store(self) -> Store:
        if not self.store.is_dir():
            raise AsdlError(
                f"{self.folder} learnt from {self.store}, which has gone. Give --store."
            )
        return open_store(self.store)

    def finished(self, name: Path) -> checkpoint.Checkpoint:
        """One of `spec.checkpoints`."""
        path = self.folder / name
        found = self.load(path) if path.exists() else None
        if found is None or not found.is_finished(self.spec.epochs):
            raise AsdlError(f"{self.folder} has not finished. Run its asdl-train command again.")
        return found

    def trained(self, model: str | None = None) -> checkpoint.Checkpoint:
        """`model` may name one that differs from the run's only in when it stops."""
        found = self.finished(Path(CHECKPOINT))
        if model and (name := spelling(model)) != found.model_name:
            family = found.model_name not in ESTIMATORS and _recipe(found.model_name).family
            if not family or _recipe(name).family != family:
                raise AsdlError(f"{self.folder} is a run of {found.model_name}. Leave out --model.")
            found.model_name = name
        return found
