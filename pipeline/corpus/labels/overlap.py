"""Lay a label file's rows on frames, and decide which of those that meet are different talkers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labelling import MAX_OVERLAP, Labels
from asdl.pipeline.corpus.labels.talker import ACTIVE, AZIMUTH, ELEVATION, TALKER, X, with_names
from asdl.pipeline.io.tables import Table

UNNAMED = 0
_TALKER_COLUMNS = [
    name + ending
    for name in ("talker", "speaker")
    for ending in ("", " id", "_id", "id", " name", "_name")
]
# Where one of these varies, two rows of a frame need not be two people.
_SOURCE_COLUMNS = ("view", "file", "filename")
_MOST_ROWS_AT_ONCE = 256
_SILENT_TOO = (
    "one row says that a talker speaks, and the other that there is silence. Correct one, or name "
    "each row's talker"
)
_TWO_PLACES = "one talker is given two positions. Correct one, or name another talker"
_NEEDS_NAMES = (
    "the rows differ, and with a {} column they need not be two people. Correct one, or add a "
    "talker column"
)
_UNPLACED = (
    "a talker of unknown position may or may not be the other row's. Name each row's talker, or "
    "give both positions"
)


def talkers_of(table: Table, columns: Sequence[str] = _TALKER_COLUMNS) -> tuple[Ints, list[str]]:
    """Each row's talker as a number, or UNNAMED; and each number's name, as it is first spelt.

    The numbers follow the order of the names, which are in the first of `columns` that there is.
    """
    column = next((name for name in columns if name in table.columns), None)
    if column is None:
        return np.full(len(table.lines), UNNAMED), [""]
    keys = table.identifiers(column)
    spelt = dict(zip(keys[::-1], table.texts(column)[::-1], strict=True)) | {"": ""}
    numbers = {key: number for number, key in enumerate(sorted(spelt))}
    return np.array([numbers[key] for key in keys], np.int64), [spelt[key] for key in numbers]


@dataclass(frozen=True)
class Rows:
    """What each row of a table says about its view, from frame `first` to before `stop`."""

    table: Table
    values: Floats  # (row, field), all but the talker
    view: Ints
    first: Ints
    stop: Ints
    fps: float

    def laid_on(self, blank: Floats) -> Labels:
        """Labels as `talker` lays them out. `blank` has what frames with no row are."""
        frames, views, _ = blank.shape
        row, frame = self._each_frame(frames, views)
        is_known = ~np.isnan(self.values[row, ACTIVE])
        talker, names = talkers_of(self.table)
        labels = self._known(blank, row[is_known], frame[is_known], talker)
        labels[frame[~is_known], self.view[row[~is_known]]] = np.nan
        return with_names(labels, names)

    def _known(self, blank: Floats, row: Ints, frame: Ints, talker: Ints) -> Floats:
        """The labels from rows of speech and silence, each given with one of its frames."""
        views, labels = blank.shape[1], blank.copy()
        values = np.insert(self.values, TALKER, np.where(talker == UNNAMED, np.nan, talker), axis=1)
        labels[frame, self.view[row]] = np.nan
        labels[frame, self.view[row], ACTIVE] = 0
        speaks = ~self._repeats(row, frame, talker) & (self.values[row, ACTIVE] == 1)
        row, frame = row[speaks], frame[speaks]
        view = self.view[row]
        if np.diff(frame * views + view).all():
            labels[frame, view] = values[row]
            return labels
        # A talker has the same slot in every view. Those with no name are told apart by place.
        place = np.nan_to_num([self._places[row], values[row, ELEVATION]])
        slot = slots(frame, talker[row], *place * (talker[row] == UNNAMED) * (views == 1))
        if slot.max() >= MAX_OVERLAP:
            crowded = int(np.argmax(slot >= MAX_OVERLAP))
            raise self._too_many(row[crowded], frame[crowded], f"{MAX_OVERLAP} talkers")
        labels = np.repeat(labels[:, :, None], slot.max() + 1, axis=2)
        labels[frame, view, slot] = values[row]
        return labels

    @property
    def _places(self) -> Floats:
        return np.fmax(self.values[:, AZIMUTH], self.values[:, X])

    def _each_frame(self, frames: int, views: int) -> tuple[Ints, Ints]:
        """Every row with each of its frames, in the order of frame, view and row."""
        first, stop = np.minimum(self.first, frames), np.minimum(self.stop, frames)
        opened, closed = (
            np.bincount(edge * views + self.view, minlength=(frames + 1) * views)
            for edge in (first, stop)
        )
        at_once = (opened - closed).reshape(-1, views).cumsum(axis=0).max(axis=1)
        if at_once.max() > _MOST_ROWS_AT_ONCE:
            crowded = int(at_once.argmax())
            culprit = np.flatnonzero((first <= crowded) & (crowded < stop))[-1]
            raise self._too_many(culprit, crowded, f"{_MOST_ROWS_AT_ONCE} rows")
        row, frame = frames_of_spans(first, stop)
        order = np.lexsort((self.view[row], frame))
        return row[order], frame[order]

    def _repeats(self, row: Ints, frame: Ints, talker: Ints) -> NDArray[np.bool_]:
        """Which say again what another says of their frame. Rows that disagree are refused."""
        repeats, view, places = np.zeros(len(row), bool), self.view[row], self._places
        columns = self.table.columns
        varying = [name for name in _SOURCE_COLUMNS if len(set(columns.get(name, ()))) > 1]
        for gap in range(1, _MOST_ROWS_AT_ONCE):
            met = np.flatnonzero((frame[gap:] == frame[:-gap]) & (view[gap:] == view[:-gap]))
            if not len(met):
                break
            pair = row[np.stack([met, met + gap])]
            values, who = self.values[pair], talker[pair]
            named = (who != UNNAMED).all(axis=0)
            others = named & (who[0] != who[1])
            same = np.isclose(values[0], values[1], equal_nan=True).all(axis=1) & ~others
            lacks_elevation = np.isnan(values[..., ELEVATION]).any(axis=0)
            faults = {
                _SILENT_TOO: values[0, :, ACTIVE] != values[1, :, ACTIVE],
                _TWO_PLACES: named,
                _NEEDS_NAMES.format(" and a ".join(varying)): ~named & bool(varying),
                _UNPLACED: np.isnan(places[pair]).any(axis=0)
                | (lacks_elevation & np.isclose(*places[pair])),
            }
            for problem, found in faults.items():
                if len(bad := np.flatnonzero(found & ~same & ~others)):
                    one, other = (self.table.lines[n] for n in pair[:, bad[0]])
                    raise AsdlError(
                        f"{self.table.path}, lines {one} and {other}: at "
                        f"{frame[met[bad[0]]] / self.fps:.2f} s, {problem}."
                    )
            keeps_name = (who[0] != UNNAMED) & (who[1] == UNNAMED)
            repeats[(met + gap * keeps_name)[same]] = True
        return repeats

    def _too_many(self, row: int, frame: int, limit: str) -> AsdlError:
        return AsdlError(
            f"{self.table.path}, line {self.table.lines[row]}: there are more than {limit} at "
            f"{frame / self.fps:.2f} s. Check the times, and that it labels one recording."
        )


def frames_holding(start_s: Doubles, end_s: Doubles, fps: float) -> tuple[Ints, Ints]:
    """Each interval's first frame and stop. A frame belongs to those that hold its middle."""
    first, stop = (np.ceil(time * fps - 0.5 - 1e-9).astype(np.int64) for time in (start_s, end_s))
    return first, stop


def frames_of_spans(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every span's index, with each of its frames."""
    lengths = stop - first
    span = np.repeat(np.arange(len(first)), lengths)
    return span, np.arange(len(span)) + (stop - lengths.cumsum())[span]


def slots(frame: Ints, *keys: ArrayLike) -> Ints:
    """For each entry, the rank of its keys among the different ones in its frame."""
    distinct, which = np.unique(np.column_stack([frame, *keys]), axis=0, return_inverse=True)
    return np.asarray(which.ravel() - np.searchsorted(distinct[:, 0], frame), np.int64)
