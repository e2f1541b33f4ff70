"""A checkpoint's outputs for a whole recording, in the form of its task's targets."""

from collections.abc import Iterator, Sequence

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.features.stft import Read
from asdl.models.inference import clipwise, stepwise
from asdl.models.loader import Clips
from asdl.models.network import Network
from asdl.models.networks.steered.network import SteeredNetwork
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.tasks.task import Predicted
from asdl.pipeline.corpus.labelling import Labelling
from asdl.pipeline.store.reader import Stack, Store


def from_stack(network: Network, checkpoint: Checkpoint, stack: Stack) -> Iterator[Floats]:
    if not isinstance(network, SteeredNetwork):
        return clipwise.from_stack(network, checkpoint, stack)
    found = stepwise.from_stack(network, checkpoint.settings, checkpoint.subset, stack)
    return (_in_views(beliefs, checkpoint.labelling) for beliefs in found)


def from_audio(
    network: Network, checkpoint: Checkpoint, read: Read, samples: int, trust: float = 1.0
) -> Iterator[Floats]:
    """`trust` scales the confidence of a model that suits any array."""
    pieces: Iterator[Floats]
    if isinstance(network, SteeredNetwork):
        found = stepwise.from_audio(network, checkpoint.settings, checkpoint.subset, read, samples)
        pieces = (_in_views(beliefs, checkpoint.labelling) for beliefs in found)
    else:
        pieces = clipwise.from_audio(network, checkpoint, read, samples)
    for piece in pieces:
        piece[..., 1] *= trust
        yield piece


def _in_views(beliefs: stepwise.Beliefs, labelling: Labelling) -> Floats:
    """(frame, view, [position, confidence]). A talker outside a view is past its edge."""
    view_deg, axes_deg = labelling.field_of_view_deg, labelling.views.axes_deg
    position = geometry.image_position(beliefs.peak_deg()[:, None], view_deg, axes_deg)
    columns = np.broadcast_arrays(position, beliefs.confidence[:, None])
    return np.stack(columns, axis=-1).astype(np.float32)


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
        decibel_channels=checkpoint.decibel_channels,
    )


def predict_labelled(
    network: Network, checkpoint: Checkpoint, store: Store, clips: Clips
) -> list[Predicted]:
    """For each recording and SNR of the clips."""
    return [
        Predicted(
            store.entry(name).group,
            np.concatenate(list(from_stack(network, checkpoint, stack))),
            clips.labels[name],
        )
        for (name, _), stack in clips.stacks.items()
    ]
