"""Share a varied corpus's voices and sounds among its splits, and give each recording its kind."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.errors import AsdlError
from asdl.features.mic_array import SPEED_OF_SOUND
from asdl.pipeline.corpus.manifest import Array, Rig
from asdl.pipeline.io.audio import sound_files
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.varied import measured, meeting, recording
from asdl.pipeline.simulation.varied.acoustics import Diffuse
from asdl.pipeline.simulation.varied.scenario import SplitContext, VariedScenario
from asdl.pipeline.simulation.voices import Voice, voices_by_split


def rig_around(array: dict[str, Any]) -> Rig:
    """For an array as a manifest gives it, with all the field of view that it can tell apart."""
    positions = Array.model_validate(array).layout(SPEED_OF_SOUND).model().positions
    view_deg = 180 if geometry.line_axis_deg(positions) == 90 else 360
    return Rig.model_validate({"fps": 25, "field_of_view": view_deg, "array": array})


def rig_of_responses(folder: Path) -> Rig:
    return rig_around({"mics": measured.read_mics(folder).tolist()})


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    assert isinstance(scenario, VariedScenario)
    rng, rate = np.random.default_rng(scenario.seed), scenario.sample_rate
    model = scenario.rig.settings(rate).array.model()
    mics = model.positions
    voices, sounds = _voices_by_split(scenario, rng), _sounds_by_split(scenario, rng)
    rooms = measured.read_rooms(scenario.responses, len(mics), rate) if scenario.responses else []
    diffuse = Diffuse.of(model, rate, rng)
    render = meeting.render if scenario.meeting else recording.render
    shared = rooms, diffuse, model.sources_deg
    return {
        name: partial(
            render, SplitContext(scenario, mics, voices[split], sounds[split], *shared), name
        )
        for split in voices
        for name in scenario.names(split)
    }


def _voices_by_split(scenario: VariedScenario, rng: Generator) -> dict[str, list[Voice]]:
    talkers = scenario.meeting.talkers if scenario.meeting else 1
    voices = voices_by_split(scenario.speech, rng, talkers)
    everyone = voices["train"] + voices["test"]
    if not scenario.test:
        voices["train"] = voices["val"] = everyone
    if len(voices["train"]) < talkers:
        raise AsdlError(
            f"{scenario.speech} has speech of {len(everyone)} talkers. --talkers {talkers} needs "
            f"{2 * talkers}, since test voices are heard nowhere else; or {talkers} with --test 0."
        )
    return voices


def _sounds_by_split(scenario: VariedScenario, rng: Generator) -> dict[str, list[Path]]:
    """A fifth of the clips are heard only in the test recordings, if there are any."""
    clips = []
    if scenario.sounds:
        clips = sound_files(scenario.sounds)
        if len(clips) < 2:
            raise AsdlError(
                f"{scenario.sounds} holds {len(clips)} sounds. Give --sounds a folder with two or "
                "more WAV, FLAC, Ogg or MP3 files, at any depth."
            )
    clips = [clips[n] for n in rng.permutation(len(clips))]
    held = -(-len(clips) // 5) if scenario.test else 0
    return {"test": clips[:held], "train": clips[held:], "val": clips[held:]}
