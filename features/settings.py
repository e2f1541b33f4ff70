"""Everything, apart from the audio, that a plane's values depend on."""

import math
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from asdl.features import geometry, mel
from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError

SPEAKER, SELD = "speaker", "seld"
SPEED_OF_SOUND = 343.0
DIAGONAL_LOADING = 0.01
MAX_WIDTH = 4096
_LINEAR_TOP_HZ = 6000
_SELD_WINDOW_S = 0.04
_FRAMES_PER_LABEL = {SPEAKER: 16, SELD: 5}


@dataclass(frozen=True)
class Unplaced:
    """Channels without coordinates. The aperture is the most that two can lie apart."""

    channels: int
    aperture_m: float
    ambisonic: bool = False


FOA = Unplaced(4, 0.0, ambisonic=True)  # ACN and SN3D: W, Y, Z, X


@dataclass(frozen=True)
class Settings:
    """Make one with `Settings.derive`. docs/features.md defines each quantity."""

    sample_rate: int
    fps: Fraction
    mics: tuple[tuple[float, ...], ...]  # a row is empty where its coordinates are not known
    field_of_view_deg: float
    speed_of_sound: float
    band_hz: tuple[float, float]
    diagonal_loading: float
    frames_per_label: int
    width: int
    n_fft: int
    window: int
    task: str = SPEAKER
    ambisonic: bool = False

    @classmethod
    def derive(
        cls,
        *,
        sample_rate: int,
        mics: ArrayLike | Unplaced,
        fps: float | Fraction,
        field_of_view: float,
        speed_of_sound: float = SPEED_OF_SOUND,
        band: tuple[float, float] | None = None,
        diagonal_loading: float = DIAGONAL_LOADING,
        width: int | None = None,
        task: str = SPEAKER,
    ) -> Self:
        """Check the values, and choose the width and FFT size that the geometry needs."""
        for name, value, low, high in (
            ("sample_rate", sample_rate, 4000, 384_000),
            ("fps", fps, 1, 1000),
            ("field_of_view", field_of_view, 1, 360),
            ("speed_of_sound", speed_of_sound, 100, 10_000),
            ("diagonal_loading", diagonal_loading, 1e-6, 1e6),
        ):
            if not low <= value <= high:
                raise AsdlError(f"{name} is {float(value):g}. Give {low:g} to {high:g}.")
        sample_rate = int(sample_rate)
        if isinstance(mics, Unplaced):  # taken to face forward, like the paper's
            positions = np.empty((mics.channels, 0))
            path_m = mics.aperture_m * math.sin(math.radians(min(field_of_view, 180) / 2))
        else:
            positions = geometry.checked_positions(mics)
            path_m = geometry.max_path_difference_m(positions, field_of_view)
        needed = _width_for(path_m / speed_of_sound * sample_rate)
        width = needed if width is None else width
        if width % 16 or not needed <= width <= MAX_WIDTH:
            raise AsdlError(f"width is {width}. Give a multiple of 16, {needed} to {MAX_WIDTH}.")
        if task not in (SPEAKER, SELD):
            raise AsdlError(f"task is {task!r}. Give {SPEAKER} or {SELD}.")
        fps = Fraction(fps if isinstance(fps, Fraction) else float(fps)).limit_denominator(10**4)
        n_fft, window = _stft_sizes(sample_rate, fps, width, task)
        low_hz, high_hz = band or (0, sample_rate / 2)
        high_hz = min(high_hz, sample_rate / 2)
        if not 0 <= low_hz <= high_hz - 2 * sample_rate / n_fft:
            raise AsdlError(
                f"band is {list(band or ())}. Give [low, high] in Hz, between 0 and "
                f"{sample_rate / 2:g} and at least {2 * sample_rate / n_fft:g} apart."
            )
        return cls(
            sample_rate=sample_rate,
            fps=fps,
            mics=tuple(map(tuple, (positions + 0.0).tolist())),
            field_of_view_deg=float(field_of_view),
            speed_of_sound=float(speed_of_sound),
            band_hz=(float(low_hz), float(high_hz)),
            diagonal_loading=float(diagonal_loading),
            frames_per_label=_FRAMES_PER_LABEL[task],
            width=width,
            n_fft=n_fft,
            window=window,
            task=task,
            ambisonic=isinstance(mics, Unplaced) and mics.ambisonic,
        )

    def to_plain(self) -> dict[str, Any]:
        """Lists, numbers and text only, for JSON and checkpoints. Defaults are left out."""
        lists = {"mics": [list(mic) for mic in self.mics], "band_hz": list(self.band_hz)}
        own = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return own | lists | {"fps": str(self.fps)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        tuples = {"mics": tuple(map(tuple, plain["mics"])), "band_hz": tuple(plain["band_hz"])}
        values: dict[str, Any] = plain | tuples | {"fps": Fraction(plain["fps"])}
        return cls(**values)

    @property
    def is_placed(self) -> bool:
        return bool(self.mics[0])

    def require_positions(self, purpose: str) -> None:
        if not self.is_placed:
            raise AsdlError(
                f"{purpose} needs the microphones' coordinates, and the manifest has none. Give "
                "them as array: mics, or leave that out."
            )

    @property
    def positions(self) -> Doubles:
        self.require_positions("This")
        return np.array(self.mics)

    def max_lags(self, azimuths_deg: ArrayLike, aperture_m: float | None = None) -> Doubles:
        """The largest delay in samples between two microphones, for each azimuth that is not NaN.

        An array without coordinates needs its aperture, and is taken to face forward.
        """
        azimuths = np.asarray(azimuths_deg, np.float64)
        azimuths = azimuths[~np.isnan(azimuths)]
        if self.ambisonic:
            paths_m = np.zeros(len(azimuths))
        elif self.is_placed or aperture_m is None:
            paths_m = geometry.path_differences_m(self.positions, azimuths)
        else:
            paths_m = aperture_m * np.abs(np.sin(np.radians(azimuths)))
        return paths_m / self.speed_of_sound * self.sample_rate

    def holds_azimuths(self, azimuths_deg: ArrayLike, aperture_m: float | None = None) -> bool:
        """Whether a source at each azimuth peaks within the lags of every pair's GCC-PHAT."""
        return _lag_count(self.max_lags(azimuths_deg, aperture_m).max(initial=0)) <= self.width

    def widened_for(self, azimuths_deg: ArrayLike, aperture_m: float | None = None) -> Self:
        """These settings, with the width and FFT size raised until they hold the azimuths."""
        width = _width_for(self.max_lags(azimuths_deg, aperture_m).max(initial=0))
        if width <= self.width:
            return self
        n_fft, window = _stft_sizes(self.sample_rate, self.fps, width, self.task)
        return replace(self, width=width, n_fft=n_fft, window=window)

    def is_met_by(self, made: "Settings") -> bool:
        """Whether a store's or run's settings are these, but for more lags or its own window."""
        resized = replace(self, width=made.width, n_fft=made.n_fft, window=made.window)
        return resized == made and made.width >= self.width

    @property
    def hop(self) -> Fraction:
        """The mean count of samples from one frame to the next."""
        return self.sample_rate / (self.frames_per_label * self.fps)

    @property
    def frequencies_hz(self) -> Doubles:
        return np.linspace(0.0, self.sample_rate / 2, self.n_fft // 2 + 1)

    @property
    def linear_bins(self) -> Ints:
        """Every s-th bin from 0: up to 6 kHz, or to Nyquist where that is lower."""
        step = _LINEAR_TOP_HZ * self.n_fft // (self.width * self.sample_rate)
        step = min(max(1, step), self.n_fft // 2 // (self.width - 1))
        return np.arange(self.width, dtype=np.int64) * step

    def label_frames(self, samples: int) -> int:
        return -(-samples * self.fps.numerator // (self.sample_rate * self.fps.denominator))

    def frames(self, samples: int) -> int:
        return self.label_frames(samples) * self.frames_per_label

    def centres(self, first: int, stop: int) -> Ints:
        """The sample on which each STFT frame is centred. Whole numbers only, so nothing drifts."""
        samples = self.sample_rate * self.fps.denominator
        frames = self.frames_per_label * self.fps.numerator
        return (2 * samples * np.arange(first, stop, dtype=np.int64) + frames) // (2 * frames)


def _lag_count(max_lag: float) -> int:
    return 2 * math.ceil(round(max_lag, 9)) + 1


def _width_for(max_lag: float) -> int:
    width = max(64, math.ceil(_lag_count(max_lag) / 16) * 16)
    if width > MAX_WIDTH:
        raise AsdlError(
            f"mics lie {max_lag:.0f} samples apart, which needs {width} lags; the limit is "
            f"{MAX_WIDTH}. Check that coordinates are in metres."
        )
    return width


def _stft_sizes(sample_rate: int, fps: Fraction, width: int, task: str) -> tuple[int, int]:
    """The lengths of the FFT and of the window."""
    window = 512 if task == SPEAKER else 2 * round(sample_rate * _SELD_WINDOW_S / 2)
    hop = sample_rate / (_FRAMES_PER_LABEL[task] * fps)
    # Hann windows that overlap by less than half leave dips between them. At 10 fps, SELD's
    # window is two hops but for its rounding.
    rounding = 0 if task == SPEAKER else Fraction(1, 2)
    while hop > window // 2 + rounding:
        window *= 2
    n_fft = 1 << (window - 1).bit_length()
    while width > n_fft // 2 or mel.has_empty_band(sample_rate, n_fft, width):
        n_fft, window = 2 * n_fft, 2 * window
    return n_fft, window
