"""Features of audio that is in memory."""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats
from asdl.features.band import spectrum_end_hz
from asdl.features.engine import Engine
from asdl.features.errors import AsdlError
from asdl.features.registry import planes_of
from asdl.features.settings import DIAGONAL_LOADING, FOA, SPEAKER, SPEED_OF_SOUND, Settings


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
    task: str = SPEAKER,
) -> Floats:
    """One feature set, as float32 (channels, time, bins), not normalised.

    Args:
        audio: Floating-point samples, (channels, samples). The first channel is the reference.
        feature: A name from `FEATURES`, such as "gcc-ref".
        mics: One [x, y, z] in metres a channel: x forward, y left, z up. Or "foa".
        fps: Label frames a second. There are 16 STFT frames to each.
        task: "seld" has 5 frames to each instead, and a window of 40 ms.
        field_of_view: Degrees, centred on x. With `mics`, it sets the count of bins.
        band: The frequencies in Hz that GCC-PHAT uses. By default all, unless the top of this
            audio's spectrum is empty.
        diagonal_loading: λ of the super-directive beams.
        width: The count of bins, to match a subset's whole array or a store that its labels
            or views have widened.
    """
    samples = np.atleast_2d(audio)
    derive = partial(
        Settings.derive,
        sample_rate=sample_rate,
        mics=FOA if isinstance(mics, str) and mics == "foa" else mics,
        fps=fps,
        field_of_view=field_of_view,
        speed_of_sound=speed_of_sound,
        diagonal_loading=diagonal_loading,
        width=width,
        task=task,
    )
    settings = derive(band=band)
    count, length = len(settings.mics), samples.shape[-1]
    if samples.shape != (count, length) or not length:
        raise AsdlError(
            f"audio has shape {samples.shape}. Give (channels, samples), with one channel for "
            f"each of the {count} microphones; what soundfile reads needs transposing."
        )
    if samples.dtype.kind != "f":
        raise AsdlError(f"audio is of type {samples.dtype}. Give floats with a full scale of 1.")

    def read(start: int, stop: int) -> Floats:
        piece = np.ascontiguousarray(samples[:, start:stop], np.float32)
        if not np.isfinite(piece).all():
            raise AsdlError(f"audio has NaN or infinity in samples {start} to {stop}. Remove it.")
        return piece

    planes = planes_of(feature, tuple(range(count)), settings)
    if band is None and any(plane.kind == "gcc" for plane in planes):
        settings = derive(band=(0, spectrum_end_hz(read, length, settings.sample_rate)))
    engine = Engine(settings, planes)
    return np.ascontiguousarray(engine.compute(read, length, 0, settings.frames(length)))
