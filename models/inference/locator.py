"""Find a talker in audio that is in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.errors import check_range
from asdl.features.grid import Grid
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.features.samples import Samples
from asdl.models.inference import outputs
from asdl.models.inference.choice import FPS, Choice
from asdl.models.inference.vetting import vet
from asdl.models.networks.registry import find_device
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.tasks.speaker.task import SpeakerTask

_SOURCE = Path("The audio")  # in messages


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
    """Call it with audio, to find when someone speaks and from where. It needs no training.

    Parameters
    ----------
    mics : array_like, shape (channels, 3)
        Coordinates in metres: x forward, y left, z up.
    sample_rate : int
        In Hz.
    model : {"steered", "srp"}
        The shipped network, or SRP-PHAT.
    fps : float
        Frames a second.
    speed_of_sound : float
        In metres a second.
    device : str
        Where torch runs. The network is so small that a GPU gains little.

    Examples
    --------
    >>> import soundfile
    >>> audio, rate = soundfile.read("take1.wav")
    >>> mics = [[0, -0.225, 0], [0, -0.05, 0.1], [0, 0.1, 0], [0, 0.225, 0]]
    >>> found = Locator(mics=mics, sample_rate=rate)(audio.T)
    >>> found.time[:3]
    array([0.  , 0.04, 0.08])
    """

    def __init__(
        self,
        mics: ArrayLike,
        sample_rate: int,
        *,
        model: str = "steered",
        fps: float = FPS,
        speed_of_sound: float = SPEED_OF_SOUND,
        device: str = "cpu",
    ) -> None:
        array = MicArray.at(mics, speed_of_sound)
        check_range("sample_rate", sample_rate, 8000, 384_000)
        check_range("fps", fps, 1, 1000)
        self._use(Choice.of(None, model).for_audio(array, sample_rate, _SOURCE, fps), device)

    def _use(self, checkpoint: Checkpoint, device: str | None) -> None:
        self._checkpoint, self._device = checkpoint, find_device(device)
        self._network = checkpoint.network(self._device)
        if checkpoint.model.any_array:  # refuse an array that gives no azimuth now, not later
            array = checkpoint.settings.array
            Grid.of(array.positions[list(checkpoint.subset)], array.speed_of_sound)

    @classmethod
    def from_run(
        cls,
        run: str | os.PathLike[str],
        *,
        mics: ArrayLike | None = None,
        sample_rate: int | None = None,
        device: str | None = None,
    ) -> Self:
        """Use a network that you trained.

        Parameters
        ----------
        run : path
            A folder that `train` made.
        mics : array_like, shape (channels, 3), optional
        sample_rate : int, optional
            Another array or rate than the run's, if its model is "steered" or "srp".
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
        array = None if mics is None else MicArray.at(mics)
        checkpoint = Choice.of(run, None).for_audio(array, sample_rate, _SOURCE)
        SpeakerTask.require(checkpoint.labelling, Path(run), "A Locator")
        locator = cls.__new__(cls)
        locator._use(checkpoint, device)
        return locator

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
        samples = Samples(audio, self._checkpoint.settings.array.channels)
        vetted = vet(self._checkpoint, samples.read, samples.count, _SOURCE, _channel_name)
        checkpoint, network = vetted.checkpoint, self._network
        if checkpoint is not self._checkpoint:
            network = checkpoint.network(self._device)
        labelling = checkpoint.labelling
        pieces = outputs.from_audio(network, checkpoint, samples.read, samples.count, vetted.trust)
        position, confidence = np.concatenate(list(pieces))[:, 0].T.astype(float)
        view_deg, axis_deg = labelling.field_of_view_deg, labelling.views.axes_deg[0]
        time = np.arange(len(position)) / float(checkpoint.settings.fps)
        return Found(time, geometry.azimuth_of(position, view_deg, axis_deg), confidence)


def _channel_name(channel: int) -> str:
    return f"Channel {channel + 1}"
