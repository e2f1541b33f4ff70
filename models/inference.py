"""Run a network over a whole recording, and set its outputs against the labels."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

from asdl.features.arrays import Floats
from asdl.models.checkpoint import Checkpoint
from asdl.models.loader import Clip, Clips, clip_starts
from asdl.models.network import Network
from asdl.models.scoring import Outcome
from asdl.pipeline.store.reader import Store

_BATCH = 8


@torch.no_grad()
def predict(
    network: Network, frames: int, length: int, features: Callable[[list[int]], torch.Tensor]
) -> Floats:
    """Outputs for every label frame, each from the clip in which that frame is most central.

    `features` gives the clips, `length` label frames long, that start at some frames.
    """
    network.eval()
    device = next(network.parameters()).device
    starts = clip_starts(frames, length)
    seams = [0, *((a + b + length) // 2 for a, b in pairwise(starts)), frames]
    kept = []
    for first in range(0, len(starts), _BATCH):
        outputs = network(features(starts[first : first + _BATCH]).to(device)).cpu().numpy()
        for n, output in enumerate(outputs, first):
            kept.append(output[seams[n] - starts[n] : seams[n + 1] - starts[n]])
    return np.concatenate(kept)


def clips_for(
    checkpoint: Checkpoint, store: Store, recordings: Sequence[str], snrs: Sequence[str]
) -> Clips:
    """Clips as the checkpoint's network takes them."""
    return Clips(
        store,
        recordings,
        feature=checkpoint.feature,
        mics=checkpoint.mics,
        snrs=snrs,
        scaler=checkpoint.scaler,
        time_pool=checkpoint.model.time_pool,
    )


def predict_stored(network: Network, clips: Clips, name: str, snr: str) -> Floats:
    def features(starts: list[int]) -> torch.Tensor:
        return clips.batch([Clip(name, snr, start) for start in starts])[0]

    return predict(network, len(clips.targets[name]), clips.length, features)


def outcomes(network: Network, checkpoint: Checkpoint, store: Store, clips: Clips) -> list[Outcome]:
    """One for each recording and SNR of the clips."""
    return [
        Outcome.of(
            store.catalog.entries[name].group,
            predict_stored(network, clips, name, snr),
            clips.targets[name],
            checkpoint.image,
        )
        for name, snr in clips.stacks
    ]
