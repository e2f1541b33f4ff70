"""Features of audio that is in memory."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats
from asdl.features.band import spectrum_end_hz
from asdl.features.engine import Engine
from asdl.features.errors import check_choice
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.features.registry import planes_of
from asdl.features.samples import Samples
from asdl.features.settings import DIAGONAL_LOADING, Settings
from asdl.features.transform import FRAMINGS


def compute(
    audio: ArrayLike,
    *,
    feature: str,
    sample_rate: int,
    mics: ArrayLike,
    fps: float | Fraction,
    field_of_view: float,
    speed_of_sound: float = SPEED_OF_SOUND,
    band: tuple[float, float] | None = None,
    diagonal_loading: float = DIAGONAL_LOADING,
    width: int | None = None,
    window: int | None = None,
    frames_per_label: int | None = None,
    task: str = "speaker",
) -> Floats:
    """Compute one feature set of audio in memory.

    Parameters
    ----------
    audio : array_like, shape (channels, samples)
        Floats with a full scale of 1. The first channel is the reference.
    feature : str
        A feature set, such as "gcc-ref", "salsa-lite" or "bf7".
    sample_rate : int
        In Hz.
    mics : array_like, shape (channels, 3), or "foa"
        Coordinates in metres: x forward, y left, z up. "foa" is first-order ambisonics.
    fps : float
        Label frames a second.
    field_of_view : float
        The sector, in degrees and centred on x, whose delays the lags must hold.
    speed_of_sound : float
        In metres a second.
    band : (float, float), optional
        The frequencies in Hz that GCC-PHAT uses. By default all, unless the top of this audio's
        spectrum is empty.
    diagonal_loading : float
        λ of the super-directive beams.
    width : int, optional
        The count of lags, mel bands and linear bins: a multiple of 16. By default 64, or more if
        the lags need it.
    window : int, optional
        The STFT's window, in samples. By default the task's, doubled if it is too short.
    frames_per_label : int, optional
        STFT frames to a label frame, which sets the hop. By default the task's.
    task : {"speaker", "seld"}
        Whose STFT is the default: 16 frames to a label frame with a window of 512 samples, or 5
        frames with a window of 40 ms.

    Returns
    -------
    numpy.ndarray of float32, shape (channels, time, bins)
        Not normalised.

    Examples
    --------
    >>> audio = np.random.default_rng(0).standard_normal((2, 48000))
    >>> pair = [[0, -0.1, 0], [0, 0.1, 0]]
    >>> x = compute(audio, feature="gcc-ref", sample_rate=48000, mics=pair, fps=30,
    ...             field_of_view=55)
    >>> x.shape
    (2, 480, 64)
    """
    check_choice("task", task, FRAMINGS)
    if isinstance(mics, str) and mics == "foa":
        array = MicArray.first_order_ambisonics(speed_of_sound)
    else:
        array = MicArray.at(mics, speed_of_sound)
    settings = Settings.derive(
        array,
        sample_rate=sample_rate,
        fps=fps,
        sector_deg=field_of_view,
        framing=FRAMINGS[task].with_choices(window, frames_per_label),
        band=band,
        diagonal_loading=diagonal_loading,
        width=width,
    )
    samples = Samples(audio, array.channels)
    planes = planes_of(feature, tuple(range(array.channels)), settings)
    if band is None and any(plane.kind == "gcc" for plane in planes):
        end_hz = spectrum_end_hz(samples.read, samples.count, settings.transform.sample_rate)
        settings = settings.with_band((0, end_hz))
    frames = settings.frames(samples.count)
    return np.ascontiguousarray(
        Engine(settings, planes).compute(samples.read, samples.count, 0, frames)
    )
