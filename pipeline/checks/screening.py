"""Screen an active-speaker detector's positives against the sound.

One frame says little about its direction, so the talker is followed through the recording: they
drift slowly, and seldom hand over. A positive is doubted if the talker is elsewhere.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.pipeline.checks.correlations import MicPairs, source_grid
from asdl.pipeline.checks.sound_map import SoundMap
from asdl.pipeline.checks.voice import is_quiet, voice_activity
from asdl.pipeline.corpus.labelling import Labelling, Labels
from asdl.pipeline.corpus.labels.faces import Faces

# Two directions are one if they are this near: in angle, or in cycles at the top of the band.
_SAME_DEG, _SAME_CYCLES = 2.0, 0.1
_LEEWAY = 4.0  # times as far, if no other face is nearer: rooms and lenses bend directions
_MOST_AIMING_ERROR_DEG = 3.0
# In the units of `SoundMap.evidence`:
_HANDOVER_COST, _DRIFT_COST, _DETECTOR_CREDIT = 20.0, 2.0, 3.0
_GOOD_FIT = 0.9  # of the evidence for the talker's own direction
_SYLLABLE_S, _OVERLAP_GAP_S, _LONGEST_NOISE_S = 0.2, 0.5, 1.0
_CLEAR_PEAK = 0.5  # of the typical height of the talker's peak
_LEAST_SHARE = 0.12  # of the frames in which a second talker speaks, those in which they dominate

_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Screening:
    faces: Faces
    doubted: _Mask  # faces that are said to speak while the sound is elsewhere, or there is none
    voice: Doubles  # each frame's activity: 1, 0 or NaN

    def labels(self) -> Labels:
        return self.faces.only(~self.doubted).labels(self.voice)


def screen(
    faces: Faces, sound: SoundMap, mic_pairs: MicPairs, labelling: Labelling, voice: Doubles | None
) -> Screening:
    """`voice` is the user's own voice activity, if they have it."""
    fps, has_box = float(mic_pairs.settings.fps), ~np.isnan(faces.x_px)
    elsewhere = np.zeros(len(has_box), bool)
    elsewhere[has_box] = _is_elsewhere(faces.only(has_box), sound, mic_pairs, labelling)
    heard = faces.speaks & ~is_quiet(sound.level_db, fps)[faces.frame]
    if voice is None:
        voice = voice_activity(sound.level_db, np.unique(faces.frame[heard & ~elsewhere]), fps)
        contested = faces.frame[heard & elsewhere]  # someone else may well be speaking
        voice[contested[voice[contested] == 0]] = np.nan
    return Screening(faces, faces.speaks & (elsewhere | ~heard), voice)


def _is_elsewhere(
    faces: Faces, sound: SoundMap, mic_pairs: MicPairs, labelling: Labelling
) -> _Mask:
    grid, views, apart = source_grid(mic_pairs), labelling.views, _separations(mic_pairs)
    position = faces.x_px / (views.width or 1)
    axes_deg = np.array(views.axes_deg)[faces.view]
    seen_deg = geometry.azimuth_of(position, labelling.field_of_view_deg, axes_deg)

    votes = np.zeros(sound.evidence.shape, np.float32)
    np.add.at(votes, (faces.frame, grid.rows_of(seen_deg)), faces.speaks)
    credit = votes @ (apart <= 1) / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    heard = _likeliest_path(sound.evidence + _DETECTOR_CREDIT * credit)[faces.frame]
    seen = grid.rows_of(seen_deg + _aiming_errors_deg(faces, grid.azimuths_deg[heard] - seen_deg))

    fps = float(mic_pairs.settings.fps)
    lasting = ndimage.uniform_filter1d(sound.evidence, max(1, round(_SYLLABLE_S * fps)), axis=0)
    fits = lasting[faces.frame, seen] >= _GOOD_FIT * lasting[faces.frame, heard]
    is_source = _is_source(faces, apart[seen, heard], fits)
    agrees = faces.speaks & is_source
    is_drowned = ~np.isin(faces.image, faces.image[is_source]) & _is_bridged(faces, agrees, fps)

    peak, height = sound.evidence.argmax(axis=1), sound.evidence.max(axis=1)
    is_clear = height >= _CLEAR_PEAK * np.median(height[faces.frame[agrees]] if agrees.any() else 0)
    fits = sound.evidence[faces.frame, seen] >= _GOOD_FIT * height[faces.frame]
    dominates = is_clear[faces.frame] & _is_source(faces, apart[seen, peak[faces.frame]], fits)
    return np.asarray(~agrees & ~is_drowned & ~_is_second_talker(faces, agrees, dominates, fps))


def _is_source(faces: Faces, apart: Floats, fits: _Mask) -> _Mask:
    """Which faces are at the sound, or are the nearest to it in their image.

    The nearest must be fairly near, or fit the sound as well: to a line of microphones, a talker
    who is higher up sounds further ahead.
    """
    least = np.full(faces.shape[0] * faces.shape[1], np.inf, np.float32)
    np.minimum.at(least, faces.image, apart)
    is_nearest = apart == least[faces.image]
    return np.asarray((apart <= 1) | (is_nearest & (fits | (apart <= _LEEWAY))))


def _is_bridged(faces: Faces, agrees: _Mask, fps: float) -> _Mask:
    """Which faces agree with the sound shortly before and after, as when a noise cuts in."""
    longest = _LONGEST_NOISE_S * fps
    moment = faces.track * (faces.shape[0] + longest + 1) + faces.frame  # tracks end to end
    agreeing = np.r_[-np.inf, np.sort(moment[agrees]), np.inf]
    following = np.searchsorted(agreeing, moment)
    return np.asarray(agreeing[following] - agreeing[following - 1] <= longest)


def _aiming_errors_deg(faces: Faces, errors_deg: Doubles) -> Doubles:
    """For each face, how far its view's speaking faces typically are from their sound."""
    errors_deg = geometry.wrapped_deg(errors_deg)
    is_near = faces.speaks & (np.abs(errors_deg) <= _SAME_DEG + _MOST_AIMING_ERROR_DEG)
    by_view = np.zeros(faces.shape[1])
    for view in np.unique(faces.view[is_near]):
        by_view[view] = np.median(errors_deg[is_near & (faces.view == view)])
    return np.clip(by_view, -_MOST_AIMING_ERROR_DEG, _MOST_AIMING_ERROR_DEG)[faces.view]


@lru_cache(maxsize=4)
def _separations(mic_pairs: MicPairs) -> Floats:
    """(azimuth, azimuth): how far apart two of the grid's are. Up to 1, they count as the same."""
    azimuths_deg = source_grid(mic_pairs).azimuths_deg
    cycles = mic_pairs.model.arrivals_s(geometry.direction(azimuths_deg)) * mic_pairs.top_hz
    apart_cycles = np.ptp(cycles[:, None] - cycles, axis=-1)
    apart_deg = np.abs(geometry.wrapped_deg(azimuths_deg[:, None] - azimuths_deg))
    axis_deg = geometry.line_axis_deg(mic_pairs.model.positions)
    if axis_deg is not None:  # a line hears a direction and its mirror image alike
        mirrored_deg = geometry.wrapped_deg(2 * axis_deg - azimuths_deg[:, None] - azimuths_deg)
        apart_deg = np.minimum(apart_deg, np.abs(mirrored_deg))
    return np.asarray(np.minimum(apart_deg / _SAME_DEG, apart_cycles / _SAME_CYCLES), np.float32)


def _likeliest_path(gains: Floats) -> Ints:
    """Viterbi's path through (frame, azimuth): it may stay, drift by one azimuth, or jump."""
    frames, count = gains.shape
    here = np.arange(count)
    sources = np.stack([here, np.roll(here, 1), np.roll(here, -1), here])
    costs = np.array([[0], [_DRIFT_COST], [_DRIFT_COST], [_HANDOVER_COST]])
    came_from, totals = np.empty(gains.shape, np.int16), np.zeros(count)
    for frame in range(frames):
        sources[-1] = totals.argmax()
        options = totals[sources] - costs
        came_from[frame] = sources[options.argmax(axis=0), here]
        totals = options.max(axis=0) + gains[frame]
    path, azimuth = np.empty(frames, np.int64), totals.argmax()
    for frame in reversed(range(frames)):
        path[frame], azimuth = azimuth, came_from[frame, azimuth]
    return path


def _is_second_talker(faces: Faces, agrees: _Mask, dominates: _Mask, fps: float) -> _Mask:
    """Which faces speak along with the talker who is followed.

    Speech is sparse, so each of two who speak at once dominates some frames of their overlap.
    """
    has_company = np.bincount(faces.image, faces.speaks)[faces.image] > 1
    shared = np.flatnonzero(faces.speaks & has_company & np.isin(faces.image, faces.image[agrees]))
    shared = shared[np.lexsort((faces.frame[shared], faces.track[shared]))]
    track, frame = faces.track[shared], faces.frame[shared]
    follows_gap = np.diff(frame, prepend=0) > max(1, _OVERLAP_GAP_S * fps)
    run = np.cumsum((np.diff(track, prepend=-1) != 0) | follows_gap)
    is_second = np.zeros(len(agrees), bool)
    if len(shared):
        is_second[shared] = ndimage.mean(dominates[shared], run, run) >= _LEAST_SHARE
    return is_second
