"""A recording as estimators read it: as spectra, or as clips of a feature set's planes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.engine import Engine
from asdl.features.grid_steering import FRAMES_A_STEP
from asdl.features.planes import Plane
from asdl.features.spectra import AudioSpectra
from asdl.features.stft import Read
from asdl.models.locating.setup import Setup
from asdl.models.locating.timing import frame_rate, steps_of
from asdl.models.locating.windows import overlapping

STEPS_AT_ONCE = 160
PlaneReader = Callable[[int, int], Floats]  # (channel, time, bin), of label frames first:stop


@dataclass(frozen=True)
class Spectra:
    """Some whole steps of a recording's frames, at `timing.frame_rate`."""

    values: Floats  # (frame, mic of the subset, real or imaginary, bin)
    frequencies_hz: Doubles
    total_frames: int | None = None  # the recording's label frames, if these spectra are its last


@dataclass(frozen=True)
class Sound(ABC):
    setup: Setup
    samples: int

    @property
    def frames(self) -> int:
        """Of labels."""
        return self.setup.settings.label_frames(self.samples)

    @abstractmethod
    def spectra(self) -> Iterator[Spectra]: ...

    @abstractmethod
    def plane_reader(self, planes: Sequence[Plane], pool: int) -> PlaneReader:
        """Each frame that it gives is the mean of `pool` frames of the STFT."""

    def clips(
        self, planes: Sequence[Plane], length: int, pool: int
    ) -> Iterator[tuple[Floats, slice]]:
        """Clips that overlap, each with the label frames that are more central in no other.

        They are `length` label frames long, unless the recording is shorter. Frames are read once.
        """
        read, each = self.plane_reader(planes, pool), self.setup.settings.frames_per_label // pool
        held, done = np.empty((len(planes), 0, self.setup.settings.width), np.float32), 0
        for first, kept in overlapping(self.frames, length):
            stop = min(first + length, self.frames)
            held, done = np.concatenate([held, read(done, stop)], axis=1)[:, -length * each :], stop
            yield held, kept


class SpectraFeed:
    """Cuts audio that comes in blocks of any size into spectra of one length.

    So nothing that follows depends on the blocks.
    """

    def __init__(self, setup: Setup, steps: int) -> None:
        self._settings, self._count = setup.settings, steps * FRAMES_A_STEP
        rates = setup.settings.transform.sample_rate, frame_rate(setup.settings.fps)
        self._stft = AudioSpectra(setup.settings.array, setup.subset, *rates)
        self._pieces: list[Floats] = []

    def push(self, block: Floats) -> Iterator[Spectra]:
        """The audio is transformed at once, while it is in cache."""
        self._stft.add(block)
        while count := min(self._stft.ready, self._count - sum(map(len, self._pieces))):
            self._pieces.append(self._stft.take(count))
            if sum(map(len, self._pieces)) == self._count:
                yield self._given(None)

    def close(self) -> Spectra:
        frames = self._settings.label_frames(self._stft.samples)
        left = steps_of(frames, self._settings.fps) * FRAMES_A_STEP - self._stft.frames
        if left > 0 or not self._pieces:
            self._pieces.append(self._stft.take(max(left, FRAMES_A_STEP)))
        return self._given(frames)

    def _given(self, total_frames: int | None) -> Spectra:
        values, self._pieces = np.concatenate(self._pieces), []
        return Spectra(values, self._stft.frequencies_hz, total_frames)


@dataclass(frozen=True)
class AudioSound(Sound):
    read: Read  # every channel of the array
    listener: Callable[[Spectra], None] | None = None  # hears the spectra as they are given

    def spectra(self) -> Iterator[Spectra]:
        for spectra in self._spectra():
            if self.listener:
                self.listener(spectra)
            yield spectra

    def _spectra(self) -> Iterator[Spectra]:
        feed = SpectraFeed(self.setup, STEPS_AT_ONCE)
        block = self.setup.settings.transform.sample_rate
        for start in range(0, self.samples, block):
            yield from feed.push(self.read(start, min(start + block, self.samples)))
        yield feed.close()

    def plane_reader(self, planes: Sequence[Plane], pool: int) -> PlaneReader:
        """With extraction's own kernels."""
        engine, each = Engine(self.setup.settings, planes), self.setup.settings.frames_per_label

        def read(first: int, stop: int) -> Floats:
            values = engine.compute(self.read, self.samples, first * each, stop * each)
            return np.asarray(values.reshape(len(planes), -1, pool, values.shape[2]).mean(axis=2))

        return read
