"""What the monitor of channels finds in a recording, as findings."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.arrays import Bools, Floats
from asdl.features.mic_array import MicArray
from asdl.features.monitor.condition import Fault
from asdl.features.monitor.stretches import Stretch, monitored
from asdl.pipeline.checks.channel_faults import REMEDIES, fault_words, span_words
from asdl.pipeline.checks.findings import Finding
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.io.audio import Audio

_LEAST_S, _MOST_OF_IT = 1.0, 0.8  # a shorter fault is not reported; a longer share is all of it
# The search for directions measures these more finely, and with the labels' help.
_SEARCHED = ("inverted", "unsynchronised", "geometry", "coincident")


@dataclass(frozen=True)
class Wiring:
    findings: list[Finding]
    unexplained: list[Finding]  # to report unless the search for directions names a cause
    usable: list[int]  # the channels that are still worth comparing with one another
    passing_s: list[tuple[float, float]]  # the stretches of faults that come and go

    @classmethod
    def measure(
        cls, audio: Audio, array: MicArray, with_positions: bool, context: WorkContext
    ) -> Self:
        rate, channels = audio.sample_rate, tuple(range(audio.channels))
        heard = array if with_positions or array.ambisonic else MicArray.unplaced(len(channels), 0)
        with audio.open() as read:

            def read_until_stopped(start: int, stop: int) -> Floats:
                context.check()
                return read(start, stop)

            stretches = monitored(heard, channels, rate, read_until_stopped, audio.samples)
        found = cls([], [], list(channels), [])
        for fault, some in _by_fault(stretches).items():
            samples = sum(stretch.length for stretch in some)
            lasts = samples >= _MOST_OF_IT * audio.samples
            if not lasts and samples < _LEAST_S * rate:
                continue
            finding = _finding(fault, span_words(some, audio.samples, rate), len(channels))
            if fault.kind in _SEARCHED and (lasts or fault.kind != "inverted"):
                found.unexplained.append(finding)
                continue
            found.findings.append(finding)
            if lasts and fault.kind == "unbalanced":
                found.usable.clear()
            elif lasts:
                found.usable[:] = [mic for mic in found.usable if mic not in fault.channels]
            else:
                found.passing_s.extend((one.start / rate, one.stop / rate) for one in some)
        return found

    def is_steady(self, frames: int, fps: float) -> Bools:
        """The label frames that no passing fault touches."""
        steady = np.ones(frames, bool)
        for start_s, stop_s in self.passing_s:
            steady[int(start_s * fps) : int(stop_s * fps) + 1] = False
        return steady


def _by_fault(stretches: list[Stretch]) -> dict[Fault, list[Stretch]]:
    """Each channel that is dead or inverted is a fault of its own."""
    found = defaultdict(list)
    for stretch in stretches:
        for fault in stretch.condition.faults:
            if fault.kind in ("dead", "inverted"):
                for channel in fault.channels:
                    found[Fault(fault.kind, (channel,))].append(stretch)
            else:
                found[fault].append(stretch)
    return found


def _finding(fault: Fault, when: str, channels: int) -> Finding:
    evidence = f"{fault_words(fault, range(1, channels + 1))} {when}"
    or_else = "leave it out with a subset" if fault.kind == "dead" else ""
    numbers = tuple(channel + 1 for channel in fault.channels)
    return Finding(fault.kind, numbers, evidence, REMEDIES[fault.kind], or_else)
