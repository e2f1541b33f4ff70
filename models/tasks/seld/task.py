"""Several sounds at once, each with a class and a direction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Plane
from asdl.features.symmetry import Symmetry, symmetries
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.seld import files, metrics
from asdl.models.tasks.task import Predicted, Task, Tolerance
from asdl.pipeline.corpus.labels import events

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SeldTask(Task):
    name = "seld"
    clip_seconds = 5
    best_features = ("foa-iv", "mic-gcc", "mic-salsa")
    usual_model = usual_model_on_cuda = "coloc"
    picture = "tracks"
    score_files = staticmethod(files.score_folder)

    def listed(self, tracks: Floats | None) -> Doubles:
        """Stacked tracks as a list of events, with a row for each frame of each."""
        if tracks is None:
            return np.empty((0, 6))
        return events.unstacked(tracks, self.labelling.events.classes)

    def symmetries(self, planes: Sequence[Plane]) -> list[Symmetry]:
        return symmetries(self.settings, planes)

    def transformed(self, targets: Floats, symmetry: Symmetry) -> Floats:
        moved = targets.copy()
        moved[..., :3] = targets[..., :3] @ symmetry.matrix.T
        return moved

    def targets(self, labels: Floats) -> Doubles:
        """(frame, track, [x, y, z, class]), up to the overlap limit."""
        return labels[:, : self.labelling.events.overlap, : events.ROW].astype(float)

    def tolerance_deg(self, tolerance: Tolerance) -> float:
        if tolerance:
            raise AsdlError(f"--tolerance is {tolerance}, but seld is scored at 20°. Leave it out.")
        return metrics.LIMIT_DEG

    def score(self, recordings: Sequence[Predicted], tolerance: Tolerance = None) -> Scores:
        self.tolerance_deg(tolerance)
        outcomes = [
            metrics.Outcome(self.listed(recording.labels), self.listed(recording.outputs))
            for recording in recordings
        ]
        return metrics.score(outcomes, self.labelling.events.classes)

    def plot(self, recordings: Sequence[Predicted], title: str, tolerance: Tolerance) -> "Figure":
        from asdl.models.tasks.seld import plots

        first = recordings[0]
        return plots.tracks(self.listed(first.labels), self.listed(first.outputs), (0, 30), title)
