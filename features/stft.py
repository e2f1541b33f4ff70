"""The short-time Fourier transform that every plane shares."""

from collections.abc import Callable

import numpy as np

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.fft import LEAST_FFT, LOW_SHARE, hann_tables, transform_frames, work_for
from asdl.features.kernels.simd import LANES, aligned_empty
from asdl.features.settings import Settings

Spectra = Floats  # (tile, channel, bin, real or imaginary, lane): frame LANES * tile + lane
SPECTRA = "f4[:, :, :, :, ::1]"
Read = Callable[[int, int], Floats]  # samples start:stop of a recording, (channels, samples)


def excerpt(
    read: Read, samples: int, settings: Settings, first: int, stop: int
) -> tuple[Floats, Ints]:
    """The audio under frames first:stop, and where each frame starts in it.

    The recording is reflected by half a window at each end, with zeros beyond. Each channel is
    contiguous, but may be a view of what was read.
    """
    starts = settings.transform.centres(first, stop) - settings.transform.n_fft // 2
    begin, end = int(starts[0]), int(starts[-1]) + settings.transform.n_fft
    if begin >= 0 and end <= samples:
        audio = np.asarray(read(begin, end), np.float32)
        return audio if audio[0].flags.contiguous else np.ascontiguousarray(audio), starts - begin
    head, tail = np.arange(begin, min(end, 0)), np.arange(max(begin, samples), end)
    inside = range(max(begin, 0), min(end, samples))
    outside, period = np.concatenate([head, tail]), max(2 * (samples - 1), 1)
    mirrored = np.minimum(outside % period, -outside % period)
    needed = [int(mirrored.min()), int(mirrored.max()), *inside[:1], *inside[-1:]]
    low, half = min(needed), settings.transform.window // 2
    recorded = read(low, max(needed) + 1)
    ends = np.take(recorded, mirrored - low, axis=1)
    ends[:, (outside < -half) | (outside >= samples + half)] = 0
    middle = recorded[:, inside.start - low :][:, : len(inside)]
    audio = np.empty((len(recorded), end - begin), np.float32)
    np.concatenate([ends[:, : len(head)], middle, ends[:, len(head) :]], axis=1, out=audio)
    return audio, starts - begin


class Stft:
    """Transforms up to `frames` frames of some channels at a time, into memory that it reuses.

    Given `top_bin`, it may leave out the bins above that.
    """

    def __init__(
        self, settings: Settings, channels: list[int], frames: int, top_bin: int | None = None
    ) -> None:
        n_fft = settings.transform.n_fft
        self._channels = np.array(channels, np.int64)
        self._tables = hann_tables(settings.transform.window, n_fft)
        self._only_low = top_bin is not None and top_bin < LOW_SHARE * n_fft
        self._work = work_for(self._tables)
        self._padding = max(LEAST_FFT // n_fft, 1)
        bins = self._padding * n_fft // 2 + 1
        self._out = aligned_empty(frames // LANES, settings.array.channels, bins, 2, LANES)

    def __call__(self, audio: Floats, starts: Ints, known: int = 0) -> Spectra:
        """Spectra of an `excerpt`'s frames, which are whole tiles.

        The first `known` are copied from the end of the last call's, which must have been full.
        """
        if audio.strides[1] != audio.itemsize:
            raise ValueError("each channel of the audio must be contiguous")
        spectra, tiles = self._out[: len(starts) // LANES], known // LANES
        for tile in range(tiles):
            spectra[tile] = self._out[tile - tiles]
        plan = *self._tables, self._only_low, self._work
        transform_frames(audio, starts[known:], self._channels, *plan, spectra[tiles:])
        return np.ascontiguousarray(spectra[:, :, :: self._padding])
