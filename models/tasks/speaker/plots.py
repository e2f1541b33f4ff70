"""Where a talker was predicted, against where they were."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import wrapped_deg
from asdl.models.locating.tracks import UNKNOWN, Found
from asdl.models.locating.turns import Turn
from asdl.models.plots.colours import talker_colour
from asdl.models.tasks.speaker.metrics import Outcome

_MOST_POINTS = 20_000
LABEL_COLOUR, PREDICTION_COLOUR = "#0072b2", "#e69f00"


@dataclass(frozen=True)
class Elevations:
    """Dots of one colour, by time."""

    time_s: Doubles
    elevation_deg: Doubles  # (time, any talker); NaN draws nothing
    colour: str


def positions(outcomes: Sequence[Outcome], tolerance_deg: float, title: str) -> Figure:
    """Predicted against true position, for the frames that are both active and detected."""
    true, error = np.concatenate([outcome.detections() for outcome in outcomes], axis=1)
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


def direction_map(
    power: Floats,
    azimuths_deg: Doubles,
    labelled: Doubles | None,
    predicted: dict[str, Doubles],
    span: tuple[float, float],
    title: str,
    scale: str,
    elevations: Sequence[Elevations] = (),
) -> Figure:
    """Any named predictions are each frame's azimuth, or NaN. Labels may have several a frame.

    If some of the `elevations` are known, they are drawn under the map.
    """
    elevations = [some for some in elevations if not np.isnan(some.elevation_deg).all()]
    figure = Figure((9, 5.4 if elevations else 3.8), layout="constrained")
    if elevations:
        axes, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
        _draw_elevations(below, elevations)
    else:
        axes = below = figure.subplots()
    time = np.linspace(*span, 2 * len(power) + 1)[1::2]
    middle = 0.0
    if np.ptp(azimuths_deg) > 350:  # cut the circle where least is heard
        turned = (
            np.exp(1j * np.radians(azimuths_deg[power.argmax(axis=1)])) @ power.max(axis=1) ** 2
        )
        middle = 180.0 if turned.real < 0 else 0.0
    places = wrapped_deg(azimuths_deg - middle) + middle
    order = places.argsort()
    mesh = axes.pcolormesh(
        time, places[order], power.T[order], cmap="Greys", vmin=0, rasterized=True
    )
    if labelled is not None:
        each = labelled.reshape(len(time), -1)
        for side in (-1, 1):  # on either side, so as not to hide the ridge
            place = wrapped_deg(each.ravel() - middle) + middle + side * np.ptp(places) / 45
            axes.plot(
                time.repeat(each.shape[1]),
                place,
                ".",
                color=LABEL_COLOUR,
                markersize=2.5,
                label="Label (between the lines)" if side > 0 else None,
            )
    for name, azimuth in predicted.items():
        place = wrapped_deg(azimuth - middle) + middle
        axes.plot(time, place, ".", color=PREDICTION_COLOUR, markersize=3.5, label=name)
    if np.ptp(places) > 150:
        axes.yaxis.set_major_locator(MultipleLocator(45))
    axes.yaxis.set_major_formatter(lambda value, _: f"{180 - (180 - value) % 360:g}")
    below.set(xlabel="Time (s)")
    axes.set(ylabel="Azimuth (°, positive to the left)")
    axes.set_title(title, size=11, parse_math=False)
    if labelled is not None or predicted:
        figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=3)
    figure.colorbar(mesh, ax=axes, label=scale, pad=0.01)
    return figure


def _draw_elevations(axes: Axes, elevations: Sequence[Elevations]) -> None:
    for some in elevations:
        axes.plot(some.time_s, some.elevation_deg, ".", color=some.colour, markersize=2.5)
    low_deg, high_deg = axes.dataLim.intervaly
    axes.set(ylabel="Elevation (°, upwards)", ylim=(min(low_deg, 0) - 10, max(high_deg, 0) + 10))
    axes.grid(axis="y", color="0.9")


def talkers_elevations(
    found: Found, turns: Sequence[Turn], span: tuple[float, float], fps: float
) -> list[Elevations]:
    """Within the span, of those whom `draw_turns` draws, and in its colours."""
    time_s, each = found.time + 0.5 / fps, []
    for talker in sorted({turn.talker for turn in turns} - {UNKNOWN}):
        shown = (found.talker == talker) & (time_s >= span[0]) & (time_s <= span[1])
        each.append(Elevations(time_s[shown], found.elevation[shown], talker_colour(talker)))
    return each


def draw_turns(figure: Figure, found: Found, turns: Sequence[Turn], fps: float) -> None:
    """Over a `direction_map`: each talker's frames as dots, their turns as bars, and hatching."""
    axes = figure.axes[0]
    middle, limits = np.mean(axes.get_ylim()), axes.axis()
    for n, turn in enumerate(turn for turn in turns if turn.talker == UNKNOWN):
        label = None if n else "Unknown: faulty channels"
        axes.axvspan(
            turn.start_s, turn.end_s, fill=False, hatch="//", color="#d55e00", lw=0, label=label
        )
    for talker in sorted({turn.talker for turn in turns} - {UNKNOWN}):
        colour, theirs = talker_colour(talker), found.talker == talker
        places = wrapped_deg(found.azimuth[theirs] - middle) + middle
        axes.plot(found.time[theirs] + 0.5 / fps, places, ".", color=colour, markersize=2)
        bars = [(t.azimuth_deg, t.start_s, t.end_s) for t in turns if t.talker == talker]
        azimuths_deg, starts_s, ends_s = np.array(bars).T
        axes.hlines(
            wrapped_deg(azimuths_deg - middle) + middle,
            starts_s,
            ends_s,
            colour,
            linewidth=12,
            alpha=0.3,
            label=f"Talker {talker}",
        )
    axes.axis(limits)
    if turns:
        figure.legend(loc="outside lower center", ncols=6, frameon=False)
