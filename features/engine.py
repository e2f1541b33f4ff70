"""Run one STFT, and the kernels of any list of planes on it."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.simd import LANES, aligned_empty
from asdl.features.planes import Fill, Plane
from asdl.features.registry import find_kind
from asdl.features.settings import Settings
from asdl.features.stft import Read, Stft, excerpt

BATCH = 32  # frames at a time: 1 MB of spectra for 16 microphones, which stays in cache
_STEP = 160  # frames whose audio is read at a time, from this many channels or more:
_STEP_CHANNELS = 16
_FEW_MICS = 4


def whole_tiles(frames: int) -> int:
    return frames + -frames % LANES


def margin_of(planes: Iterable[Plane]) -> int:
    """The frames that these planes need on each side of their own, in whole tiles."""
    return whole_tiles(max(find_kind(kind).context for kind in {plane.kind for plane in planes}))


def batch_for(planes: Sequence[Plane]) -> int:
    """Longer with margins, which each batch needs too; and with few microphones, for which short
    batches would spend their time in Python.
    """
    has_few_mics = len({mic for plane in planes for mic in plane.mics}) <= _FEW_MICS
    return _STEP if has_few_mics or margin_of(planes) else BATCH


class Engine:
    """Holds scratch memory, so each thread needs its own.

    Attributes
    ----------
    margin : int
        The frames of context that `fill` needs on each side.
    batch : int
        The frames that it computes at a time.
    """

    def __init__(self, settings: Settings, planes: Sequence[Plane]) -> None:
        self._settings, self._count = settings, len(planes)
        self.margin, self.batch = margin_of(planes), batch_for(planes)
        mics = sorted({mic for plane in planes for mic in plane.mics})
        self._step = _STEP * max(_STEP_CHANNELS // settings.array.channels, 1)
        is_linear = all(find_kind(name).linear for name in {plane.kind for plane in planes})
        top_bin = int(settings.linear_bins[-1]) if is_linear else None
        self._stft = Stft(settings, mics, self.batch + 2 * self.margin, top_bin)
        self._fills: list[tuple[slice, slice, Fill]] = []
        done = 0
        for name, group in groupby(planes, lambda plane: plane.kind):
            run, kind = list(group), find_kind(name)
            unused = (self.margin - whole_tiles(kind.context)) // LANES
            rows, tiles = slice(done, done + len(run)), slice(unused, -unused or None)
            self._fills.append((rows, tiles, kind.prepare(run, settings)))
            done += len(run)

    def fill(self, audio: Floats, starts: Ints, out: Floats, *, follows: bool = False) -> None:
        """Write the frames of an `stft.excerpt`, less the margins, to out (plane, frame, bin).

        The frames are whole tiles. If they follow on from the last call's whole batches, `follows`
        saves transforming the margins again.
        """
        for first in range(0, len(starts) - 2 * self.margin, self.batch):
            known = 2 * self.margin if first or follows else 0
            spectra = self._stft(audio, starts[first : first + self.batch + 2 * self.margin], known)
            for rows, tiles, fill in self._fills:
                fill(spectra[tiles], out[rows, first : first + self.batch])

    def compute(self, read: Read, samples: int, first: int, stop: int) -> Floats:
        """Frames first:stop of a recording, as (plane, frame, bin)."""
        out = aligned_empty(self._count, whole_tiles(stop - first), self._settings.width)
        # Audio at either end of the recording is copied to reflect it, so those steps are short.
        frames = out.shape[1]
        last = max(frames - 2 * LANES - self.margin, 0) // self.batch * self.batch
        for done, end in pairwise(sorted({0, *range(self.batch, last, self._step), last, frames})):
            part, at = out[:, done:end], first + done
            span = at - self.margin, at + part.shape[1] + self.margin
            self.fill(*excerpt(read, samples, self._settings, *span), part, follows=done > 0)
        return out[:, : stop - first]
