"""The baseline that needs no training: SRP-PHAT, in the form of a network."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.models.network import Model, Network, Shape
from asdl.models.networks.srp_scan import SRP_FEATURES, Scanner, ScannerOfFormat1
from asdl.pipeline.corpus.labelling import Views


class Srp(Network):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self._scanner = shape, self._scanner_for(shape)
        self.place = nn.Parameter(torch.empty(0))  # tells callers the device

    def _scanner_for(self, shape: Shape) -> Scanner:
        return Scanner(shape.settings, shape.planes, shape.labelling.sector_deg)

    def _padded(self, clip: Floats) -> Floats:
        """A short recording is padded with 0 dB, which is loud. Mirror it instead."""
        heard = int(clip[0].any(axis=1).sum())
        return np.pad(clip[:, :heard], ((0, 0), (0, clip.shape[1] - heard), (0, 0)), "symmetric")

    def forward(self, features: Tensor) -> Tensor:
        view_deg, outputs = self.shape.labelling.field_of_view_deg, []
        for clip in features.cpu().numpy():
            _, azimuth_deg, confidence = self._scanner.scan(self._padded(clip))
            place = geometry.image_position(
                azimuth_deg[:, None], view_deg, self.shape.views.axes_deg
            )
            outputs.append(np.stack(np.broadcast_arrays(place, confidence[:, None]), axis=-1))
        return torch.from_numpy(np.array(outputs, np.float32))


class _SrpOfFormat1(Srp):
    def _scanner_for(self, shape: Shape) -> Scanner:
        ahead = replace(shape.labelling, views=Views())
        return ScannerOfFormat1(shape.settings, shape.planes, ahead.sector_deg)

    def _padded(self, clip: Floats) -> Floats:
        return clip


SRP = Model(build=Srp, epochs=0, rate=0.0, features=SRP_FEATURES, time_pool=16, any_array=True)
SRP_OF_FORMAT_1 = replace(SRP, build=_SrpOfFormat1)
