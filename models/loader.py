"""Normalised clips and their targets, read from the store one at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.holdings import refuse_overlap
from asdl.models.levels import remove_gain
from asdl.models.locating.windows import clip_starts
from asdl.models.tasks.registry import task_in
from asdl.pipeline.corpus.selection import CLEAN
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.scaling import Scaler

Batch = tuple[Any, torch.Tensor]  # what a network takes, and its targets
_LEVEL_SPREAD_DB = 15.0


class Sampler(Protocol):
    """What the training loop draws batches from: `Clips`, or a model's own kind."""

    def __len__(self) -> int: ...

    def shuffled(
        self, size: int, rng: np.random.Generator, *, augment: bool
    ) -> list[list[Any]]: ...

    def batch(self, clips: Sequence[Any]) -> Batch: ...


@dataclass(frozen=True)
class Clip:
    recording: str
    snr: str
    first: int  # label frame
    symmetry: int = 0  # which of the task's; the first changes nothing
    add_db: float = 0.0  # to its level, once the recording's gain is removed


class Clips(Dataset[Batch]):
    """A torch Dataset of clips, as (features, targets). They last 2 s, or 5 s for seld.

    Features are float32 (channel, time, bin). Targets are (label frame, view, [position from 0
    to 1, active]), or for seld (label frame, track, [x, y, z, class]). They are NaN for what is
    not known, and so also past the end of a recording. Clips overlap by half. A clip of a
    recording in which talkers overlap is refused.

    Parameters
    ----------
    store : Store
    recordings : sequence of str
        Ids of recordings that have labels.
    feature : str
        A feature set that the store holds.
    mics : int or str, optional
        A subset, by count or name. By default the whole array.
    snrs : sequence of str
        Each clip comes once at each of these.
    scaler : Scaler, optional
        How to normalise. By default by the statistics of these recordings: give the training
        set's `scaler` to any other set.
    time_pool : int
        Average this many STFT frames into one.
    decibel_channels : sequence of int
        The channels from which to remove the recording's gain.

    Examples
    --------
    >>> from asdl.pipeline import open_store
    >>> store = open_store("feats.zarr")
    >>> features, targets = Clips(store, store.labelled("train"), feature="gcc-ref")[0]
    >>> features.shape, targets.shape
    (torch.Size([4, 960, 64]), torch.Size([60, 1, 2]))
    """

    def __init__(
        self,
        store: Store,
        recordings: Sequence[str],
        *,
        feature: str,
        mics: int | str | None = None,
        snrs: Sequence[str] = (CLEAN,),
        scaler: Scaler | None = None,
        time_pool: int = 1,
        decibel_channels: Sequence[int] = (),
    ) -> None:
        settings, task, planes = store.settings, task_in(store), store.planes(feature, mics)
        self.store, self.planes = store, planes
        self.stacks = {
            (name, snr): store.stack(name, feature=feature, mics=mics, snr=snr)
            for name in recordings
            for snr in snrs
        }
        self.scaler = scaler or store.scaler(self.stacks.values(), planes)
        self.labels = {name: _labels(store, name) for name in recordings}
        self.targets = {name: task.targets(labels) for name, labels in self.labels.items()}
        self.task, self.length, self.symmetries = task, task.clip_length, task.symmetries(planes)
        self.time_pool, self.frames_per_label = time_pool, settings.frames_per_label
        self.decibel_channels = decibel_channels
        self.shape = (
            len(self.scaler.mean),
            self.length * settings.frames_per_label // time_pool,
            settings.width,
        )
        self.clips = [
            Clip(name, snr, first)
            for name, snr in self.stacks
            for first in clip_starts(len(self.targets[name]), self.length)
            if not np.isnan(self.targets[name][first : first + self.length]).all()
        ]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Batch:
        features, wanted = self.batch([self.clips[index]])
        return features[0], wanted[0]

    def batch(self, clips: Sequence[Clip]) -> Batch:
        """Several clips, decoded straight into one tensor."""
        refuse_overlap(self.store, (clip.recording for clip in clips), "`Clips`")
        features = torch.empty(len(clips), *self.shape)
        rows = self.targets[clips[0].recording].shape[1:]
        wanted = np.full((len(clips), self.length, *rows), np.nan, np.float32)
        for clip, out, row in zip(clips, features.numpy(), wanted, strict=True):
            first = clip.first * self.frames_per_label
            stack = self.stacks[clip.recording, clip.snr]
            known = self.targets[clip.recording][clip.first : clip.first + self.length]
            row[: len(known)] = known
            if clip.symmetry:
                symmetry = self.symmetries[clip.symmetry]
                raw = np.empty((len(out), len(known) * self.frames_per_label, stack.width), "f4")
                stack.read(first, raw)
                heard = self.scaler(symmetry(raw), self.time_pool)
                out[:, : heard.shape[1]], out[:, heard.shape[1] :] = heard, 0
                row[:] = self.task.transformed(row, symmetry)
            else:
                stack.read(first, out, self.scaler, self.time_pool)
            heard = out[:, : len(known) * self.frames_per_label // self.time_pool]
            remove_gain(heard, self.scaler, self.decibel_channels, clip.add_db)
        return features, torch.from_numpy(wanted)

    def shuffled(self, size: int, rng: np.random.Generator, *, augment: bool) -> list[list[Clip]]:
        """An epoch's batches. `augment` applies symmetries, and shifts in time and level."""
        clips = [self.clips[n] for n in rng.permutation(len(self.clips))]
        if augment:
            moves = rng.integers(-(self.length // 4), self.length // 4 + 1, len(clips)).tolist()
            for n, (clip, move) in enumerate(zip(clips, moves, strict=True)):
                last = len(self.targets[clip.recording]) - self.length
                symmetry = int(rng.integers(len(self.symmetries))) if self.symmetries else 0
                first = max(0, min(clip.first + move, last))
                add_db = rng.uniform(-_LEVEL_SPREAD_DB, _LEVEL_SPREAD_DB)
                clips[n] = replace(clip, first=first, symmetry=symmetry, add_db=add_db)
        count = -(-len(clips) // size)
        return [clips[n::count] for n in range(count)]  # of even sizes: no tiny last batch


def _labels(store: Store, name: str) -> Floats:
    labels = store.labels(name, all_fields=True)
    if labels is None:
        raise AsdlError(f"Recording {name!r} in {store.root} has no labels. Leave it out.")
    return labels


def _batch_or_error(clips: Sampler, chosen: Sequence[Any]) -> Batch | Exception:
    try:
        return clips.batch(chosen)
    except (AsdlError, OSError) as error:
        return error  # raised in a worker, it would come back wrapped in a traceback


def load(
    clips: Sampler, batches: Sequence[Sequence[Any]], device: torch.device, workers: int
) -> Iterator[Batch]:
    """The batches on the device, read ahead by a thread, and by any worker processes."""
    loader: DataLoader[Any] = DataLoader(
        batches,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=partial(_batch_or_error, clips),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # leaves the training's random state alone
    )
    remaining = iter(loader)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, remaining, None)
        while (batch := coming.result()) is not None:
            if isinstance(batch, Exception):
                raise batch
            coming = thread.submit(next, remaining, None)
            yield batch[0].to(device, non_blocking=True), batch[1].to(device, non_blocking=True)
