"""The models that `--model` names, and the device that they run on."""

import torch

from asdl.features import plugins
from asdl.features.errors import AsdlError
from asdl.models.network import Model
from asdl.models.paper import PAPER
from asdl.models.small import SMALL
from asdl.models.srp import SRP
from asdl.pipeline.workers import allocated_cores

MODELS = {"paper": PAPER, "small": SMALL, "srp": SRP}
_GROUP = "asdl.models"


def model_name(name: str | None, device: torch.device) -> str:
    chosen = plugins.spelling(name or ("paper" if device.type == "cuda" else "small"))
    find_model(chosen)
    return chosen


def find_model(name: str) -> Model:
    if name in MODELS:
        return MODELS[name]
    if name not in plugins.offered(_GROUP):
        known = ", ".join([*MODELS, *plugins.offered(_GROUP)])
        raise AsdlError(f"There is no model {name!r}. Choose from {known}, or install its package.")
    return plugins.load(_GROUP, name, Model)


def find_device(name: str | None) -> torch.device:
    """CUDA if there is any, unless told otherwise. Also keeps torch to the allocated cores."""
    torch.set_num_threads(min(torch.get_num_threads(), allocated_cores()))
    try:
        device = torch.device((name or ("cuda" if torch.cuda.is_available() else "cpu")).lower())
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):
        raise AsdlError(f"torch cannot use the device {name!r} here. Try --device cpu.") from None
    return device
