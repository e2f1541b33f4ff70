"""Two talkers who walk about and take turns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.pipeline.manifest import Rig
from asdl.pipeline.simulation import output, voices
from asdl.pipeline.simulation.room import PATH_STEP_S, Room
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.studio import STUDIO
from asdl.pipeline.workers import Shift

_FASTEST_DEG_PER_S = 8.0  # half a metre a second at 3.5 m
_ANCHOR_SPACING_DEG = 12
USUAL = Scenario(STUDIO)


def _limit_deg(rig: Rig) -> float:
    """Talkers stay within this azimuth, where every camera sees them."""
    if rig.field_of_view == 360:
        return 180.0
    widest = max(map(abs, rig.views.axes_deg))
    return max(0.98 * rig.field_of_view / 2 - widest, rig.field_of_view / 8)


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    rig, (near, far), rate = scenario.rig, scenario.distance, scenario.sample_rate
    cast = voices.cast(scenario.speech, np.random.default_rng(scenario.seed))
    room = Room.around(rig.settings(rate).positions, far, scenario.rt60, rate, rig.speed_of_sound)
    limit = _limit_deg(rig)
    count = min(12, int(np.ceil(2 * limit / _ANCHOR_SPACING_DEG)))
    places = geometry.direction(limit * ((2 * np.arange(count) + 1) / count - 1)) * (near + far) / 2
    lates = [room.late_responses(place + np.array([0, 0, 0.2])) for place in places]
    return {
        name: _Conversation(scenario, name, cast[split], room, places, lates)
        for split in cast
        for name in scenario.names(split)
    }


@dataclass(frozen=True)
class _Conversation:
    scenario: Scenario
    name: str
    cast: list[voices.Voice]
    room: Room
    places: Doubles
    lates: list[Doubles]

    def __call__(self, audio_path: Path, shift: Shift) -> str:
        scenario, rate, fps = self.scenario, self.room.rate, float(self.scenario.rig.fps)
        rng = scenario.random(self.name)
        audio = np.zeros((len(self.room.mics), round(scenario.seconds * rate)), np.float32)
        azimuths = np.full(int(audio.shape[1] * fps / rate), np.nan)
        pair = rng.choice(len(self.cast), 2, replace=len(self.cast) < 2)
        walks, turn = [self._walk(rng) for _ in pair], 0
        frame = round(rng.uniform(0.1, 0.5) * fps)
        while (left_s := (len(azimuths) - frame - 1) / fps) > 0.4:
            shift.check()
            dry = self.cast[pair[turn]].phrase(min(left_s, rng.uniform(1, 2.2)), rate, rng)
            dry, active = voices.gated(dry, rate, fps)
            path = walks[turn][round(frame / fps / PATH_STEP_S) :]
            late = self.lates[(self.places @ path[0]).argmax()]
            start = round(frame / fps * rate)
            wet = self.room.render(dry * 10 ** rng.uniform(-0.2, 0.2), path[:600], late)
            audio[:, start : start + wet.shape[1]] += wet[:, : audio.shape[1] - start]
            x, y, _ = path[((np.arange(len(active)) + 0.5) / fps / PATH_STEP_S).astype(int)].T
            azimuths[frame : frame + len(active)][active] = np.degrees(np.arctan2(y, x))[active]
            frame += len(active) + int(np.ceil(rng.uniform(0.25, 0.8) * fps))
            turn ^= rng.random() < 0.8
        output.write_audio(audio_path, audio, rate, rng)
        return _label_text(azimuths, scenario.rig)

    def _walk(self, rng: Generator) -> Doubles:
        """Positions (step, xyz): a wandering drift, turned back at the edges of the stage."""
        time = np.arange(0, self.scenario.seconds + 2, PATH_STEP_S)

        def wander() -> Doubles:
            cycles = rng.uniform(0.02, 0.12, (2, 1)) * time + rng.random((2, 1))
            return np.asarray(np.sin(2 * np.pi * cycles).mean(axis=0))

        limit, (near, far) = _limit_deg(self.scenario.rig), self.scenario.distance
        azimuth = (
            rng.uniform(-limit, limit) + np.cumsum(wander()) * _FASTEST_DEG_PER_S * PATH_STEP_S
        )
        if limit < 180:
            azimuth = np.abs((azimuth - limit) % (4 * limit) - 2 * limit) - limit
        distance = near + (far - near) * (wander() + 1) / 2
        height = np.array([0, 0, rng.uniform(0, 0.1) * min(near, 3)])
        return np.asarray(geometry.direction(azimuth) * distance[:, None] + height)


def _label_text(azimuths: Doubles, rig: Rig) -> str:
    def cells(value: float) -> str:
        return "0," if np.isnan(value) else f"1,{value:.2f}"

    if rig.views.width is None:
        rows = ["frame,active,azimuth", *(f"{n},{cells(a)}" for n, a in enumerate(azimuths))]
    else:
        offsets = rig.views.axes_deg
        x = geometry.image_position(azimuths[:, None], rig.field_of_view, offsets) * rig.views.width
        rows = ["frame,active,x,view"]
        rows += (f"{n},{cells(value)},{view + 1}" for (n, view), value in np.ndenumerate(x))
    return "\n".join([*rows, ""])
