"""Timing, input data and reporting for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from asdl.pipeline.corpus.manifest import Recording, write_manifest
from asdl.pipeline.simulation.studio import STUDIO

RATE = 48000
missed: list[str] = []


def note(what: str, value: str) -> None:
    print(f"  {what:<58}{value}", flush=True)


def target(what: str, value: float, *, least: float = 0, most: float = float("inf")) -> None:
    met = least <= value <= most
    bound = f"≥ {least:g}" if least else f"≤ {most:g}"
    note(what, f"{value:.3g}  (target {bound}: {'met' if met else 'MISSED'})")
    if not met:
        missed.append(what)


def outside(*names: str) -> list[Path]:
    """The paths that some environment variables name; or none, and a note, if any is not set."""
    if unset := [name for name in names if name not in os.environ]:
        note("skipped", f"set {' and '.join(unset)}")
        return []
    return [Path(os.environ[name]) for name in names]


def best_seconds(
    *functions: Callable[[], object],
    clock: Callable[[], float] = time.process_time,
    rounds: int = 5,
) -> list[float]:
    """The least time of each function. They take turns, so that all see the same machine."""
    times = np.empty((rounds, len(functions)))
    for turn, n in np.ndindex(times.shape):
        began = clock()
        functions[n]()
        times[turn, n] = clock() - began
    return list(times.min(axis=0))


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


# A child's peak memory starts at its parent's, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(done.returncode)
"""


def measured(
    command: list[str],
    *,
    env: dict[str, str] | None = None,
    piped: Path | None = None,
    refusal: str | None = None,
) -> Usage:
    """From start-up to exit. Given a `refusal`, it must fail with those words."""
    with Path(piped or os.devnull).open() as stdin:
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, *command],
            stdin=stdin,
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
        )
    if bool(done.returncode) != bool(refusal) or (refusal or "") not in done.stderr:
        sys.exit(done.stderr)
    return Usage(*map(float, done.stdout.split()))


def asdl(*words: object, **options) -> Usage:
    """Run the installed command. The options are those of `measured`."""
    return measured([str(Path(sys.executable).with_name("asdl")), *map(str, words)], **options)


def noise_corpus(folder: Path, files: int, seconds: int) -> Path:
    """White noise on the studio's 16 microphones, as 24-bit audio with labels for 11 views."""
    manifest = folder / f"{files}x{seconds}" / "data_manifest.yaml"
    if manifest.exists():
        return manifest
    manifest.parent.mkdir()
    rng, recordings = np.random.default_rng(0), []
    rows = "".join(f"{frame},1,{frame % 40 - 20}\n" for frame in range(30 * seconds))
    (manifest.parent / "labels.csv").write_text("frame,active,azimuth\n" + rows)
    for n in range(files):
        form = "RF64" if seconds > 900 else "WAV"
        with soundfile.SoundFile(
            manifest.parent / f"{n}.wav", "w", RATE, 16, "PCM_24", format=form
        ) as file:
            for _ in range(seconds):
                file.write(rng.integers(-(2**28), 2**28, (RATE, 16), np.int32))
        recordings.append(
            Recording(id=f"r{n}", audio=[f"{n}.wav"], labels="labels.csv", split="train")
        )
    write_manifest(manifest, STUDIO.model_copy(update={"snr": ["clean"]}), recordings, "")
    os.sync()
    return manifest
