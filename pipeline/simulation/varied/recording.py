"""A recording of up to four people who never overlap, and who may walk."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output, voices
from asdl.pipeline.simulation.varied import noises
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Spot
from asdl.pipeline.simulation.varied.background import Background
from asdl.pipeline.simulation.varied.scenario import SplitContext

_SHARE_TALKERLESS, _SHARE_OUT_OF_VIEW, _SHARE_WALKING = 0.25, 0.25, 0.15
_SHARE_STEEP, _STEEP_DEG = 0.3, (-45, 60)
_SHORTEST_PHRASE_S = 0.4


def render(split: SplitContext, name: str, audio_path: Path, context: WorkContext) -> str:
    rng = split.scenario.random(name)
    room = split.draw_room(rng)
    audio = np.zeros((len(split.mics), split.samples), np.float32)
    angles_deg = np.full((split.frames, 2), np.nan)
    azimuths_deg, elevations_deg = angles_deg.T
    if rng.random() >= _SHARE_TALKERLESS:
        _talk(split, room, audio, angles_deg, rng)
    speaks = ~np.isnan(azimuths_deg)
    if speaks.any():
        audio /= audio.std() / np.float32(np.sqrt(speaks.mean()))
    background = Background(split, room, split.samples, rng)
    for stretches, snr_db in background.layers(np.unique(azimuths_deg[speaks])):
        context.check()
        audio += noises.at_unit_level(next(stretches)) * np.float32(10 ** (-snr_db / 20))
    gains, peak = split.draw_levels(rng)
    audio *= gains
    output.save_audio(audio_path, audio, split.scenario.sample_rate, peak)
    return output.direction_labels(azimuths_deg, elevations_deg)


def _talker_spot(split: SplitContext, room: Acoustics, rng: Generator) -> Spot:
    half_deg = split.scenario.rig.field_of_view / 2
    if rng.random() < _SHARE_OUT_OF_VIEW:
        half_deg = split.widest_deg
    azimuth_deg = rng.uniform(-half_deg, half_deg)
    # To a line, a talker who is far above or below it would seem to be at another azimuth.
    may_be_steep = not geometry.is_line(split.mics) and split.sources_deg[1] > 0
    if rng.random() < _SHARE_STEEP and may_be_steep:
        return room.raised(azimuth_deg, rng.uniform(*_STEEP_DEG), rng)
    return room.spot(azimuth_deg, rng)


def _talk(
    split: SplitContext, room: Acoustics, audio: Floats, angles_deg: Doubles, rng: Generator
) -> None:
    """Add one to four people who take turns, and note each frame's azimuth and elevation."""
    rate, fps = split.scenario.sample_rate, float(split.scenario.rig.fps)
    count = rng.integers(1, 5)
    people = [split.voices[n] for n in rng.integers(len(split.voices), size=count)]
    spots = [_talker_spot(split, room, rng) for _ in people]
    speeds, gains_db = np.exp(rng.normal(0, 0.11, count)), rng.normal(0, 2.5, count)
    frame, who = round(max(0, rng.uniform(-0.5, 1.5)) * fps), 0
    while (left_s := (len(angles_deg) - frame - 1) / fps) > _SHORTEST_PHRASE_S:
        seconds = min(left_s, rng.uniform(0.6, 2.5 if rng.random() < 0.7 else 6))
        phrase = people[who].phrase(seconds * speeds[who], rate, rng).astype(np.float32)
        phrase = noises.sped(phrase, speeds[who])[: int(seconds * rate)]
        dry, active = voices.gated(phrase.astype(float), rate, fps)
        if rng.random() < 0.3:  # with its breaths and its own room tone
            dry = phrase / max(phrase.std(), 1e-9)
        spot = spots[who]
        if rng.random() < _SHARE_WALKING:
            spot = room.walked(spot, seconds, rng)
        start_deg, end_deg = spot.azimuth_deg
        spots[who] = spot.at(end_deg)
        wet = noises.at_unit_level(room.hear(dry.astype(np.float32), spot, rng))
        gain = 10 ** (gains_db[who] / 20) * np.sqrt(len(dry) / wet.shape[1])
        output.mix_in(audio, wet * np.float32(gain), round(frame / fps * rate))
        passed_deg = geometry.wrapped_deg(np.linspace(start_deg, end_deg, len(active)))
        spoken = frame + np.flatnonzero(active)
        angles_deg[spoken, 0], angles_deg[spoken, 1] = passed_deg[active], spot.elevation_deg
        pause_s = rng.uniform(0.05, 1.0) if rng.random() < 0.9 else rng.uniform(1, 5)
        frame += len(active) + int(np.ceil(pause_s * fps))
        who = int(rng.integers(count))
