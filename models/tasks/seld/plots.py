"""Labelled and predicted events over time."""

from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from asdl.features.arrays import Doubles
from asdl.features.geometry import angles_deg

_CLASS_COLOURS = to_rgba_array([*(f"C{n}" for n in range(10)), "navy", "lime", "deeppink"])


def tracks(reference: Doubles, predicted: Doubles, span: tuple[float, float], title: str) -> Figure:
    """From lists of events. Labels are pale bands, predictions are dots, and colour is class."""
    figure = Figure((10, 6.5), layout="constrained")
    panels = figure.subplots(3, 1, sharex=True, height_ratios=(2, 3, 2))
    for listed, name, size, pale in (
        (reference, "Label", 55, 0.7),
        (predicted, "Prediction", 5, 0),
    ):
        time = (listed[:, 0] + 0.5) / 10
        shown = (span[0] <= time) & (time <= span[1])
        kind = listed[shown, 1].astype(int)
        colours = _CLASS_COLOURS[kind % len(_CLASS_COLOURS)]
        for axes, values in zip(panels, (kind, *angles_deg(listed[shown, 3:])), strict=True):
            axes.scatter(time[shown], values, size, pale + (1 - pale) * colours, linewidths=0)
        panels[0].scatter([], [], size, str(max(pale, 0.1)), linewidths=0, label=name)
    panels[0].set(ylabel="Class")
    panels[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    panels[1].set(ylabel="Azimuth (°)", ylim=(-190, 190), yticks=range(-180, 181, 90))
    panels[2].set(ylabel="Elevation (°)", xlabel="Time (s)", xlim=span)
    figure.suptitle(title, size=11, parse_math=False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
