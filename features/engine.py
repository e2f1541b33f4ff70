"""Run one STFT, and the kernels of any list of planes on it."""

from collections.abc import Sequence
from itertools import groupby

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.simd import LANES, aligned_zeros
from asdl.features.planes import Fill, Plane
from asdl.features.registry import find_kind
from asdl.features.settings import Settings
from asdl.features.stft import Read, Stft, excerpt

BATCH = 32  # frames at a time: 1 MB of spectra for 16 microphones, which stays in cache
_STEP = 160  # frames whose audio is copied at a time


def whole_tiles(frames: int) -> int:
    return frames + -frames % LANES


class Engine:
    """Holds scratch memory, so each thread needs its own."""

    def __init__(self, settings: Settings, planes: Sequence[Plane]) -> None:
        self._settings, self._count = settings, len(planes)
        self._stft = Stft(settings, sorted({mic for plane in planes for mic in plane.mics}), BATCH)
        self._fills: list[tuple[slice, Fill]] = []
        done = 0
        for kind, group in groupby(planes, lambda plane: plane.kind):
            run = list(group)
            self._fills.append(
                (slice(done, done + len(run)), find_kind(kind).prepare(run, settings))
            )
            done += len(run)

    def fill(self, audio: Floats, starts: Ints, out: Floats) -> None:
        """Write the frames of an `stft.excerpt`, in whole tiles, to out (plane, frame, bin)."""
        for first in range(0, len(starts), BATCH):
            spectra = self._stft(audio, starts[first : first + BATCH])
            for rows, fill in self._fills:
                fill(spectra, out[rows, first : first + BATCH])

    def compute(self, read: Read, samples: int, first: int, stop: int) -> Floats:
        """Frames first:stop of a recording, as (plane, frame, bin)."""
        out = aligned_zeros(self._count, whole_tiles(stop - first), self._settings.width)
        for done in range(0, stop - first, _STEP):
            part, at = out[:, done : done + _STEP], first + done
            self.fill(*excerpt(read, samples, self._settings, at, at + part.shape[1]), part)
        return out[:, : stop - first]
