"""Give each split its clips and rooms. Only the test scenes are in a measured room."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from asdl.pipeline.simulation import scenes
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.sound_scenes.clips import Clip
from asdl.pipeline.simulation.sound_scenes.scenario import SoundScenario
from asdl.pipeline.simulation.sound_scenes.scene import Scene
from asdl.pipeline.simulation.sound_scenes.schedule import draw_scenes
from asdl.pipeline.simulation.sound_scenes.splits import files_by_split
from asdl.pipeline.simulation.varied import measured
from asdl.pipeline.simulation.varied.acoustics import Diffuse

DEFAULTS = replace(SoundScenario(**vars(scenes.DEFAULTS)), distance=(1.0, 3.5))


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    assert isinstance(scenario, SoundScenario)
    rate, speed = scenario.sample_rate, scenario.rig.speed_of_sound
    array = scenario.rig.settings(rate).array
    mics = np.zeros((array.channels, 3)) if array.ambisonic else array.positions
    diffuse = Diffuse(mics, rate, speed, scenario.random("diffuse"), ambisonic=array.ambisonic)
    rooms = measured.read_rooms(scenario.responses, len(mics), rate) if scenario.responses else []
    found: dict[str, Renderer] = {}
    for split, files in files_by_split(scenario).items():
        clips = [[Clip(path, rate) for path in paths] for paths in files]
        drawn = draw_scenes(scenario, split, clips)
        if split == "test":
            present = {event.class_index for events in drawn for event in events}
            scenes.check_test_classes(present, len(scenario.classes))
        turns = cycle(rooms if split == "test" else [])
        for name, events in zip(scenario.names(split), drawn, strict=True):
            room = next(turns, None)
            found[name] = Scene(scenario, name, events, mics, diffuse, room, split == "train")
    return found
