"""Apply a model to recordings, and write what it finds."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.inference.beam_folder import BeamFolder
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import Take, in_files
from asdl.models.locating import writing
from asdl.models.locating.recording import locate
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.summary import Summary, summary_text
from asdl.pipeline.corpus.selection import CLEAN, snr_name
from asdl.pipeline.messages import counted, log, progress

Advance = Callable[[float], None]


def predict(
    *audio: str | os.PathLike[str],
    run: str | os.PathLike[str] | None = None,
    geometry: str | os.PathLike[str] | None = None,
    units: str | None = None,
    line: str | None = None,
    circle: str | None = None,
    first_azimuth: float = 0.0,
    array: str | os.PathLike[str] | None = None,
    body: str | None = None,
    overhead: bool = False,
    channels: Sequence[int] | None = None,
    track: int | None = None,
    manifest: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    split: str | None = None,
    snr: str | float = CLEAN,
    talkers: int | None = None,
    out: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    beams: str | os.PathLike[str] | None = None,
    year: int | None = None,
    model: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Path | list[Path]:
    """Write predictions for files, a manifest or a store. `Locator` takes arrays.

    A summary of the talkers goes to the logger "asdl", at the level INFO.

    Parameters
    ----------
    *audio : path
        Sound files or videos of any length, each with a channel for every microphone.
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
    array : str or path, optional
        Or a name from `asdl.pipeline.list_arrays`, or a SOFA file of its measured responses.
    body : {"sphere"}, optional
        The microphones are in the surface of a rigid sphere.
    overhead : bool
        A flat array hangs above the talkers.
    channels : sequence of int, optional
        The channels of `audio` that are the microphones, counted from 1.
    track : int, optional
        Which audio track of a video that has several, counted from 1.
    manifest : path, optional
        Predict its recordings instead of `audio`.
    store : Store or path, optional
        Predict from its cached features instead.
    split : {"train", "val", "test"}, optional
        Only these recordings of a manifest or store.
    snr : str or float
        Which of the store's SNRs to read: "clean", dB, or a noise with its dB, as in "fan:5".
    talkers : int, optional
        Find up to this many talkers at once, and number them.
    out : path or sequence of paths, optional
        By its suffix: .csv for frames, .rttm for turns, .json for turns with their directions, or
        .txt for an Audacity label track; "-" is standard output. By default predictions.csv; for
        seld, the folder predictions. Text that ends in "/" names a folder to write in. Several
        are written in one pass over the audio.
    beams : path, optional
        A folder for each talker's audio, through the super-directive beam that follows them.
    year : {2022, 2023, 2024}, optional
        For seld: write the columns that this year's DCASE scorer reads. By default 2022. Later
        years end in a distance, which is not estimated and is always 0.
    model : str, optional
        With no run, "steered", "srp" or "music". With a CoLoC run, "max-ov2" or "max-ov3".
    device : str, optional
        For a trained CRNN. By default CUDA if there is any.
    overwrite : bool
        Replace earlier predictions.

    Returns
    -------
    pathlib.Path or list of pathlib.Path
        What was written: a list if `out` is a sequence.

    Examples
    --------
    >>> out = predict("take1.wav", line="4:45cm", out="take1-found.csv")
    >>> out.read_text().splitlines()[0]
    'recording,view,frame,time,confidence,azimuth,elevation'
    """
    if sum(map(bool, (audio, manifest, store))) != 1:
        raise AsdlError("Give one of: audio files, --manifest and --store.")
    if (snr != CLEAN and not store) or (split and audio):
        raise AsdlError("--snr needs --store, and --split needs --store or --manifest.")
    described = geometry, units, line, circle, first_azimuth, array, body, overhead
    if (channels or track or any(described)) and not audio:
        raise AsdlError(
            "--track, --channels and the array's options are for audio files. A manifest or "
            "store has its own array."
        )
    if beams and store:
        raise AsdlError("--beams needs the audio, and a store holds none. Give --manifest.")
    predictor = Predictor.named(run, model, device)
    if audio:
        paths = [Path(path) for path in audio]
        takes = list(in_files(predictor, paths, predictor.array(*described), channels, track))
    else:
        from asdl.models.inference import corpora  # which a bare file need not wait for

        takes = corpora.takes_in(predictor, manifest, store, split, snr_name(snr))
    out = "" if out is None else out  # the usual name
    outs = [out] if isinstance(out, str | os.PathLike) else [*out] or [""]
    written, summaries, useless = list(map(writing.out_path, outs)), list[Summary](), list[str]()
    if talkers is not None or beams or any(map(writing.holds_turns, written)):
        predictor.check_talkers(talkers, "--talkers, --beams or turns")
    if predictor.task == "seld" and len(outs) > 1:
        raise AsdlError(f"--out is given {len(outs)} times, and seld writes one folder. Give one.")
    with progress("Predicting", sum(take.frames for take in takes)) as advance:
        if predictor.task == "seld":
            from asdl.models.tasks.seld.files import write_predictions

            assert predictor.trained
            written, year = [Path(outs[0] or "predictions")], 2022 if year is None else year
            by_name = {take.name: _events(predictor, take, advance) for take in takes}
            classes = predictor.trained.labelling.events.classes
            write_predictions(written[0], by_name, classes, year, overwrite=overwrite)
        elif year is not None:
            raise AsdlError("--year does not apply to the task speaker. Leave it out.")
        else:
            talkers = (talkers or 1) if beams else talkers
            summaries, useless = _write_talkers(
                predictor, takes, written, talkers, beams, overwrite, advance
            )
    if summaries:
        log.info(summary_text(summaries))
    if named := [str(path) for path in written if path != writing.STANDARD_OUTPUT]:
        log.info(f"Wrote {', '.join(named)}: {counted(len(takes), 'recording')}.")
    if useless:
        raise AsdlError(
            f"No stretch of {counted(len(useless), 'recording')}, such as {useless[0]!r}, gives a "
            "direction, for the reasons above. The others are written."
        )
    return written[0] if isinstance(out, str | os.PathLike) else written


def _write_talkers(
    predictor: Predictor,
    takes: Sequence[Take],
    paths: Sequence[Path],
    talkers: int | None,
    beams: str | os.PathLike[str] | None,
    overwrite: bool,
    advance: Advance,
) -> tuple[list[Summary], list[str]]:
    """Also returns the recordings that gave no direction. If that is all, nothing is written."""
    writing.check_outs(paths, [take.name for take in takes], overwrite=overwrite)
    folder = BeamFolder(Path(beams), takes, overwrite=overwrite) if beams else None
    summaries, useless = list[Summary](), list[str]()
    with writing.opened(
        paths, takes[0].setup, numbered=bool(talkers), overwrite=overwrite
    ) as writer:
        for take in takes:
            with take.opened() as sound:
                located = locate(predictor.estimator, sound, take.source, talkers, advance=advance)
            for message in located.health.messages:
                if located.health.is_useless and len(useless) + 1 == len(takes):
                    raise AsdlError(message)
                log.warning(message)
            if located.health.is_useless:
                useless.append(take.name)
            elif folder:
                folder.write(take, located)
            whole = located.found, take.frames / take.setup.fps
            summaries.append(writer.add(take.name, [whole], located.by_view))
    return summaries, useless


def _events(predictor: Predictor, take: Take, advance: Advance) -> Iterator[Floats]:
    with take.opened() as sound:
        if isinstance(sound, AudioSound):
            sound = replace(sound, setup=predictor.estimator.tuned(sound, take.source))
        for piece in predictor.estimator.outputs(sound):
            advance(len(piece))
            yield piece
