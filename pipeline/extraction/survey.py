"""One pass over the audio before anything is written: is it readable, is it new, how loud is it?"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.stft import Read
from asdl.pipeline.corpus.corpus import check_band, recording_end_hz
from asdl.pipeline.execution.threads import R, WorkContext, Workers, WorkItem
from asdl.pipeline.extraction.mixing import AddedNoise
from asdl.pipeline.io.audio import Audio
from asdl.pipeline.store import nodes
from asdl.pipeline.store.records import Recipe

# The digest of a recording depends on these two: they are part of the store's format.
_SPAN, _PIECE = 2**21, 2**15


@dataclass(frozen=True)
class Surveyed:
    digest: str
    means: Doubles  # of each channel
    channel_powers: Doubles  # without DC
    power_with_dc: float | None  # in format 1, which counts that as the signal

    def power(self, gains: Doubles) -> float:
        """The signal's, with these gains on the channels."""
        if self.power_with_dc is not None:
            return self.power_with_dc
        return float((self.channel_powers * gains**2).mean())

    @property
    def excess_db(self) -> float:
        """By which `power` overstates the signal."""
        power, ac_power = self.power_with_dc or 0.0, float(self.channel_powers.mean())
        if power <= ac_power:
            return 0.0
        return 10 * math.log10(power / ac_power) if ac_power else math.inf


@dataclass(frozen=True)
class _Moments:
    """Of some samples. Squares are taken about the mean, so that DC costs no precision."""

    count: int
    means: Doubles  # of each channel
    ac_energies: Doubles

    @classmethod
    def of(cls, samples: Floats) -> "_Moments":
        """Overwrites the samples."""
        means = samples.mean(axis=1, keepdims=True)
        samples -= means
        energies = np.square(samples, out=samples).sum(axis=1)
        return cls(samples.shape[1], means[:, 0].astype(np.float64), energies.astype(np.float64))

    @classmethod
    def pooled(cls, parts: Sequence["_Moments"]) -> "_Moments":
        counts, means = np.array([p.count for p in parts]), np.array([p.means for p in parts])
        overall = np.average(means, axis=0, weights=counts)
        between = (counts[:, None] * np.square(means - overall)).sum(axis=0)
        return cls(int(counts.sum()), overall, np.sum([p.ac_energies for p in parts], 0) + between)


@dataclass(frozen=True)
class _Span:
    recipe: Recipe
    audio: Audio
    start: int
    with_band_check: bool

    @property
    def weight(self) -> int:
        return min(_SPAN, self.audio.samples - self.start)

    def __call__(self, context: WorkContext) -> tuple[str, _Moments, float]:
        """The digest, the moments, and format 1's energy with DC."""
        if self.with_band_check and not self.start:
            check_band(self.audio.paths[0], recording_end_hz(self.audio), self.recipe.settings)
        digest, energy, pieces = hashlib.sha256(), 0.0, []
        with self.audio.open() as read:
            for samples in _pieces(read, self.start, self.start + self.weight, context):
                digest.update(samples.data)
                if self.recipe.format == 1:
                    energy += _energy(samples)
                pieces.append(_Moments.of(samples))
        return digest.hexdigest(), _Moments.pooled(pieces), energy


@dataclass(frozen=True)
class _NoiseSpan:
    noise: AddedNoise
    start: int

    @property
    def weight(self) -> int:
        return min(_SPAN, self.noise.samples - self.start)

    def __call__(self, context: WorkContext) -> float:
        decimation, energy = self.noise.measuring_decimation, 0.0
        start, stop = self.start // decimation, (self.start + self.weight) // decimation
        for samples in _pieces(self.noise.reader(decimation), start, stop, context):
            energy += _energy(samples)
        return energy * decimation


def _pieces(read: Read, start: int, stop: int, context: WorkContext) -> Iterator[Floats]:
    for first in range(start, stop, _PIECE):
        context.check()
        yield read(first, min(first + _PIECE, stop))


def _energy(samples: Floats) -> float:
    return float(np.square(samples).sum(axis=1).sum(dtype=np.float64))


def survey(
    recordings: dict[str, Audio],
    recipe: Recipe,
    workers: Workers,
    *,
    with_band_check: bool = False,
    title: str = "Checking audio",
) -> dict[str, Surveyed]:
    spans = [
        [_Span(recipe, audio, start, with_band_check) for start in range(0, audio.samples, _SPAN)]
        for audio in recordings.values()
    ]
    found = {}
    for (name, audio), results in zip(recordings.items(), _run(title, spans, workers), strict=True):
        digests, moments, energies = zip(*results, strict=True)
        pooled, with_dc = _Moments.pooled(moments), None
        if recipe.format == 1:
            with_dc = float(np.sum(energies)) / (audio.samples * audio.channels)
        powers = pooled.ac_energies / audio.samples
        found[name] = Surveyed(nodes.digest(digests), pooled.means, powers, with_dc)
    return found


def noise_powers(noises: Sequence[AddedNoise], workers: Workers) -> list[float]:
    """The mean of each, over its recording's length and all the microphones."""
    spans = [[_NoiseSpan(n, start) for start in range(0, n.samples, _SPAN)] for n in noises]
    return [
        float(np.sum(energies)) / (noise.samples * noise.settings.array.channels)
        + noise.unmeasured_power
        for noise, energies in zip(noises, _run("Measuring noise", spans, workers), strict=True)
    ]


def _run(title: str, groups: Sequence[Sequence[WorkItem[R]]], workers: Workers) -> list[list[R]]:
    results = iter(workers.run(title, [item for group in groups for item in group]))
    return [[next(results) for _ in group] for group in groups]
