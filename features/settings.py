"""Everything, apart from the audio, that a plane's values depend on."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from numpy.typing import ArrayLike

from asdl.features.arrays import Ints
from asdl.features.errors import AsdlError, check_range
from asdl.features.mic_array import MicArray
from asdl.features.transform import (
    MAX_WIDTH,
    PAPER_FRAMING,
    PAPER_WIDTH,
    Framing,
    Transform,
    least_width,
)

DIAGONAL_LOADING = 0.01


@dataclass(frozen=True)
class Settings:
    """An array and a transform. The function of a plug-in kind of plane is given one.

    Attributes
    ----------
    array : MicArray
        `positions` (microphone, xyz) in metres, and `speed_of_sound`.
    transform : Transform
        `sample_rate`, `n_fft`, `window`, and `frequencies_hz` of the FFT's bins.
    frames_per_label : int
        STFT frames to a label frame.
    diagonal_loading : float
        λ of the super-directive beams.
    """

    array: MicArray
    transform: Transform
    frames_per_label: int
    diagonal_loading: float = DIAGONAL_LOADING

    @classmethod
    def derive(
        cls,
        array: MicArray,
        *,
        sample_rate: int,
        fps: float | Fraction,
        sector_deg: float,
        framing: Framing = PAPER_FRAMING,
        band: tuple[float, float] | None = None,
        diagonal_loading: float = DIAGONAL_LOADING,
        width: int | None = None,
    ) -> Self:
        """Check the values, and choose a transform whose lags hold a sector centred on x."""
        check_range("sample_rate", sample_rate, 4000, 384_000)
        check_range("fps", fps, 1, 1000)
        check_range("field_of_view", sector_deg, 1, 360)
        check_range("diagonal_loading", diagonal_loading, 1e-6, 1e6)
        max_lag = array.max_delay_s(sector_deg) * int(sample_rate)
        needed = least_width(max_lag)
        if width is None:
            width = max(needed, PAPER_WIDTH)
        if width not in range(16, MAX_WIDTH + 1, 16):
            raise AsdlError(f"width is {width}. Give a multiple of 16, {needed} to {MAX_WIDTH}.")
        if width < needed:
            raise AsdlError(
                f"width is {width}, which holds lags up to {width // 2 - 1}, but sound from the "
                f"field of view reaches the microphones up to {max_lag:.1f} samples apart. Give a "
                f"multiple of 16, {needed} to {MAX_WIDTH}."
            )
        fps = Fraction(fps if isinstance(fps, Fraction) else float(fps)).limit_denominator(10**4)
        transform = Transform.derive(int(sample_rate), fps, framing, int(width))
        if band:
            transform = transform.with_band(band)
        return cls(array, transform, framing.frames_per_label, float(diagonal_loading))

    @property
    def width(self) -> int:
        """The count of bins in a plane."""
        return self.transform.width

    @property
    def linear_bins(self) -> Ints:
        """Which of the FFT's bins the linear-frequency planes keep."""
        return self.transform.linear_bins

    @property
    def fps(self) -> Fraction:
        """Label frames a second."""
        return self.transform.frame_rate / self.frames_per_label

    def label_frames(self, samples: int) -> int:
        fps = self.fps
        return -(-samples * fps.numerator // (self.transform.sample_rate * fps.denominator))

    def frames(self, samples: int) -> int:
        return self.label_frames(samples) * self.frames_per_label

    def with_band(self, band: tuple[float, float]) -> Self:
        return replace(self, transform=self.transform.with_band(band))

    def widened_for(self, azimuths_deg: ArrayLike) -> Self:
        """With enough lags for a source at each of these azimuths."""
        delay_s = self.array.delays_s(azimuths_deg).max(initial=0)
        width = max(self.width, least_width(delay_s * self.transform.sample_rate))
        return replace(self, transform=self.transform.with_width(width))

    def is_met_by(self, made: "Settings") -> bool:
        """Whether a store's settings are these, but for more lags and the window that they need.

        Stores of format 1 may also have a window that overlaps by less than half.
        """
        sizes = made.transform
        widened = self.transform.with_width(made.width)
        if sizes.hop > sizes.window // 2:
            widened = replace(widened, n_fft=sizes.n_fft, window=sizes.window)
        return replace(self, transform=widened) == made and made.width >= self.width

    def can_take_transform_of(self, made: "Settings", sector_deg: float) -> bool:
        """Whether a run's settings are these but for its transform, whose lags hold the sector."""
        ours = replace(self, array=replace(self.array, fuma=made.array.fuma))
        return (
            replace(ours, transform=made.transform, frames_per_label=made.frames_per_label) == made
            and (self.transform.sample_rate, self.fps) == (made.transform.sample_rate, made.fps)
            and made.transform.holds_delay(self.array.max_delay_s(sector_deg))
        )
