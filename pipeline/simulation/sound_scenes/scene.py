"""Place a scene's events in rooms, and mix them over a background."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output
from asdl.pipeline.simulation.sound_scenes.scenario import FPS, SoundScenario
from asdl.pipeline.simulation.sound_scenes.schedule import Event
from asdl.pipeline.simulation.varied import noises
from asdl.pipeline.simulation.varied.acoustics import DIFFUSE_SIZE, Diffuse, Shoebox, Spot
from asdl.pipeline.simulation.varied.measured import MeasuredRoom

_RT60_S = (0.15, 0.9)
_APART_DEG, _ROUNDING_DEG, _TRIES = 30, 1e-3, 500
_SHARE_MOVING = 0.15
_LEVEL_SPREAD_DB = 5
_BACKGROUND_SNR_DB, _HISS_SNR_DB = (10, 45), (35, 60)
_PEAK_DB = (-25, -1)


@dataclass(frozen=True)
class Scene:
    scenario: SoundScenario
    name: str
    events: list[Event]
    mics: Doubles
    diffuse: Diffuse
    sources_deg: tuple[float, float]  # as `ArrayModel` has it
    measured: MeasuredRoom | None  # if not, a shoebox
    augmented: bool  # then each event has its own room and equalisation

    def __call__(self, audio_path: Path, context: WorkContext) -> str:
        rng, rate = self.scenario.random(self.name), self.scenario.sample_rate
        audio = self._background(rng)
        room = self.measured or self._shoebox(rng)
        paths: list[Doubles] = []
        rows = []
        for event in self.events:
            context.check()
            if self.augmented:
                room = self._shoebox(rng)
            spot, path = self._place(event, paths, room, rng)
            paths.append(path)
            dry, active = event.excerpt.sound(), event.excerpt.active
            if self.augmented:
                dry = noises.equalised(dry, rate, rng)
            wet = noises.at_unit_level(room.hear(dry, spot, rng))
            gain = 10 ** (rng.uniform(-_LEVEL_SPREAD_DB, _LEVEL_SPREAD_DB) / 20)
            gain *= np.sqrt(active.sum() / FPS * rate / wet.shape[1])
            output.mix_in(audio, wet * np.float32(gain), round(event.frames.start / FPS * rate))
            angles_deg = np.rint(geometry.angles_deg(path)).astype(int).T
            rows += [
                (event.frames[n], event.class_index, event.source, *angles_deg[n])
                for n in np.flatnonzero(active)
            ]
        if not self.measured:  # whose microphones have their own gains already
            audio *= 10 ** (rng.normal(0, rng.uniform(0, 1), (len(audio), 1)) / 20)
        output.save_audio(audio_path, audio, rate, peak=10 ** (rng.uniform(*_PEAK_DB) / 20))
        return output.event_labels(rows)

    def _shoebox(self, rng: Generator) -> Shoebox:
        scenario = self.scenario
        rt60_s = np.exp(rng.uniform(*np.log(_RT60_S))) if scenario.rt60_varies else scenario.rt60
        rate, speed = scenario.sample_rate, scenario.rig.speed_of_sound
        return Shoebox(
            self.mics, rate, speed, self.diffuse, rt60_s, scenario.distance, rng, self.sources_deg
        )

    def _place(
        self, event: Event, earlier: list[Doubles], room: Shoebox | MeasuredRoom, rng: Generator
    ) -> tuple[Spot, Doubles]:
        """A spot apart from the earlier events' paths, and its direction in each frame."""
        others = [
            path[event.frames.start - other.frames.start :][: len(event.frames)]
            for other, path in zip(self.events, earlier, strict=False)
        ]
        nearest = np.cos(np.radians(_APART_DEG - _ROUNDING_DEG))
        for _ in range(_TRIES):
            spot = room.anywhere(rng)
            if rng.random() < _SHARE_MOVING:
                spot = room.walked(spot, len(event.frames) / FPS, rng)
            path = spot.directions(len(event.frames))
            if all(((path[: len(other)] * other).sum(axis=1) < nearest).all() for other in others):
                return spot, path
        raise AsdlError(
            f"{self.scenario.responses or 'The room'} has too few directions for "
            f"{self.scenario.rig.events.overlap} sources {_APART_DEG}° apart. Lower --polyphony."
        )

    def _background(self, rng: Generator) -> Floats:
        """Diffuse noise of any colour, and the microphones' own, for events at unit level."""
        rate = self.scenario.sample_rate
        samples = round(self.scenario.seconds * rate)
        loop = noises.at_unit_level(
            noises.coloured(self.diffuse.read(DIFFUSE_SIZE, rng), rate, rng)
        )
        loop *= np.float32(10 ** (-rng.uniform(*_BACKGROUND_SNR_DB) / 20))
        noise = np.tile(loop, samples // DIFFUSE_SIZE + 1)[:, :samples]
        if rng.random() < 0.25:
            gusts = noises.gusts(samples, rate, rng)
            noise *= gusts / np.sqrt(np.mean(gusts**2))
        hiss = rng.standard_normal(noise.shape, np.float32)
        return np.asarray(noise + hiss * np.float32(10 ** (-rng.uniform(*_HISS_SNR_DB) / 20)))
