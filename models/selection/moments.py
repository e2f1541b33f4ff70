"""Moments of labelled speech, each with every pair's cross-spectrum as the network weighs it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from asdl.features.arrays import Doubles, Floats, Ints, Phasors
from asdl.features.grid_steering import FRAMES_A_STEP, GridSteering
from asdl.features.spectra import frames_at_middles
from asdl.models.locating.steered.runtime import MAPS, Graph, Runner
from asdl.models.locating.timing import step_rate, steps_of
from asdl.models.selection.scoring import Recording, SubsetScorer
from asdl.models.stored import CachedSpectra

_MOST_MOMENTS = 300
_REACH, _DEVIATION = 10, 4  # in steps, of the Gaussian window round a moment


@dataclass(frozen=True)
class Moments:
    """One recording's moments. A step comes once for each talker whose place is known."""

    recording: Recording
    steps: Ints
    azimuths_deg: Doubles
    length: int  # of the recording, in steps

    def cross_spectra(
        self, masker: Graph, steering: GridSteering, spectra: CachedSpectra
    ) -> Iterator[Phasors]:
        """(bin, mic, mic) for each moment: the weighted sum of the unit cross-spectra round it."""
        weights = self._bin_weights(masker, steering)
        for step in self.steps.tolist():
            first, stop = max(step - _REACH, 0), min(step + _REACH + 1, self.length)
            parts = spectra.read(self.recording.sound.stack, first, stop - first)
            values = np.ascontiguousarray((parts[:, :, 0] + 1j * parts[:, :, 1]).T)
            units = values / (np.abs(values) + 1e-30)  # (bin, mic, frame)
            frames = np.arange(first * FRAMES_A_STEP, stop * FRAMES_A_STEP)
            steps_away = (frames + 0.5) / FRAMES_A_STEP - (step + 0.5)
            window = np.exp(-0.5 * (steps_away / _DEVIATION) ** 2).astype(np.float32)
            weighted = units * (weights[frames].T * window)[:, None]
            yield weighted @ units.conj().swapaxes(1, 2)

    def _bin_weights(self, masker: Graph, steering: GridSteering) -> Floats:
        """(frame, bin): the mean of the masks that are steered, hearing the whole array."""
        observe, mask, pieces = steering.observer(), Runner(masker), []
        for spectra in self.recording.sound.spectra():
            masks, _ = mask(cues=observe(spectra.values).cues[None], layout=steering.layout)
            pieces.append(masks[0, :, :MAPS].mean(axis=1))
        return np.concatenate(pieces)


def sampled_moments(scorer: SubsetScorer) -> list[Moments]:
    """Spread evenly over the speech, so that their number does not grow with the corpus."""
    fps, every = scorer.setup.settings.fps, []
    for recording in scorer.recordings:
        last, length = len(recording.labels) - 1, steps_of(len(recording.labels), fps)
        frames = frames_at_middles(0, length, step_rate(fps), fps).clip(max=last)
        each_deg = recording.azimuths_deg[frames]
        steps, talkers = np.nonzero(~np.isnan(each_deg))
        every.append(Moments(recording, steps, each_deg[steps, talkers], length))
    stride = max(-(-sum(len(some.steps) for some in every) // _MOST_MOMENTS), 1)
    sampled, passed = [], 0
    for some in every:
        kept = slice(-passed % stride, None, stride)
        passed += len(some.steps)
        if len(some.steps[kept]):
            sampled.append(
                replace(some, steps=some.steps[kept], azimuths_deg=some.azimuths_deg[kept])
            )
    return sampled
