"""Give each split its clips and rooms. Only the test scenes are in a measured room."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labelling import Events
from asdl.pipeline.datasets.starss import starss_rig
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.sound_scenes.clips import Clip, SyntheticSound
from asdl.pipeline.simulation.sound_scenes.scenario import SoundScenario
from asdl.pipeline.simulation.sound_scenes.scene import Scene
from asdl.pipeline.simulation.sound_scenes.schedule import draw_scenes
from asdl.pipeline.simulation.sound_scenes.splits import SPLITS, files_by_split
from asdl.pipeline.simulation.varied import measured
from asdl.pipeline.simulation.varied.acoustics import Diffuse

DEFAULTS = SoundScenario(
    starss_rig("foa", Events()),
    train=80,
    val=8,
    test=24,
    seconds=30,
    sample_rate=24000,
    distance=(1.0, 2.0),
)


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    assert isinstance(scenario, SoundScenario)
    rate = scenario.sample_rate
    model = scenario.rig.settings(rate).array.model()
    mics, diffuse = model.positions, Diffuse.of(model, rate, scenario.random("diffuse"))
    rooms = measured.read_rooms(scenario.responses, len(mics), rate) if scenario.responses else []
    found: dict[str, Renderer] = {}
    for split, clips in _clips_by_split(scenario).items():
        scenes = draw_scenes(scenario, split, clips)
        present = {event.class_index for events in scenes for event in events}
        if split == "test" and 0 < len(present) < len(clips):
            raise AsdlError(
                f"The test scenes are too short to hold all {len(clips)} classes, and the macro "
                "scores count an absent class as a failure. Raise --test or --seconds."
            )
        measured_rooms = cycle(rooms if split == "test" else [])
        for name, events in zip(scenario.names(split), scenes, strict=True):
            room = next(measured_rooms, None)
            heard = mics, diffuse, model.sources_deg, room
            found[name] = Scene(scenario, name, events, *heard, augmented=split == "train")
    return found


def _clips_by_split(
    scenario: SoundScenario,
) -> Mapping[str, Sequence[Sequence[Clip | SyntheticSound]]]:
    """Each split's clips, for each class."""
    rate = scenario.sample_rate
    if scenario.sounds is None:
        synthetic = [[SyntheticSound(index, rate)] for index in range(len(scenario.classes))]
        return dict.fromkeys(SPLITS, synthetic)
    return {
        split: [[Clip(path, rate) for path in paths] for paths in files]
        for split, files in files_by_split(scenario).items()
    }
