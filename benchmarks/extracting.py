"""The whole command: its cost, and how it scales with workers and with audio."""

import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import yaml
from computing import AUDIO, SECONDS, SETTINGS, grid_seconds
from harness import RATE, Usage, asdl, best_seconds, noise_corpus, note, target

from asdl.features.engine import Engine
from asdl.features.kernels.simd import aligned_zeros
from asdl.features.registry import planes_of
from asdl.features.stft import excerpt

_GRID = ("--features", "all", "--mics", "2..16")
_NOISES = {"placed": {"from": 40}, "clips": {"audio": "clips"}}
_OTHER_SNRS = ("clean,10", "diffuse:10", "placed:10", "clips:10")


def _extract(manifest: Path, folder: Path, *words: object) -> tuple[Usage, int]:
    """Into a new store. Returns what it used, and the bytes that it wrote."""
    with tempfile.TemporaryDirectory(dir=folder) as store:
        used = asdl("extract", "--manifest", manifest, "--store", store, *words)
        size = sum(path.stat().st_size for path in Path(store).rglob("*") if path.is_file())
    os.sync()
    return used, size


def _disk_seconds(folder: Path, size: int) -> float:
    """The time to write and sync that many bytes, from two threads, with nothing to compute."""
    piece = os.urandom(10**7)

    def write(name: str) -> None:
        with (folder / "disk" / name).open("wb") as file:
            for _ in range(size // len(piece) // 2):
                file.write(piece)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())

    (folder / "disk").mkdir()
    began = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "ab"))
    seconds = time.perf_counter() - began
    shutil.rmtree(folder / "disk")
    return seconds


def command(folder: Path) -> None:
    _extract(noise_corpus(folder, 1, 2), folder, *_GRID)  # compiles the kernels
    used, size = _extract(noise_corpus(folder, 20, 12), folder, *_GRID, "--workers", 2)
    disk_s, torch_s = _disk_seconds(folder, size), 240 * grid_seconds()[1]
    note(
        "4 min, whole grid: wall / CPU / disk alone, s",
        f"{used.wall_s:.1f} / {used.cpu_s:.1f} / {disk_s:.1f}",
    )
    note("torch's computing alone, s", f"{torch_s:.0f}")
    target("CPU time / torch's", used.cpu_s / torch_s, most=0.22)
    target(
        "wall / the larger of CPU a core and disk",
        used.wall_s / max(used.cpu_s / 2, disk_s),
        most=1.3,
    )
    target("MB a second of audio", size / 240e6, most=30)
    target("peak memory of both workers together, MB", used.peak_mb, most=1000)


def _kernel_seconds(feature: str) -> float:
    """CPU seconds a second of audio, from memory to a reused batch of planes."""
    planes = planes_of(feature, tuple(range(len(AUDIO))), SETTINGS)
    engine, span = Engine(SETTINGS, planes), (AUDIO.shape[1], SETTINGS, 0, 480 * SECONDS)
    audio, starts = excerpt(lambda start, stop: AUDIO[:, start:stop], *span)
    out = aligned_zeros(len(planes), engine.batch, SETTINGS.width)

    def run() -> None:
        for first in range(0, len(starts), engine.batch):
            engine.fill(audio, starts[first : first + engine.batch], out)

    return best_seconds(run)[0] / SECONDS


def _with_noises(manifest: Path) -> Path:
    """A copy that names a placed pink noise, and a diffuse one from mono clips."""
    clips = manifest.with_name("clips") / "train"
    clips.mkdir(parents=True, exist_ok=True)
    for n, clip in enumerate(np.random.default_rng(0).normal(0, 0.1, (4, 10 * RATE))):
        soundfile.write(clips / f"{n}.wav", clip, RATE)
    copy = manifest.with_name("with_noises.yaml")
    copy.write_text(yaml.safe_dump(yaml.safe_load(manifest.read_text()) | {"noises": _NOISES}))
    return copy


def one_feature(folder: Path) -> None:
    def cpu_s(manifest: Path, snr: str) -> float:
        return _extract(manifest, folder, "--features", "gcc-ref", "--snr", snr)[0].cpu_s

    cpu_s(noise_corpus(folder, 1, 2), "10")  # compiles the kernels
    manifest = _with_noises(noise_corpus(folder, 1, 600))
    turns = [
        (600 * _kernel_seconds("gcc-ref"), cpu_s(manifest, "clean"), cpu_s(manifest, "10"))
        for _ in range(3)
    ]
    kernels, clean, noisy = np.min(turns, axis=0)
    note(
        "10 min of gcc-ref, CPU: kernels / clean / at 10 dB, s",
        f"{kernels:.1f} / {clean:.1f} / {noisy:.1f}",
    )
    target("the command / its kernels", clean / kernels, most=2)
    target("--snr 10 / clean", noisy / clean, most=1.5)
    for snr in _OTHER_SNRS:
        note(f"--snr {snr} / clean", f"{cpu_s(manifest, snr) / clean:.2f}")


def workers(folder: Path) -> None:
    manifest, memory = noise_corpus(folder, 20, 12), Path("/dev/shm")
    # Taking turns, because the first run pays for memory that has never been touched.
    walls = [_extract(manifest, memory, *_GRID, "--workers", n)[0].wall_s for n in (2, 1, 2, 1, 2)]
    one, two = min(walls[1::2]), min(walls[::2])
    note("4 min, whole grid, to memory: 1 / 2 workers, s", f"{one:.1f} / {two:.1f}")
    target("speed-up of two workers", one / two, least=1.8)


def length(folder: Path) -> None:
    for name, sizes in (("one file", [(1, 60), (1, 600)]), ("short files", [(5, 12), (50, 12)])):
        short, long = (
            _extract(noise_corpus(folder, *size), folder, "--features", "gcc-ref")[0]
            for size in sizes
        )
        note(f"{name}: 1 / 10 min of gcc-ref, s", f"{short.wall_s:.1f} / {long.wall_s:.1f}")
        target(f"{name}: time ratio", long.wall_s / short.wall_s, most=11)
        target(f"{name}: peak memory ratio", long.peak_mb / short.peak_mb, most=1.2)


def start_up(folder: Path) -> None:
    target("asdl --help, s", min(asdl("--help").wall_s for _ in range(5)), most=0.3)
    words = ("extract", "--manifest", noise_corpus(folder, 1, 2), *_GRID, "--store")
    env = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    cold, warm = (asdl(*words, folder / name, env=env).wall_s for name in ("cold", "warm"))
    note("2 s of audio, whole grid: first / second run, s", f"{cold:.1f} / {warm:.1f}")
