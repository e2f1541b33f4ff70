"""Label files that serve several recordings: read each once, and give each recording its rows."""

import posixpath
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.labels.ava import Detections, plain_name
from asdl.pipeline.corpus.manifest import Recording, Rig, beside
from asdl.pipeline.io.tables import Table, rows_by_key
from asdl.pipeline.messages import counted, first_few, log

_ENDING = r"([ _.-]?(id|name|file|path))*"
_RECORDING = re.compile(rf"rec(ording)?{_ENDING}")
_FILE = re.compile(rf"(file|audio|wav|path|uri){_ENDING}")
_SCENE = re.compile(rf"(take|clip|video|scene|session|meeting){_ENDING}")  # may only count rows
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(\.0)?")  # a spreadsheet makes 7 of 007
_FILES_KEPT = 32

_Parts = tuple[str, ...]


def _parts(name: str) -> _Parts:
    if number := _WHOLE_NUMBER.fullmatch(name := plain_name(name)):
        return (number[1],)
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


class Names:
    """Finds recordings by their ids, or by their audio files."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self._by_id: dict[str, list[Recording]] = {}
        self._by_plain_id, self._by_ending, self._by_audio = (
            defaultdict[_Parts, list[Recording]](list) for _ in range(3)
        )
        for recording in recordings:
            own, paths = _parts(recording.id), set(map(_parts, recording.audio))
            self._by_id[recording.id] = [recording]
            self._by_plain_id[own].append(recording)
            for path in paths:
                self._by_audio[path].append(recording)
            for ending in {path[n:] for path in (own, *paths) for n in range(len(path))}:
                self._by_ending[ending].append(recording)

    def find(self, name: str) -> list[Recording]:
        """Those that the name fits best. A path may have fewer folders than theirs, or more."""
        parts = _parts(name)
        found = [self._by_id.get(name), self._by_plain_id.get(parts), self._by_ending.get(parts)]
        found += [self._by_audio.get(parts[n:]) for n in range(1, len(parts))]
        return next(filter(None, found), [])


C = TypeVar("C", Table, Table | Detections)  # what a label file holds


class SharedFile(Generic[C]):
    """A label file, with the recordings that it is given to."""

    def __init__(self, content: C, users: Sequence[Recording]) -> None:
        self._content: C = content
        table: Table = content if isinstance(content, Table) else content.table
        self._table: Table = table
        # A detector's rows are told apart by their videos too, which `faces` does.
        self._is_shared: bool = len(users) > 1 and isinstance(content, Table)
        kinds = (_RECORDING, _FILE, _SCENE) if self._is_shared else (_RECORDING, _FILE)
        self._values: dict[str, list[str]] = _names_by_column(table, kinds)
        self.rows: dict[str, list[int]] = {}  # by id; empty if the table names none of the users
        for column in self._values:
            self.rows = self.rows or _rows_by_id(table, column, Names(users))

    def mention_unused_rows(self) -> None:
        """A mistyped name would lose its row."""
        table, used = self._table, {row for rows in self.rows.values() for row in rows}
        if used and (unused := [n for row, n in enumerate(table.lines) if row not in used]):
            log.info(
                f"{table.path} has {counted(len(unused), 'row')} of recordings that it is not "
                f"given to, such as line {unused[0]}."
            )

    def part_of(self, recording: Recording, roster: "Roster") -> C:
        """The recording's own rows. A table that names no recordings is wholly its own."""
        if rows := self.rows.get(recording.id):
            return self._content.at(rows)
        for column, names in self._values.items():
            is_of_recordings = bool(_RECORDING.fullmatch(column))
            is_of_several = len(names) > 1 and (self._is_shared or is_of_recordings)
            is_unfilled = not names and self._is_shared and is_of_recordings
            if is_of_several or is_unfilled or any(map(roster.names.find, names)):
                raise AsdlError(
                    f"{self._table.path} has no rows for recording {recording.id!r}: its {column} "
                    f"column has {first_few(names, 3) or 'no names'}. Name each row's "
                    "recording by its id or its audio file, and give a silent one a row of "
                    "silence. Rename the column if it means something else."
                )
        return self._content


def _names_by_column(table: Table, kinds: Iterable[re.Pattern[str]]) -> dict[str, list[str]]:
    """The distinct names in each column of these kinds, in the kinds' order."""
    columns = (column for kind in kinds for column in filter(kind.fullmatch, table.columns))
    return {column: [*dict.fromkeys(filter(None, table.texts(column)))] for column in columns}


def _rows_by_id(table: Table, column: str, names: Names) -> dict[str, list[int]]:
    texts = table.texts(column)
    by_id: dict[str, list[int]] = {}
    for name, rows in rows_by_key(texts).items():
        found, where = names.find(name), f"{table.path}, line {table.lines[rows[0]]}"
        if other := next((r for r in found if r.audio != found[0].audio), None):
            raise AsdlError(
                f"{where}: {name!r:.60} could be recording {found[0].id!r} or {other.id!r}. "
                "Name each by its id."
            )
        for recording in found:
            so_far = by_id.setdefault(recording.id, [])
            if so_far and _parts(texts[so_far[0]]) != _parts(name):
                raise AsdlError(
                    f"{where}: both {name!r:.60} and {texts[so_far[0]]!r:.60} could be recording "
                    f"{recording.id!r}. Name each by its id."
                )
            so_far += rows
    if by_id:
        table.require([bool(name) for name in texts], column, "Name the recording in every row.")
    return {name: sorted(rows) for name, rows in by_id.items()}


def _file_key(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


class Roster:
    """A manifest's recordings, indexed so that labelling one costs the same however many."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings
        self._users: dict[str, list[Recording]] = defaultdict(list)
        for recording in recordings:
            for key in {_file_key(name) for name in (recording.labels, recording.voice) if name}:
                self._users[key].append(recording)
        self._kept = lru_cache(_FILES_KEPT)(self._opened)

    @cached_property
    def names(self) -> Names:
        return Names(self._recordings)

    @cached_property
    def plain_ids(self) -> set[str]:
        return {plain_name(recording.id) for recording in self._recordings}

    def own_rows(
        self, manifest: Path, name: str, recording: Recording, read: Callable[[Path], C]
    ) -> C:
        """A recording's part of the file that its entry names, as `read` parses it."""
        path, key = beside(manifest, name), _file_key(name)
        if len(self._users[key]) > 1:
            file: SharedFile[C] = self._kept(path, key, read)
        else:
            file = SharedFile(read(path), [recording])
        return file.part_of(recording, self)

    def _opened(self, path: Path, key: str, read: Callable[[Path], Any]) -> SharedFile[Any]:
        file = SharedFile(read(path), self._users[key])
        file.mention_unused_rows()
        return file


_ROSTERS: dict[int, Roster] = {}


def roster_of(rig: Rig) -> Roster:
    """It lasts as long as the rig, so a manifest that is read again meets its files afresh."""
    if id(rig) not in _ROSTERS:
        _ROSTERS[id(rig)] = Roster(rig.recordings)
        weakref.finalize(rig, _ROSTERS.pop, id(rig), None)
    return _ROSTERS[id(rig)]
