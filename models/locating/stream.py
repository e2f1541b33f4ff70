"""Find talkers in audio as it comes."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.errors import AsdlError
from asdl.features.grid_steering import FRAMES_A_STEP
from asdl.features.monitor.condition import Condition
from asdl.features.monitor.onsets import FRAMES
from asdl.features.samples import Samples
from asdl.models.locating.estimator import Estimator
from asdl.models.locating.faults import Announcer, Source
from asdl.models.locating.health import Watch
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import Spectra, SpectraFeed
from asdl.models.locating.tracks import Found, joined, rows_of
from asdl.pipeline.corpus.devices import Device


class Stream:
    """From `Locator.stream`. Its output does not depend on the size of the blocks.

    A frame is given at most 0.21 s after the audio at its start. Memory does not grow.

    Attributes
    ----------
    seconds : float
        The time up to which frames have been given.

    Examples
    --------
    >>> from asdl.models import Locator
    >>> stream = Locator(mics=[[0, -0.1, 0], [0, 0.1, 0]], sample_rate=16000).stream()
    >>> hiss = np.random.default_rng(0).standard_normal((2, 16000))
    >>> len(stream.push(hiss)), len(stream.close())
    (21, 4)
    """

    def __init__(
        self,
        estimator: Estimator,
        setup: Setup,
        source: Source,
        talkers: int | None,
        device: Device | None = None,
    ) -> None:
        self._device = device
        self._channels, self._fps = setup.settings.array.channels, setup.fps
        self._is_fuma = setup.settings.array.fuma
        self._feed, self._watch = SpectraFeed(setup, FRAMES // FRAMES_A_STEP), Watch(setup)
        self._estimate = estimator.live(setup, talkers or 1)
        self._rows = rows_of(self._fps, talkers, live=True)
        self._announce, self._unknown_until_s = Announcer(source.of(self._watch.mics)), 0.0
        self._samples, self._frames, self._is_closed = 0, 0, False
        self._nothing, self._gains = self._rows.close(), (1,) * len(setup.subset)

    @property
    def seconds(self) -> float:
        return self._frames / self._fps

    def push(self, block: ArrayLike) -> Found:
        """Take more audio.

        Parameters
        ----------
        block : array_like, shape (channels, samples)
            Floats. It may be of any length.

        Returns
        -------
        Found
            The frames that this block completes, which may be none.
        """
        if self._is_closed:
            raise AsdlError("This stream is closed. Start another with Locator.stream().")
        if self._device:
            block = self._device.microphones(block)
        if np.shape(block) == (self._channels, 0):
            return self._nothing
        samples = Samples(block, self._channels, self._samples, is_fuma=self._is_fuma)
        audio = samples.read(0, samples.count)
        self._samples += samples.count
        pieces = list(map(self._found, self._feed.push(audio)))
        return joined(pieces) if pieces else self._nothing

    def close(self) -> Found:
        """End the audio, and give the remaining frames."""
        has_more, self._is_closed = self._samples and not self._is_closed, True
        if not has_more:
            return self._nothing
        return joined([self._found(self._feed.close()), self._rows.close()])

    def _found(self, spectra: Spectra) -> Found:
        condition = self._listen(spectra)
        frames = self._estimate(spectra)
        if condition.loses_elevation:
            frames = replace(frames, elevation_deg=None)
        times_s = (self._frames + np.arange(len(frames))) / self._fps
        self._frames += len(frames)
        return self._rows.push(frames, times_s < self._unknown_until_s)

    def _listen(self, spectra: Spectra) -> Condition:
        """Repair the spectra in place, and hold back the frames that may be wrong."""
        self._watch.hear(spectra)
        monitor = self._watch.monitor
        assert monitor
        condition, now_s = monitor.condition, monitor.steps * monitor.step_s
        is_newly_repaired = condition.faults and condition.gains != self._gains
        if is_newly_repaired or monitor.is_in_doubt or not condition.is_usable:
            self._unknown_until_s = now_s if spectra.total_frames is None else np.inf
        if condition.faults:
            self._announce(condition, now_s - monitor.step_s)
            self._watch.repair(spectra, condition)
        self._gains = condition.gains
        return condition
