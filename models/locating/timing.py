"""The clock of spectra. There are about 27 steps a second, in time with the label frames."""

from fractions import Fraction

from asdl.features.grid_steering import FRAMES_A_STEP

_USUAL_STEP_RATE = 27


def step_rate(fps: Fraction) -> Fraction:
    """A whole multiple or a whole part of the label rate."""
    if fps < _USUAL_STEP_RATE:
        return fps * round(_USUAL_STEP_RATE / fps)
    return fps / round(fps / _USUAL_STEP_RATE)


def frame_rate(fps: Fraction) -> Fraction:
    return FRAMES_A_STEP * step_rate(fps)


def steps_of(label_frames: int, fps: Fraction) -> int:
    return -(-label_frames * step_rate(fps) // fps)
