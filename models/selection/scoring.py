"""Score any subset of a store's microphones with the real network, as `asdl eval` does."""

from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.planes import Subset
from asdl.features.registry import planes_of
from asdl.models.inference import outputs
from asdl.models.networks.steered.network import SteeredNetwork
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.tasks.registry import task_in
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.task import Predicted, Tolerance
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.selection import extract_command
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.stack import Stack


@dataclass(frozen=True)
class Recording:
    stack: Stack  # every microphone's power, and then every phase, in the channels' order
    labels: Floats
    azimuths_deg: Doubles  # (frame, talker); NaN where silent or unknown


class SubsetScorer:
    """On one split's labelled recordings at one SNR. The checkpoint is one for this store."""

    def __init__(
        self,
        network: SteeredNetwork,
        checkpoint: Checkpoint,
        store: Store,
        split: str,
        snr: str,
        tolerance: Tolerance,
    ) -> None:
        self.network, self.checkpoint, self._task = network, checkpoint, task_in(store)
        self.tolerance_deg, self._tolerance = self._task.tolerance_deg(tolerance), tolerance
        self.split, self._channels = split, store.settings.array.channels
        planes = planes_of(checkpoint.feature, tuple(range(self._channels)), store.settings)
        remedy = extract_command(checkpoint.feature, str(self._channels), snr)
        labelling = checkpoint.labelling
        self.recordings: list[Recording] = []
        for name in store.labelled(split):
            stack, labels = store.locate(name, planes, snr, remedy=remedy), store.labels(name)
            assert labels is not None
            each_deg = talker.azimuths_deg(labels, labelling.views, labelling.field_of_view_deg)
            self.recordings.append(Recording(stack, labels, each_deg.reshape(len(labels), -1)))

    @property
    def seconds(self) -> float:
        frames = sum(len(recording.labels) for recording in self.recordings)
        return float(frames / self.checkpoint.settings.fps)

    @property
    def has_talkers(self) -> bool:
        """Whether any label places a talker in a view, without which there is no F1."""
        targets = (self._task.targets(recording.labels) for recording in self.recordings)
        return any(((some[..., 1] == 1) & ~np.isnan(some[..., 0])).any() for some in targets)

    def __call__(self, subset: Subset) -> Scores:
        whole = self.checkpoint
        checkpoint = whole.on(whole.settings, whole.labelling, str(len(subset)), subset)
        planes = [*subset, *(self._channels + mic for mic in subset)]
        predicted = []
        for recording in self.recordings:
            pieces = outputs.of(self.network, checkpoint, recording.stack.only(planes))
            predicted.append(Predicted("", np.concatenate(list(pieces)), recording.labels))
        return self._task.score(predicted, self._tolerance)
