"""Two talkers who walk about and take turns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.pipeline.corpus.manifest import Rig
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output, voices
from asdl.pipeline.simulation.room import PATH_STEP_S
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.studio import STUDIO
from asdl.pipeline.simulation.studio_room import StudioRoom

_FASTEST_DEG_PER_S = 8.0  # half a metre a second at 3.5 m
_ANCHOR_SPACING_DEG, _MOST_ANCHORS = 12, 12
_SHORTEST_PHRASE_S = 0.4
_PHRASE_STEPS = 600  # of a path: 3 s, which holds the longest phrase and its first reflections
_CHANGE_OF_TALKER = 0.8  # the chance of it after each phrase
DEFAULTS = Scenario(STUDIO)


def _limit_deg(rig: Rig) -> float:
    """Talkers stay within this azimuth, where every camera sees them."""
    if rig.field_of_view == 360:
        return 180.0
    widest = max(map(abs, rig.views.axes_deg))
    return max(0.98 * rig.field_of_view / 2 - widest, rig.field_of_view / 8)


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    rig, rate = scenario.rig, scenario.sample_rate
    near_m, far_m = scenario.distance
    by_split = voices.voices_by_split(scenario.speech, np.random.default_rng(scenario.seed))
    mics = rig.settings(rate).array.positions
    limit_deg = _limit_deg(rig)
    count = min(_MOST_ANCHORS, int(np.ceil(2 * limit_deg / _ANCHOR_SPACING_DEG)))
    azimuths_deg = limit_deg * ((2 * np.arange(count) + 1) / count - 1)
    anchors = geometry.direction(azimuths_deg) * (near_m + far_m) / 2 + [0, 0, 0.2]
    room = StudioRoom(mics, rate, rig.speed_of_sound, scenario.rt60, far_m, anchors)
    return {
        name: _Conversation(scenario, name, talkers, room)
        for split, talkers in by_split.items()
        for name in scenario.names(split)
    }


@dataclass(frozen=True)
class _Conversation:
    scenario: Scenario
    name: str
    talkers: list[voices.Voice]
    studio: StudioRoom

    def __call__(self, audio_path: Path, context: WorkContext) -> str:
        scenario, rng = self.scenario, self.scenario.random(self.name)
        rate, fps = scenario.sample_rate, float(scenario.rig.fps)
        audio = np.zeros((len(self.studio.room.mics), round(scenario.seconds * rate)), np.float32)
        angles_deg = np.full((int(audio.shape[1] * fps / rate), 2), np.nan)
        chosen = rng.choice(len(self.talkers), 2, replace=len(self.talkers) < 2)
        pair = [self.talkers[n] for n in chosen]
        walks = [self._walk(rng) for _ in pair]
        speaking = 0  # which of the pair
        frame = round(rng.uniform(0.1, 0.5) * fps)
        while (left_s := (len(angles_deg) - frame - 1) / fps) > _SHORTEST_PHRASE_S:
            context.check()
            dry = pair[speaking].phrase(min(left_s, rng.uniform(1, 2.2)), rate, rng)
            dry, active = voices.gated(dry, rate, fps)
            gain = 10 ** rng.uniform(-0.2, 0.2)
            path = walks[speaking][round(frame / fps / PATH_STEP_S) :][:_PHRASE_STEPS]
            output.mix_in(audio, self.studio.hear(dry * gain, path), round(frame / fps * rate))

            middles_s = (np.arange(len(active)) + 0.5) / fps
            places = path[(middles_s / PATH_STEP_S).astype(int)][active]
            angles_deg[frame + np.flatnonzero(active)] = np.column_stack(
                geometry.angles_deg(places)
            )

            pause_s = rng.uniform(0.25, 0.8)
            frame += len(active) + int(np.ceil(pause_s * fps))
            if rng.random() < _CHANGE_OF_TALKER:
                speaking = 1 - speaking
        hiss = rng.standard_normal(audio.shape, np.float32)
        audio += hiss * audio.std() * 10 ** (output.FLOOR_DB / 20)
        output.save_audio(audio_path, audio, rate, peak=0.5)
        return _label_text(angles_deg, scenario.rig)

    def _walk(self, rng: Generator) -> Doubles:
        """Positions (step, xyz): a wandering drift, turned back at the edges of the stage."""
        time = np.arange(0, self.scenario.seconds + 2, PATH_STEP_S)

        def wander() -> Doubles:
            """A slow random curve between -1 and 1."""
            cycles = rng.uniform(0.02, 0.12, (2, 1)) * time + rng.random((2, 1))
            return np.asarray(np.sin(2 * np.pi * cycles).mean(axis=0))

        limit = _limit_deg(self.scenario.rig)
        start_deg = rng.uniform(-limit, limit)
        azimuth = start_deg + np.cumsum(wander()) * _FASTEST_DEG_PER_S * PATH_STEP_S
        if limit < 180:  # fold it back at each limit
            azimuth = np.abs((azimuth - limit) % (4 * limit) - 2 * limit) - limit
        near_m, far_m = self.scenario.distance
        distance = near_m + (far_m - near_m) * (wander() + 1) / 2
        height = np.array([0, 0, rng.uniform(0, 0.1) * min(near_m, 3)])
        return np.asarray(geometry.direction(azimuth) * distance[:, None] + height)


def _label_text(angles_deg: Doubles, rig: Rig) -> str:
    azimuths, elevations = angles_deg.T
    if rig.views.width is None:
        return output.direction_labels(azimuths, elevations)
    offsets = rig.views.axes_deg
    x = geometry.image_position(azimuths[:, None], rig.field_of_view, offsets) * rig.views.width
    rows = ["frame,active,x,view,elevation"]
    for (frame, view), x_px in np.ndenumerate(x):
        if np.isnan(x_px):
            rows.append(f"{frame},0,,{view + 1},")
        else:
            rows.append(f"{frame},1,{x_px:.2f},{view + 1},{elevations[frame]:.2f}")
    return "\n".join([*rows, ""])
