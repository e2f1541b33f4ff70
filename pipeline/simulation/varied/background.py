"""A recording's noises as the microphones hear them: a random mixture, or the one asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
from numpy.random import Generator

from asdl.features.arrays import Doubles, Floats
from asdl.pipeline.simulation.output import FLOOR_DB
from asdl.pipeline.simulation.varied import noises, seating
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Spot
from asdl.pipeline.simulation.varied.scenario import Noise, SplitContext

_LEAD_IN_S = 1  # a noise starts this early, so that the room is already full of it
# Endless stretches (mic, sample) of one noise, and its SNR in dB against the talkers as they speak.
Layer = tuple[Iterator[Floats], float]


@dataclass(frozen=True)
class Background:
    """A steady noise repeats one stretch. Sounds and babble are new in each."""

    split: SplitContext
    room: Acoustics
    samples: int  # of a stretch
    rng: Generator

    def layers(self, talkers_deg: Doubles) -> Iterator[Layer]:
        noise = self.split.scenario.noise
        return self._chosen(noise, talkers_deg) if noise else self._mixture(len(talkers_deg) > 0)

    def _mixture(self, has_talkers: bool) -> Iterator[Layer]:
        rng, rate, samples = self.rng, self._rate, self.samples
        hiss = self._hiss()
        if rng.random() < 0.2:
            yield repeat(noises.coloured(hiss, rate, rng)), rng.uniform(-3, 20)
        else:
            yield repeat(hiss), rng.uniform(25, 55)
        if rng.random() < 0.45:
            diffuse = noises.coloured(self.split.diffuse.read(samples, rng), rate, rng)
            if rng.random() < 0.25:
                diffuse *= noises.gusts(samples, rate, rng)
            yield repeat(diffuse), rng.uniform(2, 35)
        if rng.random() < 0.35:
            machine = self._from_anywhere(noises.machine(self._longer, rate, rng))
            yield repeat(machine), rng.uniform(0, 22)
        if rng.random() < (0.5 if has_talkers else 0.85):
            yield _ever_new(self._sounds), rng.uniform(0, 16)
        if has_talkers and rng.random() < 0.08:
            yield _ever_new(self._babble), rng.uniform(8, 25)
        if rng.random() < 0.1:
            yield repeat(self._hum()), rng.uniform(5, 35)

    def _chosen(self, noise: Noise, talkers_deg: Doubles) -> Iterator[Layer]:
        yield repeat(self._hiss()), -FLOOR_DB
        if noise.kind == "fan":
            dry = noises.pink(self.rng.standard_normal(self._longer, np.float32), self._rate)
            spot = seating.apart_from(talkers_deg, self.split, self.room, self.rng)
            yield repeat(self._from(spot, dry)), noise.snr_db
        elif noise.kind == "diffuse":
            white = self.split.diffuse.read(self.samples, self.rng)
            yield repeat(noises.pink(white, self._rate)), noise.snr_db
        elif noise.kind == "pink":
            yield repeat(noises.pink(self._hiss(), self._rate)), noise.snr_db
        elif noise.kind == "hum":
            yield repeat(self._hum()), noise.snr_db
        elif noise.kind == "sounds":
            yield _ever_new(self._sounds), noise.snr_db
        elif noise.kind == "babble":
            yield _ever_new(self._babble), noise.snr_db

    @property
    def _rate(self) -> int:
        return self.split.scenario.sample_rate

    @property
    def _longer(self) -> int:
        return self.samples + _LEAD_IN_S * self._rate

    def _from(self, spot: Spot, dry: Floats) -> Floats:
        return self.room.hear(dry, spot, self.rng)[:, self._longer - self.samples : self._longer]

    def _from_anywhere(self, dry: Floats) -> Floats:
        return self._from(self.room.spot(self.rng.uniform(-180, 180), self.rng), dry)

    def _hiss(self) -> Floats:
        return self.rng.standard_normal((len(self.split.mics), self.samples), np.float32)

    def _sounds(self) -> Floats:
        dry = noises.events(self._longer, self._rate, self.split.sounds, self.rng)
        return self._from_anywhere(dry)

    def _babble(self) -> Floats:
        dry = (
            noises.babble(self._longer, self._rate, self.split.voices, self.rng) for _ in range(4)
        )
        crowd = [noises.at_unit_level(self._from_anywhere(group)) for group in dry]
        return np.asarray(np.sum(crowd, axis=0))

    def _hum(self) -> Floats:
        """It comes through the cables, so at once on every channel."""
        gains = self.rng.uniform(0.5, 1, (len(self.split.mics), 1)).astype(np.float32)
        return noises.hum(self.samples, self._rate, self.rng) * gains


def _ever_new(draw: Callable[[], Floats]) -> Iterator[Floats]:
    """The first is drawn now, so that a seed gives the same noises however many are taken."""
    return chain([draw()], (draw() for _ in repeat(None)))
