"""A fit's history as a TensorBoard log."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from asdl.features.errors import AsdlError
from asdl.models.runs.run import TENSORBOARD

Row = dict[str, Any]


def wants_logs(folder: Path, *, asked: bool, overwrite: bool) -> bool:
    """A run that has logs keeps them up unasked, or they would lack its later epochs."""
    has_logs = not overwrite and any(folder.glob(f"**/{TENSORBOARD}/events.out.tfevents.*"))
    if (asked or has_logs) and not find_spec("tensorboard"):
        cause = "--tensorboard needs" if asked else f"{folder} has TensorBoard logs, which need"
        remedy = "leave out the option" if asked else f"delete its folders named {TENSORBOARD}"
        raise AsdlError(
            f"{cause} the package tensorboard. Run `pip install tensorboard`, or {remedy}."
        )
    return asked or has_logs


@contextmanager
def epoch_log(folder: Path | None, history: Sequence[Row]) -> Iterator[Callable[[Row], None]]:
    """Gives a function that logs one more epoch, which does nothing if there is no folder.

    The log is begun anew from the checkpoint's history, so a kill doubles no epoch and loses none.
    """
    if folder is None:
        yield lambda row: None
        return
    from torch.utils.tensorboard import SummaryWriter

    shutil.rmtree(folder, ignore_errors=True)
    # With purge_step, a TensorBoard that is running forgets what it read from the deleted file.
    writer: Any = SummaryWriter(str(folder.absolute()), purge_step=0)

    def add(row: Row) -> None:
        for name, value in row.items():
            if name != "epoch":
                writer.add_scalar(name, value, row["epoch"])
        writer.flush()

    with writer:
        for row in history:
            add(row)
        yield add
