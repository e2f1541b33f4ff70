"""Two talkers who walk about and take turns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.pipeline.manifest import Recording, Rig, write_manifest
from asdl.pipeline.progress import say
from asdl.pipeline.simulation import output, voices
from asdl.pipeline.simulation.room import PATH_STEP_S, Room
from asdl.pipeline.store.nodes import digest
from asdl.pipeline.text import counted, duration_text
from asdl.pipeline.workers import Shift, Workers

_FASTEST_DEG_PER_S = 8.0  # half a metre a second at 3.5 m
_ANCHOR_SPACING_DEG = 12


@dataclass(frozen=True)
class Scenario:
    rig: Rig
    speech: Path | None = None
    train: int = 14
    val: int = 2
    test: int = 4
    seconds: float = 12.0
    sample_rate: int = 48000
    rt60: float = 0.3
    distance: tuple[float, float] = (3.0, 4.0)
    seed: int = 0

    @property
    def limit_deg(self) -> float:
        """Talkers stay within this azimuth, where every camera sees them."""
        if self.rig.field_of_view == 360:
            return 180.0
        widest = max(map(abs, self.rig.views.offsets or [0]))
        return max(0.98 * self.rig.field_of_view / 2 - widest, self.rig.field_of_view / 8)


def simulate(scenario: Scenario, out: Path, workers: Workers) -> None:
    """Write audio, labels and a manifest. The same scenario gives the same corpus."""
    rig, (near, far) = scenario.rig, scenario.distance
    settings = rig.settings(scenario.sample_rate)
    extent = float(np.hypot(*settings.positions[:, :2].T).max())
    if not extent + 0.1 <= near <= far:
        raise AsdlError(
            f"--distance is {near:g} {far:g}, and the array reaches out {extent:.2f} m. "
            "Give the nearer distance first, and keep it at least 0.1 m outside the array."
        )
    heading = f"# Simulated by `asdl simulate` (scenario {digest(repr(scenario))}).\n"
    if output.is_made(out, heading):
        say(f"{out} already holds this simulation.")
        return
    cast = voices.cast(scenario.speech, np.random.default_rng(scenario.seed))
    room = Room.around(
        settings.positions, far, scenario.rt60, scenario.sample_rate, rig.speed_of_sound
    )
    limit = scenario.limit_deg
    count = min(12, int(np.ceil(2 * limit / _ANCHOR_SPACING_DEG)))
    places = geometry.direction(limit * ((2 * np.arange(count) + 1) / count - 1)) * (near + far) / 2
    lates = [room.late_responses(place + np.array([0, 0, 0.2])) for place in places]
    recordings = [
        Recording(id=name, audio=[f"audio/{name}.wav"], labels=f"labels/{name}.csv", split=split)
        for split in ("train", "val", "test")
        for name in (f"{split}{n + 1:02d}" for n in range(getattr(scenario, split)))
    ]
    with output.building(out) as folder:
        takes = [_Take(scenario, r, cast[r.split], room, places, lates, folder) for r in recordings]
        workers.run("Simulating", takes)
        write_manifest(folder / output.MANIFEST, rig, recordings, heading)
    total = duration_text(len(takes) * scenario.seconds)
    say(f"Simulated {counted(len(takes), 'recording')} ({total}): {out / output.MANIFEST}")


@dataclass(frozen=True)
class _Take:
    scenario: Scenario
    recording: Recording
    cast: list[voices.Voice]
    room: Room
    places: Doubles
    lates: list[Doubles]
    folder: Path
    weight: int = 1

    def __call__(self, shift: Shift) -> None:
        scenario, rate, fps = self.scenario, self.room.rate, float(self.scenario.rig.fps)
        rng = np.random.default_rng([scenario.seed, *self.recording.id.encode()])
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
        output.write_audio(self.folder / self.recording.audio[0], audio, rate, rng)
        labels = _label_text(azimuths, scenario.rig)
        (self.folder / str(self.recording.labels)).write_text(labels)

    def _walk(self, rng: Generator) -> Doubles:
        """Positions (step, xyz): a wandering drift, turned back at the edges of the stage."""
        time = np.arange(0, self.scenario.seconds + 2, PATH_STEP_S)

        def wander() -> Doubles:
            cycles = rng.uniform(0.02, 0.12, (2, 1)) * time + rng.random((2, 1))
            return np.asarray(np.sin(2 * np.pi * cycles).mean(axis=0))

        limit, (near, far) = self.scenario.limit_deg, self.scenario.distance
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
