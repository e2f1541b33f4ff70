"""Pictures of an array: its microphones, its subsets and its beams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.mic_array import MicArray
from asdl.features.planes import Subset
from asdl.features.sets import beams
from asdl.features.settings import Settings
from asdl.pipeline.corpus.coordinates import Geometry

_MOST_SUBSETS, _MOST_BEAMS = 40, 16


@dataclass(frozen=True)
class View:
    """The microphones as seen from one side."""

    title: str
    left_mm: Doubles
    up_mm: Doubles  # up the page
    up_name: str

    def draw(self, axes: Axes, first_channel: int = 1) -> None:
        axes.plot(self.left_mm, self.up_mm, "o", markersize=5)
        names: dict[tuple[float, float], list[str]] = {}
        places = zip(self.left_mm.round(), self.up_mm.round(), strict=True)
        for channel, place in enumerate(places, first_channel):
            names.setdefault(place, []).append(str(channel))
        for rank, (place, some) in enumerate(sorted(names.items())):
            offset = (0, 6) if rank % 2 == 0 or np.ptp(self.up_mm) else (0, -13)
            axes.annotate(
                "/".join(some), place, offset, textcoords="offset points", ha="center", size=8
            )
        axes.set(xlabel="y, left (mm)", ylabel=self.up_name, title=self.title)
        axes.set_aspect("equal", "datalim")
        axes.margins(0.12, 0.2)
        axes.invert_xaxis()


def views_of(mic_array: MicArray) -> list[View]:
    mic_array.require_positions("A picture of the array")
    x, y, z = mic_array.positions.T * 1000
    views = [View("From above", y, x, "x, forward (mm)")]
    if np.ptp(z):
        views.append(View("From behind", y, z, "z, up (mm)"))
    return views


def bare_array(described: Geometry) -> Figure:
    """Its channels and its azimuth 0. A device's channels are those of its full recording."""
    views, device = views_of(described.array), described.device
    figure = Figure((5.2 * len(views) + 0.5, 5.2), layout="constrained")
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for view, axes in zip(views, panels, strict=True):
        view.draw(axes, device.first_mic if device else 1)
    _draw_azimuths(panels[0], views[0])
    if device:
        figure.suptitle(f"{device.name}: {device.title}", size="medium")
    caption = "Numbers are the recording's channels."
    figure.supxlabel(f"{caption}\n0° is {device.zero}." if device else caption, size="small")
    return figure


def _draw_azimuths(axes: Axes, above: View) -> None:
    """Arrows to 0° and 90°, outside the microphones."""
    places = np.stack([above.left_mm, above.up_mm], axis=1)
    centre = places.mean(axis=0)
    reach = max(np.linalg.norm(places - centre, axis=1).max(), 1)
    for label, towards in (("0°", np.array([0, 1])), ("90°", np.array([1, 0]))):
        tail, tip, text = centre + reach * np.outer([1.2, 1.55, 1.7], towards)
        axes.annotate("", tip, tail, arrowprops={"arrowstyle": "-|>", "color": "C3"})
        axes.annotate(label, text, color="C3", ha="center", va="center")
        axes.update_datalim([text, 2 * centre - text])
    axes.margins(0.08)


def array(settings: Settings, subsets: Mapping[str, Subset]) -> Figure:
    views, channels = views_of(settings.array), settings.array.channels
    shown = dict(list(subsets.items())[:_MOST_SUBSETS])
    heights = [3.2]
    if shown:
        heights.append(0.7 + 0.22 * len(shown))
    figure = Figure((5 * len(views) + 0.5, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), len(views), height_ratios=heights)
    for n, view in enumerate(views):
        view.draw(figure.add_subplot(grid[0, n]))
    if shown:
        axes = figure.add_subplot(grid[1, :])
        for row, subset in enumerate(shown.values()):
            axes.plot(np.array(subset) + 1, [row] * len(subset), "o", color="C0", markersize=5)
            axes.plot(subset[0] + 1, row, "s", color="C3")
        axes.set_yticks(range(len(shown)), list(shown), parse_math=False)
        axes.set(xlabel="Channel; the square is the reference", ylabel="Subset")
        axes.set(xticks=range(1, channels + 1, channels // 33 + 1), ylim=(len(shown) - 0.5, -0.5))
        axes.grid(color="0.92")
    return figure


def beam_patterns(settings: Settings, subset: Subset, looks_deg: Sequence[float]) -> Figure:
    """Each beam's gain for a level plane wave, by its azimuth and frequency."""
    looks_deg = looks_deg[:: -(-len(looks_deg) // _MOST_BEAMS)]
    model = settings.array.model(subset)
    forward = not settings.array.ambisonic and geometry.line_axis_deg(model.positions) == 90
    azimuths = np.linspace(-90, 90, 181) * (1 if forward and max(map(abs, looks_deg)) <= 90 else 2)
    frequencies = settings.transform.frequencies_hz[settings.transform.frequencies_hz <= 8000]
    waves = model.responses(geometry.direction(azimuths), frequencies)
    waves /= beams.diffuse_gains(settings, subset)[: len(frequencies)]
    weights = beams.weights(settings, subset, looks_deg)[:, : len(frequencies)]
    gains_db = 20 * np.log10(np.abs(np.einsum("bfm,fma->bfa", weights.conj(), waves)) + 1e-9)
    columns = min(4, len(looks_deg))
    rows = -(-len(looks_deg) // columns)
    figure = Figure((2.6 * columns + 1.4, 2.1 * rows + 0.6), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, look, gain in zip(panels, looks_deg, gains_db, strict=False):
        mesh = axes.pcolormesh(
            azimuths, frequencies / 1000, gain, vmin=-30, vmax=3, rasterized=True
        )
        axes.set(title=f"{look:g}°", xticks=azimuths[::45], xlim=azimuths[[-1, 0]])
    for axes in panels[len(looks_deg) :]:
        axes.remove()
    figure.supxlabel("Azimuth of the source (°)", size="medium")
    figure.supylabel("Frequency (kHz)", size="medium")
    figure.colorbar(mesh, ax=figure.axes, label="Gain (dB)")
    return figure
