"""The time-frequency grid of the planes. docs/reference/features.md defines each quantity."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from asdl.features import mel
from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError

PAPER_WIDTH, MAX_WIDTH = 64, 4096
_LEAST_WINDOW, _MOST_WINDOW = 32, 16384
_MOST_FRAMES_PER_LABEL = 64
_LINEAR_TOP_HZ = 6000


@dataclass(frozen=True)
class Framing:
    """How a method cuts audio into frames, whatever the sample rate and the label rate."""

    frames_per_label: int
    window_samples: int = 0
    window_s: float = 0.0  # if the window is a duration instead
    is_window_fixed: bool = False  # a window that the user chose is never doubled

    def with_choices(self, window: int | None, frames_per_label: int | None) -> Self:
        """What is None stays as it is."""
        chosen = self
        if frames_per_label is not None:
            if frames_per_label not in range(1, _MOST_FRAMES_PER_LABEL + 1):
                raise AsdlError(
                    f"frames_per_label is {frames_per_label}. Give a whole number, 1 to "
                    f"{_MOST_FRAMES_PER_LABEL}."
                )
            chosen = replace(chosen, frames_per_label=int(frames_per_label))
        if window is not None:
            if window not in range(_LEAST_WINDOW, _MOST_WINDOW + 1, 2):
                raise AsdlError(
                    f"window is {window}. Give an even count of samples, {_LEAST_WINDOW} to "
                    f"{_MOST_WINDOW}."
                )
            chosen = replace(chosen, window_samples=int(window), window_s=0, is_window_fixed=True)
        return chosen

    def window(self, sample_rate: int, hop: Fraction) -> int:
        """Doubled until windows overlap by half: less would leave dips between them."""
        if self.window_s:
            window, rounding = 2 * round(sample_rate * self.window_s / 2), Fraction(1, 2)
        else:
            window, rounding = self.window_samples, Fraction(0)
        if self.is_window_fixed and hop > window // 2:
            raise AsdlError(
                f"window is {window}, and frames are {float(hop):g} samples apart, so the audio "
                "between them would be faint or unheard. Give a window of at least "
                f"{2 * math.ceil(hop)}, or frames_per_label of at least "
                f"{math.ceil(2 * hop * self.frames_per_label / window)}."
            )
        while hop > window // 2 + rounding:
            window *= 2
        return window


PAPER_FRAMING = Framing(frames_per_label=16, window_samples=512)
DCASE_FRAMING = Framing(frames_per_label=5, window_s=0.04)
FRAMINGS = {"speaker": PAPER_FRAMING, "seld": DCASE_FRAMING}


@dataclass(frozen=True)
class Transform:
    """An STFT, and the count of lags, mel bands or linear bins that a plane keeps of it."""

    sample_rate: int
    frame_rate: Fraction  # STFT frames a second
    window: int
    n_fft: int
    width: int
    band_hz: tuple[float, float]  # of GCC-PHAT

    @classmethod
    def derive(cls, sample_rate: int, fps: Fraction, framing: Framing, width: int) -> Self:
        """With the least FFT that suits the width, and the whole spectrum as its band."""
        frame_rate = fps * framing.frames_per_label
        window = framing.window(sample_rate, sample_rate / frame_rate)
        n_fft = 1 << (window - 1).bit_length()
        band_hz = 0.0, sample_rate / 2
        transform = cls(sample_rate, frame_rate, window, n_fft, width, band_hz).with_width(width)
        if framing.is_window_fixed and transform.window != window:
            fault = f"leaves some of {width} mel bands empty at {sample_rate} Hz"
            if width > n_fft // 2:
                fault = f"is too short for {width} lags and bins"
            raise AsdlError(
                f"window is {window}, which {fault}. Give a window over {transform.n_fft // 2}, "
                "or a smaller width if the array's lags allow it."
            )
        return transform

    def with_width(self, width: int) -> Self:
        """The FFT and window double until they hold that many lags and mel bands."""
        n_fft, window = self.n_fft, self.window
        while width > n_fft // 2 or mel.has_empty_band(self.sample_rate, n_fft, width):
            n_fft, window = 2 * n_fft, 2 * window
        return replace(self, width=width, n_fft=n_fft, window=window)

    def with_band(self, band: tuple[float, float]) -> Self:
        nyquist_hz, least_hz = self.sample_rate / 2, 2 * self.sample_rate / self.n_fft
        low_hz, high_hz = band[0], min(band[1], nyquist_hz)
        if not 0 <= low_hz <= high_hz - least_hz:
            raise AsdlError(
                f"band is {list(band)}. Give [low, high] in Hz, between 0 and "
                f"{nyquist_hz:g} and at least {least_hz:g} apart."
            )
        return replace(self, band_hz=(float(low_hz), float(high_hz)))

    def holds_delay(self, delay_s: float) -> bool:
        """Whether GCC-PHAT's peak at this delay lies within the lags."""
        return _lag_count(delay_s * self.sample_rate) <= self.width

    @property
    def hop(self) -> Fraction:
        """The mean count of samples from one frame to the next."""
        return self.sample_rate / self.frame_rate

    @property
    def frequencies_hz(self) -> Doubles:
        return np.linspace(0.0, self.sample_rate / 2, self.n_fft // 2 + 1)

    @property
    def linear_bins(self) -> Ints:
        """Every s-th bin from 0: up to 6 kHz, or to Nyquist where that is lower."""
        step = _LINEAR_TOP_HZ * self.n_fft // (self.width * self.sample_rate)
        step = min(max(1, step), self.n_fft // 2 // (self.width - 1))
        return np.arange(self.width, dtype=np.int64) * step

    def centres(self, first: int, stop: int) -> Ints:
        """The sample on which each frame is centred. Whole numbers only, so nothing drifts."""
        samples, frames = self.hop.numerator, self.hop.denominator
        return (2 * samples * np.arange(first, stop, dtype=np.int64) + frames) // (2 * frames)


def least_width(max_lag: float) -> int:
    """The least multiple of 16 whose lags hold a delay of that many samples."""
    width = math.ceil(_lag_count(max_lag) / 16) * 16
    if width > MAX_WIDTH:
        raise AsdlError(
            f"mics lie {max_lag:.0f} samples apart, which needs {width} lags; the limit is "
            f"{MAX_WIDTH}. Check that coordinates are in metres."
        )
    return width


def _lag_count(max_lag: float) -> int:
    return 2 * math.ceil(round(max_lag, 9)) + 1
