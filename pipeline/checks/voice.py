"""Voice activity from each frame's level, for labels that say only when a face speaks."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from asdl.features.arrays import Doubles, Ints

_FLOOR_QUANTILE = 0.05
_SILENT_DB, _SPEECH_DB = 6, 10  # over the floor
_CLEAR_DB = 20  # in a recording with less range than this, speech may hide in the noise
_FAINT_DB = 30  # under typical speech: all that is left of its echo
_PAUSE_S = 0.1  # a shorter dip is part of a word


def _floor_db(level_db: Doubles) -> float:
    """Digital silence, as of padding, says nothing about the room's noise."""
    return float(np.quantile(level_db[level_db > level_db.max() - 120], _FLOOR_QUANTILE))


def _frames(seconds: float, fps: float) -> int:
    """An odd count, so that a filter has a middle."""
    return 2 * round(seconds * fps / 2 - 0.5) + 1


def is_quiet(level_db: Doubles, fps: float) -> NDArray[np.bool_]:
    """The frames that are surely not speech: nothing is heard in them, or next to them."""
    floor_db = _floor_db(level_db)
    if np.quantile(level_db, 0.95) < floor_db + _CLEAR_DB:
        return np.zeros(len(level_db), bool)
    nearby_db = ndimage.maximum_filter1d(level_db, _frames(2 * _PAUSE_S, fps))
    return np.asarray(nearby_db < floor_db + _SILENT_DB)


def voice_activity(level_db: Doubles, spoken: Ints, fps: float) -> Doubles:
    """1 for speech, 0 for silence, and NaN where the level could be either.

    `spoken` are frames that are known to hold speech, and show how loud it is.
    """
    floor_db = _floor_db(level_db)
    silent_db, speech_db = floor_db + _SILENT_DB, floor_db + _SPEECH_DB
    if len(spoken):
        faintest_db, soft_db, typical_db = np.quantile(level_db[spoken], [0.05, 0.25, 0.5])
        silent_db = min(max(silent_db, typical_db - _FAINT_DB), faintest_db)
        speech_db = max(speech_db, soft_db)
    elif np.quantile(level_db, 0.95) < floor_db + _CLEAR_DB:
        return np.full(len(level_db), np.nan)  # steady noise, or speech that never pauses
    is_silent = ndimage.grey_opening(level_db < silent_db, _frames(_PAUSE_S, fps))
    return np.select([is_silent, level_db > speech_db], [0.0, 1.0], np.nan)
