"""SRP-PHAT: how well each place explains the phases in a feature's planes.

In a free field it is the sum of GCC-PHAT planes at the lags that a source there would give. Places
lie in the horizontal plane. Distance is searched as well as azimuth: with a reference at one end of
a 450 mm array, taking a talker at 3.5 m for a plane wave is wrong by nearly 2°. Pairs weigh by
their spacing, since echoes reach close ones alike and pull their peak to lag 0.

Round a body the planes' spectra are matched with its responses to plane waves, at every elevation.
In ambisonics it is the intensity vector's length along each direction.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
import scipy

from asdl.features import geometry, mel
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.bodies.measured import Measured
from asdl.features.elevation import peak_elevation_deg, searched_elevations_deg
from asdl.features.lags import LagPicker
from asdl.features.mic_array import MicArray
from asdl.features.planes import Plane
from asdl.features.sets import intensity
from asdl.features.settings import Settings

OF_PAIRS = ("gcc", "gcc-ref")
_UPSAMPLING = 8
_MOST_PAIRS, _MOST_AZIMUTHS, _COLUMNS_KEPT = 120, 720, 64
_NEAREST_M = 0.3
_COARSEST_DEG, _STEEPEST_DEG = 2, 65  # steeper places are alike at every azimuth

_Picker = Callable[[Floats], Floats]  # from evidence (..., time) to power (place, time)


def steerable_features(array: MicArray) -> tuple[str, ...]:
    """The cheapest is last."""
    return ("foa-iv",) if array.ambisonic else OF_PAIRS


def steering_of(settings: Settings, planes: Sequence[Plane], sector_deg: float) -> "Steering":
    """For the planes of one of `steerable_features`, and a sector centred on x."""
    settings.array.require_model("SRP-PHAT")
    if settings.array.ambisonic:
        return _ByIntensity(settings, planes, sector_deg)
    form = _ByLags if settings.array.model().is_free_field else _ByResponses
    return form(settings, planes, sector_deg)


class Steering(ABC):
    frequencies_hz: Doubles  # that may be weighted
    chance: float  # the deviation of one STFT frame's power under independent noise

    def __init__(
        self, model: ArrayModel, sector_deg: float, step_deg: float = _COARSEST_DEG
    ) -> None:
        """`model` is of the microphones that are steered."""
        low_deg, high_deg = -sector_deg / 2, sector_deg / 2
        axis_deg = geometry.line_axis_deg(model.positions)
        if axis_deg is not None:
            end_deg = geometry.front_end_deg(axis_deg)
            low_deg, high_deg = max(low_deg, end_deg - 180), min(high_deg, end_deg)
        self._wraps = high_deg - low_deg == 360
        count = min(int(sector_deg / min(step_deg, _COARSEST_DEG)) + 3, _MOST_AZIMUTHS)
        self.azimuths_deg = np.linspace(low_deg, high_deg, count, not self._wraps)
        self._elevations_deg = searched_elevations_deg(model)
        shells_deg = self._elevations_deg[np.abs(self._elevations_deg) <= _STEEPEST_DEG][::2]
        if isinstance(model, Measured) and model.elevations_deg and not len(shells_deg):
            # Two ears hear a raised talker as nearer the middle, but for the pinnae's colours.
            low_deg, high_deg = np.clip(model.elevations_deg, -_STEEPEST_DEG, _STEEPEST_DEG)
            shells_deg = np.arange(np.ceil(low_deg / 10) * 10, high_deg, 10)
        if model.is_free_field or not len(shells_deg):
            shells_deg = np.zeros(1)
        directions = geometry.direction(self.azimuths_deg[:, None], shells_deg)
        self._all_round = self._picker(directions.reshape(-1, 3))
        self._column = lru_cache(_COLUMNS_KEPT)(
            lambda n: self._picker(geometry.direction(self.azimuths_deg[n], self._elevations_deg))
        )

    @abstractmethod
    def _evidence(self, features: Floats, weights: Doubles | None) -> Floats: ...

    @abstractmethod
    def _picker(self, directions: Doubles) -> _Picker:
        """Each direction (direction, xyz) may have several places in a row."""

    def power(self, features: Floats, weights: Doubles | None = None) -> Floats:
        """(time, azimuth) from (channel, time, bin). A lone source without echoes gives 1.

        `weights` are for `frequencies_hz`.
        """
        power = self._all_round(self._evidence(features, weights))
        return np.asarray(power.reshape(len(self.azimuths_deg), -1, power.shape[1]).max(axis=1).T)

    @property
    def tells_elevation(self) -> bool:
        return bool(len(self._elevations_deg))

    def elevation_deg(self, features: Floats, weights: Doubles, azimuths_deg: Doubles) -> Doubles:
        """Each frame's, straight above or below its azimuth."""
        evidence, count = self._evidence(features, weights), len(self._elevations_deg)
        cells = np.abs(geometry.wrapped_deg(azimuths_deg[:, None] - self.azimuths_deg)).argmin(1)
        power = np.empty((len(cells), count), np.float32)
        for cell in set(cells.tolist()):
            there = self._column(cell)(evidence[..., cells == cell])
            power[cells == cell] = there.reshape(count, -1, there.shape[1]).max(axis=1).T
        return peak_elevation_deg(power, self._elevations_deg)

    def peak(self, power: Floats) -> tuple[Doubles, Floats]:
        """Each frame's azimuth, refined by a parabola, and the power there."""
        best = power.argmax(axis=1)
        around = (best[:, None] + [-1, 0, 1]) % power.shape[1]
        left, top, right = np.take_along_axis(power, around, axis=1).T
        shift = (right - left) / np.maximum(2 * (2 * top - left - right), 1e-12)
        if not self._wraps:
            shift[(best == 0) | (best == power.shape[1] - 1)] = 0
        return self.azimuths_deg[best] + shift * (self.azimuths_deg[1] - self.azimuths_deg[0]), top


class _ByPairs(Steering):
    """Of the GCC planes among a feature's channels."""

    def __init__(self, settings: Settings, planes: Sequence[Plane], sector_deg: float) -> None:
        channels = [n for n, plane in enumerate(planes) if plane.kind == "gcc"]
        self._settings, self._channels = settings, channels[:: -(-len(channels) // _MOST_PAIRS)]
        self._pairs = pairs = np.array([planes[n].mics for n in self._channels])
        self._model = settings.array.model()
        steered = self._model.only(np.unique(pairs).tolist())
        self._reach_m = max(float(np.linalg.norm(steered.positions, axis=1).max()), 0.01)
        weights = self._model.crossings_s[*pairs.T]
        weights /= weights.mean()
        low_hz, high_hz = settings.transform.band_hz
        rate = settings.transform.sample_rate
        self.frequencies_hz = np.asarray(np.fft.rfftfreq(settings.width, 1 / rate), float)
        outside_hz = np.abs(self.frequencies_hz.clip(low_hz, high_hz) - self.frequencies_hz)
        self._in_band = outside_hz <= self.frequencies_hz[1] / 2
        perfect = len(pairs) * (high_hz - low_hz) / (rate / 2)
        self.chance = float(np.sqrt(np.mean(weights**2) / (perfect * settings.transform.n_fft)))
        self._pair_weights = weights / perfect
        # Neighbouring azimuths differ by a sixth of a cycle at the top of the band, at most.
        # A body's table holds every frequency and elevation, so it keeps to the coarsest step.
        step_deg = np.degrees(settings.array.speed_of_sound / high_hz / (12 * self._reach_m))
        super().__init__(steered, sector_deg, step_deg if steered.is_free_field else _COARSEST_DEG)

    def _spectra(self, features: Floats, weights: Doubles | None) -> Phasors:
        spectra: Phasors = scipy.fft.rfft(features[self._channels])
        if weights is not None:
            spectra *= weights / weights[self._in_band].mean()
        return spectra


class _ByLags(_ByPairs):
    def _evidence(self, features: Floats, weights: Doubles | None) -> Floats:
        fine = scipy.fft.irfft(self._spectra(features, weights), features.shape[2] * _UPSAMPLING)
        return np.asarray(fine * _UPSAMPLING).transpose(0, 2, 1)

    def _picker(self, directions: Doubles) -> _Picker:
        nearness = np.arange(1e-3, 1 / max(_NEAREST_M, 2 * self._reach_m), 0.02 / self._reach_m)
        if len(self._pairs) == 1:  # one pair cannot tell distance from direction
            nearness = nearness[:1]
        arrivals_s = np.concatenate(self._model.arrivals_s(directions[:, None], 1 / nearness))
        arrivals = arrivals_s * self._settings.transform.sample_rate * _UPSAMPLING
        lags = self._settings.width * _UPSAMPLING
        return LagPicker(arrivals, self._pairs, lags, self._pair_weights).power


class _ByResponses(_ByPairs):
    def _evidence(self, features: Floats, weights: Doubles | None) -> Floats:
        spectra = self._spectra(features, weights)[:, :, self._in_band].swapaxes(0, 1)
        by_time = np.ascontiguousarray(spectra, np.complex64).reshape(len(spectra), -1)
        return by_time.view(np.float32).T

    def _picker(self, directions: Doubles) -> _Picker:
        width, bins = self._settings.width, np.flatnonzero(self._in_band)
        responses = self._model.responses(directions, self.frequencies_hz[bins]).T
        phases = (responses / (np.abs(responses) + 1e-30)).astype(np.complex64, "C")
        table = phases.take(self._pairs[:, 0], 1).conj() * phases.take(self._pairs[:, 1], 1)
        # Lag 0 is in the middle of a plane, and all but the end bins have a mirror image.
        terms = (-1.0) ** bins * np.where(bins % (width // 2), 2, 1) / width
        table *= np.outer(self._pair_weights, terms).astype(np.float32)
        return partial(np.matmul, table.reshape(len(table), -1).view(np.float32))


class _ByIntensity(Steering):
    def __init__(self, settings: Settings, planes: Sequence[Plane], sector_deg: float) -> None:
        transform, (low_hz, high_hz) = settings.transform, settings.transform.band_hz
        self._channels = [planes.index(intensity.component(dipole)) for dipole in intensity.XYZ]
        self.frequencies_hz = mel.centres_hz(transform.sample_rate, settings.width)
        outside_hz = np.abs(self.frequencies_hz.clip(low_hz, high_hz) - self.frequencies_hz)
        self._in_band = outside_hz == outside_hz.min()
        self._scale = transform.frequencies_hz[1] / intensity.OF_PLANE_WAVE
        self.chance = float(np.sqrt(transform.frequencies_hz[1] / (2 * (high_hz - low_hz))))
        super().__init__(settings.array.model().phase_form()[0], sector_deg)

    def _evidence(self, features: Floats, weights: Doubles | None) -> Floats:
        shares = self._in_band * (1.0 if weights is None else weights)
        return np.asarray(features[self._channels] @ (shares * self._scale / shares.sum()), "f4")

    def _picker(self, directions: Doubles) -> _Picker:
        return partial(np.matmul, directions.astype(np.float32))
