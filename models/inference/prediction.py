"""Apply a run to recordings, and write what it finds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.inference import takes
from asdl.models.inference.choice import Choice
from asdl.models.networks.registry import find_device
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.selection import CLEAN, snr_name
from asdl.pipeline.messages import counted, log, progress
from asdl.pipeline.store.reader import open_store


def predict(
    *audio: str | os.PathLike[str],
    run: str | os.PathLike[str] | None = None,
    geometry: str | os.PathLike[str] | None = None,
    units: str | None = None,
    line: str | None = None,
    circle: str | None = None,
    first_azimuth: float = 0.0,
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
    """Write predictions for files, a manifest or a store. `Locator` takes arrays.

    Parameters
    ----------
    *audio : path
        Files of any length, each with a channel for every microphone.
    run : path, optional
        A folder that `train` made. By default the shipped model, which suits any array.
    geometry : path, optional
        The array of `audio`, as a table or .npy file of the microphones' x, y and z.
    units : {"m", "cm", "mm"}, optional
        The unit of those coordinates, unless the table's headings state it.
    line, circle : str, optional
        Or an evenly spaced array, as "8:35cm" from right to left or "4:65mm" anticlockwise.
    first_azimuth : float
        The azimuth of the circle's channel 1, in degrees.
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
        With no run, "steered" or "srp". With a CoLoC run, "max-ov2" or "max-ov3".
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
    >>> out = predict("take1.wav", line="4:45cm", out="take1-found.csv")
    >>> out.read_text().splitlines()[0]
    'recording,view,frame,time,confidence,azimuth'
    """
    if sum(map(bool, (audio, manifest, store))) != 1:
        raise AsdlError("Give one of: audio files, --manifest and --store.")
    if (snr != CLEAN and not store) or (split and audio):
        raise AsdlError("--snr needs --store, and --split needs --store or --manifest.")
    if (channels or geometry or line or circle) and not audio:
        raise AsdlError(
            "--channels, --geometry, --line and --circle are for audio files. A manifest or store "
            "has its own array."
        )
    choice = Choice.of(run, model)
    if store:
        found = list(takes.in_store(choice, open_store(store), split, snr_name(snr)))
    elif manifest:
        found = list(takes.in_corpus(choice, open_corpus(Path(manifest)), split))
    else:
        array = choice.array(geometry, units, line, circle, first_azimuth)
        found = list(takes.in_files(choice, [Path(path) for path in audio], array, channels))
    if not found:
        raise AsdlError(f"There are no {split} recordings. Choose another --split.")
    task, chosen_device = found[0].checkpoint.task, find_device(device)
    path = Path(out) if out else task.usual_out
    with progress("Predicting", sum(take.frames for take in found)) as advance:

        def pieces(take: takes.Take) -> Iterator[Floats]:
            for piece in take.outputs(chosen_device):
                advance(len(piece))
                yield piece

        task.write(path, {take.name: pieces(take) for take in found}, overwrite=overwrite)
    log.info(f"Wrote {path}: {counted(len(found), 'recording')}.")
    return path
