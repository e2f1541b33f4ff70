"""A run's pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from asdl.models.scoring import Outcome

_MOST_POINTS = 20_000


def loss_curve(history: Sequence[dict[str, Any]], title: str) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, label in (("loss", "training"), ("val_loss", "validation")):
        if name in history[0]:
            axes.semilogy(*np.array([(r["epoch"], r[name]) for r in history]).T, ".-", label=label)
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def positions(outcomes: Sequence[Outcome], tolerance_deg: float, title: str) -> Figure:
    """Predicted against true position, for the frames that are both active and detected."""
    true, error = np.concatenate(
        [
            np.stack([o.true_deg, o.miss_deg])[:, (o.confidence >= 0.5) & ~np.isnan(o.true_deg)]
            for o in outcomes
        ],
        axis=1,
    )
    figure = Figure((9, 4.2), layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    scatter, histogram = figure.subplots(1, 2)
    some = slice(None, None, len(true) // _MOST_POINTS + 1)
    scatter.plot(true[some], (true + error)[some], ".", markersize=2, alpha=0.3)
    for side in (-tolerance_deg, tolerance_deg):
        scatter.axline((0, side), slope=1, color="0.3", linewidth=0.7, linestyle="--")
        histogram.axvline(side, color="0.3", linewidth=0.7, linestyle="--")
    scatter.set(
        xlabel="True position (° left of the view's centre)", ylabel="Predicted position (°)"
    )
    reach = 3 * tolerance_deg
    histogram.hist(error.clip(-reach, reach), bins=61, range=(-reach, reach))
    histogram.set(xlabel=f"Error (°); dashed at ±{tolerance_deg:g}°", ylabel="Frames")
    return figure
