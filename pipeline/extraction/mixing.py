"""What is done to a recording before its features are computed: microphone errors and noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.mismatch import Mismatch
from asdl.features.noise import INDEPENDENT, SoundField, pink_noise, pink_power_above, spatialised
from asdl.features.segments import Chain, fft_size, seed_key
from asdl.features.settings import Settings
from asdl.features.stft import Read
from asdl.pipeline.corpus.selection import CLEAN, noise_and_level
from asdl.pipeline.extraction.playlist import Playlist
from asdl.pipeline.store.records import Recipe, Source

_SHORTEST_ESTIMATED_S, _MEASURED_BINS = 10, 2048  # the bins are 0.5 to 1 Hz wide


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

    @property
    def measuring_decimation(self) -> int:
        """By how much it may be decimated to measure its power.

        Chance moves the power of pink noise almost wholly through its lowest kilohertz. In all but
        short recordings, taking the rest as expected errs by under 0.003 dB rms.
        """
        rate = self.settings.transform.sample_rate
        array = self.settings.array
        is_coloured = self.field != INDEPENDENT and (array.body or array.ambisonic)
        if self.playlist or is_coloured or self.samples < _SHORTEST_ESTIMATED_S * rate:
            return 1
        return max(1, fft_size(rate) // (2 * _MEASURED_BINS))

    @property
    def unmeasured_power(self) -> float:
        """The expected power of what that decimation leaves out."""
        return pink_power_above(self.settings.transform.sample_rate, self.measuring_decimation)

    def reader(self, decimation: int = 1) -> Read:
        """Each thread needs its own. Only pink noise can be decimated."""
        playlist = self.playlist
        if playlist is None:
            return pink_noise(self.settings, self.key, self.field, decimation)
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
