"""The kernels against the baselines, on one core."""

import time
from functools import cache, partial
from pathlib import Path

import baselines
import numpy as np
import torch
from harness import RATE, best_seconds, note, target

from asdl.features import compute
from asdl.features.arrays import Floats
from asdl.features.engine import BATCH, Engine
from asdl.features.kernels.simd import LANES, aligned_zeros
from asdl.features.mic_array import MicArray
from asdl.features.registry import KINDS, PAPER_FEATURES, planes_of
from asdl.features.settings import Settings
from asdl.features.stft import Stft, excerpt
from asdl.pipeline.corpus.selection import find_subset
from asdl.pipeline.simulation.studio import STUDIO
from asdl.pipeline.store.wanted import distinct_planes

SECONDS = 4
SETTINGS = STUDIO.settings(RATE)
AUDIO = 0.1 * np.random.default_rng(0).standard_normal((16, SECONDS * RATE), np.float32)
SUBSETS = [find_subset(n, STUDIO.array.named_subsets, SETTINGS) for n in range(2, 17)]
GRID = list(distinct_planes(list(PAPER_FEATURES), SUBSETS, SETTINGS))


def _check(ours: Floats, theirs: Floats) -> None:
    wrong = np.abs(ours - theirs) > 1e-3 * theirs.std(axis=(1, 2), keepdims=True)
    if wrong.mean(axis=(1, 2)).max() > 1e-3:
        raise SystemExit("A baseline does not give the same numbers as asdl.")


def _ms(seconds: float) -> str:
    return f"{1000 * seconds / SECONDS:.1f}"


def _single(feature: str, mics: np.ndarray, audio: Floats) -> list[float]:
    """CPU seconds for asdl, for torch and, where there is one, for the script."""
    settings = Settings.derive(MicArray.at(mics), sample_rate=RATE, fps=30, sector_deg=55)
    planes = planes_of(feature, tuple(range(len(mics))), settings)
    baseline, shape = baselines.Torch(settings, planes), (len(planes), 480 * SECONDS, 64)
    rig = {"sample_rate": RATE, "mics": mics, "fps": 30, "field_of_view": 55}
    runs = [
        partial(compute, audio, feature=feature, **rig),
        lambda: baseline(audio, np.empty(shape, np.float32)),
    ]
    if feature in ("gcc-ref", "salsa-lite") and len(mics) == 16:
        runs.append(partial(baselines.script, feature, audio))
    for run in runs[1:]:
        _check(runs[0](), run())
    return best_seconds(*runs)


def _singles() -> None:
    positions = SETTINGS.array.positions
    for count in (4, 16):
        mics = positions[list(find_subset(count, STUDIO.array.named_subsets, SETTINGS))]
        for feature in PAPER_FEATURES:
            times, name = _single(feature, mics, AUDIO[:count]), f"{feature}, {count} mics"
            names = " / ".join(("asdl", "torch", "script")[: len(times)])
            note(f"{name}: ms a second, {names}", " / ".join(map(_ms, times)))
            target(f"{name}: torch / asdl", times[1] / times[0], least=5)
    # The studio's array has both of the symmetries that save work in beams. This has neither.
    scattered = positions + np.random.default_rng(0).uniform(-0.005, 0.005, positions.shape)
    ours, theirs = _single("bf15", scattered, AUDIO)
    note("bf15, 16 scattered mics: torch / asdl", f"{theirs / ours:.3g}")


def _salsa(count: int) -> None:
    rig = {"sample_rate": RATE, "mics": STUDIO.array.mics[:count], "fps": 30, "field_of_view": 55}
    ours = partial(compute, AUDIO[:count], feature="salsa", **rig)
    theirs = [partial(baselines.salsa, AUDIO[:count], only_loud=only) for only in (False, True)]
    _check(ours(), theirs[1]())
    times = best_seconds(ours, *theirs, rounds=3)
    note(f"salsa, {count} mics: ms a second, asdl / eigh / loud bins", " / ".join(map(_ms, times)))
    target(f"salsa, {count} mics: eigh / asdl", times[1] / times[0], least=20)
    note(f"salsa, {count} mics: eigh of loud bins only / asdl", f"{times[2] / times[0]:.3g}")


@cache
def grid_seconds() -> tuple[float, float]:
    """CPU seconds a second of audio, for asdl and torch. Both fill a reused 2 s block."""
    torch.set_num_threads(1)
    engine, baseline = Engine(SETTINGS, GRID), baselines.Torch(SETTINGS, GRID)
    ours, theirs = aligned_zeros(2, len(GRID), baselines.BLOCK, 64)

    def run() -> None:
        for first in range(0, 480 * SECONDS, baselines.BLOCK):
            span = (AUDIO.shape[1], SETTINGS, first, first + baselines.BLOCK)
            engine.fill(*excerpt(lambda a, b: AUDIO[:, a:b], *span), ours)

    fast, slow = best_seconds(run, partial(baseline, AUDIO, theirs), rounds=3)
    _check(ours, theirs)
    return fast / SECONDS, slow / SECONDS


def _stages() -> None:
    """Each kernel's arithmetic rate, against what a large matrix product reaches.

    Operations are those of the plain algorithm, of which the kernels skip many.
    """
    a = torch.randn(1024, 1024)
    peak = 2 * 1024**3 / best_seconds(lambda: a @ a)[0]
    note("sgemm, GFLOP/s", f"{peak / 1e9:.0f}")
    stft, starts = Stft(SETTINGS, list(range(16)), BATCH), SETTINGS.transform.centres(0, BATCH)
    spectra, out = stft(AUDIO, starts), aligned_zeros(len(GRID), BATCH, 64)
    fft = 2.5 * 512 * 9  # the usual count for a real transform
    stages = {"STFT": (partial(stft, AUDIO, starts), 16 * fft)}
    for kind, flops in (("gcc", 120 * (fft + 6 * 257)), ("beam", 15 * 257 * (135 * 8 + 15 * 7))):
        planes = [plane for plane in GRID if plane.kind == kind]
        stages[kind] = (
            partial(KINDS[kind].prepare(planes, SETTINGS), spectra, out[: len(planes)]),
            flops,
        )
    for name, (run, flops) in stages.items():
        per_frame = best_seconds(run, clock=time.perf_counter, rounds=100)[0] / BATCH
        note(
            f"{name}: ms a second; share of sgemm's rate",
            f"{480e3 * per_frame:.1f}; {flops / per_frame / peak:.0%}",
        )


def run(_: Path) -> None:
    torch.set_num_threads(1)
    note("lanes", str(LANES))
    _singles()
    for count in (4, 16):
        _salsa(count)
    ours, theirs = grid_seconds()
    note("whole grid: ms a second, asdl / torch", f"{1000 * ours:.1f} / {1000 * theirs:.1f}")
    target("whole grid: torch / asdl", theirs / ours, least=8)
    _stages()
