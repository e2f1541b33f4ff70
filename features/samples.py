"""Audio that a caller holds in memory."""

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError

_ACN_FROM_FUMA, _SN3D_GAINS = [0, 2, 3, 1], np.array([[2**0.5], [1], [1], [1]], np.float32)


def ambix_from_fuma(samples: Floats) -> Floats:
    """From the channels W X Y Z with W 3 dB down, to W Y Z X with SN3D gains."""
    return samples[_ACN_FROM_FUMA] * _SN3D_GAINS


class Samples:
    """Checks the array's form at once, and its values as they are read."""

    def __init__(
        self, audio: ArrayLike, channels: int, earlier: int = 0, *, is_fuma: bool = False
    ) -> None:
        """`earlier` counts the samples of a stream that came before these."""
        self._earlier, self._is_fuma = earlier, is_fuma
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
        return ambix_from_fuma(piece) if self._is_fuma else piece
