"""Weights and features that follow from a seed, in place of files too large to keep.

RandomState is used since NumPy promises that its stream never changes.
"""

import zlib

import numpy as np
import torch


def weights_for(network):
    """Each depends only on its name and shape."""
    weights = {}
    for name, tensor in network.state_dict().items():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tensor.shape)
        if tensor.ndim > 1:
            values *= (1.5 / tensor[0].numel()) ** 0.5
        elif name.endswith(("weight", "running_var")):
            values = 1 + 0.1 * values
        else:
            values = 0.1 * values
        weights[name] = torch.tensor(values).to(tensor.dtype)
    return weights


def features_for(shape):
    """One clip of 12 label frames."""
    size = (1, shape.channels, 12 * shape.settings.frames_per_label, shape.width)
    return torch.tensor(np.random.RandomState(0).standard_normal(size)).float()
