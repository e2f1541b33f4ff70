"""Take the recording's gain out of a clip, so that no network can depend on it.

A gain adds one constant to every plane that is in dB. We measure the clip's noise floor and
subtract it from those planes. The floor is the reference, and not the mean or the peak, so that
a clip with no talker still looks like the pauses that the network learnt from.
"""

from collections.abc import Sequence

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.planes import Plane
from asdl.features.registry import find_kind
from asdl.pipeline.store.scaling import Scaler

_FLOOR_QUANTILE = 0.1
_USUAL_FLOOR_DB = -12.0  # against the training mean; it keeps the network's input centred
_DIGITAL_SILENCE_DB, _FAINT_DB = -99.9, -85.0


def decibel_channels(planes: Sequence[Plane]) -> list[int]:
    """Which channels are spectra in dB."""
    return [channel for channel, plane in enumerate(planes) if find_kind(plane.kind).decibels]


def remove_gain(clip: Floats, scaler: Scaler, channels: Sequence[int], add_db: float = 0.0) -> None:
    """Shift those channels of a normalised clip (channel, time, bin) in place.

    The clip must not include padding. `add_db` moves the floor, to vary it in training.
    """
    if not channels:
        return
    mean_db, gain = scaler.mean[channels[0]], scaler.gain[channels[0]]
    level_db = (clip[channels[0]] / gain).mean(axis=1)
    audible = level_db + mean_db.mean() > _DIGITAL_SILENCE_DB
    floor_db = np.quantile(level_db[audible] if audible.any() else level_db, _FLOOR_QUANTILE)
    if audible.any() and floor_db + mean_db.mean() < _FAINT_DB:
        # Sound fades into the planes' lowest value, so those frames are the room, not a gap.
        audible[:] = True
        floor_db = np.quantile(level_db, _FLOOR_QUANTILE)
    shift_db = np.float32(_USUAL_FLOOR_DB + add_db - floor_db)
    for channel in channels:
        # Digital silence has no level that a gain would move. It becomes the floor.
        clip[channel, ~audible] = floor_db * scaler.gain[channel]
        clip[channel] += shift_db * scaler.gain[channel]
