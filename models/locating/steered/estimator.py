"""Weigh bins, steer, then decide: the steered network over a recording, in constant memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.elevation import ElevationSteering
from asdl.features.grid import Grid, central
from asdl.features.grid_steering import GridSteering
from asdl.features.mic_array import MicArray
from asdl.features.planes import Subset
from asdl.features.spectra import frames_at_middles
from asdl.models.locating.estimator import AzimuthMap, Estimator, Frames
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import Sound, Spectra
from asdl.models.locating.steered import runtime
from asdl.models.locating.steered.elevations import Elevations
from asdl.models.locating.steered.phrases import ConfidenceCeiling
from asdl.models.locating.steered.runtime import LAG_STEPS, MAPS, MEAN_CELLS, VOTES, Graph, Runner
from asdl.models.locating.timing import step_rate

_PEAK_DEG = 15  # how far a peak reaches
_FULL_SHARE = 0.2  # of the softmax, for a further talker to be as sure as that there is one


class Steered(Estimator):
    features = ("magphase",)
    finds_several = True

    @cached_property
    def graphs(self) -> dict[str, Graph]:
        weights = self.weights or runtime.shipped_weights()
        return {name: Graph(name, weights) for name in ("masks", *LAG_STEPS)}

    def suited(self, setup: Setup) -> Setup:
        setup = replace(setup, subset=tuple(setup.subset[n] for n in central(setup.positions)))
        Grid.of(setup.array_model)  # it may give no azimuth
        return setup

    def __call__(self, sound: Sound, talkers: int) -> Iterator[Frames]:
        return map(_Follower(self, "offline", sound.setup, talkers), sound.spectra())

    def live(self, setup: Setup, talkers: int) -> Callable[[Spectra], Frames]:
        return _Follower(self, "live", setup, talkers)


@lru_cache(maxsize=1)  # for the next recording from the same array
def steering_for(
    array: MicArray, subset: Subset, frequencies_hz: tuple[float, ...]
) -> GridSteering:
    return GridSteering(Grid.of(array.model(subset)), np.array(frequencies_hz))


class _Follower:
    """Takes one recording's spectra in order, and gives label frames as they are completed."""

    def __init__(self, steered: Steered, head: str, setup: Setup, talkers: int) -> None:
        self._graphs, self._head, self._setup, self._talkers = steered.graphs, head, setup, talkers
        # A stream would lose its phrases' starts, and a run may never have learnt to be sure.
        self._ceiling = ConfidenceCeiling() if head == "offline" and not steered.weights else None
        # By position, so that reordering channels does not change even the rounding.
        mics = [setup.settings.array.mics[mic] for mic in setup.subset]
        self._order = sorted(range(len(mics)), key=mics.__getitem__)
        self._heard, self._frames = 0, 0  # steps taken, and label frames given

    def _start(self, frequencies_hz: Doubles) -> None:
        array = self._setup.settings.array
        subset = tuple(self._setup.subset[n] for n in self._order)
        self._steering = steering_for(array, subset, tuple(frequencies_hz.tolist()))
        self._observe, azimuths = self._steering.observer(), len(self._steering.grid.azimuths_deg)
        self._mask, self._decide = (
            Runner(self._graphs[n], azimuths) for n in ("masks", self._head)
        )
        upright = ElevationSteering(self._steering.grid, frequencies_hz)
        self._elevations = Elevations(upright) if len(upright.elevations_deg) else None

    def __call__(self, spectra: Spectra) -> Frames:
        if not self._heard:
            self._start(spectra.frequencies_hz)
        evidence, lag = self._evidence(spectra.values), LAG_STEPS[self._head]
        first, self._heard = self._heard - lag, self._heard + evidence["level"].shape[1]
        stop = self._heard - lag
        if spectra.total_frames is not None:  # the head still owes its last steps
            padding = (0, 0), (0, lag), (0, 0), (0, 0)
            evidence, stop = {name: np.pad(x, padding) for name, x in evidence.items()}, stop + lag
        steps = np.arange(first, stop + lag)
        inside = ((steps >= 0) & (steps < self._heard)).astype(np.float32)
        outputs = self._decide(**evidence, bordered=self._steering.bordered, inside=inside)
        outputs, first = [some[max(-first, 0) :] for some in outputs], max(first, 0)
        fps = self._setup.settings.fps
        rate, frames = step_rate(fps), spectra.total_frames
        if frames is None:
            frames = max(-((rate - 2 * stop * fps) // (2 * rate)), 0)  # whose middles have a step
        rows = frames_at_middles(self._frames, frames, fps, rate).clip(max=stop - 1) - first
        self._frames = frames
        return self._answers(outputs, rows)

    def _answers(self, outputs: list[Floats], rows: Ints) -> Frames:
        """From the head's outputs for some steps, the label frames that are those rows of them."""
        grid, (azimuth, count) = self._steering.grid, outputs[:2]
        azimuths_deg, confidence = _peaks(grid, self._talkers, *outputs)
        if self._ceiling:
            confidence = np.minimum(confidence, self._ceiling(confidence[:, 0])[:, None])
        up_deg = self._elevations(azimuths_deg, confidence)[rows] if self._elevations else None
        azimuth_map = AzimuthMap(grid.azimuths_deg, azimuth[rows] * (1 - count[rows, :1]))
        return Frames(azimuths_deg[rows], confidence[rows], azimuth_map, elevation_deg=up_deg)

    def _evidence(self, values: Floats) -> dict[str, Floats]:
        """The head's inputs, each with a first axis of one clip."""
        seen = self._observe(values.take(self._order, axis=1))
        [masks], summary = self._mask(cues=seen.cues[None], layout=self._steering.layout)
        steered, vote_weights = masks[:, :MAPS], masks[:, MAPS : MAPS + VOTES]
        power = self._steering.maps(seen.cross, steered, masks[:, MAPS + VOTES, None])[None]
        if self._elevations:
            self._elevations.hear(seen.cross, masks[:, -2:])
        return {
            "level": power[:, :, :, 0],
            "best": power.max(axis=3),
            "tally": self._steering.tally(seen.votes, vote_weights)[None],
            "summary": summary,
        }


def _peaks(
    grid: Grid, most: int, azimuth: Floats, count: Floats, presence: Floats | None = None
) -> tuple[Doubles, Doubles]:
    """From where a talker is, if there is one, and how many speak: the highest peaks.

    Each is a weighted mean. The first is as sure as that anyone speaks. Another is as sure as the
    presence there; or in the first revision, it needs several to speak, and its share.
    """
    left, cells = azimuth.astype(float), azimuth.shape[1]
    reach, rows = math.ceil(_PEAK_DEG / grid.step_deg), np.arange(len(left))[:, None]
    offsets = np.arange(-reach, reach + 1)
    azimuths_deg, confidence = np.empty((2, len(left), most))
    for rank in range(most):
        best = left.argmax(axis=1)
        around = best[:, None] + offsets
        on_grid = around % cells if grid.wraps else around.clip(0, cells - 1)
        weights = left[rows, on_grid] * (grid.wraps | (around == on_grid))
        left[rows, on_grid] = 0
        near = weights * (np.abs(offsets) <= MEAN_CELLS)
        shift = near @ offsets / (near.sum(axis=1) + 1e-30)
        azimuths_deg[:, rank] = grid.azimuths_deg[best] + shift * grid.step_deg
        if not rank:
            confidence[:, rank] = 1 - count[:, 0]
        elif presence is None:
            confidence[:, rank] = np.minimum(weights.sum(axis=1) / _FULL_SHARE, 1) * count[:, -1]
        else:
            confidence[:, rank] = np.minimum(presence[rows[:, 0], best], confidence[:, 0])
    return geometry.wrapped_deg(azimuths_deg), confidence
