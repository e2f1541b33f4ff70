"""Turn cached planes into one vector a bin, which points the way that the bin's sound came.

A bin's vector times a direction's steering vector is at most 1, for a lone plane wave from there.
For ambisonics the vector is the intensity. For microphones it is the pairs' unit cross-spectra, so
the product is that bin's share of SRP-PHAT.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from asdl.features import mel
from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.features.grid import steered_pairs
from asdl.features.planes import Plane
from asdl.features.sets import intensity
from asdl.models.network import Shape
from asdl.models.networks.coloc.sphere import even_directions
from asdl.pipeline.store.scaling import Scaler

DIRECTIONS = 400  # about 10° apart


@dataclass
class Bins:
    """Some clips' levels and direction vectors, with the steering vectors to match them to."""

    level: Tensor  # (clip, time, band): the first channel, normalised
    vectors: Tensor  # (clip, time, bin, part)
    table: Tensor  # (bin, part, direction)

    def first(self, clips: int) -> "Bins":
        return Bins(self.level[:clips], self.vectors[:clips], self.table)

    @cached_property
    def lengths(self) -> Tensor:
        lengths: Tensor = self.vectors.norm(dim=-1)
        return lengths

    @cached_property
    def votes(self) -> tuple[Tensor, Tensor]:
        """How well each bin fits the direction that it fits best, and which that is."""
        by_bin = self.vectors.flatten(0, 1).unbind(1)
        best = [(some @ table).max(dim=1) for some, table in zip(by_bin, self.table, strict=True)]
        fit, direction = (torch.stack(part, dim=1) for part in zip(*best, strict=True))
        return fit.view_as(self.lengths), direction.view_as(self.lengths)


class BinSteering(nn.Module):
    """A kind of plane gives `_vectors` and `toward`, and calls `_finish`."""

    mean: Tensor
    gain: Tensor
    directions: Tensor
    table: Tensor
    to_bins: Tensor  # (band, bin): from the level's frequencies to the vectors'
    to_bands: Tensor

    def _keep(self, **constants: Doubles | Tensor) -> None:
        for name, values in constants.items():
            self.register_buffer(name, torch.as_tensor(values).float(), persistent=False)

    def _finish(self, shape: Shape, channels: list[int], frequencies_hz: Doubles) -> None:
        self.channels, bands_hz = channels, _level_frequencies_hz(shape)
        scaler = shape.scaler or Scaler.identity(shape.channels, shape.width)
        directions = even_directions(DIRECTIONS)
        self._keep(
            mean=torch.from_numpy(scaler.mean[channels, None]),
            gain=torch.from_numpy(scaler.gain[channels, None]),
            directions=directions,
            table=self.toward(directions).expand(-1, shape.width, -1).permute(1, 2, 0).contiguous(),
            to_bins=_interpolation(bands_hz, frequencies_hz),
            to_bands=_interpolation(frequencies_hz, bands_hz),
        )

    def _vectors(self, planes: Tensor) -> Tensor:
        """From the true values of its channels, (clip, channel, time, bin)."""
        raise NotImplementedError

    def toward(self, directions: Tensor) -> Tensor:
        """Steering vectors (..., bin, part)."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Bins:
        vectors = self._vectors(features[:, self.channels] / self.gain + self.mean)
        return Bins(features[:, 0], vectors.contiguous(), self.table)

    def fit(self, bins: Bins, directions: Tensor) -> Tensor:
        """(clip, time, bin, direction), given directions (clip, label frame, direction, xyz)."""
        vectors = torch.unflatten(bins.vectors, 1, (directions.shape[1], -1)).transpose(2, 3)
        toward = self.toward(directions).permute(0, 1, 3, 4, 2)
        return (vectors @ toward).transpose(2, 3).flatten(1, 2)


class _Intensities(BinSteering):
    def __init__(self, shape: Shape, channels: list[int]) -> None:
        super().__init__()
        self._scale = float(shape.settings.transform.frequencies_hz[1]) / intensity.OF_PLANE_WAVE
        self._finish(shape, channels, _mel_frequencies_hz(shape))

    def _vectors(self, planes: Tensor) -> Tensor:
        return planes.permute(0, 2, 3, 1) * self._scale

    def toward(self, directions: Tensor) -> Tensor:
        return directions[..., None, :]


class _Pairs(BinSteering):
    radians: Tensor  # (xyz, bin, pair): the phase by which the pair's second microphone leads

    def __init__(self, shape: Shape, pairs: list[tuple[int, ...]], frequencies_hz: Doubles) -> None:
        super().__init__()
        if shape.settings.array.body:
            raise AsdlError(
                "CoLoC steers by the delays of a free field, and this array has a body. Train "
                "coloc-plain or multi-accdoa, which learn the array as it is."
            )
        # A plane wave's arrival times are linear in its direction, so those of the axes give all.
        arrivals_s = shape.settings.array.model().arrivals_s(np.eye(3))
        first, second = np.transpose(pairs)
        lead_s = arrivals_s[:, first] - arrivals_s[:, second]
        self._keep(radians=2 * np.pi * frequencies_hz[:, None] * lead_s[:, None])

    def toward(self, directions: Tensor) -> Tensor:
        return _phasors(torch.tensordot(directions, self.radians, dims=1))


class _PhaseDifferences(_Pairs):
    """SALSA-Lite's planes give every pair's phase, on the linear bins."""

    per_metre: Tensor
    differences: Tensor  # (channel, pair)

    def __init__(self, shape: Shape, channels: list[int]) -> None:
        settings = shape.settings
        mics = [shape.planes[channels[0]].mics[0], *(shape.planes[n].mics[1] for n in channels)]
        pairs = steered_pairs(settings.array.positions[mics])
        frequencies_hz = settings.transform.frequencies_hz[settings.linear_bins]
        super().__init__(shape, [(mics[i], mics[j]) for i, j in pairs], frequencies_hz)
        each = np.eye(len(mics))[1:]
        self._keep(
            per_metre=-2 * np.pi * frequencies_hz / settings.array.speed_of_sound,
            differences=each[:, pairs[:, 1]] - each[:, pairs[:, 0]],
        )
        self._finish(shape, channels, frequencies_hz)

    def _vectors(self, planes: Tensor) -> Tensor:
        return _phasors((planes * self.per_metre).permute(0, 2, 3, 1) @ self.differences)


class _Correlations(_Pairs):
    """The DFT of GCC-PHAT's few lags is the unit cross-spectrum, smoothed over frequency."""

    transform: Tensor  # (lag, bin and real or imaginary)

    def __init__(self, shape: Shape, channels: list[int]) -> None:
        settings, frequencies_hz = shape.settings, _mel_frequencies_hz(shape)
        row = {shape.planes[n].mics: n for n in channels}
        mics = list(dict.fromkeys(mic for pair in row for mic in pair))
        if row.keys() >= set(combinations(mics, 2)):
            chosen = steered_pairs(settings.array.positions[mics])
            row = {(mics[i], mics[j]): row[mics[i], mics[j]] for i, j in chosen}
        super().__init__(shape, list(row), frequencies_hz)
        lags_s = (np.arange(shape.width) - shape.width // 2) / settings.transform.sample_rate
        angles = -2 * np.pi * lags_s[:, None] * frequencies_hz
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(shape.width, -1)
        self._keep(transform=waves / np.sqrt(len(row)))
        self._finish(shape, list(row.values()), frequencies_hz)

    def _vectors(self, planes: Tensor) -> Tensor:
        spectra = torch.unflatten(planes @ self.transform, 3, (-1, 2))
        return spectra.permute(0, 2, 3, 4, 1).flatten(3)


def steering_for(shape: Shape) -> BinSteering | None:
    """None if the planes and the array give no directions."""
    planes: list[Plane] = list(shape.planes)
    axes = [intensity.component(channel) for channel in intensity.XYZ]
    if set(axes) <= set(planes):
        return _Intensities(shape, [planes.index(plane) for plane in axes])
    if shape.settings.array.is_placed and planes[0].kind in ("logmel", "power"):
        for kind, steering in (("nipd", _PhaseDifferences), ("gcc", _Correlations)):
            if channels := [n for n, plane in enumerate(planes) if plane.kind == kind]:
                return steering(shape, channels)
    return None


def _phasors(radians: Tensor) -> Tensor:
    """The pairs' cosines and then their sines, as one vector of length 1."""
    phasors: Tensor = torch.cat([radians.cos(), radians.sin()], dim=-1) / radians.shape[-1] ** 0.5
    return phasors


def _mel_frequencies_hz(shape: Shape) -> Doubles:
    return mel.centres_hz(shape.settings.transform.sample_rate, shape.width)


def _level_frequencies_hz(shape: Shape) -> Doubles:
    if shape.planes[0].kind == "logmel":
        return _mel_frequencies_hz(shape)
    return shape.settings.transform.frequencies_hz[shape.settings.linear_bins]


def _interpolation(known_hz: Doubles, wanted_hz: Doubles) -> Doubles:
    return np.array([np.interp(wanted_hz, known_hz, one) for one in np.eye(len(known_hz))])
