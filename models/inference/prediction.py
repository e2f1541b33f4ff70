"""Apply a run to recordings, and write what it finds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.inference import takes
from asdl.models.networks.registry import find_device
from asdl.models.runs.run import Run
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.selection import CLEAN, snr_name
from asdl.pipeline.messages import counted, log, progress
from asdl.pipeline.store.reader import open_store


def predict(
    *audio: str | os.PathLike[str],
    run: str | os.PathLike[str],
    channels: Sequence[int] | None = None,
    manifest: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    split: str | None = None,
    snr: str | float = CLEAN,
    out: str | os.PathLike[str] | None = None,
    model: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a run's predictions for files, a manifest or a store. `Locator` takes arrays.

    Parameters
    ----------
    *audio : path
        Files of any length, each with a channel for every microphone.
    run : path
        A folder that `train` made.
    channels : sequence of int, optional
        The channels of `audio` that are the microphones, counted from 1.
    manifest : path, optional
        Predict its recordings instead of `audio`.
    store : Store or path, optional
        Predict from its cached features instead.
    split : {"train", "val", "test"}, optional
        Only these recordings of a manifest or store.
    snr : str or float
        Which of the store's SNRs to read: "clean" or dB.
    out : path, optional
        By default predictions.csv; for seld, the folder predictions.
    model : str, optional
        Use a CoLoC run's weights as "max-ov2" or "max-ov3".
    device : str, optional
        By default CUDA if there is any.
    overwrite : bool
        Replace earlier predictions.

    Returns
    -------
    pathlib.Path
        What was written.

    Examples
    --------
    >>> out = predict("take1.wav", run="runs/mine", out="take1-found.csv")
    >>> out.read_text().splitlines()[0]
    'recording,view,frame,time,confidence,azimuth'
    """
    if sum(map(bool, (audio, manifest, store))) != 1:
        raise AsdlError("Give one of: audio files, --manifest and --store.")
    if (snr != CLEAN and not store) or (split and audio):
        raise AsdlError("--snr needs --store, and --split needs --store or --manifest.")
    if channels and not audio:
        raise AsdlError("--channels is for audio files. A manifest has array.channels.")
    checkpoint = Run.open(Path(run)).trained(model)
    if store:
        opened = open_store(store)
        checkpoint = checkpoint.for_store(opened)
        found = list(takes.in_store(checkpoint, opened, split, snr_name(snr)))
    elif manifest:
        corpus = open_corpus(Path(manifest))
        checkpoint = takes.for_corpus(checkpoint, corpus)
        found = list(takes.in_corpus(checkpoint, corpus, split))
    else:
        found = list(takes.in_files(checkpoint, [Path(path) for path in audio], channels))
    if not found:
        raise AsdlError(f"There are no {split} recordings. Choose another --split.")
    path = Path(out) if out else checkpoint.task.usual_out
    network = checkpoint.network(find_device(device))
    frames = sum(checkpoint.settings.label_frames(take.samples) for take in found)
    with progress("Predicting", frames) as advance:

        def pieces(take: takes.Take) -> Iterator[Floats]:
            for piece in take.outputs(network):
                advance(len(piece))
                yield piece

        outputs = {take.name: pieces(take) for take in found}
        checkpoint.task.write(path, outputs, overwrite=overwrite)
    log.info(f"Wrote {path}: {counted(len(found), 'recording')}.")
    return path
