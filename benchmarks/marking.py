"""Marking a simulated video, beside decoding and encoding it with the same settings."""

import sys
from pathlib import Path

import films
import numpy as np
from harness import asdl, measured, note, target

from asdl.features.geometry import direction
from asdl.models.viewer.video import CODEC, QUALITY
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


def run(folder: Path) -> None:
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
