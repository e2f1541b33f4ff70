"""A new kind of plane from a plain NumPy function."""

import hashlib
import inspect
import json
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats, Phasors
from asdl.features.errors import AsdlError, check_range
from asdl.features.identity import describe, is_data
from asdl.features.kernels.simd import LANES
from asdl.features.planes import Fill, Kind, Plane, Scaling
from asdl.features.settings import Settings
from asdl.features.stft import Spectra

_LARGEST = float(np.finfo(np.float16).max)
_MOST_CONTEXT = 256
CUSTOM_KINDS: dict[str, Kind] = {}
FORMAT_1_KINDS: dict[str, str] = {}  # the present name of a custom kind, by its name in format 1


def plane_kind(
    function: Callable[[Phasors, Settings], ArrayLike],
    scaling: Scaling,
    version: int = 0,
    *,
    decibels: bool = False,
    context: int = 0,
) -> str:
    """Make a new kind of plane from a NumPy function of the STFT.

    Parameters
    ----------
    function : callable
        Given the complex STFT of the plane's microphones, shape (microphone, frame, FFT bin), and
        the `Settings`. It returns real values of shape (frame, settings.width). It gets a few
        frames at a time, so each row must come from its own frame and its `context` alone.
    scaling : Scaling
        How training normalises the plane.
    version : int
        Raise it when a global that the function uses or calls changes.
    decibels : bool
        Whether the plane is a level in dB, from which training removes the recording's gain.
    context : int
        How many frames before its own, and after it, a row may use: up to 256. The function is
        given that many more at each end, and its rows for those are dropped.

    Returns
    -------
    str
        The kind's name, for use in a `Plane`. It holds a digest of the function's code, defaults
        and enclosed values, so an edit never meets old planes in a store.

    Examples
    --------
    >>> def magnitude(spectra, settings):
    ...     return np.abs(spectra[0][:, settings.linear_bins])
    >>> plane_kind(magnitude, Scaling.PER_BIN)  # doctest: +ELLIPSIS
    'magnitude-...'
    """
    check_range("context", context, 0, _MOST_CONTEXT)
    if context != int(context):
        raise AsdlError(f"context is {context}. Give a whole count of frames.")
    context = int(context)
    unused = -context % LANES  # the spectra come in whole tiles

    def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
        def fill(spectra: Spectra, out: Floats) -> None:
            for plane, target in zip(planes, out, strict=False):
                parts = spectra[:, list(plane.mics)].transpose(1, 0, 4, 2, 3)
                x = np.ascontiguousarray(parts).view(np.complex64)
                x = x.reshape(len(plane.mics), -1, spectra.shape[2])[:, unused : -unused or None]
                values, wanted = np.asarray(function(x, settings)), (x.shape[1], settings.width)
                if values.shape != wanted or np.iscomplexobj(values):
                    raise AsdlError(
                        f"{name} returned {values.dtype} {values.shape}. Give real {wanted}."
                    )
                values = values[context : -context or None]
                if not np.abs(values).max() <= _LARGEST:
                    raise AsdlError(
                        f"{name} returned {np.abs(values).max()}. Keep within ±{_LARGEST:g}."
                    )
                target[: len(values)] = values

        return fill

    try:
        identity = [version, scaling.name, describe(function)]
    except (OSError, TypeError) as error:
        raise AsdlError(
            f"plane_kind cannot identify {_title(function)}: {error}. Define it in a file, and "
            "let it enclose only functions and values that can be copied."
        ) from None
    if context:
        identity.append(context)
    name = _name(function, json.dumps(identity))
    CUSTOM_KINDS[name] = Kind(prepare, scaling, decibels, context)
    if not context and (former := _format_1_name(function, version)):
        FORMAT_1_KINDS[former] = name
    return name


def _title(function: Any) -> str:
    if isinstance(function, partial):
        return _title(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def _name(function: Any, identity: str) -> str:
    return f"{_title(function)}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def _format_1_name(function: Any, version: int) -> str | None:
    """The kind's name in stores and runs of format 1. None if another kind could have had it."""
    if not inspect.isfunction(function):
        return None
    source, enclosed = inspect.getsource(function), inspect.getclosurevars(function).nonlocals
    if function.__name__ == "<lambda>" and len(re.findall(r"\blambda\b", source)) > 1:
        return None
    if not is_data([enclosed, function.__defaults__, function.__kwdefaults__]):
        return None
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        bound = repr([enclosed, inspect.signature(function)])
    return _name(function, repr((version, source, re.sub(r" at 0x\w+", "", bound))))
