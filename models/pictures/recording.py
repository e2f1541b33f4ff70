"""Pictures of a stretch of one recording."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, MultipleLocator

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import angles_deg, wrapped_deg
from asdl.features.planes import Plane, Scaling
from asdl.features.registry import find_kind

_MOST_PLANES = 32
_CLASS_COLOURS = to_rgba_array([*(f"C{n}" for n in range(10)), "navy", "lime", "deeppink"])
Span = tuple[float, float]  # seconds


def planes(features: Floats, named: Sequence[Plane], span: Span, title: str) -> Figure:
    shown = range(0, len(named), -(-len(named) // _MOST_PLANES))
    columns = 1 if len(shown) < 5 else 2 if len(shown) < 17 else 3
    rows = -(-len(shown) // columns)
    figure = Figure((3.5 + 3.5 * columns, 1.25 * rows + 0.8), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, squeeze=False).ravel()
    for axes, n in zip(panels, shown, strict=False):
        plane, values, width = named[n], features[n].T, features.shape[2]
        low, high = np.percentile(values, [0.5, 99.9] if plane.kind != "nipd" else [3, 97])
        signed = find_kind(plane.kind).scaling is not Scaling.PER_BIN
        if signed:
            low, high = -max(-low, high), max(-low, high)
        bottom = -0.5 - (width // 2 if plane.kind == "gcc" else 0)
        image = axes.imshow(
            values,
            "RdBu_r" if signed else "magma",
            vmin=low,
            vmax=high,
            origin="lower",
            aspect="auto",
            extent=(*span, bottom, bottom + width),
        )
        name = (
            plane.name
            if len(plane.mics) < 5
            else plane.name.split(":")[0] + f" {plane.azimuth_deg or 0:g}°"
        )
        axes.set_title(name, size=9, pad=2, parse_math=False)
        axes.set_ylabel("Lag" if plane.kind == "gcc" else "Bin", size=8)
        axes.tick_params(labelsize=8)
        figure.colorbar(image, ax=axes, pad=0.01, aspect=8).ax.tick_params(labelsize=7)
    for axes in panels[len(shown) :]:
        axes.remove()
    part = f" ({len(shown)} of {len(named)} planes)" if len(shown) < len(named) else ""
    figure.suptitle(title + part, size=11, parse_math=False)
    figure.supxlabel("Time (s)", size="medium")
    return figure


def srp_map(
    power: Floats,
    azimuths_deg: Doubles,
    labelled: Doubles | None,
    predicted: dict[str, Doubles],
    span: Span,
    title: str,
) -> Figure:
    """Labels and any named predictions are each frame's azimuth, or NaN."""
    figure = Figure((9, 3.8), layout="constrained")
    axes, time = figure.subplots(), np.linspace(*span, 2 * len(power) + 1)[1::2]
    middle = 0.0
    if np.ptp(azimuths_deg) > 350:  # cut the circle where least is heard
        turned = (
            np.exp(1j * np.radians(azimuths_deg[power.argmax(axis=1)])) @ power.max(axis=1) ** 2
        )
        middle = 180.0 * (turned.real < 0)
    places = wrapped_deg(azimuths_deg - middle) + middle
    order = places.argsort()
    mesh = axes.pcolormesh(
        time, places[order], power.T[order], cmap="Greys", vmin=0, rasterized=True
    )
    if labelled is not None:
        for side in (-1, 1):  # on either side, so as not to hide the ridge
            place = wrapped_deg(labelled - middle) + middle + side * np.ptp(places) / 45
            axes.plot(
                time,
                place,
                ".",
                color="#0072b2",
                markersize=2.5,
                label="Label (between the lines)" * (side > 0),
            )
    for name, azimuth in predicted.items():
        place = wrapped_deg(azimuth - middle) + middle
        axes.plot(time, place, ".", color="#e69f00", markersize=3.5, label=name)
    if np.ptp(places) > 150:
        axes.yaxis.set_major_locator(MultipleLocator(45))
    axes.yaxis.set_major_formatter(lambda value, _: f"{180 - (180 - value) % 360:g}")
    axes.set(xlabel="Time (s)", ylabel="Azimuth (°, positive to the left)")
    axes.set_title(title, size=11, parse_math=False)
    if labelled is not None or predicted:
        figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=3)
    figure.colorbar(mesh, ax=axes, label="SRP-PHAT", pad=0.01)
    return figure


def tracks(reference: Doubles, predicted: Doubles, span: Span, title: str) -> Figure:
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
