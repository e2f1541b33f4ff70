"""Settings as stores and checkpoints hold them: one flat record of lists, numbers and text.

Digests are taken of this record, so its keys, and which of them are left out, are part of the
formats.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from asdl.features.bodies.measured import Measurements
from asdl.features.mic_array import MicArray
from asdl.features.settings import Settings
from asdl.features.transform import Transform

_LEFT_OUT: dict[str, Any] = {"task": "speaker", "body": None}
_LEFT_OUT |= {"ambisonic": False, "fuma": False, "overhead": False}
_MEASURED = "measured "  # and then a digest: the responses themselves are kept beside the record


def plain_settings(settings: Settings, task: str, field_of_view_deg: float) -> dict[str, Any]:
    array, body, transform = settings.array, settings.array.body, settings.transform
    plain = {
        "sample_rate": transform.sample_rate,
        "fps": str(settings.fps),
        "mics": [list(mic) for mic in array.mics],
        "field_of_view_deg": float(field_of_view_deg),
        "speed_of_sound": array.speed_of_sound,
        "band_hz": list(transform.band_hz),
        "diagonal_loading": settings.diagonal_loading,
        "frames_per_label": settings.frames_per_label,
        "width": transform.width,
        "n_fft": transform.n_fft,
        "window": transform.window,
        "task": task,
        "ambisonic": array.ambisonic,
        "fuma": array.fuma,
        "body": _MEASURED + body.digest if isinstance(body, Measurements) else body,
        "overhead": array.overhead,
    }
    return {name: value for name, value in plain.items() if value != _LEFT_OUT.get(name)}


def settings_from_plain(
    plain: dict[str, Any], measurements: Callable[[str], Measurements]
) -> tuple[Settings, str, float]:
    """The settings, the task and the field of view. `measurements` gives those of a digest."""
    plain = _LEFT_OUT | plain
    body = plain["body"]
    if body and body.startswith(_MEASURED):
        body = measurements(body.removeprefix(_MEASURED))
    array = MicArray(
        tuple(map(tuple, plain["mics"])),
        plain["speed_of_sound"],
        plain["ambisonic"],
        body=body,
        overhead=plain["overhead"],
        fuma=plain["fuma"],
    )
    transform = Transform(
        sample_rate=plain["sample_rate"],
        frame_rate=Fraction(plain["fps"]) * plain["frames_per_label"],
        window=plain["window"],
        n_fft=plain["n_fft"],
        width=plain["width"],
        band_hz=tuple(plain["band_hz"]),
    )
    settings = Settings(array, transform, plain["frames_per_label"], plain["diagonal_loading"])
    return settings, plain["task"], plain["field_of_view_deg"]
