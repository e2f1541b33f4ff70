"""The parts of a store that follow from its recipe alone: the array, beam weights, plain groups."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from asdl.features.bodies.measured import Measurements
from asdl.features.sets import beams
from asdl.pipeline.store import nodes
from asdl.pipeline.store.measurements import measurement_files
from asdl.pipeline.store.records import Recipe, Request


def constant_files(root: Path, recipe: Recipe, requests: Iterable[Request]) -> nodes.Files:
    settings, files = recipe.settings, {}
    if settings.array.is_placed:
        files = nodes.small_array(
            root / "mics", settings.array.positions, ("mic", "axis"), {"unit": "m"}
        )
    if isinstance(settings.array.body, Measurements):
        files |= measurement_files(root, settings.array.body)
    for name in ("recordings", "requests", "beams"):
        files |= nodes.group(root / name)
    banks = {demand.planes for request in requests for demand in request.demands}
    for subset, looks in {look for planes in banks for look in beams.looks(planes)}:
        about = {"channels": [mic + 1 for mic in subset], "azimuths_deg": looks}
        folder = root / "beams" / f"{len(subset)}mics-{nodes.digest(about)[:8]}"
        weights = beams.weights(settings, subset, looks)
        files |= nodes.group(folder)
        # xarray holds a dimension to the size that it has in the root, where `mic` is all of them.
        mic = "mic" if subset == tuple(range(settings.array.channels)) else "subset_mic"
        files |= nodes.small_array(folder / "weights", weights, ("beam", "bin", mic), about)
    return files


def check_constant(path: Path, expected: bytes) -> None:
    """Beam weights come from a linear solver, whose rounding varies with machine and release."""
    if path.parent.name != "weights" or path.name == nodes.DOCUMENT:
        if b"subset_mic" not in nodes.read_file(path):
            expected = expected.replace(b'"subset_mic"', b'"mic"')  # as up to 0.2.0
        nodes.check_file(path, expected)
        return
    content = nodes.without_crc(nodes.read_file(path), path)
    wanted = np.frombuffer(nodes.without_crc(expected, path), np.complex64)
    if len(content) != wanted.nbytes or not np.allclose(
        np.frombuffer(content, np.complex64), wanted, atol=1e-6
    ):
        raise nodes.damaged(path, "has been altered")
