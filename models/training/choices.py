"""Settle what the user left open about a run, and divide its recordings into folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from asdl.features.errors import AsdlError, check_range
from asdl.features.registry import feature_name
from asdl.models.holdings import best_held
from asdl.models.networks.registry import find_model, model_name
from asdl.models.runs.run import Spec, data_digest
from asdl.models.tasks.registry import task_in
from asdl.pipeline.corpus.selection import CLEAN, parse_snrs
from asdl.pipeline.messages import counted
from asdl.pipeline.store.nodes import digest
from asdl.pipeline.store.reader import Store


def settle(
    stores: Sequence[Store],
    device: torch.device,
    *,
    feature: str | None = None,
    mics: str | None = None,
    snr: str | None = None,
    model: str | None = None,
    epochs: int | None = None,
    rate: float | None = None,
    crop: int | None = None,
    folds: int = 0,
    seed: int = 0,
    keep_best: bool = False,
    patience: int | None = None,
) -> Spec:
    """What was left open becomes the store's best feature, largest subset and cleanest SNR."""
    if not stores:
        raise AsdlError("No store is given. Give one or more.")
    store, task = stores[0], task_in(stores[0])
    snrs = parse_snrs(snr) if snr else store.snrs[:1] or [CLEAN]
    name = model_name(model, device, task)
    recipe = find_model(name)
    if len(stores) > 1 and not recipe.sampler:
        raise AsdlError(
            f"--store is given {len(stores)} times, and the model {name} learns from one. "
            "Give it once, or give --model steered."
        )
    if feature:
        feature = feature_name(feature)
        if recipe.features and feature not in recipe.features:
            usable = " or ".join(recipe.features)
            raise AsdlError(f"The model {name} cannot use {feature}. Give {usable}.")
    feature, mics = best_held(store, snrs[0], feature, mics, recipe.features)
    if epochs is not None:
        check_range("epochs", epochs, 1, 100_000)
    if rate is not None:
        check_range("rate", rate, 1e-12, 1)
    check_range("seed", seed, 0, 2**32)
    epochs = (epochs or recipe.epochs) if recipe.epochs else 0
    if patience is not None:
        check_range("patience", patience, 1, 100_000)
        keep_best = True
    if keep_best and not epochs:
        raise AsdlError(f"The model {name} has no epochs. Leave out --keep-best and --patience.")
    if crop and recipe.sampler:
        raise AsdlError(f"The model {name} cuts its own clips. Leave out --crop.")
    if crop and not (epochs and 2 <= crop <= task.clip_length):
        raise AsdlError(
            f"--crop is {crop}. Give 2 to {task.clip_length} frames, for a model that learns."
        )
    data = data_digest(store, store.labelled("train", "val"), feature, mics)
    for other in stores[1:]:
        model_name(name, device, task_in(other))  # refuses a store of another task
        held = best_held(other, snrs[0], feature, None)
        data = digest([data, data_digest(other, other.labelled("train", "val"), *held)])
    if noises := [n for s in stores for n in s.noise_digests(s.labelled("train", "val"), snrs)]:
        data = digest([data, noises])
    rate = rate or recipe.rate_for(feature)
    spec = Spec(feature, mics, snrs, name, epochs, rate, folds, seed, data, crop)
    return replace(spec, keep_best=True, patience=patience) if keep_best else spec


def group_folds(
    store: Store, count: int, seed: int, splits: Sequence[str] = ("train", "val")
) -> list[list[str]]:
    """The splits' recordings in folds of similar duration, each group within one."""
    entries = [store.catalog.entries[name] for name in store.labelled(*splits)]
    lengths = Counter[str]()
    for n in np.random.default_rng(seed).permutation(len(entries)):
        lengths[entries[n].group] += entries[n].samples
    if not 2 <= count <= len(lengths):
        raise AsdlError(
            f"--folds is {count}, and {store.root} has {counted(len(lengths), 'group')} in "
            f"{' and '.join(splits)}. Give at least 2 folds, and no more than there are groups."
        )
    totals, fold_of = np.zeros(count), {}
    for group, length in lengths.most_common():
        fold_of[group] = totals.argmin()
        totals[fold_of[group]] += length
    return [[e.id for e in entries if fold_of[e.group] == fold] for fold in range(count)]
