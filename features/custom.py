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
from asdl.features.errors import AsdlError
from asdl.features.identity import describe, is_data
from asdl.features.planes import Fill, Kind, Plane, Scaling
from asdl.features.registry import CUSTOM_KINDS, FORMAT_1_KINDS
from asdl.features.settings import Settings
from asdl.features.stft import Spectra

_LARGEST = float(np.finfo(np.float16).max)


def plane_kind(
    function: Callable[[Phasors, Settings], ArrayLike], scaling: Scaling, version: int = 0
) -> str:
    """Register a function, and return the kind's name for use in a `Plane`.

    The function gets the STFT of the plane's microphones, (microphone, frame, FFT bin), a few
    frames at a time. It returns (frame, settings.width), each frame from that frame alone.

    The name has a digest of the function's code, defaults and enclosed values, functions and
    objects among them, so an edit never meets old planes in a store. Raise `version` when a global
    that it uses or calls changes.
    """

    def prepare(planes: Sequence[Plane], settings: Settings) -> Fill:
        def fill(spectra: Spectra, out: Floats) -> None:
            for plane, target in zip(planes, out, strict=False):
                parts = spectra[:, list(plane.mics)].transpose(1, 0, 4, 2, 3)
                x = np.ascontiguousarray(parts).view(np.complex64)
                x = x.reshape(len(plane.mics), -1, spectra.shape[2])
                values, wanted = np.asarray(function(x, settings)), (x.shape[1], settings.width)
                if values.shape != wanted or np.iscomplexobj(values):
                    raise AsdlError(
                        f"{name} returned {values.dtype} {values.shape}. Give real {wanted}."
                    )
                if not np.abs(values).max() <= _LARGEST:
                    raise AsdlError(
                        f"{name} returned {np.abs(values).max()}. Keep within ±{_LARGEST:g}."
                    )
                target[: len(values)] = values

        return fill

    try:
        identity = json.dumps([version, scaling.name, describe(function)])
    except (OSError, TypeError) as error:
        raise AsdlError(
            f"plane_kind cannot identify {_title(function)}: {error}. Define it in a file, and "
            "let it enclose only functions and values that can be copied."
        ) from None
    name = _name(function, identity)
    CUSTOM_KINDS[name] = Kind(prepare, scaling)
    if former := _format_1_name(function, version):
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
