"""Dry phrases: from a built-in speech-like synthesiser, or cut from a folder of real speech."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage, signal

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.io.audio import inspect_audio, sound_files

_SHORTEST_PAUSE_S = 0.2  # shorter gaps count as speech
_AROUND_S, _PAUSE_LEVEL = 3, 0.25  # an excerpt this far under the RMS around it is a pause
_ACTIVE_LEVEL = 0.12  # of the phrase's RMS
# Each one's lowest and highest frequency in Hz, and its gain.
_FORMANTS = ((300, 850, 1.0), (900, 2300, 0.5), (2400, 3200, 0.25), (3400, 4500, 0.12))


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
                parts.append(_fricative(rate, rng))
            parts.append(self._vowel(rate, rng))
            parts.append(np.zeros(int(rate * rng.uniform(0, 0.05))))
        return np.concatenate(parts)[: int(seconds * rate)]

    def _vowel(self, rate: int, rng: Generator) -> Doubles:
        count = int(rate * rng.uniform(0.1, 0.28))
        glide = np.linspace(rng.uniform(0.85, 1.2), rng.uniform(0.85, 1.2), count)
        cycles = np.cumsum(self.pitch_hz * glide) / rate
        pulses = np.diff(np.floor(cycles), prepend=0) + 0.005 * rng.standard_normal(count)
        vowel = np.zeros(count)
        for low_hz, high_hz, gain in _FORMANTS:
            vowel += gain * resonate(pulses, rng.uniform(low_hz, high_hz), 150, rate)
        return _shaped(vowel) * rng.uniform(0.5, 1.3)


def _fricative(rate: int, rng: Generator) -> Doubles:
    noise = rng.standard_normal(int(rate * rng.uniform(0.04, 0.1)))
    hiss = resonate(noise, rng.uniform(2500, 7000), 3000, rate)
    return _shaped(hiss) * rng.uniform(0.2, 0.6)


def resonate(source: Doubles, centre_hz: float, width_hz: float, rate: int) -> Doubles:
    centre_hz, width_hz = min(centre_hz, 0.45 * rate), min(width_hz, 0.2 * rate)
    numerator, denominator = signal.iirpeak(centre_hz, centre_hz / width_hz, rate)
    return np.asarray(signal.lfilter(numerator, denominator, source))


def _shaped(sound: Doubles) -> Doubles:
    return np.asarray(sound / sound.std() * signal.windows.tukey(len(sound), 0.4))


@dataclass(frozen=True)
class RecordedVoice:
    clips: tuple[Path, ...]

    def phrase(self, seconds: float, rate: int, rng: Generator) -> Doubles:
        excerpt, own_rate = random_excerpt(self.clips, seconds, rng, _AROUND_S)
        speech = signal.resample_poly(excerpt - excerpt.mean(dtype=float), rate, own_rate)
        return np.asarray(speech[: int(seconds * rate)])


def random_excerpt(
    clips: Sequence[Path], seconds: float, rng: Generator, around_s: float = 0
) -> tuple[Floats, int]:
    """Up to that many seconds of the first channel of one of the clips, and its sample rate.

    One that falls in a pause moves to the loudest stretch within `around_s`.
    """
    audio = inspect_audio([clips[int(rng.integers(len(clips)))]])
    count, margin = (
        min(int(seconds * audio.sample_rate), audio.samples),
        around_s * audio.sample_rate,
    )
    start = int(rng.integers(audio.samples - count + 1))
    first = max(start - int(margin), 0)
    with audio.open() as read:
        around = read(first, min(start + count + int(margin), audio.samples))[0]
    start -= first
    if around[start : start + count].std() < _PAUSE_LEVEL * around.std():
        energies = np.r_[0, np.cumsum(np.square(around - around.mean(), dtype=float))]
        start = int((energies[count:] - energies[:-count]).argmax())
    return around[start : start + count], audio.sample_rate


def voices_by_split(
    speech: Path | None, rng: Generator, talkers: int = 1
) -> dict[str, list[Voice]]:
    """Test voices are heard nowhere else, and are enough for a recording's `talkers`."""
    voices: list[Voice]
    if speech:
        voices = [*recorded_voices(speech)]
    else:
        voices = [
            SyntheticVoice(pitch_hz) for pitch_hz in np.linspace(90, 240, max(12, 2 * talkers))
        ]
    voices = [voices[n] for n in rng.permutation(len(voices))]
    held = max(talkers, max(2, len(voices) // 5) if len(voices) > 3 else 1)
    return {"test": voices[:held], "train": voices[held:], "val": voices[held:]}


def recorded_voices(folder: Path) -> list[RecordedVoice]:
    if not folder.is_dir():
        raise AsdlError(f"There is no folder {folder}. Check --speech, or leave it out.")
    clips = defaultdict(list)
    for path in sound_files(folder):
        if path.parent != folder:
            clips[path.relative_to(folder).parts[0]].append(path)
    if len(clips) < 2:
        raise AsdlError(
            f"{folder} has speech of {len(clips)} talkers. Give a folder with a subfolder of WAV, "
            "FLAC, Ogg or MP3 files for each of two or more."
        )
    return [RecordedVoice(tuple(paths)) for paths in clips.values()]


def gated(dry: Doubles, rate: int, fps: float) -> tuple[Doubles, NDArray[np.bool_]]:
    """The phrase at unit level, silenced outside its active label frames; and those frames."""
    frame = (np.arange(len(dry)) * fps / rate).astype(int)
    dry = dry / max(float(dry.std()), 1e-9)
    loud = np.bincount(frame, dry**2) / np.bincount(frame) > _ACTIVE_LEVEL**2
    active = bridged(loud, max(1, round(_SHORTEST_PAUSE_S * fps)))
    gate = ndimage.uniform_filter1d(active[frame].astype(float), rate // 200, mode="constant")
    return dry * gate, active


def bridged(loud: NDArray[np.bool_], gap: int) -> NDArray[np.bool_]:
    """With the gaps that are shorter than `gap` filled in."""
    return np.asarray(ndimage.binary_closing(np.pad(loud, gap), np.ones(gap))[gap:-gap])
