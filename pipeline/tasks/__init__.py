"""What a corpus's task decides before there is any network: framing, features and label files.

`models/tasks` has the rest: targets, scores, prediction files and plots.
"""

from asdl.features.arrays import Floats
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.manifest import Recording
from asdl.pipeline.tasks.corpus_task import CorpusTask
from asdl.pipeline.tasks.seld import SeldCorpus
from asdl.pipeline.tasks.speaker import SpeakerCorpus

CORPUS_TASKS: dict[str, CorpusTask] = {"speaker": SpeakerCorpus(), "seld": SeldCorpus()}


def task_of(corpus: Corpus) -> CorpusTask:
    return CORPUS_TASKS[corpus.manifest.task]


def labels_of(corpus: Corpus, recording: Recording) -> Floats | None:
    """(label frame, row, field) from the recording's label file; None if it has none."""
    if recording.labels is None:
        return None
    frames = corpus.settings.label_frames(corpus.audio[recording.id].samples)
    return task_of(corpus).read_labels(corpus.path, corpus.manifest, recording, frames)
