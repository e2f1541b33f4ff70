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
from asdl.pipeline.corpus.labelling import Events
from asdl.pipeline.datasets.starss import starss_rig
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output, sounds
from asdl.pipeline.simulation.room import PATH_STEP_S, Reverberation, Room
from asdl.pipeline.simulation.scenario import Renderer, Scenario

DEFAULTS = Scenario(
    starss_rig("foa", Events()),
    train=80,
    val=8,
    test=24,
    seconds=30,
    sample_rate=24000,
    distance=(1, 2),
)
_FPS = 10
_LONGEST_GAPS = (15, 35, 70)  # frames between one source's events: the third is often silent
_SHORTEST_EVENT, _LONGEST_EVENT = 10, 40  # frames
_SAME_CLASS, _MOVING = 0.25, 1 / 3  # the chance of an overlapping event's class, and of moving
_APART_DEG = 30
# Each room's reach beyond the farthest source in metres, and its share of the RT60.
_ROOMS = {"train": [(0.2, 0.8), (1.0, 1.0), (2.0, 1.2)], "val": [(0.5, 1.0)], "test": [(1.4, 1.0)]}


@dataclass(frozen=True)
class _Event:
    class_index: int
    source: int
    frames: range
    azimuth_deg: float
    elevation_deg: float
    turning_deg_s: float
    distance_m: float

    def directions(self, time_s: Doubles) -> Doubles:
        turned = self.turning_deg_s * (time_s - self.frames.start / _FPS)
        return geometry.direction(self.azimuth_deg + turned, self.elevation_deg)

    def times_s(self, frames: range) -> Doubles:
        """The middles of the frames that it has in common with those."""
        first, stop = max(self.frames.start, frames.start), min(self.frames.stop, frames.stop)
        return (np.arange(first, stop) + 0.5) / _FPS

    def is_near(self, other: "_Event") -> bool:
        times_s = self.times_s(other.frames)
        cosines = (self.directions(times_s) * other.directions(times_s)).sum(axis=1)
        return bool((cosines > np.cos(np.radians(_APART_DEG))).any())

    def label_rows(self) -> list[tuple[int, ...]]:
        """DCASE's frame, class, source, azimuth and elevation."""
        angles = geometry.angles_deg(self.directions(self.times_s(self.frames)))
        azimuths, elevations = np.rint(angles).astype(int)
        return [
            (frame, self.class_index, self.source, azimuth, elevation)
            for frame, azimuth, elevation in zip(self.frames, azimuths, elevations, strict=True)
        ]


def _place_event(
    class_index: int, source: int, frames: range, scenario: Scenario, rng: Generator
) -> _Event:
    turning_deg_s = rng.choice([-1, 1]) * rng.uniform(10, 30)
    if rng.random() >= _MOVING:
        turning_deg_s = 0.0
    azimuth_deg, elevation_deg = rng.uniform(-180, 180), rng.uniform(-35, 40)
    distance_m = rng.uniform(*scenario.distance)
    return _Event(
        class_index, source, frames, azimuth_deg, elevation_deg, turning_deg_s, distance_m
    )


def _draw_events(scenario: Scenario, classes: Iterator[int], rng: Generator) -> list[_Event]:
    """One scene's events. Those that overlap in time are apart in direction."""
    events: list[_Event] = []
    frame_count = int(scenario.seconds * _FPS)
    for source, longest_gap in enumerate(_LONGEST_GAPS):
        first = int(rng.integers(longest_gap))
        while True:
            length = int(rng.integers(_SHORTEST_EVENT, _LONGEST_EVENT + 1))
            frames = range(first, min(frame_count, first + length))
            if len(frames) < _SHORTEST_EVENT:
                break
            overlapping = [event for event in events if len(event.times_s(frames))]
            if overlapping and rng.random() < _SAME_CLASS:
                class_index = overlapping[rng.integers(len(overlapping))].class_index
            else:
                class_index = next(classes)
            event = _place_event(class_index, source, frames, scenario, rng)
            while any(map(event.is_near, overlapping)):
                event = _place_event(class_index, source, frames, scenario, rng)
            events.append(event)
            first = frames.stop + int(rng.integers(3, longest_gap))
    return events


@dataclass(frozen=True)
class _Scene:
    scenario: Scenario
    name: str
    events: list[_Event]
    room: Room
    reverberation: Reverberation

    def __call__(self, audio_path: Path, context: WorkContext) -> str:
        room, rng = self.room, self.scenario.random(f"sound of {self.name}")
        audio = np.zeros((room.channels, round(self.scenario.seconds * room.rate)), np.float32)
        for event in self.events:
            context.check()
            start_s, seconds = event.frames.start / _FPS, len(event.frames) / _FPS
            dry = sounds.dry_sound(event.class_index, seconds, room.rate, rng)
            gain = 10 ** rng.uniform(-0.2, 0.2)
            directions = event.directions(start_s + np.arange(0, seconds + 0.2, PATH_STEP_S))
            path = room.within(directions * event.distance_m)
            wet = room.render(dry * gain, path, self.reverberation.nearest(directions[0]))
            output.mix_in(audio, wet, round(start_s * room.rate))
        output.write_audio(audio_path, audio, room.rate, rng)
        return output.event_labels(row for event in self.events for row in event.label_rows())


def _make_room(scenario: Scenario, spare_m: float, rt60_share: float) -> tuple[Room, Reverberation]:
    rig, rate = scenario.rig, scenario.sample_rate
    array = rig.settings(rate).array
    near_m, far_m = scenario.distance
    mics = np.zeros((1, 3)) if array.ambisonic else array.positions
    room = Room.around(mics, far_m + spare_m, scenario.rt60 * rt60_share, rate, rig.speed_of_sound)
    room = replace(room, ambisonic=array.ambisonic)
    anchors = geometry.direction(np.arange(15, 360, 60)[:, None], [-15, 20]).reshape(-1, 3)
    places = room.within(anchors * (near_m + far_m) / 2)
    return room, Reverberation(anchors, [room.late_responses(place) for place in places])


def check_test_classes(present: set[int], classes: int) -> None:
    if 0 < len(present) < classes:
        raise AsdlError(
            f"The test scenes are too short to hold all {classes} classes, and the macro scores "
            "count an absent class as a failure. Raise --test or --seconds."
        )


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    if scenario.speech or scenario.rig.events.classes != len(sounds.CLASSES):
        raise AsdlError(
            "Scenes have 13 synthetic classes. Leave out --speech, and events: classes; or add "
            "--sounds."
        )
    found: dict[str, Renderer] = {}
    for split, sizes in _ROOMS.items():
        names, rng = scenario.names(split), scenario.random(split)
        classes = cycle(rng.permutation(len(sounds.CLASSES)).tolist())
        scenes = [_draw_events(scenario, classes, rng) for _ in names]
        present = {event.class_index for events in scenes for event in events}
        if split == "test":
            check_test_classes(present, len(sounds.CLASSES))
        rooms = [_make_room(scenario, *size) for size in sizes[: len(names)]]
        for name, events, (room, reverberation) in zip(names, scenes, cycle(rooms), strict=False):
            found[name] = _Scene(scenario, name, events, room, reverberation)
    return found
