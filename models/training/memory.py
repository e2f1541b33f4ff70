"""How many clips a device can train on at once."""

import torch

from asdl.models.network import Model, Shape

_USABLE_SHARE = 0.6


def device_bytes(device: torch.device) -> int:
    """All of its memory, not what is free, so that a resumed run divides its batches alike."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    from distributed.system import memory_limit  # it knows control groups, as batch jobs have

    return int(memory_limit())


def clips_at_once(model: Model, shape: Shape, frames: int, device: torch.device) -> int:
    """The whole batch if it fits. `frames` is the STFT frames of a clip."""
    if model.training_bytes is None:
        return model.batch_clips
    fitting = _USABLE_SHARE * device_bytes(device) / (frames * model.training_bytes(shape))
    return max(1, min(model.batch_clips, int(fitting)))
