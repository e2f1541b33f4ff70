"""What to simulate, and the steps that either task's corpus goes through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features.errors import AsdlError
from asdl.pipeline.manifest import Recording, Rig, write_manifest
from asdl.pipeline.progress import say
from asdl.pipeline.simulation import output
from asdl.pipeline.store.nodes import digest
from asdl.pipeline.text import counted, duration_text
from asdl.pipeline.workers import Shift, Workers

Renderer = Callable[[Path, Shift], str]  # writes a recording's audio, and returns its labels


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

    def names(self, split: str) -> list[str]:
        return [f"{split}{n + 1:02d}" for n in range(getattr(self, split))]

    def random(self, name: str) -> Generator:
        return np.random.default_rng([self.seed, *name.encode()])


@dataclass(frozen=True)
class _Take:
    render: Renderer
    recording: Recording
    folder: Path
    weight: int = 1

    def __call__(self, shift: Shift) -> None:
        labels = self.render(self.folder / self.recording.audio[0], shift)
        (self.folder / str(self.recording.labels)).write_text(labels)


def simulate(
    scenario: Scenario,
    renderers: Callable[[Scenario], Mapping[str, Renderer]],
    out: Path,
    workers: Workers,
) -> None:
    """Write audio, labels and a manifest. The same scenario gives the same corpus."""
    settings, (near, far) = scenario.rig.settings(scenario.sample_rate), scenario.distance
    extent = 0.0 if settings.ambisonic else float(np.hypot(*settings.positions[:, :2].T).max())
    if not extent + 0.1 <= near <= far:
        raise AsdlError(
            f"--distance is {near:g} {far:g}, and the array reaches out {extent:.2f} m. "
            "Give the nearer distance first, and keep it at least 0.1 m outside the array."
        )
    heading = f"# Simulated by `asdl simulate` (scenario {digest(repr(scenario))}).\n"
    if output.is_made(out, heading):
        say(f"{out} already holds this simulation.")
        return
    render = renderers(scenario)
    recordings = [
        Recording(id=name, audio=[f"audio/{name}.wav"], labels=f"labels/{name}.csv", split=split)
        for split in ("train", "val", "test")
        for name in scenario.names(split)
    ]
    with output.building(out) as folder:
        workers.run("Simulating", [_Take(render[r.id], r, folder) for r in recordings])
        write_manifest(
            folder / output.MANIFEST, scenario.rig.without_picking(), recordings, heading
        )
    total = duration_text(len(recordings) * scenario.seconds)
    say(f"Simulated {counted(len(recordings), 'recording')} ({total}): {out / output.MANIFEST}")
