"""Recordings to predict, from a store, a manifest or bare files, each checked against the run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.inference import clipwise
from asdl.models.network import Network
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.tasks.registry import task_of
from asdl.pipeline.corpus.corpus import Corpus, check_band
from asdl.pipeline.corpus.liveness import check_reference, sampled_powers
from asdl.pipeline.io.audio import Audio, inspect_audio
from asdl.pipeline.messages import counted
from asdl.pipeline.store.reader import Store


@dataclass(frozen=True)
class Take:
    name: str
    samples: int
    outputs: Callable[[Network], Iterator[Floats]]


def in_store(checkpoint: Checkpoint, store: Store, split: str | None, snr: str) -> Iterator[Take]:
    for entry in store.recordings:
        if split in (None, entry.split):
            stack = store.stack(entry.id, feature=checkpoint.feature, mics=checkpoint.mics, snr=snr)
            outputs = partial(clipwise.from_stack, checkpoint=checkpoint, stack=stack)
            yield Take(entry.id, entry.samples, outputs)


def for_corpus(checkpoint: Checkpoint, corpus: Corpus) -> Checkpoint:
    """The run's band and lags hold, since it learnt with them."""
    settings, manifest = corpus.settings, corpus.manifest
    if settings.transform.sample_rate == checkpoint.settings.transform.sample_rate:
        settings = settings.with_band(checkpoint.settings.transform.band_hz)
    if settings.is_met_by(checkpoint.settings):
        settings = checkpoint.settings
    task = task_of(settings, manifest.labelling)
    return checkpoint.applied_to(task, manifest.array.named_subsets, corpus.path)


def in_corpus(checkpoint: Checkpoint, corpus: Corpus, split: str | None) -> Iterator[Take]:
    for recording in corpus.manifest.recordings:
        if split in (None, recording.split):
            yield _take(recording.id, corpus.audio[recording.id], checkpoint)


def in_files(
    checkpoint: Checkpoint, paths: Sequence[Path], channels: Sequence[int] | None
) -> Iterator[Take]:
    array = checkpoint.settings.array
    if channels and len(channels) != array.channels:
        raise AsdlError(
            f"--channels lists {counted(len(channels), 'channel')}, and the run's array has "
            f"{array.channels}. Give one for each microphone of the whole array."
        )
    paths = list(dict.fromkeys(paths))
    stems_differ = len({path.stem for path in paths}) == len(paths)
    for path in paths:
        audio = inspect_audio([path]).for_array(channels, is_ambisonic=array.ambisonic)
        yield _take(path.stem if stems_differ else str(path), audio, checkpoint)


def _take(name: str, audio: Audio, checkpoint: Checkpoint) -> Take:
    settings, path = checkpoint.settings, audio.paths[0]
    if audio.channels != settings.array.channels:
        raise AsdlError(
            f"{path} has {counted(audio.channels, 'channel')}, and the run's array has "
            f"{settings.array.channels}. Give the whole array's audio, and pick from more channels "
            "with --channels. Mono files need a --manifest."
        )
    if audio.sample_rate != settings.transform.sample_rate:
        raise AsdlError(
            f"{path} is at {audio.sample_rate} Hz, and the run learnt at "
            f"{settings.transform.sample_rate} Hz. Record at that rate, or train at this one."
        )
    check_reference(audio, checkpoint.subset[0], sampled_powers(audio))
    if any(plane.kind == "gcc" for plane in checkpoint.shape.planes):
        check_band(audio, settings)

    def outputs(network: Network) -> Iterator[Floats]:
        with audio.open() as read:
            yield from clipwise.from_audio(network, checkpoint, read, audio.samples)

    return Take(name, audio.samples, outputs)
