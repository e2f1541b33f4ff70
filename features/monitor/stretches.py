"""A whole recording as stretches of one condition each, and its audio as they repair it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from asdl.features.arrays import Floats
from asdl.features.mic_array import MicArray
from asdl.features.monitor.condition import Condition
from asdl.features.monitor.monitor import Monitor
from asdl.features.planes import Subset
from asdl.features.spectra import AudioSpectra
from asdl.features.stft import Read

_FRAME_RATE, _BLOCK_S = 100, 4
_GAP_S, _EDGE_S, _BLIP_S = 1.5, 0.4, 1.0


@dataclass(frozen=True)
class Stretch:
    start: int  # in samples
    stop: int
    condition: Condition

    @property
    def length(self) -> int:
        return self.stop - self.start


def monitored(
    array: MicArray, subset: Subset, sample_rate: int, read: Read, samples: int
) -> list[Stretch]:
    """They cover the recording. Their channels are places in `subset`."""
    spectra = AudioSpectra(array, subset, sample_rate, _FRAME_RATE)
    monitor = Monitor.of(array, subset, spectra.frequencies_hz, _FRAME_RATE)
    for start in range(0, samples, _BLOCK_S * sample_rate):
        spectra.add(read(start, min(start + _BLOCK_S * sample_rate, samples)))
        if spectra.ready:
            monitor.push(spectra.take(spectra.ready))
    return stretches_of(monitor, sample_rate, samples)


def stretches_of(monitor: Monitor, sample_rate: int, samples: int) -> list[Stretch]:
    """Of a recording that the monitor has heard to its end."""
    history = monitor.history()
    edges = [min(round(step * monitor.step_s * sample_rate), samples) for step in history]
    spans = pairwise([*edges, samples])
    found = [Stretch(*span, state) for span, state in zip(spans, history.values(), strict=True)]
    found = _merged([stretch for stretch in found if stretch.length > 0])
    found = _merged(_without_blips(found, sample_rate))
    return _merged(_without_gaps(found, sample_rate))


def _merged(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Unusable stretches in a row become one, with the condition that lasts longest."""
    merged = []
    for _, same in groupby(stretches, lambda one: one.condition.is_usable and one.condition):
        some, lengths = list(same), Counter[Condition]()
        for stretch in some:
            lengths[stretch.condition] += stretch.length
        merged.append(Stretch(some[0].start, some[-1].stop, lengths.most_common(1)[0][0]))
    return merged


def _without_blips(stretches: list[Stretch], sample_rate: int) -> list[Stretch]:
    """The order of the channels does not go wrong for a moment: that was an echo, or a crowd."""
    found = stretches.copy()
    for n, stretch in enumerate(stretches[:-1]):
        kinds = {fault.kind for fault in stretch.condition.faults}
        if kinds and kinds <= {"geometry", "slipped"} and stretch.length < _BLIP_S * sample_rate:
            found[n] = replace(stretch, condition=stretches[n + 1].condition)
    return found


def _without_gaps(stretches: list[Stretch], sample_rate: int) -> list[Stretch]:
    """A moment in which a fault was not heard, or not whole, is no recovery."""
    found = stretches.copy()
    for n, stretch in enumerate(stretches):
        beside = [*stretches[max(n - 1, 0) : n], *stretches[n + 1 : n + 2]]
        longer = [
            one for one in beside if not one.condition.is_usable and one.length > stretch.length
        ]
        is_edge = stretch.condition.faults and stretch.length < _EDGE_S * sample_rate
        is_gap = len(longer) == len(beside) and stretch.length < _GAP_S * sample_rate
        if longer and (is_edge or is_gap):
            found[n] = replace(stretch, condition=longer[0].condition)
    return found


def repaired(read: Read, subset: Subset, stretches: Sequence[Stretch]) -> Read:
    """Inverted channels are turned back. Those that are left out are silent, as is all that is
    unusable."""
    if not any(stretch.condition.faults for stretch in stretches):
        return read
    starts = [stretch.start for stretch in stretches]

    def read_repaired(start: int, stop: int) -> Floats:
        audio = read(start, stop).copy()
        for stretch in stretches[bisect_right(starts, start) - 1 : bisect_right(starts, stop - 1)]:
            part = slice(max(stretch.start - start, 0), stretch.stop - start)
            audio[list(subset), part] *= stretch.condition.factors[:, None]
        return audio

    return read_repaired
