"""One pass over the audio before anything is written: is it readable, is it new, how loud is it?"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.settings import Settings
from asdl.features.stft import Read
from asdl.pipeline.corpus.corpus import check_band, recording_end_hz
from asdl.pipeline.execution.threads import R, Work, WorkContext, Workers
from asdl.pipeline.extraction.mixing import AddedNoise
from asdl.pipeline.io.audio import Audio
from asdl.pipeline.store import nodes

# The digest of a recording depends on these two: they are part of the store's format.
_SPAN, _PIECE = 2**21, 2**15


@dataclass(frozen=True)
class Moments:
    """The means of some samples, and squares about them, so that DC costs no precision."""

    count: int
    means: Doubles  # of each channel
    ac_energies: Doubles

    @property
    def channel_powers(self) -> Doubles:
        """Without DC."""
        return self.ac_energies / self.count

    @classmethod
    def of(cls, samples: Floats) -> "Moments":
        """Overwrites the samples."""
        means = samples.mean(axis=1, keepdims=True)
        samples -= means
        energies = np.square(samples, out=samples).sum(axis=1)
        return cls(samples.shape[1], means[:, 0].astype(np.float64), energies.astype(np.float64))

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        counts, means = np.array([p.count for p in parts]), np.array([p.means for p in parts])
        overall = np.average(means, axis=0, weights=counts)
        between = (counts[:, None] * np.square(means - overall)).sum(axis=0)
        return cls(int(counts.sum()), overall, np.sum([p.ac_energies for p in parts], 0) + between)


def _audio_span(
    audio: Audio, band_of: Settings | None, span: range, context: WorkContext
) -> tuple[str, Moments]:
    """The samples' digest and moments."""
    if band_of and not span.start:
        check_band(audio.paths[0], recording_end_hz(audio), band_of)
    digest, pieces = hashlib.sha256(), []
    with audio.open() as read:
        for samples in _pieces(read, span.start, span.stop, context):
            digest.update(samples.data)
            pieces.append(Moments.of(samples))
    return digest.hexdigest(), Moments.pooled(pieces)


def _noise_energy(noise: AddedNoise, span: range, context: WorkContext) -> float:
    decimation, energy = noise.measuring_decimation, 0.0
    start, stop = span.start // decimation, span.stop // decimation
    for samples in _pieces(noise.reader(decimation), start, stop, context):
        energy += float(np.square(samples).sum(axis=1).sum(dtype=np.float64))
    return energy * decimation


def _pieces(read: Read, start: int, stop: int, context: WorkContext) -> Iterator[Floats]:
    for first in range(start, stop, _PIECE):
        context.check()
        yield read(first, min(first + _PIECE, stop))


def survey(
    title: str, recordings: dict[str, Audio], workers: Workers, band_of: Settings | None = None
) -> dict[str, tuple[str, Moments]]:
    """Each one's digest and moments. Audio that leaves the band of `band_of` empty is refused."""
    spans = [_spans(a.samples, partial(_audio_span, a, band_of)) for a in recordings.values()]
    found = {}
    for name, results in zip(recordings, _run(title, spans, workers), strict=True):
        digests, moments = zip(*results, strict=True)
        found[name] = nodes.digest(digests), Moments.pooled(moments)
    return found


def noise_powers(noises: Sequence[AddedNoise], workers: Workers) -> list[float]:
    """The mean of each, over its recording's length and all the microphones."""
    spans = [_spans(noise.samples, partial(_noise_energy, noise)) for noise in noises]
    return [
        float(np.sum(energies)) / (noise.samples * noise.settings.array.channels)
        + noise.unmeasured_power
        for noise, energies in zip(noises, _run("Measuring noise", spans, workers), strict=True)
    ]


def _spans(samples: int, measure: Callable[[range, WorkContext], R]) -> list[Work[R]]:
    spans = (range(start, min(start + _SPAN, samples)) for start in range(0, samples, _SPAN))
    return [Work(len(span), partial(measure, span)) for span in spans]


def _run(title: str, groups: Sequence[Sequence[Work[R]]], workers: Workers) -> list[list[R]]:
    results = iter(workers.run(title, [item for group in groups for item in group]))
    return [[next(results) for _ in group] for group in groups]
