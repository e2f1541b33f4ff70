"""Make the shipped weights: `python recipes/steered.py DATA DEBIAN START WORK`.

The model card says what DATA and DEBIAN hold, and where to get START, the weights of 0.2.0. WORK
gets the simulated recordings, their planes and the run. After a kill, the same command carries on.
"""

import logging
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import sources
import torch
import yaml

from asdl import pipeline
from asdl.features.geometry import direction
from asdl.models.locating.steered.runtime import WEIGHTS
from asdl.models.networks.steered.network import SteeredNetwork
from asdl.models.runs.run import Run
from asdl.models.training.start import SCRATCH, Start
from asdl.models.training.training import Options, new_spec, train_run

SECONDS, EPOCHS, RATE, FPS = 12, 18, 3e-3, 25


@dataclass(frozen=True)
class Corpus:
    array: dict  # as in a manifest
    recordings: int
    sample_rate: int = 16000
    window: int = 320  # as the locator's own; others let the network meet the windows of stores
    field_of_view: int = 360
    noise: str | None = None  # if not a random mixture, with `sources`' sounds
    rt60: float | None = None  # if not a random one
    is_synthetic: bool = False  # the simulator's own voices, which users will try the model on


def scattered(count: int, extents_m: tuple[float, float, float], seed: int) -> dict:
    """Microphones in an ellipsoid with those half extents, more of them near its edge."""
    ways = np.random.default_rng(seed).standard_normal((count, 3)) * (np.array(extents_m) > 0)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    radii = np.linspace(0.1, 1, count)[:, None] ** (1 / np.count_nonzero(extents_m) ** 1.5)
    return {"mics": (ways * radii * extents_m).round(4).tolist()}


def on_sphere(radius_m: float, azimuths_deg: list[float], elevations_deg: list[float]) -> dict:
    mics = (radius_m * direction(azimuths_deg, elevations_deg)).round(4).tolist()
    return {"mics": mics, "body": "sphere"}


CORPORA = {
    "small-disc": Corpus(scattered(8, (0.05, 0.05, 0), 10), 330),
    "small-cloud": Corpus(scattered(8, (0.055, 0.055, 0.05), 11), 330),
    "quiet": Corpus(scattered(8, (0.06, 0.06, 0.025), 18), 130, noise="diffuse:28"),
    "disc": Corpus(scattered(8, (0.11, 0.11, 0), 12), 110, window=512),
    "cloud": Corpus(scattered(7, (0.2, 0.2, 0.12), 13), 50),
    "short-line": Corpus(scattered(4, (0, 0.06, 0), 14), 120, field_of_view=160),
    "dry-line": Corpus(
        scattered(4, (0, 0.055, 0), 19), 90, field_of_view=160, noise="quiet", rt60=0.02
    ),
    "dry-disc": Corpus(scattered(6, (0.045, 0.045, 0), 20), 50, noise="quiet", rt60=0.05),
    "line": Corpus(scattered(8, (0, 0.3, 0), 15), 50, field_of_view=160),
    "upright": Corpus(scattered(7, (0, 0.2, 0.06), 16), 40, 48000, 512, 160),
    "synthetic": Corpus(scattered(7, (0.06, 0.15, 0.03), 17), 50, 24000, 256, is_synthetic=True),
    "sphere": Corpus(on_sphere(0.05, [20, 100, 170, -60, -130], [40, -30, 25, -35, 5]), 140),
    "head": Corpus(on_sphere(0.09, [90, -90], [0, 0]), 90, field_of_view=180),
    "ambisonics": Corpus({"format": "foa"}, 150),
}


def make_store(name: str, corpus: Corpus, work: Path, seconds: float) -> pipeline.Store:
    hop = corpus.sample_rate / FPS / 4
    rig = {
        "fps": FPS,
        "field_of_view": corpus.field_of_view,
        "array": corpus.array,
        "transform": {
            "window": corpus.window,
            "frames_per_label": 4 if corpus.window >= 2 * hop else 8,
        },
    }
    (work / f"{name}.yaml").write_text(yaml.safe_dump(rig))
    manifest = pipeline.simulate(
        work / name,
        array=work / f"{name}.yaml",
        speech=None if corpus.is_synthetic else work / "speech",
        sounds=None if corpus.noise else work / "sounds",
        noise=corpus.noise,
        rt60=corpus.rt60,
        train=corpus.recordings,
        val=corpus.recordings // 40,
        test=0,
        seconds=seconds,
        sample_rate=corpus.sample_rate,
        seed=int.from_bytes(name.encode()) % 10**6,
    )
    return pipeline.extract(manifest=manifest, store=work / f"{name}.zarr", features="magphase")


def grown(first: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Today's network, doing what the first revision did: nothing listens to its new units yet."""
    torch.manual_seed(0)
    weights = {name: x.numpy() for name, x in SteeredNetwork().state_dict().items()}
    for name, old in first.items():
        new = weights[name]
        if name.endswith("count.0.weight"):  # its input is two halves
            new, old = new.reshape(len(new), 2, -1), old.reshape(len(old), 2, -1)
        if name.startswith("masker.last"):  # elevation starts with the masks that it borrowed
            old = old[[*range(len(old)), -2, -1]]
        new[: len(old)] = 0
        new[tuple(map(slice, old.shape))] = old
    weights["masker.voice.to_masks.weight"][:] = 0
    for head in ("live", "offline"):
        weights[f"{head}.presence.weight"][:] = 0
        weights[f"{head}.presence.bias"][:] = -2
    return weights


def make_weights(
    start: Path,
    work: Path,
    out: Path,
    *,
    corpora: dict[str, Corpus] = CORPORA,
    seconds: float = SECONDS,
    epochs: int = EPOCHS,
) -> None:
    """`work` has the folders speech and sounds."""
    stores = [make_store(name, corpus, work, seconds) for name, corpus in corpora.items()]
    with np.load(start) as first:
        weights = grown(dict(first))
    options = Options(torch.device("cpu"))
    spec, _ = new_spec(stores, options.device, SCRATCH, model="steered", rate=RATE, epochs=epochs)
    train_run(stores, spec, Start(weights), work / "run", options)
    weights = Run.open(work / "run").trained().weights
    np.savez(out, **{name: np.ascontiguousarray(values) for name, values in weights.items()})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    data, debian, start, work = map(Path, sys.argv[1:])
    voices = data / "librispeech", data / "voices", debian
    sources.once(work / "speech", partial(sources.gather_speech, *voices))
    sources.once(work / "sounds", partial(sources.gather_sounds, data / "sounds", debian))
    make_weights(start, work, WEIGHTS)
    print(f"Wrote {WEIGHTS}")
