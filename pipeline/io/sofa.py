"""An array's measured impulse responses, from a SOFA file (AES69), which is HDF5."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.bodies.measured import Measurements
from asdl.features.errors import AsdlError, check_range

MAX_VALUES, MAX_MEASUREMENTS = 250_000_000, 200_000
_LEAST_DIRECTIONS, _MOST_DIRECTIONS = 6, 2000
_FAR_M, _USUAL_M = 1.0, 2.0  # where a source stops being near, and where talkers tend to be
_ONSET = 0.3  # of a response's peak
_WINDOW_S = (-0.001, -0.0005, 0.003, 0.004)  # from the onset: it rises, holds and falls
_LONGEST_DELAY_S = geometry.MAX_APERTURE_M / 343
_SPEECH_HZ = np.linspace(200, 2000, 19)
_DECIMALS = 6  # so that one file has one digest, however a machine rounds
_BUILT_IN_FILTERS = {1, 2, 3}  # deflate, shuffle and Fletcher's checksum; others may be plug-ins
_METRES = {"": 1.0, "centi": 0.01, "milli": 0.001}
_LENGTH = re.compile(r"(centi|milli|)met(?:re|er)s?")
_ANGLE = re.compile(r"(degree|radian)s?")


def read_sofa(path: Path) -> Measurements:
    """The direct sound from each direction, in the listener's frame, with a mean gain of 1."""
    if not path.is_file():
        raise AsdlError(f"There is no SOFA file {path}. Check the path.")
    stat = path.stat()
    return _read(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(1)
def _read(path: Path, _stamp: object) -> Measurements:
    try:
        import h5py
    except ModuleNotFoundError:
        raise AsdlError(
            f"Reading {path} needs h5py, which the light install leaves out. Run "
            "`pip install h5py`, or ./setup.sh for the full install."
        ) from None
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _measurements(file)
    except AsdlError as error:
        raise AsdlError(f"{path}: {error}") from None
    except (OSError, KeyError, RuntimeError):
        raise AsdlError(f"{path} is damaged, or is not a SOFA file. Copy it again.") from None


def _measurements(file: Any) -> Measurements:
    kind = _text(file, "DataType", "fir")
    if not kind.startswith("fir"):
        raise AsdlError(f"its DataType is {kind.upper()!r:.40}. Give impulse responses: FIR.")
    impulses = _variable(file, "Data.IR")
    if impulses.ndim < 3 or math.prod(impulses.shape[3:]) != 1 or not impulses.size:
        raise AsdlError(
            f"Data.IR has the shape {impulses.shape}. Give (measurements, receivers, samples), of "
            "one emitter."
        )
    count, mics, samples = impulses.shape[:3]
    check_range("its count of measurements", count, _LEAST_DIRECTIONS, MAX_MEASUREMENTS)
    check_range("its count of receivers", mics, 2, geometry.MAX_MICS)
    rates = _rows(file, "Data.SamplingRate", count, 1)
    if np.ptp(rates):
        raise AsdlError("its measurements differ in sample rate. Resample them to one.")
    rate = float(rates[0, 0])
    check_range("Data.SamplingRate", rate, 4000, 768_000)
    delays, sources = _rows(file, "Data.Delay", count, mics, [0.0]), _sources(file, count)

    values = impulses.astype(np.float32)[()].reshape(count, mics, samples)
    peaks = np.maximum(values.max(axis=2), -values.min(axis=2))
    if not np.isfinite(peaks).all():
        raise AsdlError("Data.IR has NaN or infinity. Remove those measurements.")
    directions, kept = _chosen(sources, np.flatnonzero(peaks.all(axis=1)))
    direct = _direct_sound(values[kept], delays[kept], rate)
    waves = np.exp(2j * np.pi * np.outer(np.arange(direct.shape[2]), _SPEECH_HZ) / rate)
    direct /= np.sqrt(2 * np.square(direct @ waves.view(float)).mean())
    return Measurements(_rounded(directions), _rounded(direct), rate)


def _rounded(values: Doubles) -> Floats:
    return np.ascontiguousarray(values.round(_DECIMALS) + 0.0, np.float32)  # -0 becomes 0


def _text(node: Any, name: str, default: str) -> str:
    """An attribute in lower case. netCDF writes text as bytes, or as a list of one string."""
    [value, *_] = [*np.ravel(node.attrs.get(name, "")), ""]
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return (text.strip().lower() if isinstance(text, str) else "") or default


def _variable(file: Any, name: str) -> Any:
    """Not yet read. Reading it will open no other file, and load no plug-in."""
    import h5py

    link = file.get(name, getlink=True)
    if link is None:
        raise AsdlError(f"it has no {name}. Give a SOFA file of impulse responses.")
    found = file[name] if isinstance(link, h5py.HardLink) else None
    if not isinstance(found, h5py.Dataset) or found.is_virtual or found.external:
        raise AsdlError(f"{name} refers to data elsewhere. Save a file that holds its own.")
    storage = found.id.get_create_plist()
    if {storage.get_filter(n)[0] for n in range(storage.get_nfilters())} - _BUILT_IN_FILTERS:
        raise AsdlError(f"{name} has an unusual compression. Save it with deflate, or with none.")
    if found.dtype.kind not in "fiu" or found.shape is None:
        raise AsdlError(f"{name} holds no real numbers. Save it as doubles.")
    size = max(math.prod(found.shape), math.prod(found.chunks or ()))
    if size > MAX_VALUES:
        raise AsdlError(
            f"{name} has {size:,} values, and the limit is {MAX_VALUES:,}. Cut the responses to "
            "their first 50 ms, or keep fewer directions."
        )
    return found


def _rows(
    file: Any, name: str, count: int, width: int, default: list[float] | None = None
) -> Doubles:
    """(measurement, `width`), of a variable that has a row for each measurement or one for all."""
    if default and file.get(name, getlink=True) is None:
        return np.broadcast_to(default, (count, width))
    found = _variable(file, name)
    shape = tuple(length for length in found.shape if length != 1)
    if shape not in ([(), (count,)] if width == 1 else [(width,), (count, width)]):
        raise AsdlError(f"{name} has the shape {found.shape}. Give 1 or {count} rows of {width}.")
    values = np.asarray(found[()], float).reshape(-1, width)
    if not np.isfinite(values).all():
        raise AsdlError(f"{name} has NaN or infinity. Give finite numbers.")
    return np.broadcast_to(values, (count, width))


def _vectors(file: Any, name: str, count: int, default: list[float] | None = None) -> Doubles:
    """(measurement, xyz) in metres. ListenerUp has the type and units of ListenerView."""
    values = _rows(file, name, count, 3, default)
    if name not in file:
        return values
    described = file[name]
    if name == "ListenerUp" and "Type" not in described.attrs and "ListenerView" in file:
        described = file["ListenerView"]
    kind = _text(described, "Type", "spherical" if name == "SourcePosition" else "cartesian")
    units = _text(described, "Units", "degree, degree, metre")
    length, angle = _LENGTH.search(units), _ANGLE.search(units)
    if kind == "cartesian" and length:
        return values * _METRES[length[1]]
    if kind == "spherical" and length and angle:
        angles_deg = np.degrees(values[:, :2]) if angle[1] == "radian" else values[:, :2]
        return np.asarray(geometry.direction(*angles_deg.T) * values[:, 2:] * _METRES[length[1]])
    raise AsdlError(
        f"{name} is {kind!r:.40} in {units!r:.40}. Give it as cartesian in metres, or as "
        "spherical in degrees and metres."
    )


def _sources(file: Any, count: int) -> Doubles:
    """(measurement, xyz) as the listener has them: x along its view, and z up."""
    listener = _vectors(file, "ListenerPosition", count, [0, 0, 0])
    ahead = _vectors(file, "ListenerView", count, [1, 0, 0])
    left = np.cross(_vectors(file, "ListenerUp", count, [0, 0, 1]), ahead)
    axes = np.stack([ahead, left, np.cross(ahead, left)], axis=1)
    lengths = np.linalg.norm(axes, axis=2, keepdims=True)
    if lengths.min() < 1e-9:
        raise AsdlError("ListenerView and ListenerUp are parallel, or 0. Give two at right angles.")
    away = _vectors(file, "SourcePosition", count) - listener
    if not away.any(axis=1).all():
        raise AsdlError("a SourcePosition is at the listener. Give each source its distance.")
    return np.asarray(np.einsum("mij,mj->mi", axes / lengths, away))


def _chosen(sources: Doubles, heard: Ints) -> tuple[Doubles, Ints]:
    """Distinct directions, each with the measurement that is most like a talker there."""
    distances_m = np.linalg.norm(sources, axis=1)
    directions = sources / distances_m[:, None]
    far = heard[distances_m[heard] >= 0.8 * min(distances_m[heard].max(initial=0), _FAR_M)]
    misfit = np.abs(np.log(distances_m[far] / _USUAL_M)).round(_DECIMALS)
    best = far[np.argsort(misfit, kind="stable")]
    kept = np.sort(best[np.unique(directions[best].round(3) + 0.0, axis=0, return_index=True)[1]])
    if len(kept) < _LEAST_DIRECTIONS:
        raise AsdlError(
            f"the directions from which every receiver has a response number {len(kept)}. Give "
            f"at least {_LEAST_DIRECTIONS}, by SourcePosition or ListenerView."
        )
    if len(kept) > _MOST_DIRECTIONS:
        even = geometry.even_directions(_MOST_DIRECTIONS)
        kept = kept[np.unique(scipy.spatial.KDTree(directions[kept]).query(even)[1])]
    return directions[kept], kept


def _direct_sound(impulses: Floats, delays: Doubles, rate: float) -> Doubles:
    """A window about each response's onset. Only the delays between receivers are kept."""
    sizes = np.abs(impulses)
    onsets = (sizes >= _ONSET * sizes.max(axis=2, keepdims=True)).argmax(axis=2)
    lags = onsets + delays
    lags -= lags.min(axis=1, keepdims=True)
    if lags.max() > _LONGEST_DELAY_S * rate:
        raise AsdlError(
            f"one sound reaches its receivers {1000 * lags.max() / rate:.0f} ms apart, and the "
            f"limit is {1000 * _LONGEST_DELAY_S:.0f} ms. Check Data.Delay, which is in samples."
        )
    offsets = np.arange(round(_WINDOW_S[0] * rate), round(_WINDOW_S[-1] * rate))
    length = len(offsets) + math.ceil(lags.max())
    if lags.size * length > MAX_VALUES // 5:
        raise AsdlError(
            f"its direct sound takes {lags.size * length:,} values, and the limit is "
            f"{MAX_VALUES // 5:,}. Keep fewer directions, or resample it to 16 kHz."
        )
    window = np.interp(offsets / rate, _WINDOW_S, [0, 1, 1, 0])
    direct, cycles = np.empty((*lags.shape, length)), np.fft.rfftfreq(length)
    for n, responses in enumerate(impulses):
        times = onsets[n, :, None] + offsets
        inside = times.clip(0, responses.shape[1] - 1)
        cut = np.take_along_axis(responses, inside, 1) * window * (times == inside)
        shifts = np.exp(-2j * np.pi * lags[n, :, None] * cycles)
        direct[n] = np.fft.irfft(np.fft.rfft(cut, length) * shifts, length)
    return direct
