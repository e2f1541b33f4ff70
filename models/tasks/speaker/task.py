"""Talkers: whether anyone speaks, and where in each view."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from asdl.features.arrays import Doubles, Floats, Ints
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.speaker import files, metrics
from asdl.models.tasks.task import Predicted, Task, Tolerance
from asdl.pipeline.corpus.labels import talker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMOOTHING_S = 0.15  # the deviation of a Gaussian window, as SRP-PHAT has


class SpeakerTask(Task):
    name = "speaker"
    clip_seconds = 2
    best_features = ("gcc-ref", "salsa-lite", "salsa-ipd", "gcc", "bf15", "bf7", "bf3", "magphase")
    usual_model, usual_model_on_cuda = "small", "paper"
    picture = "map"
    score_files = staticmethod(files.score_file)

    @property
    def _image(self) -> metrics.Image:
        return metrics.Image(self.labelling.field_of_view_deg, self.labelling.views.width)

    def _outcome(self, recording: Predicted) -> metrics.Outcome:
        targets = talker.with_elevations(self.targets(recording.labels), recording.labels)
        return metrics.Outcome.of(recording.outputs, targets, self._image)

    def targets(self, labels: Floats) -> Doubles:
        """(frame, view, any talker, [position, active])"""
        return talker.targets(labels, self.labelling.views, self.labelling.field_of_view_deg)

    def smoothed(self, outputs: Floats) -> Floats:
        """Each position becomes the mean of those round it in time, weighted by confidence."""
        position, confidence = outputs[..., 0], outputs[..., 1]
        frames = np.arange(len(outputs)) / (_SMOOTHING_S * float(self.settings.fps))
        window = np.exp(-0.5 * (frames[:, None] - frames) ** 2)
        weights = confidence + 1e-6
        if self.labelling.surround:
            position = (
                np.angle(window @ (weights * np.exp(2j * np.pi * position))) / (2 * np.pi) % 1
            )
        else:
            position = window @ (weights * position) / (window @ weights)
        return np.stack([position, confidence], axis=-1).astype(np.float32)

    def tolerance_deg(self, tolerance: Tolerance) -> float:
        return self._image.tolerance_deg(tolerance)

    def score(self, recordings: Sequence[Predicted], tolerance: Tolerance = None) -> Scores:
        outcomes = [self._outcome(recording) for recording in recordings]
        return metrics.score_outcomes(outcomes, self.tolerance_deg(tolerance), self._image)

    def counts(self, recording: Predicted, tolerance: Tolerance) -> Ints:
        """(threshold, [true positives, positives, active frames])"""
        return self._outcome(recording).counts(self.tolerance_deg(tolerance))

    def plot(self, recordings: Sequence[Predicted], title: str, tolerance: Tolerance) -> "Figure":
        from asdl.models.tasks.speaker import plots

        outcomes = [self._outcome(recording) for recording in recordings]
        return plots.positions(outcomes, self.tolerance_deg(tolerance), title)
