"""A new kind of plane from a plain NumPy function."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats, Phasors
from asdl.features.errors import AsdlError
from asdl.features.planes import Fill, Kind, Plane, Scaling
from asdl.features.registry import CUSTOM_KINDS
from asdl.features.settings import Settings
from asdl.features.stft import Spectra

_LARGEST = float(np.finfo(np.float16).max)


def plane_kind(
    function: Callable[[Phasors, Settings], ArrayLike], scaling: Scaling, version: int = 0
) -> str:
    """Register a function, and return the kind's name for use in a `Plane`.

    The function gets the STFT of the plane's microphones, (microphone, frame, FFT bin), a few
    frames at a time. It returns (frame, settings.width), each frame from that frame alone.

    The name has a digest of the function's source, defaults and enclosed values, so an edit never
    meets old planes in a store. Raise `version` when a global that it uses or calls changes.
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

    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        bound = repr([inspect.getclosurevars(function).nonlocals, inspect.signature(function)])
    identity = version, inspect.getsource(function), re.sub(r" at 0x\w+", "", bound)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    name = f"{function.__name__}-{digest[:8]}"
    CUSTOM_KINDS[name] = Kind(prepare, scaling)
    return name
