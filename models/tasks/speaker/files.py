"""Score files of predictions, ours or the paper's authors', without any audio."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.errors import AsdlError
from asdl.models.locating.writing import COLUMNS
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.speaker import metrics
from asdl.pipeline.corpus.labelling import MAX_OVERLAP
from asdl.pipeline.corpus.labels import talker, tragictalkers
from asdl.pipeline.corpus.labels.overlap import slots, talkers_of
from asdl.pipeline.corpus.labels.talker_files import elevations_in, recording_labels
from asdl.pipeline.corpus.manifest import Recording, Rig, beside, read_manifest
from asdl.pipeline.io.audio import inspect_audio
from asdl.pipeline.io.tables import DEGREES, Table, find_table, rows_by_key

_OURS, _THEIRS = ("recording", "frame", "confidence"), ("name", "time", "predicted x", "confidence")


@dataclass(frozen=True)
class _Rows:
    table: Table
    recordings: list[str]
    view: Ints
    frame: Ints
    position: Doubles  # from 0 to 1; NaN throughout if only azimuths are given

    @property
    def by_talker(self) -> bool:
        """If so, there are rows only for those who speak."""
        return "talker" in self.table.columns


def _unknown_as_undetected(table: Table) -> Table:
    """Withholding an answer earns nothing: a row with no confidence and no place found no one."""
    is_unknown = np.isnan(table.numbers("confidence")) & np.isnan(table.numbers("azimuth"))
    zeroed = {
        name: np.where(is_unknown, "0", table.columns[name]).tolist()
        for name in table.columns.keys() & {"confidence", "azimuth", "x"}
    }
    return replace(table, columns={**table.columns, **zeroed})


def _read(path: Path, rig: Rig) -> _Rows:
    table = find_table(path, (_OURS, _THEIRS), may_be_empty=True)
    if table is None or not table.columns.keys() & {"predicted x", "x", "azimuth"}:
        raise AsdlError(
            f"{path} has no header row that we know. Give what asdl predict writes "
            f"({','.join(COLUMNS)}), or {','.join(_THEIRS)}."
        )
    if not table.lines and "talker" not in table.columns:
        raise AsdlError(f"{path} has no rows under its header. Predict every labelled test frame.")
    if "azimuth" in table.columns:
        if "talker" in table.columns:  # a stream's heartbeat says what no row does
            is_heartbeat = (table.numbers("confidence") == 0) & np.isnan(table.numbers("azimuth"))
            table = table.only(~is_heartbeat)
        table = _unknown_as_undetected(table)
    confidence = table.filled("confidence")
    table.require((confidence >= 0) & (confidence <= 1), "confidence", "Give 0 to 1.")
    if "predicted x" in table.columns:
        position = table.filled("predicted x")
        table.require(np.abs(position - 0.5) <= 1, "predicted x", "Give a position from 0 to 1.")
        frame = tragictalkers.frames_at(table, "time")
        return _Rows(table, *tragictalkers.cameras(table, "name"), frame, position)
    frame = table.whole_numbers("frame")
    table.require(frame >= 0, "frame", "Frames count from 0.")
    if "time" in table.columns:
        late = np.abs(table.seconds("time") * float(rig.fps) - frame) > 0.75
        table.require(~late, "time", f"The labels have {float(rig.fps):g} frames a second.")
    view = table.whole_numbers("view") - 1 if "view" in table.columns else np.zeros_like(frame)
    remedy = f"The labels have views 1 to {rig.views.count}."
    table.require((view >= 0) & (view < rig.views.count), "view", remedy)
    position = np.full(len(frame), np.nan)
    if "x" in table.columns and rig.views.width:
        position = (
            table.filled("x", may_reach_1000=True) * table.scale("x", {"px": 1}) / rig.views.width
        )
    elif "azimuth" not in table.columns:
        raise AsdlError(f"{path} is in pixels, and the labels have no image width. Give azimuths.")
    return _Rows(table, table.texts("recording"), view, frame, position)


@dataclass(frozen=True)
class _Truth:
    path: Path
    rig: Rig
    recordings: dict[str, Recording]
    found: dict[str, Floats]  # from a GT folder

    @classmethod
    def at(cls, path: Path) -> "_Truth":
        if path.is_dir() and not (path / "data_manifest.yaml").exists():
            return cls(path, tragictalkers.RIG, {}, tragictalkers.read_test_labels(path))
        path = path / "data_manifest.yaml" if path.is_dir() else path
        manifest = read_manifest(path)
        if manifest.task != "speaker":
            raise AsdlError(f"{path} is for the task seld. Add --task seld.")
        return cls(path, manifest, {r.id: r for r in manifest.recordings}, {})

    def names(self, split: str) -> list[str]:
        listed = [r.id for r in self.recordings.values() if r.labels and r.split == split]
        return listed + list(self.found if split == "test" else ())

    def labels(self, name: str, frames: int = 1) -> Floats:
        if name in self.found:
            return self.found[name]
        recording = self.recordings[name]
        audio = beside(self.path, recording.audio[0])
        if audio.is_file():  # intervals do not say where the recording ends
            found = inspect_audio([audio], recording.track)
            length = self.rig.settings(found.sample_rate).label_frames(found.samples)
            return recording_labels(self.path, self.rig, recording, length).values
        return recording_labels(self.path, self.rig, recording, None, at_least=frames).values


def score_file(path: Path, truth_path: Path, tolerance: str | float | None = None) -> Scores:
    """Every labelled frame of the test recordings must have a prediction.

    In a file with a talker column, a frame with no row is predicted to be silent.
    """
    if path.is_dir():
        raise AsdlError(f"{path} is a folder. Give a CSV file, or add --task seld.")
    truth = _Truth.at(truth_path)
    rig, rows = truth.rig, _read(path, truth.rig)
    image = metrics.Image(rig.field_of_view, rig.views.width)
    tolerance_deg, position = image.tolerance_deg(tolerance), rows.position
    if len(position) and np.isnan(position).all():
        known = map(truth.labels, truth.names("train"))
        axes_deg = np.array(talker.with_offsets(rig.views, known, rig.field_of_view).axes_deg)
        azimuth = rows.table.filled("azimuth") * rows.table.scale("azimuth", DEGREES)
        position = geometry.image_position(azimuth, rig.field_of_view, axes_deg[rows.view])
    values = np.stack(
        [position, rows.table.filled("confidence"), elevations_in(rows.table)], axis=1
    )
    rows_of = rows_by_key(rows.recordings)
    if not truth.names("test"):
        raise AsdlError(f"{truth.path} has no labelled test recordings. Add some.")
    if rows.by_talker:
        _check_coverage(rows, truth)
    talkers = talkers_of(rows.table)[0] if rows.by_talker else np.zeros_like(rows.frame)
    outcomes = []
    for name in truth.names("test"):
        mine = np.array(rows_of.get(name, []), np.int64)
        labels = truth.labels(name, int(rows.frame[mine].max(initial=0)) + 1)
        wanted = talker.with_elevations(
            talker.targets(labels, rig.views, rig.field_of_view), labels
        )
        mine = mine[rows.frame[mine] < len(wanted)]
        predicted = _laid_out(rows, values, talkers, mine, wanted.shape[:2])
        if not rows.by_talker:
            predicted = predicted[:, :, 0]
            labelled = ~np.isnan(wanted[..., 1]).reshape(*wanted.shape[:2], -1).all(axis=2)
            if len(missing := np.argwhere(np.isnan(predicted[..., 1]) & labelled)):
                frame, view = missing[0]
                raise AsdlError(
                    f"{path} has no prediction for frame {frame}, view {view + 1} of {name!r}, "
                    f"which {truth.path} labels. Predict every labelled test frame."
                )
        outcomes.append(metrics.Outcome.of(predicted, wanted, image))
    counts = np.sum([outcome.counts(tolerance_deg) for outcome in outcomes], axis=0)
    curve = dict(zip(("true", "positive", "active"), counts.T.tolist(), strict=True))
    curve["threshold"] = metrics.THRESHOLDS.tolist()
    scores = metrics.score_outcomes(outcomes, tolerance_deg, image)
    scores["counts"] = curve
    return scores


def _check_coverage(rows: _Rows, truth: _Truth) -> None:
    """Where no row means silence, a file for another corpus would otherwise just score 0."""
    if not rows.recordings:
        return
    path = rows.table.path
    if {*truth.recordings, *truth.found}.isdisjoint(rows.recordings):
        raise AsdlError(
            f"{path} predicts {rows.recordings[0]!r}, and no recording that {truth.path} has, such "
            f"as {truth.names('test')[0]!r}. Name each by its id, as asdl predict --manifest does."
        )
    if len(absent := np.setdiff1d(np.arange(truth.rig.views.count), rows.view)):
        raise AsdlError(
            f"{path} has no row for view {absent[0] + 1}, which {truth.path} has. Give each talker "
            "a row in every view, as asdl predict --manifest does."
        )


def _laid_out(
    rows: _Rows, values: Doubles, talkers: Ints, mine: Ints, shape: tuple[int, ...]
) -> Doubles:
    """One recording's rows as (frame, view, talker, value), with NaN where there is none."""
    slot, good = slots(rows.frame[mine], talkers[mine]), np.ones(len(values), bool)
    good[mine] = slot < MAX_OVERLAP
    rows.table.require(good, "confidence", f"Keep up to {MAX_OVERLAP} talkers in a frame.")
    predicted = np.full((*shape, slot.max(initial=0) + 1, values.shape[1]), np.nan)
    places = rows.frame[mine], rows.view[mine], slot
    predicted[places] = values[mine]
    good[mine] = np.isclose(predicted[places], values[mine], 0, 0, equal_nan=True).all(axis=1)
    remedy = "Another row predicts that frame. Keep one, or give each its own number as talker."
    rows.table.require(good, "confidence", remedy)
    return predicted
