"""Find a talker in audio that is in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.samples import Samples
from asdl.models.inference import clipwise
from asdl.models.networks.registry import find_device
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.run import Run
from asdl.models.tasks.speaker.task import SpeakerTask


@dataclass(frozen=True)
class Found:
    """A talker, frame by frame. Each attribute has the shape (frames,).

    Attributes
    ----------
    time : numpy.ndarray
        Where each frame starts, in seconds.
    azimuth : numpy.ndarray
        In degrees from -180 to 180: 0 is along x, and positive is to the left.
    confidence : numpy.ndarray
        That someone speaks, from 0 to 1. Take 0.5 or more for speech.
    """

    time: Doubles
    azimuth: Doubles
    confidence: Doubles


class Locator:
    """Call it with audio, to find when someone speaks and from where."""

    def __init__(self, checkpoint: Checkpoint, device: str | None = None) -> None:
        self._checkpoint, self._network = checkpoint, checkpoint.network(find_device(device))

    @classmethod
    def from_run(cls, run: str | os.PathLike[str], *, device: str | None = None) -> Self:
        """Use a network that you trained.

        Parameters
        ----------
        run : path
            A folder that `train` made. Audio must be from that array, at that sample rate.
        device : str, optional
            By default CUDA if there is any.

        Examples
        --------
        >>> import soundfile
        >>> audio, _ = soundfile.read("take1.wav")
        >>> found = Locator.from_run("runs/mine")(audio.T)
        >>> found.azimuth.shape
        (75,)
        """
        checkpoint = Run.open(Path(run)).trained()
        SpeakerTask.require(checkpoint.labelling, Path(run), "A Locator")
        return cls(checkpoint, device)

    def __call__(self, audio: ArrayLike) -> Found:
        """Locate the talker in a whole recording.

        Parameters
        ----------
        audio : array_like, shape (channels, samples)
            Floats, with a channel for each microphone of the array.

        Returns
        -------
        Found
        """
        checkpoint, labelling = self._checkpoint, self._checkpoint.labelling
        samples = Samples(audio, checkpoint.settings.array.channels)
        pieces = clipwise.from_audio(self._network, checkpoint, samples.read, samples.count)
        position, confidence = np.concatenate(list(pieces))[:, 0].T.astype(float)
        view_deg, axis_deg = labelling.field_of_view_deg, labelling.views.axes_deg[0]
        time = np.arange(len(position)) / float(checkpoint.settings.fps)
        return Found(time, geometry.azimuth_of(position, view_deg, axis_deg), confidence)
