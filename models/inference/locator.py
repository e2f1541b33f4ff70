"""Find a talker in audio that is in memory."""

import os
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike

from asdl.features.errors import AsdlError, check_range
from asdl.features.mic_array import SPEED_OF_SOUND
from asdl.features.samples import Samples
from asdl.models.inference.predictor import FPS, Predictor
from asdl.models.locating.faults import Source
from asdl.models.locating.recording import locate
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.stream import Stream
from asdl.models.locating.tracks import Found
from asdl.pipeline.corpus.named_arrays import ArrayName, array_of, device_of
from asdl.pipeline.messages import log

_SOURCE = Path("The audio")  # in messages


class Locator:
    """Call it with audio, to find when someone speaks and from where. It needs no training.

    Parameters
    ----------
    mics : array_like, shape (channels, 3), optional
        Coordinates in metres: x forward, y left, z up.
    sample_rate : int
        In Hz.
    array : str or path, optional
        In place of `mics`: a name from `asdl.pipeline.list_arrays`, such as "respeaker-usb",
        "stereo:14cm" or "ambix"; or a SOFA file of the array's measured responses.
    body : {"sphere"}, optional
        The microphones are in the surface of a rigid sphere.
    overhead : bool
        A flat array hangs above the talkers.
    talkers : int, optional
        Find up to this many at once, and number them. By default one, with a row for each frame.
    model : {"steered", "srp", "music"}
        The shipped network, SRP-PHAT, or noise-whitened MUSIC.
    fps : float
        Frames a second.
    speed_of_sound : float
        In metres a second.
    device : str
        It has no effect: these models are so small that they run on the CPU.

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
        mics: ArrayLike | None = None,
        sample_rate: int | None = None,
        *,
        array: str | os.PathLike[str] | None = None,
        body: str | None = None,
        overhead: bool = False,
        talkers: int | None = None,
        model: str = "steered",
        fps: float = FPS,
        speed_of_sound: float = SPEED_OF_SOUND,
        device: str = "cpu",
    ) -> None:
        layout = array_of(mics, array, body, overhead, speed_of_sound)
        if sample_rate is None:
            raise AsdlError("A Locator needs the audio's sample_rate. Give it in Hz.")
        check_range("sample_rate", sample_rate, 8000, 384_000)
        check_range("fps", fps, 1, 1000)
        predictor = Predictor.named(None, model, device)
        self._use(predictor, predictor.for_audio(layout, sample_rate, _SOURCE, fps), talkers, array)

    def _use(
        self, predictor: Predictor, setup: Setup, talkers: int | None, name: ArrayName | None
    ) -> None:
        predictor.check_talkers(talkers, "A Locator")
        self._estimator, self._setup, self._talkers = predictor.estimator, setup, talkers
        self._device = device_of(name)
        self._source = Source(None, range(1, setup.settings.array.channels + 1))

    @classmethod
    def from_run(
        cls,
        run: str | os.PathLike[str],
        *,
        mics: ArrayLike | None = None,
        sample_rate: int | None = None,
        array: str | os.PathLike[str] | None = None,
        body: str | None = None,
        overhead: bool = False,
        talkers: int | None = None,
        device: str | None = None,
    ) -> Self:
        """Use a network that you trained.

        Parameters
        ----------
        run : path
            A folder that `train` made.
        mics : array_like, shape (channels, 3), optional
        sample_rate : int, optional
            Another array or rate than the run's, if its model is "steered", "srp" or "music".
        array, body, overhead : optional
            As for the constructor, to describe another array.
        talkers : int, optional
            As for the constructor. More than 1 needs a run of "steered".
        device : str, optional
            For a CRNN. By default CUDA if there is any.

        Examples
        --------
        >>> import soundfile
        >>> audio, _ = soundfile.read("take1.wav")
        >>> found = Locator.from_run("runs/mine")(audio.T)
        >>> found.azimuth.shape
        (75,)
        """
        is_own = mics is None and not (array or body or overhead)
        layout = None if is_own else array_of(mics, array, body, overhead)
        predictor, locator = Predictor.named(run, None, device), cls.__new__(cls)
        locator._use(predictor, predictor.for_audio(layout, sample_rate, _SOURCE), talkers, array)
        return locator

    def __call__(self, audio: ArrayLike) -> Found:
        """Locate the talkers in a whole recording.

        Parameters
        ----------
        audio : array_like, shape (channels, samples)
            Floats, with a channel for each microphone of the array; or a device's full recording.

        Returns
        -------
        Found
        """
        array = self._setup.settings.array
        if self._device:
            audio = self._device.microphones(audio)
        samples = Samples(audio, array.channels, is_fuma=array.fuma)
        sound = AudioSound(self._setup, samples.count, samples.read)
        located = locate(self._estimator, sound, self._source, self._talkers)
        for message in located.health.messages:
            log.warning(message)
        return located.found

    def stream(self) -> Stream:
        """Start on live audio. Each stream has its own clock and its own talkers.

        Returns
        -------
        Stream
        """
        return Stream(self._estimator, self._setup, self._source, self._talkers, self._device)
