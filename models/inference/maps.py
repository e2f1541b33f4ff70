"""The SRP-PHAT map of audio that is in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Doubles, Floats
from asdl.features.band import spectrum_end_hz
from asdl.features.engine import Engine
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.features.planes import Subset
from asdl.features.registry import planes_of
from asdl.features.samples import Samples
from asdl.features.settings import Settings
from asdl.features.srp import steerable_features, steering_of

_FRAMES_AT_ONCE = 60


@dataclass(frozen=True)
class SrpMap:
    """Steered response power by time and direction.

    Attributes
    ----------
    time : numpy.ndarray, shape (frames,)
        Where each frame starts, in seconds.
    azimuth : numpy.ndarray, shape (azimuths,)
        In degrees: 0 is along x, and positive is to the left.
    power : numpy.ndarray, shape (frames, azimuths)
        A lone source without echoes gives 1 in its direction.
    """

    time: Doubles
    azimuth: Doubles
    power: Floats


def srp_map(
    audio: ArrayLike,
    *,
    mics: ArrayLike,
    sample_rate: int,
    fps: float = 30,
    sector: float = 360,
    band: tuple[float, float] | None = None,
    speed_of_sound: float = SPEED_OF_SOUND,
) -> SrpMap:
    """Compute the SRP-PHAT map of each frame, with no smoothing. It needs no torch.

    Parameters
    ----------
    audio : array_like, shape (channels, samples)
    mics : array_like, shape (channels, 3)
        Coordinates in metres: x forward, y left, z up.
    sample_rate : int
        In Hz.
    fps : float
        Frames a second.
    sector : float
        The angle to search, in degrees and centred on x. Of a line, only the front is searched.
    band : (float, float), optional
        In Hz. By default the whole spectrum, unless its top is empty.
    speed_of_sound : float
        In metres a second.

    Returns
    -------
    SrpMap

    Examples
    --------
    Noise that reaches the left microphone 7 samples before the right one:

    >>> noise = np.random.default_rng(0).standard_normal(16007)
    >>> found = srp_map([noise[7:], noise[:-7]], mics=[[0, 0.15, 0], [0, -0.15, 0]],
    ...                 sample_rate=16000)
    >>> round(float(found.azimuth[found.power.mean(axis=0).argmax()]))
    30
    """
    array = MicArray.at(mics, speed_of_sound)
    return map_of(audio, array, tuple(range(array.channels)), sample_rate, fps, sector, band)


def map_of(
    audio: ArrayLike,
    array: MicArray,
    subset: Subset,
    sample_rate: int,
    fps: float,
    sector: float = 360,
    band: tuple[float, float] | None = None,
) -> SrpMap:
    """`srp_map` for any form of array. The audio has all its channels."""
    samples = Samples(audio, array.channels)
    band = band or (0, spectrum_end_hz(samples.read, samples.count, sample_rate))
    settings = Settings.derive(
        array, sample_rate=sample_rate, fps=fps, sector_deg=sector, band=band
    )
    planes = planes_of(steerable_features(array)[0], subset, settings)
    engine, steering = Engine(settings, planes), steering_of(settings, planes, sector)
    each, frames, pieces = settings.frames_per_label, settings.frames(samples.count), []
    for first in range(0, frames, _FRAMES_AT_ONCE * each):
        stop = min(first + _FRAMES_AT_ONCE * each, frames)
        correlations = engine.compute(samples.read, samples.count, first, stop)
        pooled = correlations.reshape(len(planes), -1, each, settings.width).mean(axis=2)
        pieces.append(steering.power(pooled))
    power = np.concatenate(pieces)
    return SrpMap(np.arange(len(power)) / float(settings.fps), steering.azimuths_deg, power)
