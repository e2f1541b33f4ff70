"""A recording of seated talkers whose turns overlap. It may be long, so it is mixed in pieces."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output
from asdl.pipeline.simulation.varied import noises, seating
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Spot
from asdl.pipeline.simulation.varied.background import Background
from asdl.pipeline.simulation.varied.scenario import SplitContext
from asdl.pipeline.simulation.varied.spool import Spool
from asdl.pipeline.simulation.varied.turns import take_turns

_STRETCH_S, _FADE_S = 20, 0.05  # of noise; each stretch fades into the next
_LEVEL_SPREAD_DB = 3


def render(split: SplitContext, name: str, audio_path: Path, context: WorkContext) -> str:
    scenario, samples, channels = split.scenario, split.samples, len(split.mics)
    assert scenario.meeting
    rng, rate = scenario.random(name), scenario.sample_rate
    room = split.draw_room(rng)
    seats = seating.seats(scenario.meeting.talkers, split, room, rng)
    seats_deg = geometry.wrapped_deg([seat.azimuth_deg[0] for seat in seats])
    gains, peak = split.draw_levels(rng)
    with tempfile.TemporaryFile(dir=audio_path.parent) as file:
        spool = Spool(file, channels, samples)
        speaks = _talk(split, room, seats, spool, rng, context)
        speech_share = speaks.any(axis=1).mean()
        energy = sum(np.square(block).sum(dtype=float) for block in spool.blocks())
        level = np.sqrt(energy / (channels * samples * speech_share)) if speech_share else 1.0
        for noise, start in _noises(split, room, seats_deg, rng):
            context.check()
            spool.add(noise * np.float32(level), start)
        gains *= peak / max(np.abs(block * gains).max() for block in spool.blocks())
        blocks = (block * gains for block in spool.blocks())
        output.save_blocks(audio_path, blocks, (channels, samples), rate)
    return output.talker_labels(speaks, seats_deg, [seat.elevation_deg for seat in seats])


def _talk(
    split: SplitContext,
    room: Acoustics,
    seats: list[Spot],
    spool: Spool,
    rng: Generator,
    context: WorkContext,
) -> NDArray[np.bool_]:
    """Add the turns. Returns who speaks, as (frame, talker)."""
    scenario, count = split.scenario, len(seats)
    assert scenario.meeting
    rate, fps = scenario.sample_rate, float(scenario.rig.fps)
    voices = [split.voices[n] for n in rng.choice(len(split.voices), count, replace=False)]
    gains = 10 ** (rng.uniform(-_LEVEL_SPREAD_DB, _LEVEL_SPREAD_DB, count) / 20)
    speaks = np.zeros((split.frames, count), bool)
    for turn in take_turns(voices, scenario.meeting.overlap, split.frames, rate, fps, rng):
        context.check()
        wet = noises.at_unit_level(room.hear(turn.dry, seats[turn.talker], rng))
        gain = gains[turn.talker] * np.sqrt(turn.active.sum() / fps * rate / wet.shape[1])
        spool.add(wet * np.float32(gain), round(turn.first / fps * rate))
        speaks[turn.first + np.flatnonzero(turn.active), turn.talker] = True
    return speaks


def _noises(
    split: SplitContext, room: Acoustics, talkers_deg: Doubles, rng: Generator
) -> Iterator[tuple[Floats, int]]:
    """Stretches of noise for speech at unit level, each with the sample at which it starts."""
    rate = split.scenario.sample_rate
    hop, fade = min(split.samples, _STRETCH_S * rate), round(_FADE_S * rate)
    rise = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade)
    for stretches, snr_db in Background(split, room, hop + fade, rng).layers(talkers_deg):
        for start in range(0, split.samples, hop):
            noise = noises.at_unit_level(next(stretches)) * np.float32(10 ** (-snr_db / 20))
            noise[:, hop:] *= rise[::-1]
            if start:
                noise[:, :fade] *= rise
            yield noise, start
