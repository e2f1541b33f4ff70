"""Run a network over a whole recording, a clip at a time, from a store or from audio."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from asdl.features.arrays import Floats
from asdl.features.engine import Engine
from asdl.features.stft import Read
from asdl.models.levels import remove_gain
from asdl.models.network import Network
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.windows import overlapping
from asdl.pipeline.store.stack import Stack

_BATCH = 8
Reader = Callable[[int, Floats], None]  # fills a clip's features, given its first label frame


def predict(
    network: Network,
    frames: int,
    shape: Sequence[int],
    length: int,
    read: Reader,
    finish: Callable[[Floats], Floats] | None = None,
) -> Iterator[Floats]:
    """Outputs for every label frame in turn, each from the clip in which it is most central.

    A clip is `length` label frames long, and its features have this shape. `finish` is applied to
    each clip's outputs.
    """
    network.eval()
    device = next(network.parameters()).device
    clips = overlapping(frames, length)
    for first in range(0, len(clips), _BATCH):
        batch = clips[first : first + _BATCH]
        features = torch.empty(len(batch), *shape)
        for (start, _), clip in zip(batch, features.numpy(), strict=True):
            read(start, clip)
        with torch.no_grad():
            outputs = network(features.to(device)).cpu().numpy()
        for (_, kept), output in zip(batch, outputs, strict=True):
            yield (finish(output) if finish else output)[kept]


def _predict(
    network: Network, checkpoint: Checkpoint, frames: int, read: Reader
) -> Iterator[Floats]:
    settings, length = checkpoint.settings, checkpoint.task.clip_length
    pool = checkpoint.model.pool_for(settings)
    shape = len(checkpoint.scaler.mean), length * settings.frames_per_label // pool, settings.width

    def read_without_gain(first: int, out: Floats) -> None:
        read(first, out)
        remove_gain(out[:, : frames // pool], checkpoint.scaler, checkpoint.decibel_channels)

    finish = checkpoint.task.smoothed if checkpoint.crop else None
    label_frames = frames // settings.frames_per_label
    return predict(network, label_frames, shape, length, read_without_gain, finish)


def from_stack(network: Network, checkpoint: Checkpoint, stack: Stack) -> Iterator[Floats]:
    def read(first: int, out: Floats) -> None:
        frame = first * checkpoint.settings.frames_per_label
        stack.read(frame, out, checkpoint.scaler, checkpoint.model.pool_for(checkpoint.settings))

    return _predict(network, checkpoint, stack.frames, read)


def from_audio(
    network: Network, checkpoint: Checkpoint, read_audio: Read, samples: int
) -> Iterator[Floats]:
    """With extraction's own kernels. It holds one clip's features, and computes each frame once."""
    settings, scaler = checkpoint.settings, checkpoint.scaler
    pool = checkpoint.model.pool_for(settings)
    engine, frames = Engine(settings, checkpoint.shape.planes), settings.frames(samples)
    held, held_stop = np.empty((len(scaler.mean), 0, settings.width), np.float32), 0

    def read(first: int, out: Floats) -> None:
        nonlocal held, held_stop
        begin = first * settings.frames_per_label
        stop = min(begin + out.shape[1] * pool, frames)
        new = scaler(engine.compute(read_audio, samples, held_stop, stop), pool)
        length = (stop - begin) // pool
        held, held_stop = np.concatenate([held, new], axis=1)[:, -length:], stop
        out[:, :length] = held
        out[:, length:] = 0

    return _predict(network, checkpoint, frames, read)
