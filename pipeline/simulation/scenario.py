"""What to simulate, and the steps that either task's corpus goes through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.manifest import Recording, Rig, write_manifest
from asdl.pipeline.execution.threads import WorkContext, Workers
from asdl.pipeline.messages import counted, duration_text, log
from asdl.pipeline.simulation import output
from asdl.pipeline.store.nodes import digest

Renderer = Callable[[Path, WorkContext], str]  # writes a recording's audio, and returns its labels


@dataclass(frozen=True)
class Scenario:
    """The manifest's heading holds a digest of its repr, by which a finished corpus is known."""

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
        """The ids of a split's recordings."""
        return [f"{split}{n + 1:02d}" for n in range(getattr(self, split))]

    def random(self, name: str) -> Generator:
        return np.random.default_rng([self.seed, *name.encode()])

    def notes(self) -> str:
        """Comment lines for the manifest."""
        return ""


@dataclass(frozen=True)
class _RecordingWork:
    render: Renderer
    recording: Recording
    folder: Path
    weight: int = 1

    def __call__(self, context: WorkContext) -> None:
        labels = self.render(self.folder / self.recording.audio[0], context)
        (self.folder / str(self.recording.labels)).write_text(labels)


def write_corpus(
    scenario: Scenario,
    renderers: Callable[[Scenario], Mapping[str, Renderer]],
    out: Path,
) -> None:
    """Write audio, labels and a manifest. The same scenario gives the same corpus."""
    array = scenario.rig.settings(scenario.sample_rate).array
    near, far = scenario.distance
    extent = float(np.hypot(*array.model().positions[:, :2].T).max())
    if not extent + 0.1 <= near <= far:
        raise AsdlError(
            f"--distance is {near:g} {far:g}, and the array reaches out {extent:.2f} m. "
            "Give the nearer distance first, and keep it at least 0.1 m outside the array."
        )
    described = repr(scenario) + (repr(array.body) if array.body else "")  # a file may change
    heading = f"# Simulated by `asdl simulate` (scenario {digest(described)}).\n"
    if output.is_made(out, heading):
        log.info(f"{out} already holds this simulation.")
        return
    render = renderers(scenario)
    recordings = [
        Recording(id=name, audio=[f"audio/{name}.wav"], labels=f"labels/{name}.csv", split=split)
        for split in ("train", "val", "test")
        for name in scenario.names(split)
    ]
    with output.building(out) as folder:
        Workers().run("Simulating", [_RecordingWork(render[r.id], r, folder) for r in recordings])
        rig = scenario.rig.without_picking()
        write_manifest(folder / output.MANIFEST, rig, recordings, heading + scenario.notes())
    total = duration_text(len(recordings) * scenario.seconds)
    log.info(
        f"Simulated {counted(len(recordings), 'recording')} ({total}): {out / output.MANIFEST}"
    )
