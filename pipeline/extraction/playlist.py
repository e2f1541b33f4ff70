"""Noise clips, played one after another for as long as a recording lasts."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from asdl.features.arrays import Floats
from asdl.pipeline.io.audio import Audio

_FADE_S = 0.005  # at each end of a clip, against clicks
_FILTER_REACH = 10  # of SciPy's resampling filter, in samples of the lower rate


@dataclass(frozen=True)
class Clip:
    audio: Audio
    means: tuple[float, ...]  # of each channel
    power: float

    def samples(self, rate: int) -> int:
        return max(1, self.audio.samples * rate // self.audio.sample_rate)

    def read(self, start: int, stop: int, rate: int) -> Floats:
        """At that sample rate, with no DC and a mean power of 1."""
        up, down = Fraction(rate, self.audio.sample_rate).as_integer_ratio()
        reach = _FILTER_REACH * max(up, down) // up + 1
        first = max(0, start * down // up - reach) // down * down
        with self.audio.open() as read:
            sound = read(first, min(self.audio.samples, stop * down // up + reach))
        sound -= np.array(self.means, np.float32)[:, None]
        if up != down:
            from scipy.signal import resample_poly  # slow to import

            sound = resample_poly(sound, up, down, axis=1)
        skipped, places = first * up // down, np.arange(start, stop) + 0.5
        fade = (np.minimum(places, self.samples(rate) - places) / (_FADE_S * rate)).clip(max=1)
        gain = (fade / np.sqrt(self.power)).astype(np.float32)
        return np.asarray(sound[:, start - skipped : stop - skipped] * gain)


@dataclass(frozen=True)
class Playlist:
    clips: tuple[tuple[int, Clip], ...]  # each with the sample at which it starts
    sample_rate: int

    @classmethod
    def draw(cls, pool: list[Clip], samples: int, sample_rate: int, key: int) -> Self:
        """In random order, from a random point of the first. None repeats before all are heard."""
        rng = np.random.default_rng(key)
        order = rng.permutation(len(pool))
        at = -int(rng.integers(pool[order[0]].samples(sample_rate)))
        clips: list[tuple[int, Clip]] = []
        while at < samples:
            clip = pool[order[len(clips) % len(pool)]]
            clips.append((at, clip))
            at += clip.samples(sample_rate)
        return cls(tuple(clips), sample_rate)

    @property
    def channels(self) -> int:
        return self.clips[0][1].audio.channels

    def read(self, start: int, stop: int) -> Floats:
        out = np.zeros((self.channels, stop - start), np.float32)
        for at, clip in self.clips:
            low, high = max(start, at), min(stop, at + clip.samples(self.sample_rate))
            if low < high:
                piece = clip.read(low - at, high - at, self.sample_rate)
                out[:, low - start : high - start] = piece
        return out
