"""`asdl predict`: find recordings that suit a run, and write what it makes of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models import inference
from asdl.models.checkpoint import Checkpoint
from asdl.models.network import Network
from asdl.models.registry import find_device
from asdl.models.runs import Run
from asdl.models.tasks import task_of
from asdl.pipeline.audio import Audio, inspect_audio
from asdl.pipeline.corpus import check_band, open_corpus
from asdl.pipeline.liveness import check_reference, sampled_powers
from asdl.pipeline.progress import progress, say
from asdl.pipeline.store.reader import open_store
from asdl.pipeline.text import counted


@dataclass(frozen=True)
class Options:
    """The options of `asdl predict`. It takes one of `audio`, `manifest` and `store`."""

    run: Path
    out: Path | None = None
    audio: Sequence[Path] = ()
    channels: Sequence[int] | None = None  # of `audio`, from 1
    manifest: Path | None = None
    store: Path | None = None
    split: str | None = None
    snr: str = "clean"
    model: str | None = None
    device: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class _Take:
    name: str
    samples: int
    outputs: Callable[[Network], Iterator[Floats]]


def _heard(name: str, audio: Audio, checkpoint: Checkpoint) -> _Take:
    settings, path = checkpoint.settings, audio.paths[0]
    if audio.channels != len(settings.mics):
        raise AsdlError(
            f"{path} has {counted(audio.channels, 'channel')}, and the run's array has "
            f"{len(settings.mics)}. Give the whole array's audio, and pick from more channels "
            "with --channels. Mono files need a --manifest."
        )
    if audio.sample_rate != settings.sample_rate:
        raise AsdlError(
            f"{path} is at {audio.sample_rate} Hz, and the run learnt at {settings.sample_rate} "
            "Hz. Record at that rate, or train at this one."
        )
    check_reference(audio, checkpoint.subset[0], sampled_powers(audio))
    if any(plane.kind == "gcc" for plane in checkpoint.shape.planes):
        check_band(audio, settings)
    return _Take(
        name, audio.samples, partial(inference.from_audio, checkpoint=checkpoint, audio=audio)
    )


def _takes(options: Options, checkpoint: Checkpoint) -> Iterator[_Take]:
    if options.store:
        store, choice = (
            open_store(options.store),
            {"feature": checkpoint.feature, "mics": checkpoint.mics},
        )
        checkpoint.check_store(store)
        for entry in (e for e in store.recordings if options.split in (None, e.split)):
            stack = store.stack(entry.id, snr=options.snr, **choice)
            yield _Take(
                entry.id,
                entry.samples,
                partial(inference.from_stack, checkpoint=checkpoint, stack=stack),
            )
    elif options.manifest:
        corpus = open_corpus(options.manifest)
        manifest = corpus.manifest
        settings = replace(corpus.settings, band_hz=checkpoint.settings.band_hz)
        if settings.is_met_by(checkpoint.settings):
            settings = checkpoint.settings
        task = task_of(settings, manifest.views, manifest.events)
        checkpoint.check_suits(task, manifest.array.named_subsets, corpus.path)
        for recording in (r for r in manifest.recordings if options.split in (None, r.split)):
            yield _heard(recording.id, corpus.audio[recording.id], checkpoint)
    else:
        settings, channels = checkpoint.settings, options.channels
        if channels and len(channels) != len(settings.mics):
            raise AsdlError(
                f"--channels lists {counted(len(channels), 'channel')}, and the run's array has "
                f"{len(settings.mics)}. Give one for each microphone of the whole array."
            )
        paths = list(dict.fromkeys(options.audio))
        distinct = len({path.stem for path in paths}) == len(paths)
        for path in paths:
            audio = inspect_audio([path]).for_array(channels, is_ambisonic=settings.ambisonic)
            yield _heard(path.stem if distinct else str(path), audio, checkpoint)


def predict(options: Options) -> None:
    checkpoint = Run.open(options.run).trained(options.model)
    takes, out = list(_takes(options, checkpoint)), options.out or checkpoint.task.predictions
    if not takes:
        raise AsdlError(f"There are no {options.split} recordings. Choose another --split.")
    network, settings = checkpoint.network(find_device(options.device)), checkpoint.settings
    with progress("Predicting", sum(settings.label_frames(t.samples) for t in takes)) as advance:

        def pieces(take: _Take) -> Iterator[Floats]:
            for piece in take.outputs(network):
                advance(len(piece))
                yield piece

        outputs = {take.name: pieces(take) for take in takes}
        checkpoint.task.write(out, outputs, overwrite=options.overwrite)
    say(f"Wrote {out}: {counted(len(takes), 'recording')}.")
