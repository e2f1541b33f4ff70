"""Who speaks when in a meeting, with a given share of overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from asdl.features.arrays import Floats, Ints
from asdl.pipeline.simulation.voices import Voice, gated

_USUAL_TURN_S, _TURN_SPREAD, _LONGEST_TURN_S = 3.2, 0.6, 15  # nine in ten last 1 to 8 s
_SHORTEST_S = 0.4  # of a phrase
_GAP_S = (0.1, 0.8)  # between turns
_SHARE_INTERRUPTING, _MOST_OWED_S = 0.6, 1.5


@dataclass(frozen=True)
class Turn:
    talker: int
    first: int  # label frame
    dry: Floats
    active: NDArray[np.bool_]  # for each of its frames


def take_turns(
    voices: Sequence[Voice], overlap: float, frames: int, rate: int, fps: float, rng: Generator
) -> Iterator[Turn]:
    """Everyone speaks, and never more than two at once.

    A turn cuts into the one before by as much as brings the overlap so far back to its share.
    """
    speaking = np.zeros(frames, np.int64)  # how many, in each frame
    unheard, holder = rng.permutation(len(voices)).tolist(), None
    # The holder has the floor until `end`, and nobody else speaks from `alone` on.
    alone = end = 0
    while True:
        after = end + int(np.ceil(rng.uniform(*_GAP_S) * fps))
        waiting = max(len(unheard) - 1, 0)  # after this turn; each is owed a gap and a share
        share_s = ((frames - after - 1) / fps - waiting * _GAP_S[1]) / (waiting + 1)
        if share_s < _SHORTEST_S:
            return
        others = [n for n in range(len(voices)) if n != holder] or [0]
        talker = unheard.pop() if unheard else others[rng.integers(len(others))]
        seconds = np.clip(_USUAL_TURN_S * rng.lognormal(0, _TURN_SPREAD), 0.6, _LONGEST_TURN_S)
        dry, active = _phrases(voices[talker], min(seconds, share_s), rate, fps, rng)
        first = after
        if overlap:
            owed = _overlap_owed(speaking, active, alone, after, overlap)
            is_last = frames - after - len(active) < _USUAL_TURN_S * fps
            if is_last or owed[-1] > _MOST_OWED_S * fps or rng.random() < _SHARE_INTERRUPTING:
                first = after - int(np.abs(owed[::-1]).argmin())
        stop = first + len(active)
        speaking[first:stop] += active
        yield Turn(talker, first, dry, active)
        alone = max(first, min(stop, end)) + 1
        if stop > end:
            holder, end = talker, stop


def _overlap_owed(
    speaking: Ints, active: NDArray[np.bool_], earliest: int, latest: int, share: float
) -> NDArray[np.floating]:
    """For each start of a turn, how many frames of overlap would still be wanting after it."""
    together = np.correlate(speaking[earliest : latest + len(active)], active.astype(np.int64))
    speech = np.count_nonzero(speaking) + active.sum() - together
    return np.asarray(share * speech - np.count_nonzero(speaking > 1) - together)


def _phrases(
    voice: Voice, seconds: float, rate: int, fps: float, rng: Generator
) -> tuple[Floats, NDArray[np.bool_]]:
    """One turn's sound, and its active frames: phrases with short pauses between them."""
    frames = max(1, int(seconds * fps))
    dry, active = np.zeros(round(frames / fps * rate) + 1, np.float32), np.zeros(frames, bool)
    frame = stop = 0
    while (left_s := (frames - frame) / fps) >= _SHORTEST_S or not frame:
        phrase = voice.phrase(min(left_s, rng.uniform(1, 3)), rate, rng)
        sound, speaks = gated(phrase, rate, fps)
        start, stop = round(frame / fps * rate), frame + len(speaks)
        dry[start : start + len(sound)] = sound
        active[frame:stop] = speaks
        frame = stop + int(np.ceil(rng.uniform(0.1, 0.45) * fps))
    return dry[: round(stop / fps * rate)], active[:stop]
