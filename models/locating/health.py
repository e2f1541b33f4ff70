"""The health of a recording's channels, as the monitor finds it."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from asdl.features.arrays import Bools
from asdl.features.monitor.condition import Condition
from asdl.features.monitor.monitor import Monitor
from asdl.features.monitor.onsets import FRAMES
from asdl.features.monitor.stretches import Stretch, repaired, stretches_of
from asdl.features.planes import Subset
from asdl.features.settings import Settings
from asdl.features.stft import Read
from asdl.models.locating.faults import Source, explanations
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import Spectra
from asdl.models.locating.timing import frame_rate


@dataclass(frozen=True)
class Health:
    """Of a recording's channels. With no stretches, they are taken as they come."""

    subset: Subset = ()
    stretches: Sequence[Stretch] = ()
    messages: Sequence[str] = ()

    @property
    def is_useless(self) -> bool:
        return bool(self.stretches) and not any(s.condition.is_usable for s in self.stretches)

    def repaired(self, read: Read) -> Read:
        return repaired(read, self.subset, self.stretches)

    def beam_gains(self, subset: Subset, sample: int) -> tuple[int, ...]:
        """Of some microphones, at a time. Where there is no direction, one of them serves alone."""
        if not self.stretches:
            return (1,) * len(subset)
        later = bisect_right(self.stretches, sample, key=lambda stretch: stretch.start)
        condition = self.stretches[later - 1].condition
        gains = [condition.gains[self.subset.index(mic)] for mic in subset]
        if condition.is_usable:
            return tuple(gains)
        alone = int(np.abs(gains).argmax())
        return tuple(int(n == alone) for n in range(len(subset)))

    def kept(self, setup: Setup) -> Setup:
        """Without channels that are never used. The first, the reference, is the one used most."""
        used = dict.fromkeys(setup.subset, 0)
        for stretch in self.stretches:
            for mic, factor in zip(self.subset, stretch.condition.factors, strict=True):
                used[mic] += stretch.length if factor else 0
        subset = tuple(sorted(filter(used.get, used), key=lambda mic: -used[mic]))
        return replace(setup, subset=subset or setup.subset)

    def frames_where(
        self, holds: Callable[[Condition], bool], settings: Settings, frames: int
    ) -> Bools:
        """Which label frames touch a stretch in such a condition."""
        edges = np.arange(frames + 1) * float(settings.transform.sample_rate / settings.fps)
        starts, stops, found = edges[:-1], edges[1:], np.zeros(frames, bool)
        for stretch in self.stretches:
            if holds(stretch.condition):
                found |= (starts < stretch.stop) & (stops > stretch.start)
        return found


class Watch:
    """The monitor of channels on an estimator's spectra."""

    def __init__(self, setup: Setup) -> None:
        self._settings, self._order = setup.settings, np.argsort(setup.subset)
        self.mics = tuple(sorted(setup.subset))  # in the audio's order, which a slip follows
        self.monitor: Monitor | None = None

    def hear(self, spectra: Spectra) -> None:
        if self.monitor is None:
            array, rate = self._settings.array, float(frame_rate(self._settings.fps))
            self.monitor = Monitor.of(array, self.mics, spectra.frequencies_hz, rate)
        if whole := len(spectra.values) // FRAMES * FRAMES:
            self.monitor.push(spectra.values[:whole].take(self._order, axis=1))

    def repair(self, spectra: Spectra, condition: Condition) -> None:
        spectra.values[:, self._order] *= condition.factors[:, None, None]

    def health(self, samples: int, source: Source) -> Health:
        """Of a recording that it has heard to the end."""
        assert self.monitor
        rate = self._settings.transform.sample_rate
        stretches = stretches_of(self.monitor, rate, samples)
        return Health(self.mics, stretches, explanations(source.of(self.mics), stretches, rate))
