"""The loader against HDF5, and what training spends its time on."""

import time
from pathlib import Path

import numpy as np
import torch
from baselines import Hdf5Clips
from harness import asdl, best_seconds, noise_corpus, note, target

from asdl.models.loader import Clips, load
from asdl.models.network import Shape
from asdl.models.networks.registry import MODELS
from asdl.pipeline import Store, open_store
from asdl.pipeline.execution.threads import allocated_cores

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


def training(folder: Path) -> None:
    torch.set_num_threads(allocated_cores())
    store, model = _store(folder), MODELS["small"]
    choice = {"feature": "gcc-ref", "time_pool": model.time_pool, "decibel_channels": [0]}
    clips = Clips(store, _NAMES, **choice)
    batches = clips.shuffled(model.batch_clips, np.random.default_rng(0), augment=True)
    shape = Shape(store.settings, store.planes("gcc-ref"), store.labelling)
    network = model.build(shape).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)

    def epoch() -> tuple[float, float]:
        """Its seconds, and those spent waiting for data."""
        began = asked = time.perf_counter()
        waited = 0.0
        for batch in load(clips, batches, _CPU, 0):
            waited += time.perf_counter() - asked
            optimiser.zero_grad()
            network.loss(*batch).backward()
            optimiser.step()
            asked = time.perf_counter()
        return time.perf_counter() - began, waited

    epoch()  # warms up
    seconds, waited = np.mean([epoch() for _ in range(15)], axis=0)
    note("small model, ms a clip", f"{1000 * seconds / len(clips):.1f}")
    target("share of training spent waiting for data", waited / seconds, most=0.1)
