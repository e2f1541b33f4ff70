"""A long recording that is mixed on disk, so that memory holds only a piece of it."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from asdl.features.arrays import Floats

_BLOCK = 1 << 17  # samples


class Spool:
    """It starts silent. Sounds are (channel, sample)."""

    def __init__(self, file: IO[bytes], channels: int, samples: int) -> None:
        self._file, self._channels, self._samples = file, channels, samples
        self._sample_bytes = channels * np.dtype(np.float32).itemsize
        file.truncate(samples * self._sample_bytes)

    def add(self, sound: Floats, start: int) -> None:
        """From a sample on, as far as the recording lasts."""
        mixed = self._read(start, sound.shape[1])
        mixed += sound.T[: len(mixed)]
        self._file.seek(start * self._sample_bytes)
        self._file.write(mixed.data)

    def blocks(self) -> Iterator[Floats]:
        for start in range(0, self._samples, _BLOCK):
            yield self._read(start, _BLOCK).T

    def _read(self, start: int, count: int) -> Floats:
        self._file.seek(start * self._sample_bytes)
        content = bytearray(self._file.read(count * self._sample_bytes))
        return np.frombuffer(content, np.float32).reshape(-1, self._channels)
