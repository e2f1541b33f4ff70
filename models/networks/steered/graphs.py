"""Export the steered network as ONNX graphs, which run it without torch.

They hold no weights, so the shipped ones and any run's can be put in. After changing the network,
run `python -m asdl.models.networks.steered.graphs`.
"""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from asdl.features.cues import BINS, CUES
from asdl.features.grid_steering import FRAMES_A_STEP
from asdl.models.locating.steered.runtime import FIRST, FOLDER, LAG_STEPS, MAPS, VOTES
from asdl.models.networks.steered.layers import History
from asdl.models.networks.steered.network import Evidence, SteeredNetwork

_STEPS, _AZIMUTHS = 5, 37  # of the example, on which nothing depends
_OPSET = 18


class _Carried(History):
    """Each layer's context in time is the end of its last input, which the caller keeps.

    A layer that looks ahead answers late, so the steps of the next one's input may lie outside the
    recording. `inside` ends with the steps of this call, and is 0 for those.
    """

    def __init__(self, tails: Sequence[Tensor], inside: Tensor | None) -> None:
        self._tails, self._inside, self._late = list(tails), inside, 0
        self.next_tails: list[Tensor] = []

    def extended(self, x: Tensor, behind: int, ahead: int) -> Tensor:
        if self._inside is not None:
            x = x * self._inside[-self._late - x.shape[1] : -self._late or None, None, None]
        self._late += ahead
        tail = self._tails.pop(0) if self._tails else x.new_zeros(1, behind + ahead, *x.shape[2:])
        x = torch.cat([tail, x], dim=1)
        self.next_tails.append(x[:, -(behind + ahead) :])
        return x


class _Graph(nn.Module):
    """A function of the network, with its layers' tails as further inputs and outputs."""

    def __init__(self, network: SteeredNetwork, run: Callable[..., list[Tensor]], inputs: int):
        super().__init__()
        self.network, self._run, self._inputs = network, run, inputs

    def forward(self, *given: Tensor) -> list[Tensor]:
        return self._run(given[self._inputs :], *given[: self._inputs])


def _exported(
    network: SteeredNetwork,
    run: Callable[..., list[Tensor]],
    inputs: dict[str, Tensor],
    outputs: list[str],
) -> bytes:
    tails = run([], *inputs.values())[len(outputs) :]
    given = inputs | {f"tail{n}": tail for n, tail in enumerate(tails)}
    sizes = {_STEPS: "steps", _STEPS * FRAMES_A_STEP: "frames", _AZIMUTHS: "azimuths"}
    axes = {
        name: {n: sizes[size] for n, size in enumerate(value.shape) if size in sizes}
        for name, value in given.items()
    }
    torch.onnx.export(
        _Graph(network, run, len(inputs)),
        tuple(given.values()),
        file := io.BytesIO(),  # type: ignore[arg-type]
        input_names=list(given),
        output_names=[*outputs, *(f"next_tail{n}" for n in range(len(tails)))],
        dynamic_axes=axes | {name: {0: name} for name in given.keys() & {"inside", "bordered"}},
        opset_version=_OPSET,
        dynamo=False,
        do_constant_folding=False,
    )
    model = onnx.load_from_string(file.getvalue())
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, "weights")
        weight.ClearField("raw_data")
    return bytes(model.SerializeToString())


def export(folder: Path) -> None:
    _export(SteeredNetwork().eval(), folder, "")
    _export(SteeredNetwork(is_first=True).eval(), folder, FIRST)


def _export(network: SteeredNetwork, folder: Path, prefix: str) -> None:
    def masks(tails: Sequence[Tensor], cues: Tensor, layout: Tensor) -> list[Tensor]:
        history = _Carried(tails, None)
        return [*network.masker(cues, layout, history), *history.next_tails]

    frames = _STEPS * FRAMES_A_STEP
    inputs = {"cues": torch.rand(1, frames, BINS, CUES), "layout": torch.rand(BINS, 3)}
    graph = _exported(network, masks, inputs, ["masks", "summary"])
    (folder / f"{prefix}masks.onnx").write_bytes(graph)
    level, best, tally = (torch.rand(1, _STEPS, n, _AZIMUTHS) for n in (MAPS, MAPS, VOTES))
    evidence = Evidence(level, best, tally, masks([], *inputs.values())[1])
    for head, lag in LAG_STEPS.items():

        def decide(tails: Sequence[Tensor], *given: Tensor, head: str = head) -> list[Tensor]:
            *parts, bordered, inside = given
            history = _Carried(tails, inside)
            logits = network.decide(Evidence(*parts), bordered, history, head == "offline")[-1]
            outputs = [logits.azimuth[0].softmax(dim=1), logits.talkers[0].softmax(dim=1)]
            if logits.presence is not None:
                outputs.append(logits.presence[0].sigmoid())
            return [*outputs, *history.next_tails]

        inputs = evidence._asdict()
        inputs["bordered"] = torch.arange(-1, _AZIMUTHS + 1) % _AZIMUTHS
        inputs["inside"] = torch.ones(lag + _STEPS)
        names = ["azimuth", "count", "presence"] if network.live.presence else ["azimuth", "count"]
        (folder / f"{prefix}{head}.onnx").write_bytes(_exported(network, decide, inputs, names))


if __name__ == "__main__":
    export(FOLDER)
