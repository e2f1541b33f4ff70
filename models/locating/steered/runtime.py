"""The steered network's graphs, with weights put in, under ONNX Runtime."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.locating.estimator import Weights

FOLDER = Path(__file__).parent
WEIGHTS = FOLDER / "weights.npz"  # recipes/steered.py makes them
# Masks that are steered, and masks that weigh the bins' votes. Next is the bins' diffuse share, and
# the last two are a weight and such a share for elevation.
MAPS, VOTES = 3, 4
MEAN_CELLS = 3  # to each side of a peak in azimuth: those that give its place
FIRST = "first-"  # starts the names of the graphs for the first revision's weights
LAG_STEPS = {"live": 3, "offline": 25}  # how far each head looks ahead


def shipped_weights() -> dict[str, Floats]:
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        return dict(arrays)


class Graph:
    """It is loaded when it is first run, and holds no state of a recording."""

    def __init__(self, name: str, weights: Weights) -> None:
        prefix = "" if "live.presence.weight" in weights else FIRST
        self._content = (FOLDER / f"{prefix}{name}.onnx").read_bytes()
        named = {f"network.{name}": np.ascontiguousarray(array) for name, array in weights.items()}
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array)
            for name, array in named.items()
            if name.encode() in self._content
        }

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # steps this small gain nothing from more
        options.log_severity_level = 4
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        try:
            return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
            raise AsdlError(
                "The model steered has changed since this run. Install the earlier version, or "
                "train again with --overwrite."
            ) from None


class Runner:
    """Runs a graph on one recording's pieces in order, and keeps its layers' tails between them."""

    def __init__(self, graph: Graph, azimuths: int = 0) -> None:
        self._session = graph.session
        self._tails = {
            port.name: np.zeros(
                [azimuths if n == "azimuths" else n for n in port.shape], np.float32
            )
            for port in self._session.get_inputs()
            if port.name.startswith("tail")
        }

    def __call__(self, **inputs: Any) -> list[Floats]:
        outputs: list[Floats] = self._session.run(None, inputs | self._tails)
        self._tails = dict(zip(self._tails, outputs[-len(self._tails) :], strict=True))
        return outputs[: -len(self._tails)]
