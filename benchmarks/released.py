"""`asdl predict` against that of 0.2.0, from start-up to exit, on speech in simulated rooms.

ASDL_RELEASED names the `asdl` command of that release, and ASDL_SPEECH a folder of FLAC clips.
"""

import os
import sys
from pathlib import Path

import numpy as np
import soundfile
import takes
from harness import Usage, measured, note, target
from scipy import signal

# Each has the array's option, its coordinates, and a sample rate.
_RIGS = {
    "4 microphones at 16 kHz": (("--circle", "4:65mm"), takes.ARRAYS["ring of 4"], 16000),
    "8 microphones at 48 kHz": (("--circle", "8:20cm"), takes.ARRAYS["ring of 8"], 48000),
}
# Each has its seconds, whether it is piped, and the most that it may take.
_JOBS = {
    "6 s file": (6, False, 0.6),
    "2 min stream": (120, True, 0.8),
    "10 min file": (600, False, 1.0),
}
_ROUNDS = 3


def _usage(command: str, array: tuple[str, ...], audio: Path, is_piped: bool) -> Usage:
    words = [command, "predict", "-" if is_piped else str(audio), *array, "--out", "-"]
    return measured(words, piped=audio if is_piped else None)


def run(folder: Path) -> None:
    if not {"ASDL_RELEASED", "ASDL_SPEECH"} <= os.environ.keys():
        note("skipped", "ASDL_RELEASED or ASDL_SPEECH is not set")
        return
    commands = str(Path(sys.executable).with_name("asdl")), os.environ["ASDL_RELEASED"]
    clips, rng = sorted(Path(os.environ["ASDL_SPEECH"]).rglob("*.flac")), np.random.default_rng(0)
    for rig, (array, mics, rate) in _RIGS.items():
        take = takes.render(rig, mics, takes.shoebox(mics, rng), "turns", "quiet", 60, clips, rng)
        minute = signal.resample_poly(take.audio, rate // takes.RATE, 1, axis=1).T
        for job, (seconds, is_piped, most) in _JOBS.items():
            with soundfile.SoundFile(folder / "a.wav", "w", rate, len(mics), "PCM_16") as file:
                for start in range(0, seconds, 60):
                    file.write(minute[: (seconds - start) * rate])
            rounds = [
                [_usage(command, array, folder / "a.wav", is_piped) for command in commands]
                for _ in range(_ROUNDS)
            ]
            ours, theirs = (
                min(some, key=lambda one: one.cpu_s) for some in zip(*rounds, strict=True)
            )
            note(f"{rig}, {job}: CPU s, ours and 0.2.0's", f"{ours.cpu_s:.2f}, {theirs.cpu_s:.2f}")
            target(f"{rig}, {job}: CPU / 0.2.0's", ours.cpu_s / theirs.cpu_s, most=most)
            if is_piped:
                target(f"{rig}, {job}: peak MB", ours.peak_mb, most=200)
