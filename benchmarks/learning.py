"""The loader against HDF5, and what training spends its time on."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from baselines import Hdf5Clips
from harness import asdl, best_seconds, noise_corpus, note, target

from asdl.models.loader import Batch, Clips, load
from asdl.models.network import Network, Shape
from asdl.models.registry import MODELS
from asdl.pipeline import Store, open_store
from asdl.pipeline.manifest import Views
from asdl.pipeline.workers import allocated_cores

_CPU = torch.device("cpu")
_NAMES = [f"r{n}" for n in range(5)]


def _store(folder: Path) -> Store:
    words = ("--manifest", noise_corpus(folder, 5, 12), "--store", folder / "grid.zarr")
    asdl("extract", *words, "--features", "all", "--mics", "2..16")
    return open_store(folder / "grid.zarr")


def _bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def loader(folder: Path) -> None:
    torch.set_num_threads(1)
    store = _store(folder)
    clips, few = (Clips(store, _NAMES, feature="gcc-ref", mics=mics) for mics in (16, 4))
    whole = {name: store.read(name, feature="gcc-ref") for name in _NAMES}
    raw = [whole[c.recording][:, 16 * c.first : 16 * c.first + 960] for c in clips.clips]
    hdf5 = Hdf5Clips(folder / "clips.h5", raw, clips.scaler.mean, clips.scaler.gain)
    torch.testing.assert_close(clips[7][0], hdf5[7])
    order = np.random.default_rng(0).permutation(len(clips)).tolist()

    def epoch(source: Clips | Hdf5Clips) -> None:
        for n in order:
            source[n]

    times = best_seconds(
        *(lambda s=s: epoch(s) for s in (clips, hdf5, few)), clock=time.perf_counter
    )
    note(
        "ms a clip: asdl / HDF5 / asdl with 4 microphones",
        " / ".join(f"{1000 * t / len(order):.2f}" for t in times),
    )
    target("HDF5 / asdl", times[1] / times[0], least=2.5)
    before = _bytes_read()
    epoch(few)
    share = (
        (_bytes_read() - before)
        / len(order)
        / (store.banks("r0", "clean")[0].form.planes * 960 * 64 * 2)
    )
    target("share of the grid read for 4 microphones", share, most=0.03)


def _step(network: Network, optimiser: torch.optim.Optimizer, batch: Batch) -> None:
    optimiser.zero_grad()
    network.loss(*batch).backward()
    optimiser.step()


def _trainer(store: Store, views: int) -> tuple[Network, torch.optim.Optimizer]:
    shape = Shape(store.settings, store.planes("gcc-ref"), Views(count=views))
    network = MODELS["small"].build(shape).to(memory_format=torch.channels_last)
    return network, torch.optim.AdamW(network.parameters(), fused=True)


def training(folder: Path) -> None:
    torch.set_num_threads(allocated_cores())
    store = _store(folder)
    clips = Clips(store, _NAMES, feature="gcc-ref", time_pool=MODELS["small"].time_pool)
    batches = clips.shuffled(8, np.random.default_rng(0), augment=True)
    shared, separate = _trainer(store, 11), _trainer(store, 1)
    waits = []

    def all_views_at_once() -> None:
        waits.append(0.0)
        began = time.perf_counter()
        for batch in load(clips, batches, _CPU, 0):
            waits[-1] += time.perf_counter() - began
            _step(*shared, batch)
            began = time.perf_counter()

    def each_view_alone() -> None:
        for view in range(11):
            for features, wanted in load(clips, batches, _CPU, 0):
                _step(*separate, (features, wanted[:, :, view : view + 1]))

    def timed(run: Callable[[], None], repeats: int) -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            run()
        return time.perf_counter() - began

    all_views_at_once()  # warms up
    waits.clear()
    fast, slow = (
        np.sum(
            [(timed(all_views_at_once, 5) / 5, timed(each_view_alone, 1)) for _ in range(3)], axis=0
        )
        / 3
    )
    note("small model, ms a clip", f"{1000 * fast / len(clips):.1f}")
    target("share of training spent waiting for data", float(np.mean(waits)) / fast, most=0.1)
    target("epoch with each view alone / all views at once", slow / fast, least=9)
