"""The loss of a run, by epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def loss_curve(history: Sequence[dict[str, Any]], title: str, kept_epoch: int | None) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, label in (("loss", "training"), ("val_loss", "validation")):
        if name in history[0]:
            axes.semilogy(*np.array([(r["epoch"], r[name]) for r in history]).T, ".-", label=label)
    if kept_epoch:
        axes.axvline(kept_epoch, color="grey", linestyle=":", label=f"kept: epoch {kept_epoch}")
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure
