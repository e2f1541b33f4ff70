"""Faults that show in the samples themselves: dead, clipped and duplicated channels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from asdl.features.arrays import Doubles
from asdl.features.settings import Settings
from asdl.pipeline.audio import Audio
from asdl.pipeline.checking.findings import Finding, channel_words
from asdl.pipeline.workers import Shift

_DEAD_DB = 25
_CLIPPED_SHARE, _CLIPPED_SAMPLES = 1e-4, 10
_SAME = 0.99999  # correlation of sample-to-sample changes; real neighbours differ by their noise
_PIECE_VALUES = 2**20


@dataclass(frozen=True)
class Levels:
    """One pass over a whole recording."""

    samples: int
    envelope: Doubles  # each label frame's power, over all channels
    changes: Doubles  # (channel, channel) products of sample-to-sample changes
    flat: Doubles  # each channel's repeated samples at its highest or lowest value

    @classmethod
    def measure(cls, audio: Audio, settings: Settings, shift: Shift) -> Self:
        frames, per_frame = settings.label_frames(audio.samples), audio.sample_rate / settings.fps
        edges = np.minimum((np.arange(frames + 1) * float(per_frame)).astype(int), audio.samples)
        step = max(1, int(_PIECE_VALUES / audio.channels / per_frame))
        envelope, changes = np.zeros(frames), np.zeros((audio.channels, audio.channels))
        peaks, flat = np.zeros((2, 2, audio.channels))
        with audio.open() as read:
            for first, stop in pairwise([*range(0, frames, step), frames]):
                shift.check()
                if edges[stop] - edges[first] < 2:
                    continue
                x = read(int(edges[first]), int(edges[stop]))
                change = np.diff(x)
                changes += change @ change.T
                centred = x - x.mean(axis=1, keepdims=True)
                total = np.r_[0, np.einsum("cn,cn->n", centred, centred).cumsum(dtype=float)]
                envelope[first:stop] = np.diff(total[edges[first : stop + 1] - edges[first]])
                for side, top in enumerate((x.max(axis=1), x.min(axis=1))):
                    height = top * (1, -1)[side]
                    flat[side, height > peaks[side]] = 0
                    peaks[side] = np.maximum(peaks[side], height)
                    repeats = ((x[:, 1:] == top[:, None]) & (change == 0)).sum(axis=1)
                    flat[side] += repeats * (height == peaks[side]) * (height > 0)
        return cls(audio.samples, envelope, changes, flat.sum(axis=0))

    def faults(self) -> tuple[list[Finding], list[int]]:
        """The findings, and the channels that are still worth comparing with one another."""
        power, found, usable = np.diag(self.changes), [], list[int]()
        typical = np.sort(power)[len(power) // 2] or power.max()
        for channel in range(len(power)):
            name, share = channel_words([channel]), self.flat[channel] / self.samples
            if power[channel] <= typical * 10 ** (-_DEAD_DB / 10):
                under_db = 10 * np.log10(typical / power[channel]) if power[channel] else None
                state = (
                    f"is {under_db:.0f} dB quieter than the rest" if under_db else "never changes"
                )
                found.append(Finding("dead", (channel + 1,), f"{name} {state}", DEAD_FIX))
                continue
            if share > _CLIPPED_SHARE and self.flat[channel] >= _CLIPPED_SAMPLES:
                evidence = f"{share:.2%} of the samples of {name} are stuck at its peak"
                found.append(Finding("clipped", (channel + 1,), evidence, "Record with less gain."))
            likeness = np.abs(self.changes[channel, usable]) / np.sqrt(
                power[channel] * power[usable]
            )
            if usable and likeness.max() > _SAME:
                twin = usable[int(likeness.argmax())]
                evidence = f"{channel_words([twin, channel])} carry the same signal"
                fix = "Check the recorder's routing, and any list of files in the manifest."
                found.append(Finding("duplicated", (twin + 1, channel + 1), evidence, fix))
            else:
                usable.append(channel)
        twins = {
            c - 1 for finding in found if finding.kind == "duplicated" for c in finding.channels
        }
        return found, [channel for channel in usable if channel not in twins]


DEAD_FIX = "Check its cable and gain, or leave it out with a subset in the manifest."
