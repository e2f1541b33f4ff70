"""A store's recording as estimators read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.cues import BIN_HZ, BINS, nearest_bins
from asdl.features.errors import AsdlError
from asdl.features.grid_steering import FRAMES_A_STEP
from asdl.features.monitor.levels import is_dead
from asdl.features.planes import Plane
from asdl.features.settings import Settings
from asdl.features.spectra import WINDOW_S, frames_at_middles
from asdl.features.transform import Transform
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import STEPS_AT_ONCE, PlaneReader, Sound, Spectra
from asdl.models.locating.timing import frame_rate, steps_of
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.stack import Stack

_PLANES_FLOOR_DB = -99.9
# Stored bins over the window's duration. With fewer, F1 in noise fell from 0.92 to 0.76 or less.
_LEAST_VALUES_A_SECOND = 180


def _check_enough(transform: Transform, bins: int) -> None:
    rate, most_s = transform.sample_rate, bins / _LEAST_VALUES_A_SECOND
    if transform.window > most_s * rate:
        usual = 1 << int(WINDOW_S * rate).bit_length()
        raise AsdlError(
            f"The store's transform has a window of {transform.window} samples "
            f"({1000 * transform.window / rate:.0f} ms) and a width of {transform.width}. That "
            f"gives the model steered {bins} bins, with which it needs a window under "
            f"{1000 * most_s:.0f} ms. Extract a new store with a shorter one, such as "
            f"`transform: {{window: {usual}}}`; or predict from the audio, with --manifest."
        )


class CachedSpectra:
    """From `magphase` planes, unless their transform leaves the network too little to go on."""

    def __init__(self, settings: Settings) -> None:
        held_hz = settings.transform.frequencies_hz[settings.linear_bins]
        self._bins, self._usable = nearest_bins(held_hz)
        # The network takes gaps between bins for silence, so sparse ones are repeated.
        self._usable[(self._bins > 0) & (BIN_HZ * np.arange(BINS) < held_hz[-1])] = 1
        _check_enough(settings.transform, len(set(self._bins[self._usable > 0])))
        self.frequencies_hz = held_hz[self._bins]
        self._rates = frame_rate(settings.fps), settings.transform.frame_rate
        self._is_ambisonic = settings.array.ambisonic

    def read(self, stack: Stack, first_step: int, steps: int) -> Floats:
        """The stack has each microphone's power, and then each one's phase."""
        first = first_step * FRAMES_A_STEP
        frames = frames_at_middles(first, first + steps * FRAMES_A_STEP, *self._rates)
        planes = np.empty((stack.channels, frames[-1] + 1 - frames[0], stack.width), np.float32)
        stack.read(int(frames[0]), planes)
        power_db, phase = np.split(planes.take(frames - frames[0], 1).take(self._bins, 2), 2)
        size = np.exp(power_db * np.float32(np.log(10) / 20)) * self._usable
        size[power_db < _PLANES_FLOOR_DB] = 0
        size[:, frames >= stack.frames] = 0
        if not self._is_ambisonic:  # there, a quiet channel tells where the source is
            size[is_dead(np.square(size).sum(axis=(1, 2)))] = 0
        spectra = np.empty((len(frames), len(size), 2, BINS), np.float32)
        for part, wave in enumerate((np.cos, np.sin)):
            np.multiply(size, wave(phase), out=spectra[:, :, part].swapaxes(0, 1))
        return spectra


@dataclass(frozen=True)
class StoredSound(Sound):
    stack: Stack  # the planes of the setup's feature and subset

    @classmethod
    def of(cls, setup: Setup, store: Store, name: str, snr: str) -> Self:
        stack = store.stack(name, feature=setup.feature, mics=setup.mics, snr=snr)
        return cls(setup, store.entry(name).samples, stack)

    def spectra(self) -> Iterator[Spectra]:
        cached = CachedSpectra(self.setup.settings)
        steps = steps_of(self.frames, self.setup.settings.fps)
        for first in range(0, steps, STEPS_AT_ONCE):
            count = min(STEPS_AT_ONCE, steps - first)
            total_frames = self.frames if first + count == steps else None
            yield Spectra(
                cached.read(self.stack, first, count), cached.frequencies_hz, total_frames
            )

    def plane_reader(self, planes: Sequence[Plane], pool: int) -> PlaneReader:
        each = self.setup.settings.frames_per_label

        def read(first: int, stop: int) -> Floats:
            values = np.empty(
                (len(planes), (stop - first) * each // pool, self.stack.width), np.float32
            )
            self.stack.read(first * each, values, pool=pool)
            return values

        return read
