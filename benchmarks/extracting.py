"""The whole command: its cost, and how it scales with workers and with audio."""

import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from computing import grid_seconds
from harness import Usage, asdl, noise_corpus, note, target

_GRID = ("--features", "all", "--mics", "2..16")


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
    target("CPU time / torch's", used.cpu_s / torch_s, most=0.5)
    target(
        "wall / the larger of CPU a core and disk",
        used.wall_s / max(used.cpu_s / 2, disk_s),
        most=1.3,
    )
    target("MB a second of audio", size / 240e6, most=30)
    target("peak memory of both workers together, MB", used.peak_mb, most=1000)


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
