"""Count what screening doubts, and write a corpus again with its labels for a detector's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from asdl.features.errors import AsdlError
from asdl.pipeline.checks.corpus_faults import Reports
from asdl.pipeline.checks.recording import faces_of, has_directions
from asdl.pipeline.checks.screening import Screening
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.labelling import Labels
from asdl.pipeline.corpus.labels.talker import ACTIVE, TALKER, X
from asdl.pipeline.corpus.manifest import beside
from asdl.pipeline.datasets.draft import Draft
from asdl.pipeline.io import files
from asdl.pipeline.io.tables import csv_text

_HEADING = "# Written by `asdl check --screened`: labels from video, screened by the sound.\n"


def check_can_screen(corpus: Corpus, folder: Path) -> None:
    _check_unused(folder)
    if not any(faces_of(corpus, recording) for recording in corpus.manifest.recordings):
        raise AsdlError(
            f"{corpus.path} has no labels in AVA-ActiveSpeaker's form, and only those are "
            "screened. Leave out --screened."
        )
    if not has_directions(corpus):
        raise AsdlError(
            f"Screening needs the coordinates of two microphones or more. Give {corpus.path} "
            "them as array: mics."
        )


def screening_report(
    corpus: Corpus, reports: Reports, misled: set[str], folder: str | Path | None
) -> dict[str, Any] | None:
    """Also writes the copy, if there is a folder for it and every recording could be screened."""
    from_video = {
        recording.id: report.screening for recording, report in reports if report.has_faces
    }
    if not from_video:
        return None
    screenings = {name: s for name, s in from_video.items() if s and name not in misled}
    left_out = [name for name in from_video if name not in screenings]
    written = None
    if folder is not None and not left_out:
        written = str(_write_screened(corpus, screenings, Path(folder)))
    counts = {
        name: {"positives": int(some.faces.speaks.sum()), "doubted": int(some.doubted.sum())}
        for name, some in screenings.items()
    }
    return {
        "positives": sum(count["positives"] for count in counts.values()),
        "doubted": sum(count["doubted"] for count in counts.values()),
        "recordings": counts,
        "not_screened": left_out,
        "manifest": written,
    }


def _check_unused(folder: Path) -> None:
    if folder.is_file() or files.real_contents(folder):
        raise AsdlError(f"{folder} already holds something. Give --screened a new or empty folder.")


def _write_screened(corpus: Corpus, screenings: Mapping[str, Screening], folder: Path) -> Path:
    """Returns the new manifest. It refers to the same audio, and to any other labels."""
    _check_unused(folder)
    draft = Draft(folder / "data_manifest.yaml")

    def moved(name: str) -> str:
        return draft.name_of(beside(corpus.path, name))

    recordings, texts = [], {}
    for n, recording in enumerate(corpus.manifest.recordings, 1):
        labels = recording.labels and moved(recording.labels)
        if recording.id in screenings:
            screened, labels = screenings[recording.id].labels(), None
            if not np.isnan(screened.values).all():
                # Numbered, since ids may differ only in letter case, or be too long for a name.
                path = draft.label_folder / f"{n}-{files.safe_name(recording.id)[:50]}.csv"
                texts[path], labels = _frames_text(screened), draft.name_of(path)
        audio = [moved(name) for name in recording.audio]
        changes = {"audio": audio, "labels": labels, "videos": None, "voice": None}
        recordings.append(recording.model_copy(update=changes))
    return draft.write(corpus.manifest.away_from(corpus.path), recordings, _HEADING, texts)


def _frames_text(labels: Labels) -> str:
    """Faces that speak at once and lack names of their own are named by their order."""
    values = labels.values.reshape(*labels.values.shape[:2], -1, labels.values.shape[-1])
    has_row = values[..., ACTIVE] == 1
    has_row[..., 0] |= values[..., 0, ACTIVE] == 0
    who = values[..., TALKER] if labels.names else np.full(has_row.shape, np.nan)
    distinct = ((who[..., None] == who[..., None, :]).sum(axis=-1) == 1).sum(axis=-1)
    at_once = has_row.sum(axis=-1)
    by_order = (at_once > 1) & (distinct < at_once)
    rows: list[Sequence[object]] = [("frame", "active", "x", "view", "talker")]
    for frame, view, slot in np.argwhere(has_row).tolist():
        fields, talker = values[frame, view, slot], who[frame, view, slot]
        x = "" if np.isnan(fields[X]) else f"{fields[X]:.2f}"
        name = "" if np.isnan(talker) else labels.names[int(talker)]
        if by_order[frame, view]:
            name = f"face {slot + 1} from the left"
        rows.append((frame, int(fields[ACTIVE]), x, view + 1, name))
    return csv_text(rows)
