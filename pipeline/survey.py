"""One pass over the audio before anything is written: is it sound, is it new, how loud is it?"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.noise import PinkNoise
from asdl.pipeline.audio import Audio
from asdl.pipeline.corpus import check_band
from asdl.pipeline.store import nodes
from asdl.pipeline.store.records import Recipe, Source
from asdl.pipeline.workers import Shift, Workers

# The digest of a recording depends on these two: they are part of the store's format.
_SPAN, _PIECE = 2**21, 2**15


def noise_of(recipe: Recipe, name: str) -> PinkNoise:
    return PinkNoise(recipe.settings, recipe.seed, name, diffuse=recipe.noise == "diffuse")


@dataclass(frozen=True)
class _Span:
    recipe: Recipe
    name: str
    audio: Audio
    start: int
    with_noise: bool
    check_band: bool

    @property
    def weight(self) -> int:
        return min(_SPAN, self.audio.samples - self.start)

    def __call__(self, shift: Shift) -> tuple[str, float, float]:
        """The digest, the energy, and the energy of the noise."""
        if self.check_band and not self.start:
            check_band(self.audio, self.recipe.settings)
        noise, stop = noise_of(self.recipe, self.name), self.start + self.weight
        digest, energy, noise_energy = hashlib.sha256(), 0.0, 0.0
        with self.audio.open() as read:
            for first in range(self.start, stop, _PIECE):
                shift.check()
                samples = read(first, min(first + _PIECE, stop))
                digest.update(samples.data)
                energy += _energy(samples)
                if self.with_noise:
                    noise_energy += _energy(noise.read(first, first + samples.shape[1]))
        return digest.hexdigest(), energy, noise_energy


def _energy(samples: Floats) -> float:
    return float(np.square(samples).sum(axis=1).sum(dtype=np.float64))


def survey(
    recordings: dict[str, Audio],
    recipe: Recipe,
    workers: Workers,
    *,
    with_noise: bool,
    check_band: bool,
) -> dict[str, Source]:
    spans = {
        name: [
            _Span(recipe, name, audio, start, with_noise, check_band)
            for start in range(0, audio.samples, _SPAN)
        ]
        for name, audio in recordings.items()
    }
    tasks: Sequence[_Span] = [span for some in spans.values() for span in some]
    results = iter(workers.run("Checking audio", tasks))
    sources = {}
    for name, audio in recordings.items():
        digests, energies, noises = zip(*(next(results) for _ in spans[name]), strict=True)
        values = audio.samples * audio.channels
        power, noise_power = (float(np.sum(parts)) / values for parts in (energies, noises))
        sources[name] = Source(
            name, audio.samples, nodes.digest(digests), audio.stamp, power, noise_power or None
        )
    return sources
