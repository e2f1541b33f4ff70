"""How sound gets from a place to the microphones: in a random shoebox, or as it was measured."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy import signal

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats
from asdl.pipeline.simulation.room import FILTER_DELAY, Room, convolved, image_cells

_EARLY_S = 0.06  # reflections are traced this long after the direct sound; then comes the tail
_EARLY_CELLS = np.array([cell for cell in image_cells(0, 4) if np.abs(cell).max() <= 3])
_WALL_MARGIN_M, _UNDER_CEILING_M = 0.3, 0.3
_WALK_PIECE_S = 0.12
_SHARE_LEVEL, _LEVEL_SPREAD_DEG, _ELEVATIONS_DEG = 0.5, 5, (-40, 45)
DIFFUSE_SIZE, _BINS_PER_MIX = 1 << 17, 64


@dataclass(frozen=True)
class Spot:
    """Where a source is. `azimuth_deg` has a value for the start and one for the end of a sound."""

    azimuth_deg: tuple[float, float]
    distance_m: float = 1.0
    height_m: float = 0.0  # above the array
    facing_deg: float = 0.0  # away from the array
    response: int = 0  # which of a measured room's

    def at(self, start_deg: float, end_deg: float | None = None) -> "Spot":
        return replace(self, azimuth_deg=(start_deg, start_deg if end_deg is None else end_deg))

    @property
    def elevation_deg(self) -> float:
        return float(np.degrees(np.arctan2(self.height_m, self.distance_m)))

    def directions(self, frames: int) -> Doubles:
        """Unit vectors to the source, in the middle of each frame of a sound."""
        passed_deg = np.interp(np.arange(frames) + 0.5, [0, frames], self.azimuth_deg)
        return geometry.direction(passed_deg, self.elevation_deg)


class Acoustics(Protocol):
    def places_deg(self, rng: Generator) -> Doubles:
        """Azimuths that `spot` can give exactly."""

    def spot(self, azimuth_deg: float, rng: Generator) -> Spot:
        """A place for a source, as near that azimuth as can be."""

    def raised(self, azimuth_deg: float, elevation_deg: float, rng: Generator) -> Spot:
        """The same, at that elevation if the room has such a place."""

    def walked(self, spot: Spot, seconds: float, rng: Generator) -> Spot:
        """The way that a talker might walk from there."""

    def hear(self, dry: Floats, spot: Spot, rng: Generator) -> Floats:
        """(mic, sample), which is longer than the sound. Sample 0 is when it arrives."""


class Diffuse:
    """White noise with the coherence of a diffuse field at some microphones, on any body."""

    def __init__(
        self, mics: Doubles, rate: int, speed: float, rng: Generator, body: ArrayModel | None = None
    ) -> None:
        self.body = body
        if body:
            roots = body.diffuse_mixing(_centres_hz(rate))
        else:
            roots = _coherence_roots(tuple(map(tuple, mics)), rate, speed)
        shape = len(roots), len(mics), 2 * _BINS_PER_MIX
        mixed = (roots @ rng.standard_normal(shape, np.float32)).view(np.complex64)
        self._loop = scipy.fft.irfft(mixed.swapaxes(0, 1).reshape(len(mics), -1), DIFFUSE_SIZE)
        self._loop /= self._loop[0].std() if body else self._loop.std()

    @classmethod
    def of(cls, model: ArrayModel, rate: int, rng: Generator) -> Self:
        body = None if model.is_free_field else model
        return cls(model.positions, rate, model.speed_of_sound, rng, body)

    def read(self, samples: int, rng: Generator) -> Floats:
        places = rng.integers(DIFFUSE_SIZE) + np.arange(samples)
        return np.asarray(self._loop.take(places, axis=1, mode="wrap"))


def _centres_hz(rate: int) -> Doubles:
    return np.arange(_BINS_PER_MIX / 2, DIFFUSE_SIZE // 2, _BINS_PER_MIX) * rate / DIFFUSE_SIZE


@lru_cache(maxsize=1)
def _coherence_roots(mics: tuple[tuple[float, ...], ...], rate: int, speed: float) -> Floats:
    return ArrayModel(np.array(mics), speed).diffuse_mixing(_centres_hz(rate))


class Shoebox:
    """Image sources for the early sound, and a diffuse tail that decays faster at the top.

    The microphones are on the body that the diffuse field has, if any. Sources keep within the
    elevations `sources_deg`. If none is above the array, that hangs under the ceiling.
    """

    def __init__(
        self,
        mics: Doubles,
        rate: int,
        speed: float,
        diffuse: Diffuse,
        rt60_s: float,
        distance_m: tuple[float, float],
        rng: Generator,
        sources_deg: tuple[float, float] = (-90, 90),
    ) -> None:
        self._slopes = np.tan(np.radians(sources_deg))
        self._diffuse, self._rt60_s, self._distance_m = diffuse, rt60_s, distance_m
        speed *= rng.uniform(0.99, 1.015)  # from 14 to 29 °C
        mics = mics + rng.normal(0, rng.uniform(0, 0.001), mics.shape)
        housing_m = rng.uniform(0, 0.0015)
        margin_m = distance_m[0] + _WALL_MARGIN_M + 0.05
        floor_m = rng.uniform((2.5, 2.5), (10, 7)) * (0.75 + 0.6 * rt60_s)
        size_m = np.array([*np.maximum(floor_m, 2 * margin_m + 0.5), rng.uniform(2.4, 4.2)])
        origin_m = np.array([*rng.uniform(margin_m, size_m[:2] - margin_m), rng.uniform(0.7, 1.7)])
        if sources_deg[0] < sources_deg[1] <= 0:
            origin_m[2] = size_m[2] - _UNDER_CEILING_M
        yaw_deg = rng.uniform(0, 360)
        area_m2 = 2 * size_m @ np.roll(size_m, 1)
        self._sabine_m2 = 0.161 * size_m.prod() / rt60_s
        # Each pair of walls absorbs more or less than Eyring's mean.
        reflection = np.exp(-self._sabine_m2 / area_m2 / 2 * rng.lognormal(0, 0.5, 3))
        self._room = Room(
            size_m, origin_m, reflection, mics, rate, speed, yaw_deg, housing_m, diffuse.body
        )
        self._radius_m = np.linalg.norm(mics, axis=1).max()
        self._treble = rng.uniform(0.5, 0.95)  # of the RT60, above 2.5 kHz

    def _reach_m(self, azimuth_deg: float) -> float:
        """How far one can go in that direction before a wall."""
        way = geometry.direction(azimuth_deg + self._room.yaw_deg)[:2]
        size_m, origin_m = self._room.size_m[:2], self._room.origin_m[:2]
        room_m = np.where(way > 0, size_m - origin_m, origin_m)
        return float(((room_m - _WALL_MARGIN_M) / np.abs(way).clip(1e-9)).min())

    def places_deg(self, rng: Generator) -> Doubles:
        return np.arange(-180, 180, dtype=np.float64) + round(rng.random(), 2)

    def spot(self, azimuth_deg: float, rng: Generator) -> Spot:
        near_m, far_m = self._distance_m
        far_m = min(far_m, self._reach_m(azimuth_deg))
        distance_m = near_m * (far_m / near_m) ** (rng.random() ** 0.7)
        height_m = rng.uniform(1.1, 1.8) - self._room.origin_m[2]
        steepest = (-0.6, 1.5) if self._slopes[1] > 0 else (-1.7, 0)
        height_m = float(np.clip(height_m, *distance_m * np.clip(steepest, *self._slopes)))
        return Spot((azimuth_deg, azimuth_deg), distance_m, height_m, rng.normal(0, 50))

    def anywhere(self, rng: Generator) -> Spot:
        """At any azimuth, and as often nearly level with the array as above or below it."""
        azimuth_deg, elevation_deg = rng.uniform(-180, 180), rng.uniform(*_ELEVATIONS_DEG)
        if rng.random() < _SHARE_LEVEL:
            elevation_deg = rng.normal(0, _LEVEL_SPREAD_DEG)
        return self.raised(azimuth_deg, elevation_deg, rng)

    def raised(self, azimuth_deg: float, elevation_deg: float, rng: Generator) -> Spot:
        slope = np.clip(np.tan(np.radians(elevation_deg)), *self._slopes)
        across, up = np.array([1, slope]) / np.hypot(1, slope)
        floor_m = self._room.origin_m[2]
        headroom_m = (self._room.size_m[2] - floor_m if up > 0 else floor_m) - 0.1
        near_m, far_m = self._distance_m
        far_m = min(far_m, self._reach_m(azimuth_deg) / across, headroom_m / max(abs(up), 1e-9))
        range_m = rng.uniform(near_m, max(near_m, far_m))
        height_m = float(np.clip(range_m * up, -headroom_m, headroom_m))
        distance_m = float(np.sqrt(range_m**2 - height_m**2))
        return Spot((azimuth_deg, azimuth_deg), distance_m, height_m, rng.normal(0, 50))

    def walked(self, spot: Spot, seconds: float, rng: Generator) -> Spot:
        start_deg = spot.azimuth_deg[1]
        turn_deg = np.degrees(rng.uniform(-0.7, 0.7) * seconds / max(spot.distance_m, 1))
        passed_deg = start_deg + np.linspace(0, turn_deg, 8)
        if min(map(self._reach_m, passed_deg)) < spot.distance_m:
            turn_deg = 0.0
        return spot.at(start_deg, start_deg + turn_deg)

    def hear(self, dry: Floats, spot: Spot, rng: Generator) -> Floats:
        tail, (start_deg, end_deg) = self._tail(rng), spot.azimuth_deg
        if start_deg == end_deg:
            early = self._early(spot, start_deg)
            tail[:, : early.shape[1]] += early
            return convolved(dry, tail)[:, FILTER_DELAY:]
        wet, hop = convolved(dry, tail), round(_WALK_PIECE_S * self._room.rate)
        for middle in range(0, len(dry) + hop, hop):
            first, stop = max(middle - hop, 0), min(middle + hop, len(dry))
            fade = np.cos(np.pi / 2 * (np.arange(first, stop) - middle) / hop) ** 2
            early = self._early(spot, start_deg + (end_deg - start_deg) * middle / len(dry))
            piece = convolved((dry[first:stop] * fade).astype(np.float32), early)
            wet[:, first : first + piece.shape[1]] += piece
        return wet[:, FILTER_DELAY:]

    def _early(self, spot: Spot, azimuth_deg: float) -> Floats:
        """The direct sound and the first reflections, as responses (mic, sample)."""
        room, azimuth_deg = self._room, azimuth_deg + self._room.yaw_deg
        source = geometry.direction(azimuth_deg) * spot.distance_m + [0, 0, spot.height_m]
        images, gains = room.images(source, _EARLY_CELLS)
        ranges_m = np.linalg.norm(images, axis=1)
        # A source is loudest straight ahead, and each reflection mirrors the way that it faces.
        facing = -geometry.direction(azimuth_deg + spot.facing_deg) * (-1.0) ** _EARLY_CELLS
        gains *= 1 - 0.45 * (images * facing).sum(axis=1) / ranges_m
        heard = ranges_m - ranges_m.min() < _EARLY_S * room.speed
        skipped_m = ranges_m.min() - self._radius_m - 0.01
        return room.responses(images[heard], gains[heard], skipped_m).astype(np.float32)

    def _tail(self, rng: Generator) -> Floats:
        """It fades in as the traced reflections thin out, at the level of Sabine's field."""
        rate, across_s = self._room.rate, 2 * self._radius_m / self._room.speed
        time = np.arange(round((0.8 * self._rt60_s + 2 * _EARLY_S + across_s) * rate)) / rate
        noise = self._diffuse.read(len(time), rng)
        split = signal.butter(1, min(2500, 0.4 * rate), fs=rate)
        bass = signal.lfilter(*split, noise)
        rate_per_s = 3 * np.log(10) / self._rt60_s
        energy = 16 * np.pi / self._sabine_m2
        level = np.sqrt(energy * 2 * rate_per_s / rate) * rng.uniform(0.6, 1.1)
        rise = level * np.clip((time - 0.004) / 0.05, 0, 1) ** 0.7
        decays = (rise * np.exp(-rate_per_s * time / share) for share in (1, self._treble))
        return np.asarray(bass * next(decays) + (noise - bass) * next(decays), np.float32)
