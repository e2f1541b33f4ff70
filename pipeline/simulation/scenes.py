"""Scenes for the task seld: up to three sounds at once, from all around, some of them moving."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.pipeline.importers.starss import rig_of
from asdl.pipeline.manifest import Events
from asdl.pipeline.simulation import output, sounds
from asdl.pipeline.simulation.room import PATH_STEP_S, Room
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.workers import Shift

USUAL = Scenario(
    rig_of("foa", Events()),
    train=80,
    val=8,
    test=24,
    seconds=30,
    sample_rate=24000,
    distance=(1, 2),
)
_FPS = 10
_LONGEST_GAPS = (15, 35, 70)  # frames between one source's events: the third is often silent
_SAME_CLASS, _MOVING = 0.25, 1 / 3
_APART_DEG = 30
# Each room's reach beyond the farthest source in metres, and its share of the RT60.
_ROOMS = {"train": [(0.2, 0.8), (1.0, 1.0), (2.0, 1.2)], "val": [(0.5, 1.0)], "test": [(1.4, 1.0)]}


@dataclass(frozen=True)
class _Event:
    kind: int
    source: int
    frames: range
    azimuth_deg: float
    elevation_deg: float
    turning_deg_s: float
    distance_m: float

    def directions(self, time_s: Doubles) -> Doubles:
        turned = self.turning_deg_s * (time_s - self.frames.start / _FPS)
        return geometry.direction(self.azimuth_deg + turned, self.elevation_deg)

    def shared(self, frames: range) -> Doubles:
        """The middles of the frames that it has in common with those, in seconds."""
        return (
            np.arange(max(self.frames.start, frames.start), min(self.frames.stop, frames.stop))
            + 0.5
        ) / _FPS

    def is_near(self, other: "_Event") -> bool:
        time = self.shared(other.frames)
        alike = (self.directions(time) * other.directions(time)).sum(axis=1)
        return bool((alike > np.cos(np.radians(_APART_DEG))).any())


def _script(scenario: Scenario, deck: Iterator[int], rng: Generator) -> list[_Event]:
    events, total = list[_Event](), int(scenario.seconds * _FPS)
    for source, gap in enumerate(_LONGEST_GAPS):
        first = int(rng.integers(gap))
        while len(frames := range(first, min(total, first + int(rng.integers(10, 41))))) >= 10:
            others = [event for event in events if len(event.shared(frames))]
            twin = others and rng.random() < _SAME_CLASS
            kind = others[rng.integers(len(others))].kind if twin else next(deck)
            while True:
                turning = rng.choice([-1, 1]) * rng.uniform(10, 30) * (rng.random() < _MOVING)
                place = rng.uniform(-180, 180), rng.uniform(-35, 40), turning
                event = _Event(kind, source, frames, *place, rng.uniform(*scenario.distance))
                if not any(map(event.is_near, others)):
                    break
            events.append(event)
            first = frames.stop + int(rng.integers(3, gap))
    return events


@dataclass(frozen=True)
class _Scene:
    scenario: Scenario
    name: str
    events: list[_Event]
    room: Room
    places: Doubles
    lates: list[Doubles]

    def __call__(self, audio_path: Path, shift: Shift) -> str:
        rate, rng, rows = self.room.rate, self.scenario.random(f"sound of {self.name}"), []
        audio = np.zeros((self.room.channels, round(self.scenario.seconds * rate)), np.float32)
        for event in self.events:
            shift.check()
            start_s, seconds = event.frames.start / _FPS, len(event.frames) / _FPS
            dry = sounds.dry_sound(event.kind, seconds, rate, rng) * 10 ** rng.uniform(-0.2, 0.2)
            path = event.directions(start_s + np.arange(0, seconds + 0.2, PATH_STEP_S))
            late = self.lates[(self.places @ path[0]).argmax()]
            wet, start = (
                self.room.render(dry, self.room.within(path * event.distance_m), late),
                round(start_s * rate),
            )
            audio[:, start : start + wet.shape[1]] += wet[:, : audio.shape[1] - start]
            angles = np.rint(
                geometry.angles_deg(event.directions(event.shared(event.frames)))
            ).astype(int)
            rows += [
                (n, event.kind, event.source, *a)
                for n, a in zip(event.frames, angles.T, strict=True)
            ]
        output.write_audio(audio_path, audio, rate, rng)
        return "".join(",".join(map(str, row)) + "\n" for row in sorted(rows))


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    rig, (near, far), found = scenario.rig, scenario.distance, {}
    if scenario.speech or rig.events.classes != len(sounds.CLASSES):
        raise AsdlError(
            "Scenes have 13 synthetic classes. Leave out --speech, and events: classes."
        )
    mics = np.zeros((1, 3)) if rig.array.format else rig.settings(scenario.sample_rate).positions
    places = geometry.direction(np.arange(15, 360, 60)[:, None], [-15, 20]).reshape(-1, 3)
    for split, sizes in _ROOMS.items():
        names, rng, rooms = scenario.names(split), scenario.random(split), []
        for spare_m, share in sizes[: len(names)]:
            room = Room.around(
                mics, far + spare_m, scenario.rt60 * share, scenario.sample_rate, rig.speed_of_sound
            )
            room = replace(room, ambisonic=bool(rig.array.format))
            rooms.append(
                (room, [room.late_responses(p) for p in room.within(places * (near + far) / 2)])
            )
        deck = cycle(rng.permutation(len(sounds.CLASSES)).tolist())
        scripts = [_script(scenario, deck, rng) for _ in names]
        if split == "test" and 0 < len({e.kind for s in scripts for e in s}) < len(sounds.CLASSES):
            raise AsdlError(
                "The test scenes are too short to hold all 13 classes, and the macro scores count "
                "an absent class as a failure. Raise --test or --seconds."
            )
        for name, script, (room, lates) in zip(names, scripts, cycle(rooms), strict=False):
            found[name] = _Scene(scenario, name, script, room, places, lates)
    return dict(found)
