"""Arrays by name or by SOFA file, as `--array` and a manifest's `array.name` give them."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from asdl.features.errors import AsdlError
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.pipeline.io.sofa import read_sofa

ArrayName = str | os.PathLike[str]
# Each takes the speed of sound.
NAMED_ARRAYS: dict[str, Callable[[float], MicArray]] = {
    "ambix": MicArray.first_order_ambisonics,
    "fuma": partial(MicArray.first_order_ambisonics, fuma=True),
    "head": MicArray.head,
}


def is_sofa(name: ArrayName) -> bool:
    return str(name).lower().endswith(".sofa")


def is_array_name(name: ArrayName) -> bool:
    return str(name).strip().lower() in NAMED_ARRAYS or is_sofa(name)


def array_of(
    mics: ArrayLike | None,
    name: ArrayName | None,
    body: str | None = None,
    overhead: bool = False,
    speed_of_sound: float = SPEED_OF_SOUND,
) -> MicArray:
    """From coordinates, with any body that they are on; or from a name."""
    if mics is not None and name is None:
        array = MicArray.at(mics, speed_of_sound, str(body).lower() if body else None)
    elif mics is not None or name is None:
        raise AsdlError("Give either mics, as coordinates, or array, as a name or a SOFA file.")
    elif body:
        raise AsdlError(f"The array {name} has a body of its own. Leave out the body {body}.")
    else:
        array = _named(name, speed_of_sound)
    return replace(array, overhead=bool(overhead))


def _named(name: ArrayName, speed_of_sound: float) -> MicArray:
    if make := NAMED_ARRAYS.get(str(name).strip().lower()):
        return make(speed_of_sound)
    if not is_sofa(name):
        raise AsdlError(
            f"There is no array {str(name)!r:.80}. Give {', '.join(NAMED_ARRAYS)} or a .sofa "
            "file; or give coordinates instead."
        )
    measurements = read_sofa(Path(name))
    try:
        return MicArray.measured(measurements, speed_of_sound)
    except AsdlError as error:
        raise AsdlError(
            f"{name}: by the delays between its receivers, {str(error).split('. ')[0]}. Give the "
            "responses of spaced microphones; for ambisonics, give ambix."
        ) from None
