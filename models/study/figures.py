"""A study's figures. A feature keeps one colour and marker in all of them."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asdl.models.study.plans import Grid
from asdl.models.study.results import Cell, Results
from asdl.models.study.sheets import mics_text, snr_text
from asdl.models.tasks.speaker.metrics import precision_recall

# Okabe and Ito's colours, which stay distinct with colour blindness, and three more.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"),
    *("#882255", "#999933", "#332288"),
)
_MARKERS = "osD^vP<>X"
_FIRST = ("gcc-ref", "salsa-lite", "gcc", "salsa-ipd")
_REFERENCE: dict[str, Any] = {
    "color": "0.3",
    "linestyle": "--",
    "label": "SRP-PHAT",
    "linewidth": 1.2,
}


def _style(results: Results, feature: str) -> dict[str, Any]:
    order = dict.fromkeys([*_FIRST, *(name for grid in results.grids for name in grid.features)])
    n = list(order).index(feature) % len(_COLOURS)
    return {"color": _COLOURS[n], "marker": _MARKERS[n], "markersize": 4.5, "linewidth": 1.3}


def _canvas(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.9")
    return figure, axes


def _legend(figure: Figure, axes: Axes, title: str) -> Figure:
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(sorted(zip(labels, handles, strict=True), key=lambda e: e[0].startswith("SRP")))
    legend = figure.legend(unique.values(), unique, loc="outside right center", frameon=False)
    legend.set_title(title)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(parse_math=False, fontsize=9)
    return figure


def _series(axes: Axes, x: Any, cells: list[Cell], **style: Any) -> None:
    f1, error = np.array([(cell.mean("f1"), cell.f1_se) for cell in cells], float).T
    axes.errorbar(x, f1, np.nan_to_num(error), elinewidth=0.7, capsize=1.5, **style)


def against_microphones(results: Results, grid: Grid) -> Figure:
    """The paper's Figure 2. Lines join the subsets that share an aperture."""
    figure, axes = _canvas("Microphones", results.f1_name)
    snr, subsets = grid.test_snrs[0], results.subsets
    names = sorted((name for name in grid.mics if name in subsets), key=lambda n: subsets[n][0])
    counts = [subsets[name][0] for name in names]
    distinct = len(set(counts)) == len(counts)
    place = dict(zip(names, counts if distinct else range(len(names)), strict=True))
    bands = [(size, list(some)) for size, some in groupby(names, lambda name: subsets[name][1])]
    if len(bands) == len(names) > 3:  # every subset has its own, so there is nothing to group
        bands = [(None, names)]
    for band, (aperture_mm, some) in enumerate(bands):
        x = np.array([place[name] for name in some], float)
        if aperture_mm is not None:
            axes.axvspan(x[0] - 0.5, x[-1] + 0.5, color=("0.96", "0.92")[band % 2], zorder=0)
            above = axes.get_xaxis_transform()
            axes.text((x[0] + x[-1]) / 2, 1.02, f"{aperture_mm} mm", transform=above, ha="center")
        for n, feature in enumerate(grid.features):
            cells = [results.cell(grid, feature, name, snr) for name in some]
            aside = 0.5 * ((n + 0.5) / len(grid.features) - 0.5)
            _series(axes, x + aside, cells, label=feature, **_style(results, feature))
        if all((name, snr) in results.references for name in some):
            cells = [results.references[name, snr] for name in some]
            _series(axes, x, cells, marker="x", markersize=4, **_REFERENCE)
    axes.set_xticks(list(place.values()), names, parse_math=False)
    return _legend(figure, axes, f"SNR {snr_text(snr)}")


def against_snr(results: Results, grid: Grid) -> Figure:
    figure, axes = _canvas("Test SNR", results.f1_name)
    x = np.arange(len(grid.test_snrs))
    for n, mics in enumerate(name for name in grid.mics if name in results.subsets):
        line = {
            "linestyle": ("-", ":", "-.", "--")[n % 4],
            "fillstyle": "none" if n % 2 else "full",
        }
        for feature in grid.features:
            cells = [results.cell(grid, feature, mics, snr) for snr in grid.test_snrs]
            label = f"{feature}, {mics_text(mics)}"
            _series(axes, x, cells, label=label, **_style(results, feature), **line)
        if all((mics, snr) in results.references for snr in grid.test_snrs):
            cells = [results.references[mics, snr] for snr in grid.test_snrs]
            own = line | {"label": f"SRP-PHAT, {mics_text(mics)}"}
            _series(axes, x, cells, marker="x", markersize=4, **_REFERENCE | own)
    axes.set_xticks(x, list(map(snr_text, grid.test_snrs)))
    return _legend(figure, axes, "")


def precision_against_recall(results: Results, grid: Grid) -> Figure:
    """For the largest subset and the cleanest test SNR, with all seeds pooled."""
    figure, axes = _canvas("Recall", "Precision")
    mics = max(grid.mics, key=lambda name: results.subsets.get(name, (0,))[0])
    knees = []
    for cell in results.rivals(grid, mics, grid.test_snrs[0]):
        if cell.mean("f1") is not None:
            precision, recall = precision_recall(cell.counts.sum(axis=(0, 1)))
            best = int((precision * recall / np.maximum(precision + recall, 1e-9)).argmax())
            knees += [precision[best], recall[best]]
            style = _REFERENCE
            if cell.snrs:  # a marker at the best F1
                style = _style(results, cell.feature) | {"markevery": [best + 1]}
            named: dict[str, Any] = style | {"label": f"{cell.label} (AP {cell.mean('ap'):.3f})"}
            axes.step([0, *recall], [precision[0], *precision], **named)
    low = max(0.0, 1 - 1.5 * (1 - min(knees, default=0)) - 0.02)  # close in on where they differ
    limits = low, 1 + 0.03 * (1 - low)
    axes.set(xlim=limits, ylim=limits)
    return _legend(figure, axes, f"{mics_text(mics)}, SNR {snr_text(grid.test_snrs[0])}")


def figures_of(results: Results, grid: Grid) -> Iterator[tuple[str, Figure]]:
    """Those that suit an experiment, each with a word for its file's name."""
    if any(cell.mean("f1") is not None for cell in results.all_cells(grid)):
        if len(grid.test_snrs) > 1:
            yield "snr", against_snr(results, grid)
        elif len(grid.mics) > 1:
            yield "microphones", against_microphones(results, grid)
        yield "precision-recall", precision_against_recall(results, grid)
