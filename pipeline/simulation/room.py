"""A shoebox room in which sources move.

The direct sound and the six first reflections follow the source sample by sample. Later
reflections, some 40,000 of them, come from pyroomacoustics at the nearest of a few fixed places.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyroomacoustics as pra
from scipy import signal

from asdl.features.arrays import Doubles
from asdl.features.kernels.moving import hear_moving

PATH_STEP_S = 0.005  # a path gives the source's position this often
_OVERSAMPLING = 4  # makes linear interpolation of a moving delay nearly flat up to Nyquist
_ARRAY_HEIGHT_M = 1.4


def ambisonic_gains(places: Doubles) -> Doubles:
    """The gains of W, Y, Z and X for sources at places (n, xyz)."""
    x, y, z = places.T / np.linalg.norm(places, axis=1)
    return np.array([np.ones(len(x)), y, z, x])


@dataclass(frozen=True)
class Reverberation:
    """A room's late responses (channel, sample) to a source at each of a few fixed places."""

    anchors: Doubles  # (anchor, xyz), all of one length: only their directions count
    responses: list[Doubles]

    def nearest(self, source: Doubles) -> Doubles:
        return self.responses[int((self.anchors @ source).argmax())]


@dataclass(frozen=True)
class Room:
    """Positions are relative to the array's origin."""

    size_m: Doubles
    origin_m: Doubles
    mics: Doubles
    rate: int
    speed: float
    absorption: float
    order: int
    ambisonic: bool = False  # then the one microphone gives W, Y, Z and X

    @classmethod
    def around(cls, mics: Doubles, reach_m: float, rt60_s: float, rate: int, speed: float) -> Self:
        """A room that holds sources out to `reach_m`, with walls that give this RT60."""
        half = max(reach_m, float(np.abs(mics).max()), 2.0)
        low, high = min(mics[:, 2].min(), 0), max(mics[:, 2].max(), 0)
        size = np.array([2 * half + 1.7, 2 * half + 1.2, 3.6 + high - low])
        origin = np.array([half + 0.6, half + 0.75, _ARRAY_HEIGHT_M - low])
        order = min(60, int(np.ceil(rt60_s * speed / size.min())) + 2)
        # Sabine's formula misses the decay of an image-source room, so measure and correct it.
        surface_m2 = 2 * size @ np.roll(size, 1)
        nepers = 0.161 * size.prod() / (surface_m2 * rt60_s)  # the loss at each reflection
        for _ in range(4):
            trial = cls(size, origin, mics[:1], 16000, speed, 1 - np.exp(-nepers), order)
            response = trial.responses(np.array([0.8, 0.2, 0.05]) * half)[0]
            nepers *= pra.experimental.measure_rt60(response, 16000, decay_db=30) / rt60_s
        return cls(size, origin, mics, rate, speed, float(1 - np.exp(-nepers)), order)

    @property
    def channels(self) -> int:
        return 4 if self.ambisonic else len(self.mics)

    def within(self, places: Doubles) -> Doubles:
        """The places (n, xyz), each brought nearer if it would be past the floor or ceiling."""
        room_m = np.where(places[:, 2] > 0, self.size_m[2] - self.origin_m[2], self.origin_m[2])
        return np.asarray(places / np.maximum(np.abs(places[:, 2]) / (room_m - 0.1), 1)[:, None])

    def _image_source_room(self, source: Doubles, lowest_order: int) -> Any:
        walls = pra.Material(self.absorption)
        room = pra.ShoeBox(self.size_m, fs=self.rate, materials=walls, max_order=self.order)
        room.set_sound_speed(self.speed)
        room.add_source(self.origin_m + source)
        room.add_microphone_array((self.origin_m + self.mics).T)
        room.image_source_model()
        room.sources[0].damping[:, room.sources[0].orders < lowest_order] = 0
        return room

    def responses(self, source: Doubles, lowest_order: int = 0) -> Doubles:
        """pyroomacoustics' impulse responses (mic, sample), without its filter's delay."""
        room = self._image_source_room(source, lowest_order)
        room.compute_rir()
        length = max(len(rir[0]) for rir in room.rir)
        padded = np.array([np.pad(rir[0], (0, length - len(rir[0]))) for rir in room.rir])
        return padded[:, pra.constants.get("frac_delay_length") // 2 :]

    def late_responses(self, source: Doubles) -> Doubles:
        if not self.ambisonic:
            return self.responses(source, lowest_order=2)
        [found] = self._image_source_room(source, 2).sources
        places = found.images.T - self.origin_m
        distance = np.linalg.norm(places, axis=1)
        arrival_samples = np.rint(distance * self.rate / self.speed).astype(int)
        gains = ambisonic_gains(places) * found.damping[0] / distance
        late = [np.bincount(arrival_samples, channel_gains) for channel_gains in gains]
        # Reflections of one sign pile up at 0 Hz.
        high_pass = signal.butter(2, 60, "high", fs=self.rate, output="sos")
        return np.asarray(signal.sosfilt(high_pass, late))

    def images(self, path: Doubles) -> list[tuple[Doubles, float]]:
        """The path and its mirror in each wall, with their gains."""
        found = [(path, 1.0)]
        for axis in range(3):
            for wall in (-self.origin_m[axis], self.size_m[axis] - self.origin_m[axis]):
                mirrored = path.copy()
                mirrored[:, axis] = 2 * wall - path[:, axis]
                found.append((mirrored, float(np.sqrt(1 - self.absorption))))
        return found

    def render(self, dry: Doubles, path: Doubles, late: Doubles) -> Doubles:
        """What the microphones hear of a source on a path (step, xyz): (mic, sample)."""
        wet = signal.fftconvolve(dry[None].astype(np.float32), late.astype(np.float32), axes=1)
        oversampled = np.pad(signal.resample_poly(dry, _OVERSAMPLING, 1), 1).astype(float)
        longest_delay = 3 * self.size_m.max() * self.rate // self.speed
        samples = np.arange(min(wet.shape[1], len(dry) + longest_delay))
        path_samples = np.arange(len(path)) * PATH_STEP_S * self.rate
        heard, per_m = np.empty(len(samples)), self.rate / self.speed
        for image, gain in self.images(path):
            for channel, mic in enumerate(self.mics):
                away_m = np.linalg.norm(image - mic, axis=1)
                hear_moving(oversampled, _OVERSAMPLING, path_samples, away_m, per_m, gain, heard)
                if self.ambisonic:
                    for component, gains in zip(wet, ambisonic_gains(image), strict=True):
                        component[: len(samples)] += heard * np.interp(samples, path_samples, gains)
                else:
                    wet[channel, : len(samples)] += heard
        return np.asarray(wet)
