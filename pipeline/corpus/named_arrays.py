"""Arrays by name or by SOFA file, as `--array` and a manifest's `array.name` give them."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from asdl.features.errors import AsdlError
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.pipeline.corpus.devices import DEVICES, Device, stereo
from asdl.pipeline.corpus.lengths import length_m
from asdl.pipeline.io.sofa import read_sofa

ArrayName = str | os.PathLike[str]
# Those that are not devices: a title, and a function of the speed of sound.
NAMED_ARRAYS: dict[str, tuple[str, Callable[[float], MicArray]]] = {
    "ambix": ("First-order AmbiX, W Y Z X", MicArray.first_order_ambisonics),
    "fuma": ("First-order FuMa, W X Y Z", partial(MicArray.first_order_ambisonics, fuma=True)),
    "head": ("A head, left ear first", MicArray.head),
}


def list_arrays() -> list[dict[str, Any]]:
    """List the arrays that have a name. `stereo` takes any spacing, and is shown with 14 cm.

    Returns
    -------
    list of dict
        Each has `name`, `title`, the `channels` of a full recording, its `mic_channels` counted
        from 1, `mics` in metres (None for ambisonics), `body`, where azimuth `zero` is, and the
        `source` of a device's coordinates.

    Examples
    --------
    >>> {array["name"]: array["mic_channels"] for array in list_arrays()}["respeaker-usb"]
    [2, 3, 4, 5]
    """
    devices = {device.name: device for device in (stereo(0.14), *DEVICES.values())}
    listed = []
    for name in (*NAMED_ARRAYS, *devices):
        array, device = array_of(None, name), devices.get(name)
        listed.append(
            {
                "name": name,
                "title": device.title if device else NAMED_ARRAYS[name][0],
                "channels": device.channels if device else array.channels,
                "mic_channels": device.mic_channels if device else [*range(1, array.channels + 1)],
                "mics": array.positions.tolist() if array.is_placed else None,
                "body": array.body,
                "zero": device.zero if device else "straight ahead",
                "source": device.source if device else "",
            }
        )
    return listed


def is_sofa(name: ArrayName) -> bool:
    return str(name).lower().endswith(".sofa")


def is_array_name(name: ArrayName) -> bool:
    return str(name).strip().lower() in NAMED_ARRAYS or is_sofa(name) or bool(device_of(name))


def device_of(name: ArrayName | None) -> Device | None:
    """None for any other name, or for no name."""
    text = str(name).strip().lower()
    kind, _, spacing = text.partition(":")
    if kind != "stereo":
        return DEVICES.get(text)
    if not (spacing_m := length_m(spacing)):
        raise AsdlError(
            f"The array is {text!r:.80}. Give the distance between its two microphones, with its "
            "unit: stereo:14cm."
        )
    return stereo(spacing_m)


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
        raise AsdlError(
            f"The array {name} has a body of its own, or is in open air. Leave out the body "
            f"{body}, or give coordinates."
        )
    elif device := device_of(name):
        array = device.array(speed_of_sound, overhead)
    else:
        array = _named(name, speed_of_sound)
    return replace(array, overhead=bool(overhead))


def _named(name: ArrayName, speed_of_sound: float) -> MicArray:
    text = str(name).strip().lower()
    if text in NAMED_ARRAYS:
        return NAMED_ARRAYS[text][1](speed_of_sound)
    if not is_sofa(name):
        models = [device for device in DEVICES if device.startswith(f"{text}-")]
        raise AsdlError(
            f"There is no array {str(name)!r:.80}. Give "
            f"{', '.join(models or [*NAMED_ARRAYS, 'stereo:14cm', *DEVICES])} or a .sofa file; or "
            "give coordinates instead. `asdl arrays` describes each."
        )
    measurements = read_sofa(Path(name))
    try:
        return MicArray.measured(measurements, speed_of_sound)
    except AsdlError as error:
        raise AsdlError(
            f"{name}: by the delays between its receivers, {str(error).split('. ')[0]}. Give the "
            "responses of spaced microphones; for ambisonics, give ambix."
        ) from None
