"""The loader against HDF5, uint8 against float16, and what training spends its time on."""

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
from asdl.pipeline.store.summary import summarise

_CPU = torch.device("cpu")
_NAMES = [f"r{n}" for n in range(5)]
_SECONDS = 12


def _store(folder: Path, dtype: str = "float16") -> Store:
    root = folder / f"grid-{dtype}.zarr"
    words = ("--manifest", noise_corpus(folder, len(_NAMES), _SECONDS), "--store", root)
    asdl("extract", *words, "--features", "all", "--mics", "2..16", "--dtype", dtype)
    return open_store(root)


def _read_all(source: Clips | Hdf5Clips, clips: int) -> None:
    for n in np.random.default_rng(0).permutation(clips).tolist():
        source[n]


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
    times = best_seconds(
        *(lambda s=s: _read_all(s, len(clips)) for s in (clips, hdf5, few)), clock=time.perf_counter
    )
    note(
        "ms a clip: asdl / HDF5 / asdl with 4 microphones",
        " / ".join(f"{1000 * t / len(clips):.2f}" for t in times),
    )
    target("HDF5 / asdl", times[1] / times[0], least=2.5)
    before = _bytes_read()
    _read_all(few, len(few))
    share = (
        (_bytes_read() - before)
        / len(clips)
        / (store.banks("r0", "clean")[0].form.planes * 960 * 64 * 2)
    )
    target("share of the grid read for 4 microphones", share, most=0.03)


def uint8(folder: Path) -> None:
    torch.set_num_threads(1)
    stores = _store(folder, "uint8"), _store(folder)
    sizes = [summarise(store)["bytes"] / 1e6 / (len(_NAMES) * _SECONDS) for store in stores]
    target("uint8 grid, MB a second of audio and SNR", sizes[0], most=15)
    note("size, uint8 / float16", f"{sizes[0] / sizes[1]:.3f}")
    for pool in (1, MODELS["small"].time_pool):
        both = [Clips(store, _NAMES, feature="gcc-ref", time_pool=pool) for store in stores]
        times = best_seconds(*(lambda c=c: _read_all(c, len(c)) for c in both), rounds=15)
        target(f"loader's time, uint8 / float16, pooling {pool}", times[0] / times[1], most=1)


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
