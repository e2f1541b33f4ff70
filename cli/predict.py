"""asdl predict"""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from asdl.cli.common import (
    PATH,
    SPLITS,
    Command,
    array_options,
    device_option,
    talkers_option,
    track_option,
    variant_option,
)

_NOT_LIVE = ("manifest", "store", "split", "snr", "beams", "year", "device", "track")
_OF_THE_ARRAY = "geometry", "units", "line", "circle", "first_azimuth", "array", "body", "overhead"


@click.command(cls=Command)
@click.argument("audio", type=PATH, nargs=-1)
@click.option(
    "--run", type=PATH, show_default="the shipped model", help="A folder that asdl-train made."
)
@array_options
@track_option
@click.option("--manifest", type=PATH, help="Predict its recordings instead of AUDIO.")
@click.option("--store", type=PATH, help="Predict from its cached features instead.")
@click.option(
    "--split", type=click.Choice(SPLITS), help="Only these recordings of a manifest or store."
)
@click.option("--snr", default="clean", help="Which of the store's SNRs to read.")
@click.option(
    "--out",
    type=click.Path(),  # as text, since a Path drops the slash that marks a folder
    multiple=True,
    show_default="predictions.csv; for seld, the folder predictions",
    help="Where to write: .csv for frames, .rttm for turns, .json for turns with their "
    "directions, .txt for an Audacity label track, DIR/ for a folder, or - for standard output. "
    "Repeat it for several.",
)
@click.option(
    "--beams",
    type=PATH,
    metavar="DIR",
    help="Also write each talker's audio here, through the beam that follows them.",
)
@click.option(
    "--year",
    type=int,
    show_default="2022",
    help="For seld, write the columns of DCASE 2022, 2023 or 2024. The later two end in a "
    "distance, which is not estimated and is always 0.",
)
@talkers_option
@click.option(
    "--sample-rate",
    type=click.IntRange(8000, 384_000),
    help="The sample rate of raw PCM on standard input.",
)
@click.option(
    "--pcm",
    metavar="FORMAT",
    help="How raw PCM on standard input holds a sample: s16le, s24le (3 bytes), s24-32le (4), "
    "s32le or f32le; or arecord's name, such as S24_LE.",
)
@click.option(
    "--input-channels",
    type=click.IntRange(1, 1024),
    help="How many channels raw PCM on standard input has, microphones or not.",
)
@variant_option
@device_option
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions.")
def predict(audio: tuple[Path, ...], **options: Any) -> None:
    """Find who speaks from where and when, in audio of any length.

    It ends with a table of each talker's direction, talk time and turns, on standard error.

    With - as AUDIO it reads WAV, AU or raw PCM from a pipe, and writes each frame as it is ready.
    Raw PCM needs --sample-rate, --input-channels and --pcm.
    """
    raw = [options.pop(name) for name in ("sample_rate", "pcm", "input_channels")]
    if Path("-") not in audio:
        if any(raw):
            raise click.UsageError("--sample-rate, --pcm and --input-channels are for AUDIO -.")
        from asdl import models

        models.predict(*audio, **options)
    elif len(audio) > 1:
        raise click.UsageError("Give - alone, with no other audio.")
    elif given := [name for name in _NOT_LIVE if options[name] not in (None, "clean")]:
        raise click.UsageError(f"--{given[0]} does not apply to live audio. Leave it out.")
    else:
        _predict_live(raw, options)


def _predict_live(raw: list[Any], options: dict[str, Any]) -> None:
    from asdl.pipeline.io.pipe import Pipe

    if sys.stdin.isatty():
        raise click.UsageError("AUDIO is -, and nothing is piped in. Try `arecord ... | asdl`.")
    pipe = Pipe(sys.stdin.buffer, *raw)  # before the imports, so that no recorder waits
    stops = signal.SIGINT, signal.SIGTERM
    previous = [signal.signal(number, lambda *_: pipe.stop()) for number in stops]
    try:
        from asdl.models.inference import live
        from asdl.models.inference.predictor import Predictor
        from asdl.models.locating.writing import out_path

        predictor = Predictor.named(options["run"], options["model"])
        array = predictor.array(*(options[name] for name in _OF_THE_ARRAY))
        outs = [out_path(out or "-") for out in options["out"] or ["-"]]
        channels, talkers = options["channels"], options["talkers"]
        live.follow(pipe, predictor, array, channels, talkers, outs, options["overwrite"])
    except BrokenPipeError:  # whoever read our output has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        for number, handler in zip(stops, previous, strict=True):
            signal.signal(number, handler)
