"""Faults that show in the samples themselves: dead, clipped and duplicated channels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.settings import Settings
from asdl.pipeline.checks.findings import DEAD_FIX, Finding, channel_words
from asdl.pipeline.corpus.liveness import DEAD_DB
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.io.audio import Audio

_CLIPPED_SHARE, _CLIPPED_SAMPLES = 1e-4, 10
_SAME = 0.99999  # correlation of sample-to-sample changes; real neighbours differ by their noise
_PIECE_VALUES = 2**20


class _ClipCounter:
    """Counts each channel's repeats of its highest value so far (sign 1), or of its lowest (-1)."""

    def __init__(self, channels: int, sign: int) -> None:
        self._sign, self._peaks = sign, np.zeros(channels)
        self.counts = np.zeros(channels)

    def add(self, samples: Floats, changes: Floats) -> None:
        extremes = samples.max(axis=1) if self._sign > 0 else samples.min(axis=1)
        heights = self._sign * extremes
        self.counts[heights > self._peaks] = 0
        self._peaks = np.maximum(self._peaks, heights)
        for channel in np.flatnonzero((heights == self._peaks) & (heights > 0)):
            is_extreme = samples[channel, 1:] == extremes[channel]
            self.counts[channel] += np.count_nonzero(changes[channel, is_extreme] == 0)


@dataclass(frozen=True)
class Levels:
    """One pass over a whole recording."""

    samples: int
    envelope: Doubles  # each label frame's power, over all channels
    change_products: Doubles  # (channel, channel) products of sample-to-sample changes
    clipped: Doubles  # each channel's repeated samples at its highest or lowest value

    @classmethod
    def measure(cls, audio: Audio, settings: Settings, context: WorkContext) -> Self:
        frames, per_frame = settings.label_frames(audio.samples), audio.sample_rate / settings.fps
        edges = np.minimum((np.arange(frames + 1) * float(per_frame)).astype(int), audio.samples)
        frames_per_piece = max(1, int(_PIECE_VALUES / audio.channels / per_frame))
        envelope, products = np.zeros(frames), np.zeros((audio.channels, audio.channels))
        highs, lows = _ClipCounter(audio.channels, 1), _ClipCounter(audio.channels, -1)
        with audio.open() as read:
            for first, stop in pairwise([*range(0, frames, frames_per_piece), frames]):
                context.check()
                if edges[stop] - edges[first] < 2:
                    continue
                samples = read(int(edges[first]), int(edges[stop]))
                changes = np.diff(samples)
                products += changes @ changes.T
                centred = samples - samples.mean(axis=1, keepdims=True)
                energy = np.r_[0, np.einsum("cn,cn->n", centred, centred).cumsum(dtype=float)]
                envelope[first:stop] = np.diff(energy[edges[first : stop + 1] - edges[first]])
                highs.add(samples, changes)
                lows.add(samples, changes)
        return cls(audio.samples, envelope, products, highs.counts + lows.counts)

    def faults(self) -> tuple[list[Finding], list[int]]:
        """The findings, and the channels that are still worth comparing with one another."""
        found: list[Finding] = []
        distinct: list[int] = []
        duplicated = set()
        for channel in range(len(self.clipped)):
            if dead := self._dead(channel):
                found.append(dead)
                continue
            if clipping := self._clipping(channel):
                found.append(clipping)
            original = self._same_signal(channel, distinct)
            if original is None:
                distinct.append(channel)
                continue
            duplicated.add(original)
            evidence = f"{channel_words([original, channel])} carry the same signal"
            fix = "Check the recorder's routing, and any list of files in the manifest."
            found.append(Finding("duplicated", (original + 1, channel + 1), evidence, fix))
        return found, [channel for channel in distinct if channel not in duplicated]

    def _dead(self, channel: int) -> Finding | None:
        powers = np.diag(self.change_products)
        typical = np.sort(powers)[len(powers) // 2] or powers.max()
        if powers[channel] > typical * 10 ** (-DEAD_DB / 10):
            return None
        state = "never changes"
        if powers[channel]:
            state = f"is {10 * np.log10(typical / powers[channel]):.0f} dB quieter than the rest"
        return Finding("dead", (channel + 1,), f"{channel_words([channel])} {state}", DEAD_FIX)

    def _clipping(self, channel: int) -> Finding | None:
        share = self.clipped[channel] / self.samples
        if share <= _CLIPPED_SHARE or self.clipped[channel] < _CLIPPED_SAMPLES:
            return None
        evidence = f"{share:.2%} of the samples of {channel_words([channel])} are stuck at its peak"
        return Finding("clipped", (channel + 1,), evidence, "Record with less gain.")

    def _same_signal(self, channel: int, others: list[int]) -> int | None:
        """The one of the others that this channel is a copy of, at any gain."""
        if not others:
            return None
        powers = np.diag(self.change_products)
        products = np.abs(self.change_products[channel, others])
        correlations = products / np.sqrt(powers[channel] * powers[others])
        return others[int(correlations.argmax())] if correlations.max() > _SAME else None
