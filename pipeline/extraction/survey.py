"""One pass over the audio before anything is written: is it readable, is it new, how loud is it?"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.noise import PinkNoise
from asdl.pipeline.corpus.corpus import check_band, recording_end_hz
from asdl.pipeline.execution.threads import WorkContext, Workers
from asdl.pipeline.io.audio import Audio
from asdl.pipeline.store import nodes
from asdl.pipeline.store.records import Recipe, Source

# The digest of a recording depends on these two: they are part of the store's format.
_SPAN, _PIECE = 2**21, 2**15


def noise_of(recipe: Recipe, name: str) -> PinkNoise:
    return PinkNoise(recipe.settings, recipe.seed, name, diffuse=recipe.noise == "diffuse")


@dataclass(frozen=True)
class Surveyed:
    source: Source
    excess_db: float  # by which `source.power` overstates the signal: in format 1, DC is in it
    channel_powers: Doubles  # without DC


@dataclass(frozen=True)
class _Moments:
    """Of some samples. Squares are taken about the mean, so that DC costs no precision."""

    count: int
    means: Doubles  # of each channel
    ac_energies: Doubles

    @classmethod
    def of(cls, samples: Floats) -> "_Moments":
        means = samples.mean(axis=1, keepdims=True)
        energies = np.square(samples - means).sum(axis=1)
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
    name: str
    audio: Audio
    start: int
    with_noise: bool
    with_band_check: bool

    @property
    def weight(self) -> int:
        return min(_SPAN, self.audio.samples - self.start)

    def __call__(self, context: WorkContext) -> tuple[str, _Moments, float, float]:
        """The digest, the moments, format 1's energy with DC, and the energy of the noise."""
        if self.with_band_check and not self.start:
            check_band(self.audio.paths[0], recording_end_hz(self.audio), self.recipe.settings)
        noise, stop = noise_of(self.recipe, self.name), self.start + self.weight
        digest, energy, noise_energy = hashlib.sha256(), 0.0, 0.0
        pieces = []
        with self.audio.open() as read:
            for first in range(self.start, stop, _PIECE):
                context.check()
                samples = read(first, min(first + _PIECE, stop))
                digest.update(samples.data)
                pieces.append(_Moments.of(samples))
                if self.recipe.format == 1:
                    energy += _energy(samples)
                if self.with_noise:
                    noise_energy += _energy(noise.read(first, first + samples.shape[1]))
        return digest.hexdigest(), _Moments.pooled(pieces), energy, noise_energy


def _energy(samples: Floats) -> float:
    return float(np.square(samples).sum(axis=1).sum(dtype=np.float64))


def _excess_db(power: float, ac_power: float) -> float:
    if power <= ac_power:
        return 0.0
    return 10 * math.log10(power / ac_power) if ac_power else math.inf


def survey(
    recordings: dict[str, Audio],
    recipe: Recipe,
    workers: Workers,
    *,
    with_noise: bool,
    with_band_check: bool,
) -> dict[str, Surveyed]:
    spans = {
        name: [
            _Span(recipe, name, audio, start, with_noise, with_band_check)
            for start in range(0, audio.samples, _SPAN)
        ]
        for name, audio in recordings.items()
    }
    every: Sequence[_Span] = [span for some in spans.values() for span in some]
    results = iter(workers.run("Checking audio", every))
    found = {}
    for name, audio in recordings.items():
        digests, moments, energies, noises = zip(*(next(results) for _ in spans[name]), strict=True)
        values = audio.samples * audio.channels
        channel_powers = _Moments.pooled(moments).ac_energies / audio.samples
        ac_power = float(channel_powers.mean())
        power = float(np.sum(energies)) / values if recipe.format == 1 else ac_power
        noise_power = float(np.sum(noises)) / values
        source = Source(
            name, audio.samples, nodes.digest(digests), audio.stamp, power, noise_power or None
        )
        found[name] = Surveyed(source, _excess_db(power, ac_power), channel_powers)
    return found
