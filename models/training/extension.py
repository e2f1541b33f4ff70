"""More epochs for a finished run.

They are trained and scored as a run of their own in a subfolder, and only then take the place of
the finished run's files. So wherever a kill falls, the run opens with the old model or the new.
"""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from asdl.features.errors import AsdlError
from asdl.models.runs import run as runs
from asdl.models.runs.run import Run, Spec
from asdl.models.training.choices import settle
from asdl.models.training.start import Start
from asdl.pipeline.corpus.selection import comma_text
from asdl.pipeline.io import files
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import differences


def extended_spec(
    run: Run, stores: Sequence[Store], device: torch.device, choices: dict[str, Any]
) -> Spec:
    """The run's own but for its epochs. `choices` are for `settle`, and may repeat the run's."""
    old, epochs = run.spec, choices["epochs"]
    if not old.epochs:
        raise AsdlError(
            f"{run.folder} is of {old.model}, which learns nothing. Leave out --extend."
        )
    if not epochs or epochs < old.epochs:
        raise AsdlError(
            f"{run.folder} is a run of {old.epochs} epochs. With --extend, give --epochs the new "
            f"total, such as {2 * old.epochs}."
        )
    if any(run.folder.glob("test-*.json")):
        raise AsdlError(
            f"{run.folder} is part of a study, whose results would no longer match it. Use --from."
        )
    own: dict[str, Any] = asdict(old) | {"snr": comma_text(old.snrs)}
    spec = settle(stores, device, **{name: given or own[name] for name, given in choices.items()})
    spec = replace(spec, epochs=old.epochs, start=old.start, extended_from=old.extended_from)
    if spec != old:
        raise AsdlError(
            f"--extend changes only the epochs of {run.folder}, but "
            f"{differences(asdict(old), asdict(spec))}. Give its own stores and options, or start "
            "a new run from it with --from."
        )
    if epochs == old.epochs:
        return old
    return replace(old, epochs=epochs, extended_from=[*(old.extended_from or ()), old.epochs])


def starts_of(run: Run) -> dict[Path, Start]:
    """Each fit goes on from its own checkpoint."""
    saved = {path: run.finished(path) for path in run.spec.checkpoints}
    return {path: Start(fit.weights, fit, is_extended=True) for path, fit in saved.items()}


def make_way(run: Run, spec: Spec, *, overwrite: bool) -> None:
    """Clear the subfolder, unless it holds this very extension."""
    folder = run.folder / runs.EXTENSION
    if (folder / runs.SETTINGS).exists() and not overwrite:
        begun = Run.open(folder).spec
        if begun == spec != run.spec:
            return
        if begun != run.spec:
            raise AsdlError(
                f"{run.folder} is part of the way to {begun.epochs} epochs. Give --epochs "
                f"{begun.epochs} to go on, or add --overwrite to drop the unfinished epochs."
            )
    shutil.rmtree(folder, ignore_errors=True)


def adopt(run: Run, extension: Run) -> None:
    """Put the finished extension in the run's place. It stays whole until all is copied."""

    def copy(path: Path) -> None:
        files.ensure(run.folder / path, (extension.folder / path).read_bytes(), sync=True)
        files.sweep((run.folder / path).parent)

    run.check_still_ours()
    run.delete_results()
    for path in run.spec.checkpoints:
        logs = path.parent / runs.TENSORBOARD
        shutil.rmtree(run.folder / logs, ignore_errors=True)
        copy(path)
        if (extension.folder / logs).exists():
            shutil.copytree(extension.folder / logs, run.folder / logs)
    replace(extension, folder=run.folder).write_settings()
    for name in runs.RESULTS:
        if (extension.folder / name).exists():
            copy(Path(name))
    shutil.rmtree(extension.folder)
