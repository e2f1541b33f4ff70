"""An array's measured responses, as a store keeps them. Its recipe has only their digest."""

from functools import cached_property
from pathlib import Path

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.bodies.measured import Measurements
from asdl.pipeline.store import nodes


def measurement_files(root: Path, measurements: Measurements) -> nodes.Files:
    folder, impulses = root / "body", measurements.impulses
    record = {"shape": impulses.shape, "sample_rate": measurements.sample_rate}
    return (
        nodes.group(folder, record)
        | nodes.small_array(folder / "sources", measurements.directions, ("direction", "axis"), {})
        | nodes.small_array(folder / "impulses", impulses, ("direction", "mic", "sample"), {})
    )


class StoredMeasurements(Measurements):
    """Read when first used, so that a recipe is known even while they are missing or damaged."""

    def __init__(self, root: Path, digest: str) -> None:
        self._folder, self.digest = root / "body", digest

    @cached_property
    def _whole(self) -> Measurements:
        record = nodes.read_record(self._folder)
        directions, impulses = self._values("sources/c.0.0"), self._values("impulses/c.0.0.0")
        if impulses.size == np.prod(record["shape"]) and directions.size == 3 * record["shape"][0]:
            shaped = directions.reshape(-1, 3), impulses.reshape(record["shape"])
            found = Measurements(*shaped, record["sample_rate"])
            if found.digest == self.digest:
                return found
        raise nodes.damaged(self._folder, "holds other responses than the store was made with")

    def _values(self, name: str) -> Floats:
        path = self._folder / name
        return np.frombuffer(bytearray(nodes.without_crc(nodes.read_file(path), path)), np.float32)

    @property
    def directions(self) -> Floats:
        return self._whole.directions

    @property
    def impulses(self) -> Floats:
        return self._whole.impulses

    @property
    def sample_rate(self) -> float:
        return self._whole.sample_rate
