"""MUSIC on spectra that are whitened by the noise in the pauses of speech (GEVD-MUSIC).

It is the baseline that a fan does not defeat. The shipped model says only when someone speaks, and
how many do.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count, groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.elevation import peak_elevation_deg, searched_elevations_deg
from asdl.features.grid import Grid
from asdl.models.locating.estimator import Estimator, Frames
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound, Sound
from asdl.models.locating.steered.estimator import Steered
from asdl.models.locating.timing import frame_rate

_BAND_HZ, _WINDOW_S = (300, 7000), 0.032
_BLOCK_S, _FRAMES_A_BLOCK = 0.2, 12  # each block gets an answer, from itself and its neighbours
_STEP_DEG, _PEAK_DEG = 2, 16  # of the grid, and how far a talker's peak reaches
_PAUSE, _SPEECH = 0.1, 0.5  # confidences: under the first is a pause, and from the second speech
_LOADING = 0.01  # of the noise's mean diagonal
_LEAST_NOISE = 1e-6  # of the recording's power, for one whose pauses are silent or missing
_TINY, _AZIMUTHS_KEPT = 1e-6, 16

Matrices = NDArray[np.complex128]  # one for each bin


@dataclass(frozen=True)
class _Block:
    spectra: Matrices  # (bin, mic, frame)
    frequencies_hz: Doubles
    speech: Doubles  # (frame,): the confidence that someone speaks


class Music(Estimator):
    features = ("magphase",)
    finds_several = True

    @cached_property
    def _detector(self) -> Steered:
        return Steered()

    def suited(self, setup: Setup) -> Setup:
        return self._detector.suited(setup)

    def confidence(self, sound: Sound, talkers: int) -> Doubles:
        """(label frame, talker): that at least so many speak."""
        return np.concatenate([frames.confidence for frames in self._detector(sound, talkers)])

    def __call__(self, sound: Sound, talkers: int) -> Iterator[Frames]:
        confidence = self.confidence(sound, talkers)
        middles_s = (np.arange(sound.frames) + 0.5) / sound.setup.fps
        speech = np.ascontiguousarray(confidence[:, 0])

        def blocks() -> Iterator[_Block]:
            read = _audio_blocks(sound) if isinstance(sound, AudioSound) else _stored_blocks(sound)
            for spectra, frequencies_hz, times_s in read:
                band = (_BAND_HZ[0] <= frequencies_hz) & (frequencies_hz <= _BAND_HZ[1])
                weights = np.interp(times_s, middles_s, speech)
                yield _Block(spectra[band].astype(complex), frequencies_hz[band], weights)

        whitening, done = _whitening(blocks()), 0
        scanner = _Scanner(sound.setup.array_model, next(blocks()).frequencies_hz, whitening)
        for number, covariance in enumerate(_covariances(blocks(), whitening), 1):
            stop = int(np.searchsorted(middles_s, number * _BLOCK_S))
            if stop > done:
                yield scanner.frames(covariance, confidence[done:stop])
            done = stop


def _audio_blocks(sound: AudioSound) -> Iterator[tuple[Phasors, Doubles, Doubles]]:
    """Each block's spectra (bin, mic, frame), with their frequencies and times.

    These bins are finer than those of `Sound.spectra`, and go higher.
    """
    rate = sound.setup.settings.transform.sample_rate
    size = round(_WINDOW_S * rate)
    window = np.square(np.sin(np.pi * np.arange(size, dtype=np.float32) / size))
    frequencies_hz = np.asarray(np.fft.rfftfreq(size, 1 / rate), np.float64)
    for number in range(math.ceil(sound.frames / sound.setup.fps / _BLOCK_S)):
        times_s = (number + (np.arange(_FRAMES_A_BLOCK) + 0.5) / _FRAMES_A_BLOCK) * _BLOCK_S
        at = (times_s[:, None] * rate).astype(int) - size // 2 + np.arange(size)
        inside = at.clip(0, sound.samples - 1)
        first, last = int(inside[0, 0]), int(inside[-1, -1])
        audio = sound.read(first, last + 1)[list(sound.setup.subset)]
        frames = audio[:, inside - first] * (window * (at == inside))
        spectra = np.asarray(np.fft.rfft(frames), np.complex64)
        yield spectra.transpose(2, 0, 1), frequencies_hz, times_s


def _stored_blocks(sound: Sound) -> Iterator[tuple[Phasors, Doubles, Doubles]]:
    """The same, from the bins that a store has."""
    frequencies_hz, rate = (
        next(sound.spectra()).frequencies_hz,
        frame_rate(sound.setup.settings.fps),
    )
    frames = chain.from_iterable(spectra.values for spectra in sound.spectra())
    timed = zip(count(0.5 / float(rate), 1 / float(rate)), frames)
    for _, block in groupby(timed, lambda frame: frame[0] // _BLOCK_S):
        times_s, values = map(np.array, zip(*block, strict=True))
        yield (values[:, :, 0] + 1j * values[:, :, 1]).T, frequencies_hz, times_s


def _whitening(blocks: Iterator[_Block]) -> Matrices:
    """For each bin, the matrix that makes the noise of the pauses white, with a power of 1."""
    sums: Matrices = np.zeros((), complex)
    pauses, powers, frames = 0, 0.0, 0
    for block in blocks:
        quiet = block.spectra[..., block.speech < _PAUSE]
        sums, pauses = sums + quiet @ quiet.conj().mT, pauses + quiet.shape[2]
        powers += np.square(np.abs(block.spectra)).mean(axis=(0, 1)).sum()
        frames += len(block.speech)
    noise = sums / max(pauses, 1)
    loading = _LOADING * noise.diagonal(axis1=1, axis2=2).real.mean(axis=1)
    loading += _LEAST_NOISE * (powers / frames or 1)
    root = np.linalg.cholesky(noise + loading[:, None, None] * np.eye(noise.shape[1]))
    return np.asarray(np.linalg.inv(root), complex)


def _covariances(blocks: Iterator[_Block], whitening: Matrices) -> Iterator[Matrices]:
    """Of each block with its two neighbours: whitened, and weighted by speech."""
    sums, weights = deque[Matrices](maxlen=3), deque[float](maxlen=3)
    for block in blocks:
        white, speech = whitening @ block.spectra, block.speech + _TINY
        sums.append(white * speech @ white.conj().mT)
        weights.append(speech.sum())
        if len(sums) > 1:
            yield np.sum(sums, axis=0) / sum(weights)
    last = np.sum(list(sums)[-2:], axis=0) / sum(list(weights)[-2:])
    yield from (last, last)  # a store's spectra may end just before the last label frame's block


class _Scanner:
    """Finds azimuths on the shells of the array's grid, and then the elevation at each."""

    def __init__(self, model: ArrayModel, frequencies_hz: Doubles, whitening: Matrices) -> None:
        self._model, self._frequencies_hz, self._whitening = model, frequencies_hz, whitening
        grid = Grid.of(model)
        turns_deg = np.arange(0, 360 if grid.wraps else 181, _STEP_DEG)
        self._azimuths_deg = geometry.wrapped_deg(grid.azimuths_deg[0] + turns_deg)
        shells_deg = np.unique(grid.elevations_deg, axis=0)
        shells_deg = shells_deg[:, (turns_deg // grid.step_deg).astype(int)]
        shells = [self._steering(self._azimuths_deg, shell_deg) for shell_deg in shells_deg]
        self._shells = np.concatenate(shells, axis=2)
        apart_deg = geometry.wrapped_deg(self._azimuths_deg[:, None] - self._azimuths_deg)
        self._near = np.abs(apart_deg) <= _PEAK_DEG
        self._elevations_deg = searched_elevations_deg(grid.model)
        self._meridian = lru_cache(_AZIMUTHS_KEPT)(
            lambda azimuth_deg: self._steering(azimuth_deg, self._elevations_deg)
        )

    def _steering(self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Phasors:
        """(bin, mic, direction): whitened, with a length of 1."""
        directions = geometry.direction(azimuth_deg, elevation_deg)
        white = self._whitening @ self._model.responses(directions, self._frequencies_hz)
        lengths = np.linalg.norm(white, axis=1, keepdims=True)
        return np.asarray(white / (lengths + 1e-30), np.complex64)

    def frames(self, covariance: Matrices, confidence: Doubles) -> Frames:
        """One answer for all of a block's label frames."""
        values, vectors = np.linalg.eigh(covariance.astype(np.complex64))
        speaking = int((confidence.max(axis=0) >= _SPEECH).sum())
        signal = vectors[..., -np.clip(speaking, 1, values.shape[1] - 1) :].conj().mT
        weights = np.log(np.maximum(values[:, -1], 1)) + _TINY

        def power(steering: Phasors) -> Floats:
            """(direction,): the sum of the bins' pseudo-spectra, each with a peak of 1."""
            explained = np.square(np.abs(signal @ steering)).sum(axis=1)
            distances = np.sqrt(np.maximum(1 - explained, _TINY))
            return np.asarray(weights * distances.min(axis=1) @ (1 / distances))

        by_azimuth = power(self._shells).reshape(-1, len(self._azimuths_deg)).max(axis=0)
        azimuths_deg = self._peaks_deg(by_azimuth, confidence.shape[1])
        rows, elevation_deg = (len(confidence), 1), None
        if len(self._elevations_deg):
            powers = np.array([power(self._meridian(azimuth)) for azimuth in azimuths_deg])
            elevation_deg = np.tile(peak_elevation_deg(powers, self._elevations_deg), rows)
        return Frames(np.tile(azimuths_deg, rows), confidence, elevation_deg=elevation_deg)

    def _peaks_deg(self, power: Floats, most: int) -> Doubles:
        """The highest. If there are too few the first is repeated, which makes no new talker."""
        [peaks] = np.nonzero(power >= (self._near * power).max(axis=1))
        peaks = peaks[np.argsort(-power[peaks])][:most]
        peaks = np.pad(peaks, (0, most - len(peaks)), constant_values=peaks[0])
        return self._azimuths_deg[peaks]
