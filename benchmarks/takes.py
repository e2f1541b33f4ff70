"""Labelled takes of real speech in measured and simulated rooms, held in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import ndimage, signal

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import line_axis_deg, wrapped_deg
from asdl.pipeline.corpus.coordinates import circle, line
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Diffuse, Shoebox, Spot

RATE, FPS = 16000, 25
FRAME = RATE // FPS
RESPEAKER = 0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])
ARRAYS = {
    "ring of 4": circle("4:65mm", 0),
    "ring of 6": circle("6:93mm", 0),
    "ring of 8": circle("8:20cm", 0),
    "triangle": circle("3:20cm", 0),
    "pair": line("2:14cm"),
    "line of 4": line("4:12cm"),
    "line of 16": line("16:45cm"),
    "upright": np.array([[0, -0.225, 0], [0, -0.05, 0.1], [0, 0.1, 0], [0, 0.225, 0]]),
    "cloud of 7": np.random.default_rng(0).uniform(-0.06, 0.06, (7, 3)),
}
NOISES = {"quiet": 35, "white": 8, "pink": 0, "fan": 0, "diffuse": 0}  # SNR in dB
SCENES = ("alone", "turns", "walker", "crowd")


@dataclass(frozen=True)
class Take:
    name: str
    mics: Doubles
    audio: Floats  # (channel, sample)
    azimuths_deg: Doubles  # (frame, talker): where each talker is or was last; NaN before that
    speech: np.ndarray  # (frame,)

    def errors_deg(self, azimuth_deg: Doubles) -> Doubles:
        """From each frame's answer to the nearest talker who has been heard."""
        apart_deg = np.abs(wrapped_deg(azimuth_deg[:, None] - self.azimuths_deg))
        return np.nan_to_num(apart_deg, nan=180).min(axis=1)


def shoebox(mics: Doubles, rng: Generator, rt60_s: float | None = None) -> Acoustics:
    diffuse = Diffuse(mics, RATE, 343, rng)
    return Shoebox(mics, RATE, 343, diffuse, rt60_s or rng.uniform(0.15, 0.8), (0.7, 3), rng)


def phrase(clips: list[Path], frames: int, rng: Generator) -> tuple[Floats, np.ndarray]:
    """Up to so many frames of speech, and which of them are loud."""
    speech = soundfile.read(clips[rng.integers(len(clips))], dtype="float32")[0]
    frames = min(frames, len(speech) // FRAME)
    start = rng.integers(len(speech) - frames * FRAME + 1)
    speech = speech[start : start + frames * FRAME] / speech.std()
    loud = speech.reshape(frames, FRAME).std(axis=1) > 0.15
    loud = ndimage.binary_closing(np.pad(loud, 5), np.ones(5))[5:-5]
    fades = np.convolve(np.repeat(loud, FRAME), np.ones(80) / 80, "same")
    return (speech * fades).astype(np.float32), loud


def _noise(kind: str, mics: Doubles, samples: int, room: Acoustics, rng: Generator) -> Doubles:
    if kind in ("quiet", "white"):
        return rng.standard_normal((len(mics), samples))
    if kind == "pink":
        white = rng.standard_normal((len(mics), samples))
    elif kind == "diffuse":
        white = Diffuse(mics, RATE, 343, rng).read(samples, rng)
    else:
        spot = room.spot(rng.uniform(-180, 180), rng)
        white = room.hear(rng.standard_normal(samples, np.float32), spot, rng)[:, :samples]
    return pinkened(white)


def pinkened(white: Doubles) -> Doubles:
    samples = white.shape[-1]
    hz = np.fft.rfftfreq(samples, 1 / RATE)
    return np.fft.irfft(np.fft.rfft(white) * (hz >= 50) / np.sqrt(hz.clip(50)), samples)


def _heard_deg(spot: Spot, frames: int, mics: Doubles) -> Doubles:
    """A line takes a raised talker for a level one nearer to its front."""
    x, y, _ = spot.directions(frames).T
    return np.degrees(np.arctan2(y, x) if line_axis_deg(mics) is None else np.arcsin(y))


def render(
    name: str,
    mics: Doubles,
    room: Acoustics,
    scene: str,
    noise: str,
    seconds: int,
    clips: list[Path],
    rng: Generator,
    snr_db: float | None = None,
) -> Take:
    """One talker, three who take turns, one who walks, or four at once who are 90° apart."""
    count = {"alone": 1, "turns": 3, "walker": 1, "crowd": 4}[scene]
    if line_axis_deg(mics) is None:
        places_deg = rng.uniform(-180, 180) + 90 * rng.permutation(4)
    else:
        places_deg = rng.uniform(-15, 15) + rng.permutation([-45, -15, 15, 45])
    spots = [room.spot(float(wrapped_deg(place)), rng) for place in places_deg[:count]]
    frames = seconds * FPS
    audio, speech = np.zeros((len(mics), seconds * RATE)), np.zeros(frames, bool)
    azimuths_deg = np.full((frames, count), np.nan)
    for voice in range(count if scene == "crowd" else 1):
        at = int(rng.integers(0, 15))
        while at < frames - FPS:
            dry, loud = phrase(clips, min(int(rng.integers(FPS, 4 * FPS)), frames - at), rng)
            who = int(rng.integers(count)) if scene == "turns" else voice
            if scene == "walker":
                spots[who] = room.walked(spots[who], len(loud) / FPS, rng)
            wet = room.hear(dry, spots[who], rng)[:, : (frames - at) * FRAME]
            audio[:, at * FRAME :][:, : wet.shape[1]] += wet / (wet.std() + 1e-9)
            way_deg = _heard_deg(spots[who], len(loud), mics)
            azimuths_deg[max(at - 5, 0) :, who] = way_deg[0]
            azimuths_deg[at:, who] = np.pad(way_deg, (0, frames - at - len(loud)), "edge")
            speech[at : at + len(loud)] |= loud
            at += len(loud) + int(rng.integers(4, 20))
    level = audio.std()
    levels_db = {"quiet": NOISES["quiet"], noise: NOISES[noise] if snr_db is None else snr_db}
    for kind, under_db in levels_db.items():
        added = _noise(kind, mics, audio.shape[1], room, rng)
        audio += added * level / added.std() * 10 ** (-under_db / 20)
    audio = (0.5 * audio / np.abs(audio).max()).astype(np.float32)
    return Take(f"{name}, {scene}, {noise}", mics, audio, azimuths_deg, speech)


def respeaker_takes(folder: Path) -> list[Take]:
    """The real takes of BrownsugarZeer/Multi_SSL, whose talkers are at 180°, -135° and -90°."""
    takes = []
    for path in sorted([*folder.glob("*cm-take*"), *folder.glob("t*cm.flac")]):
        audio = soundfile.read(path, dtype="float32")[0].T
        frames = -(-audio.shape[1] // FRAME)
        talkers = {"two": 2, "three": 3}.get(path.name.split("-")[0], 1)
        azimuths_deg = np.tile([180.0, -135, -90][:talkers], (frames, 1))
        power = signal.resample_poly(audio[0] ** 2, 1, FRAME)
        speech = power > 2 * np.quantile(power, 0.1)
        takes.append(Take(path.stem, RESPEAKER, audio, azimuths_deg, speech))
    return takes
