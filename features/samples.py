"""Audio that a caller holds in memory."""

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError


class Samples:
    """Checks the array's form at once, and its values as they are read."""

    def __init__(self, audio: ArrayLike, channels: int, earlier: int = 0) -> None:
        """`earlier` counts the samples of a stream that came before these."""
        self._earlier = earlier
        self._samples = np.atleast_2d(audio)
        self.count = self._samples.shape[-1]
        if self._samples.shape != (channels, self.count) or not self.count:
            raise AsdlError(
                f"audio has shape {self._samples.shape}. Give (channels, samples), with one "
                f"channel for each of the {channels} microphones; what soundfile reads needs "
                "transposing."
            )
        if self._samples.dtype.kind != "f":
            raise AsdlError(
                f"audio is of type {self._samples.dtype}. Give floats with a full scale of 1."
            )

    def read(self, start: int, stop: int) -> Floats:
        piece = np.asarray(self._samples[:, start:stop], np.float32)
        if not np.isfinite(piece).all():
            first = self._earlier + start + np.isfinite(piece).all(axis=0).argmin()
            raise AsdlError(f"audio has NaN or infinity at sample {first}. Remove it.")
        return piece
