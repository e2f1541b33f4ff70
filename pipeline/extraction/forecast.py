"""What a plan will cost in memory and time."""

import time
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from asdl.features.engine import Engine, batch_for, margin_of
from asdl.features.planes import Plane
from asdl.features.registry import find_feature
from asdl.features.settings import Settings
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.selection import CLEAN, noise_and_level
from asdl.pipeline.extraction.plan import ExtractionPlan
from asdl.pipeline.messages import counted, duration_text, size_text
from asdl.pipeline.store import shards
from asdl.pipeline.store.banks import Bank, PlaneList
from asdl.pipeline.store.wanted import Wanted, distinct_planes

_PROCESS_BYTES = 250e6
_MOST_MICS_TIMED = 16
_DISK_BYTES_PER_S = 300e6
# Besides the kernels: decoding and surveying a sample, and converting, checking and writing a byte.
_S_PER_SAMPLE, _S_PER_BYTE = 8e-9, 1e-9
_S_PER_NOISE_SAMPLE = 10e-9  # of pink noise; one from clips takes several times as long


def _worker_bytes(bank: Bank) -> float:
    settings, form, margin = bank.recipe.settings, bank.form, margin_of(bank.planes.planes)
    transform, batch = settings.transform, batch_for(bank.planes.planes)
    planes = form.planes * (form.draft_bytes + batch * form.width * 4)
    if form.codec.draft is not form.codec:
        planes += form.planes * form.chunk_bytes
    samples = float(transform.hop) * (shards.CHUNK_FRAMES + 2 * margin)
    spectra = 2 * (batch + margin) * transform.n_fft
    return planes + 4 * settings.array.channels * (
        5 * samples + 16 * transform.sample_rate + spectra
    )


def _kernel_s_per_frame(settings: Settings, planes: Sequence[Plane]) -> float:
    engine = Engine(settings, planes)
    starts = settings.transform.centres(0, engine.batch + 2 * engine.margin)
    shape = (settings.array.channels, starts[-1] + settings.transform.n_fft)
    audio = np.random.default_rng(0).standard_normal(shape, np.float32)
    out = np.empty((len(planes), engine.batch, settings.width), np.float32)
    engine.fill(audio, starts, out)  # compiles
    began = time.perf_counter()
    for _ in range(5):
        engine.fill(audio, starts, out)
    return (time.perf_counter() - began) / (5 * engine.batch)


def _mic_uses(planes: Iterable[Plane]) -> int:
    return sum(len(plane.mics) for plane in planes)


def _bank_speeds(
    lists: Iterable[PlaneList], wanted: Wanted, settings: Settings
) -> dict[PlaneList, float]:
    """Seconds a frame. The same kinds are timed on a few microphones, and scaled to the rest."""
    most = max(_MOST_MICS_TIMED, *(find_feature(name).min_mics for name in wanted.features))
    subsets = [subset[:most] for subset in wanted.subsets.values()]
    sample = distinct_planes(wanted.features, subsets, settings)

    @cache
    def s_per_use(kinds: frozenset[str]) -> float:
        timed = [plane for plane in sample if plane.kind in kinds] or sample
        return _kernel_s_per_frame(settings, timed) / _mic_uses(timed)

    return {
        listed: s_per_use(frozenset(p.kind for p in listed.rows)) * _mic_uses(listed.planes)
        for listed in lists
    }


def cost(
    plan: ExtractionPlan, wanted: Wanted, settings: Settings, corpus: Corpus, workers: int
) -> str:
    """The kernels are timed here and now; the disk's speed is assumed."""
    frames = {
        bank: sum(len(shards.block_frames(bank.frames, block)) for block in missing)
        for bank, missing in plan.banks.items()
        if missing
    }
    examples = {bank.planes: bank for bank in frames}
    speeds = _bank_speeds(examples, wanted, settings)
    audio = [corpus.audio[name] for name in {bank.source.id for bank in frames}]
    cpu_s = sum(speeds[bank.planes] * count for bank, count in frames.items())
    cpu_s += plan.bytes * _S_PER_BYTE + sum(a.samples * a.channels for a in audio) * _S_PER_SAMPLE
    draws = {(b.source.id, noise_and_level(b.snr)[0]) for b in frames if b.snr != CLEAN}
    noisy = [corpus.audio[name] for name, _ in draws]
    cpu_s += sum(a.samples * a.channels for a in noisy) * _S_PER_NOISE_SAMPLE
    memory = _PROCESS_BYTES + workers * max(map(_worker_bytes, examples.values()), default=0)
    seconds = max(cpu_s / workers, plan.bytes / _DISK_BYTES_PER_S)
    return (
        f"With {counted(workers, 'worker')}: about {size_text(memory)} of memory, and roughly "
        f"{duration_text(seconds)} ({duration_text(cpu_s)} of CPU time, and a disk that writes "
        f"{_DISK_BYTES_PER_S / 1e6:.0f} MB/s). Nothing was written."
    )
