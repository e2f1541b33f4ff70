"""Find the talkers in a whole recording."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from asdl.features.arrays import Floats
from asdl.models.locating.estimator import AzimuthMap, Estimator, Frames
from asdl.models.locating.faults import Source
from asdl.models.locating.health import Health, Watch
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound, Sound
from asdl.models.locating.tracks import Found, joined, rows_of


@dataclass(frozen=True)
class Located:
    found: Found
    setup: Setup  # as it suited this recording
    health: Health
    by_view: Floats | None  # for each frame, if the estimator gave that
    azimuth_map: AzimuthMap | None  # if it was asked for, and the estimator gave one


def locate(
    estimator: Estimator,
    sound: Sound,
    source: Source,
    talkers: int | None,
    *,
    advance: Callable[[float], None] = lambda frames: None,
    mapped: range = range(0),
) -> Located:
    """With `talkers`, there is a row for each one who is active. `mapped` are frames to draw.

    Channels are seldom faulty, so the monitor shares the estimator's pass over the audio. If it
    finds a fault, the estimator goes over the repaired audio again.
    """

    def heard(sound: Sound, advance: Callable[[float], None]) -> list[Frames]:
        pieces, done = [], 0
        for frames in estimator(sound, talkers or 1):
            pieces.append(_with_map_of(frames, mapped.start - done, mapped.stop - done))
            done += len(frames)
            advance(len(frames))
        return pieces

    health, watch = Health(), None
    if isinstance(sound, AudioSound):
        sound = replace(sound, setup=estimator.tuned(sound, source))
        if estimator.any_array:
            watch = Watch(sound.setup)
            sound = replace(sound, listener=watch.hear)
    pieces = heard(sound, advance)
    if watch and isinstance(sound, AudioSound):
        if not watch.monitor:  # the estimator did not read the spectra
            deque(sound.spectra(), maxlen=0)
        health = watch.health(sound.samples, source)
        if health.messages:
            sound = AudioSound(health.kept(sound.setup), sound.samples, health.repaired(sound.read))
            pieces = heard(sound, lambda frames: None)
    return _gathered(pieces, sound, health, talkers)


def _with_map_of(frames: Frames, first: int, stop: int) -> Frames:
    """Maps are large, so only those rows are kept."""
    if frames.azimuth_map is None:
        return frames
    rows = frames.azimuth_map.probability[max(first, 0) : max(stop, 0)].copy()
    return replace(frames, azimuth_map=replace(frames.azimuth_map, probability=rows))


def _gathered(pieces: list[Frames], sound: Sound, health: Health, talkers: int | None) -> Located:
    of_sound = sound.setup.settings, sound.frames
    is_unknown = health.frames_where(lambda condition: not condition.is_usable, *of_sound)
    azimuth_deg = np.concatenate([piece.azimuth_deg for piece in pieces])
    confidence = np.concatenate([piece.confidence for piece in pieces])
    elevation_deg = np.concatenate([piece.elevation_or_nan_deg for piece in pieces])
    elevation_deg[health.frames_where(attrgetter("loses_elevation"), *of_sound)] = np.nan
    frames = Frames(azimuth_deg, confidence, elevation_deg=elevation_deg)
    rows = rows_of(sound.setup.fps, talkers, live=False)
    found = joined([rows.push(frames, is_unknown), rows.close()])
    by_view, azimuth_map = None, pieces[0].azimuth_map
    if own := [piece.by_view for piece in pieces if piece.by_view is not None]:
        by_view = np.where(is_unknown[:, None, None], np.float32("nan"), np.concatenate(own))
    if azimuth_map:
        maps = [piece.azimuth_map.probability for piece in pieces if piece.azimuth_map]
        azimuth_map = replace(azimuth_map, probability=np.concatenate(maps))
    return Located(found, sound.setup, health, by_view, azimuth_map)
