"""Dry phrases: from a built-in speech-like synthesiser, or cut from a folder of real speech."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage, signal

from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.pipeline.audio import inspect_audio

_SHORTEST_PAUSE_S = 0.2  # shorter gaps count as speech
_ACTIVE_LEVEL = 0.12  # of the phrase's RMS


class Voice(Protocol):
    def phrase(self, seconds: float, rate: int, rng: Generator) -> Doubles:
        """At most that many seconds, at any level."""


@dataclass(frozen=True)
class SyntheticVoice:
    """Syllables: sometimes a fricative, then a glottal pulse train through formant resonators."""

    pitch_hz: float

    def phrase(self, seconds: float, rate: int, rng: Generator) -> Doubles:
        parts: list[Doubles] = []
        while sum(map(len, parts)) < seconds * rate:
            if rng.random() < 0.5:
                hiss = rng.standard_normal(int(rate * rng.uniform(0.04, 0.1)))
                hiss = resonate(hiss, rng.uniform(2500, 7000), 3000, rate)
                parts.append(_shaped(hiss) * rng.uniform(0.2, 0.6))
            count = int(rate * rng.uniform(0.1, 0.28))
            pitch = self.pitch_hz * np.linspace(
                rng.uniform(0.85, 1.2), rng.uniform(0.85, 1.2), count
            )
            source = np.diff(np.floor(np.cumsum(pitch) / rate), prepend=0)
            source += 0.005 * rng.standard_normal(count)
            formants = ((300, 850, 1.0), (900, 2300, 0.5), (2400, 3200, 0.25), (3400, 4500, 0.12))
            vowel = sum(
                a * resonate(source, rng.uniform(lo, hi), 150, rate) for lo, hi, a in formants
            )
            parts.append(_shaped(np.asarray(vowel)) * rng.uniform(0.5, 1.3))
            parts.append(np.zeros(int(rate * rng.uniform(0, 0.05))))
        return np.concatenate(parts)[: int(seconds * rate)]


def resonate(source: Doubles, centre_hz: float, width_hz: float, rate: int) -> Doubles:
    centre_hz, width_hz = min(centre_hz, 0.45 * rate), min(width_hz, 0.2 * rate)
    return np.asarray(
        signal.lfilter(*signal.iirpeak(centre_hz, centre_hz / width_hz, rate), source)
    )


def _shaped(sound: Doubles) -> Doubles:
    return np.asarray(sound / sound.std() * signal.windows.tukey(len(sound), 0.4))


@dataclass(frozen=True)
class RecordedVoice:
    clips: tuple[Path, ...]

    def phrase(self, seconds: float, rate: int, rng: Generator) -> Doubles:
        audio = inspect_audio([self.clips[rng.integers(len(self.clips))]])
        count = min(int(seconds * audio.sample_rate), audio.samples)
        start = int(rng.integers(audio.samples - count + 1))
        with audio.open() as read:
            speech = read(start, start + count)[0].astype(np.float64)
        speech = signal.resample_poly(speech - speech.mean(), rate, audio.sample_rate)
        return np.asarray(speech[: int(seconds * rate)])


def cast(speech: Path | None, rng: Generator) -> dict[str, list[Voice]]:
    """The voices of each split. Test voices are heard nowhere else."""
    voices: list[Voice] = (
        _recorded(speech) if speech else [SyntheticVoice(hz) for hz in np.linspace(90, 240, 12)]
    )
    voices = [voices[n] for n in rng.permutation(len(voices))]
    held = max(2, len(voices) // 5) if len(voices) > 3 else 1
    return {"test": voices[:held], "train": voices[held:], "val": voices[held:]}


def _recorded(folder: Path) -> list[Voice]:
    if not folder.is_dir():
        raise AsdlError(f"There is no folder {folder}. Check --speech, or leave it out.")
    clips = defaultdict(list)
    for path in sorted(folder.glob("*/**/*")):
        if path.suffix.lower() in (".wav", ".flac") and not path.name.startswith("."):
            clips[path.relative_to(folder).parts[0]].append(path)
    if len(clips) < 2:
        raise AsdlError(
            f"{folder} has speech of {len(clips)} talkers. Give a folder with a subfolder of WAV "
            "or FLAC files for each of two or more."
        )
    return [RecordedVoice(tuple(paths)) for paths in clips.values()]


def gated(dry: Doubles, rate: int, fps: float) -> tuple[Doubles, NDArray[np.bool_]]:
    """The phrase at unit level, silenced outside its active label frames; and those frames."""
    frame = (np.arange(len(dry)) * fps / rate).astype(int)
    dry = dry / max(float(dry.std()), 1e-9)
    loud = np.bincount(frame, dry**2) / np.bincount(frame) > _ACTIVE_LEVEL**2
    gap = max(1, round(_SHORTEST_PAUSE_S * fps))
    active = ndimage.binary_closing(np.pad(loud, gap), np.ones(gap))[gap:-gap]
    return dry * ndimage.uniform_filter1d(active[frame] * 1.0, rate // 200, mode="constant"), active
