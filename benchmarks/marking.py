"""Marking simulated videos: how near the mark is, and the time beside decoding and encoding it."""

import sys
from pathlib import Path

import films
import numpy as np
from harness import asdl, measured, note, target

from asdl.features.geometry import direction
from asdl.models import show
from asdl.models.viewer.video import CODEC, QUALITY
from asdl.pipeline.corpus.named_arrays import array_of
from asdl.pipeline.simulation.varied.acoustics import Diffuse, Shoebox
from asdl.pipeline.simulation.voices import SyntheticVoice

_RATE = 48000
_PLAIN = f"""
import av, sys
with av.open(sys.argv[1]) as source, av.open(sys.argv[2], "w") as out:
    old = source.streams.video[0]
    new = out.add_stream({CODEC!r}, old.average_rate, {QUALITY!r})
    new.codec_context.width, new.codec_context.height = 1920, 1080
    old.codec_context.thread_type = new.codec_context.thread_type = "AUTO"
    for frame in source.decode(old):
        frame.pict_type = 0
        out.mux(new.encode(frame))
    out.mux(new.encode())
"""


def _errors(folder: Path, name: str, view_deg: int, half_deg: int, up_deg: int) -> list[float]:
    """As shares of the width, for talkers at 1 to 3 m in rooms with an RT60 of 0.3 s."""
    model, size, rng, errors = (
        array_of(None, name).model(),
        (960, 480),
        np.random.default_rng(0),
        [],
    )
    for azimuth_deg in np.linspace(-half_deg, half_deg, 9):
        diffuse = Diffuse.of(model, 16000, rng)
        room = Shoebox(model.positions, 16000, 343, diffuse, 0.3, (1, 3), rng)
        spot = room.raised(azimuth_deg, rng.uniform(-up_deg, up_deg), rng)
        dry = SyntheticVoice(rng.uniform(100, 220)).phrase(2, 16000, rng).astype(np.float32)
        audio = np.pad(room.hear(dry, spot, rng), ((0, 0), (8000, 0)))
        audio = 0.05 * audio / audio.std() + 1e-3 * rng.standard_normal(audio.shape)
        place_deg = azimuth_deg, spot.elevation_deg
        image = films.picture(size, view_deg, [place_deg])
        film = films.write(folder / "film.mov", audio, 16000, image)
        [out] = show(film, array=name, field_of_view=view_deg, out=folder / "a.mov", overwrite=True)
        off = films.middle(films.played(out, 1.5)[1]) - films.head_px(size, view_deg, place_deg)
        errors.append(100 * np.linalg.norm(off if up_deg else off[0]) / size[0])
    return errors


def accuracy(folder: Path) -> None:
    for case in (("stereo:14cm", 70, 28, 0), ("ambix", 70, 28, 10), ("ambix", 360, 160, 30)):
        errors, name = _errors(folder, *case), f"{case[0]}, {case[1]}°"
        note(f"{name}: mean distance, % of the width", f"{np.mean(errors):.2f}")
        target(f"{name}: greatest distance, % of the width", max(errors), most=2)


def speed(folder: Path) -> None:
    """One ambisonic talker speaks throughout, in a picture of 1920 by 1080 with grain."""
    x, y, z = direction(20, 5)
    speech = SyntheticVoice(120).phrase(10, _RATE, np.random.default_rng(0))
    image, out, peaks_mb = films.picture((1920, 1080), 70, [(20, 5)]), folder / "out.mov", []
    for seconds in (10, 40):
        audio = np.outer([1, y, z, x], np.resize(0.05 * speech / speech.std(), seconds * _RATE))
        film = films.write(folder / "film.mov", audio, _RATE, image, grain=6)
        plain = measured([sys.executable, "-c", _PLAIN, str(film), str(out)])
        options = "--array", "ambix", "--field-of-view", 70, "--out", out, "--overwrite"
        ours = asdl("show", film, *options)
        note(f"{seconds} s: wall s, marked and plain", f"{ours.wall_s:.1f}, {plain.wall_s:.1f}")
        target(f"{seconds} s: wall time / plain", ours.wall_s / plain.wall_s, most=1.5)
        target(f"{seconds} s: CPU time / plain", ours.cpu_s / plain.cpu_s, most=1.5)
        peaks_mb.append(ours.peak_mb)
    target("peak memory, 40 s / 10 s", peaks_mb[1] / peaks_mb[0], most=1.2)
