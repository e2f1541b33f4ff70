"""What is done to a recording before its features are computed: microphone errors and noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.mismatch import Mismatch
from asdl.features.noise import SoundField, pink_noise, spatialised
from asdl.features.segments import Chain, fft_size, seed_key
from asdl.features.settings import Settings
from asdl.features.stft import Read
from asdl.pipeline.corpus.selection import CLEAN, noise_and_level
from asdl.pipeline.extraction.playlist import Playlist
from asdl.pipeline.store.records import Recipe, Source


@dataclass(frozen=True)
class AddedNoise:
    """One recording's draw of a noise. It is small, so that it can travel to a worker."""

    settings: Settings
    samples: int
    key: int
    field: SoundField
    playlist: Playlist | None = None  # otherwise it is pink

    @classmethod
    def usual(cls, recipe: Recipe, recording: str, samples: int) -> Self:
        """That of an SNR which names no noise."""
        return cls(recipe.settings, samples, seed_key(recipe.seed, recording), recipe.noise)

    def reader(self) -> Read:
        """Each thread needs its own."""
        playlist = self.playlist
        if playlist is None:
            return pink_noise(self.settings, self.key, self.field)
        if playlist.channels < self.settings.array.channels:
            return spatialised(playlist.read, self.samples, self.settings, self.key, self.field)
        size = fft_size(playlist.sample_rate)
        return Chain(lambda n: playlist.read(n * size, (n + 1) * size), size).read


def mismatch_of(recipe: Recipe, recording: str) -> Mismatch:
    key = seed_key(recipe.seed, recording, "mismatch")
    return Mismatch.draw(recipe.settings, key, recipe.gain_error_db, recipe.position_error_m)


def noise_gain(source: Source, snr: str) -> np.float32:
    """What to multiply the recording's noise by."""
    name, level_db = noise_and_level(snr)
    noise_power = source.power_of(name)
    if snr == CLEAN or not noise_power:
        return np.float32(0)
    return np.float32(np.sqrt(source.power / noise_power * 10 ** (-level_db / 10)))
