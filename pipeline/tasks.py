"""What a corpus's task decides before there is any network: framing, features and label files.

`models/tasks` has the rest: targets, scores, prediction files and plots.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asdl.features.arrays import Floats
from asdl.features.mic_array import MicArray
from asdl.features.registry import PAPER_FEATURES
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.labelling import Events, Labels
from asdl.pipeline.corpus.labels import events, talker, talker_files
from asdl.pipeline.corpus.manifest import Recording, Rig


@dataclass(frozen=True)
class CorpusTask:
    """Labels are float32 (label frame, row, field), but see `labels.talker` for overlap."""

    row: str
    fields: tuple[str, ...]
    basic_fields: int  # the first so many are always there
    read_labels: Callable[[Path, Rig, Recording, int], Labels]  # given its count of label frames
    microphone_features: tuple[str, ...]
    basic_microphone_feature: str
    has_talkers: bool = False  # if so, the labels are as `labels.talker` lays them out
    has_classes: bool = False

    def usual_features(self, array: MicArray) -> tuple[str, ...]:
        """What `--features all` means."""
        return ("foa-iv",) if array.ambisonic else self.microphone_features

    def basic_feature(self, array: MicArray) -> str:
        """The one to suggest for a first extraction."""
        return "foa-iv" if array.ambisonic else self.basic_microphone_feature

    def basic(self, labels: Labels) -> Labels:
        """Without elevation and names."""
        return Labels(labels.values[..., : self.basic_fields])

    def stored_events(self, section: Events) -> dict[str, Any]:
        """What a store's catalog records of the classes, if the task has any."""
        return {"events": section.model_dump()} if self.has_classes else {}


CORPUS_TASKS = {
    "speaker": CorpusTask(
        row="view",
        fields=talker.FIELDS,
        basic_fields=talker.BASIC_FIELDS,
        read_labels=talker_files.recording_labels,
        microphone_features=tuple(PAPER_FEATURES),
        basic_microphone_feature="gcc-ref",
        has_talkers=True,
    ),
    "seld": CorpusTask(
        row="track",
        fields=events.FIELDS,
        basic_fields=len(events.FIELDS),
        read_labels=lambda *source: Labels(events.recording_tracks(*source)),
        microphone_features=("mic-gcc", "mic-salsa"),
        basic_microphone_feature="mic-gcc",
        has_classes=True,
    ),
}


def task_of(corpus: Corpus) -> CorpusTask:
    return CORPUS_TASKS[corpus.manifest.task]


def labels_of(corpus: Corpus, recording: Recording) -> Floats | None:
    """(label frame, row, field) from the recording's label file; None if it has none."""
    labels = named_labels_of(corpus, recording)
    return labels.values if labels else None


def named_labels_of(corpus: Corpus, recording: Recording) -> Labels | None:
    if recording.labels is None:
        return None
    frames = corpus.settings.label_frames(corpus.audio[recording.id].samples)
    return task_of(corpus).read_labels(corpus.path, corpus.manifest, recording, frames)
