"""One network of a run: its clips, its checkpoint and the recordings held out from it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from asdl.features.errors import AsdlError
from asdl.features.registry import custom_kinds
from asdl.models.holdings import best_held, refuse_overlap
from asdl.models.inference import outputs
from asdl.models.levels import decibel_channels
from asdl.models.loader import Clips, Sampler, load
from asdl.models.network import Network
from asdl.models.networks.registry import find_model
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.run import Run, Spec
from asdl.models.tasks.task import Predicted
from asdl.models.training.loop import Loop
from asdl.models.training.start import Start
from asdl.pipeline.io import files
from asdl.pipeline.messages import log
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.scaling import Scaler

_VALIDATION_BATCH = 8


class Fit:
    """It learns from `learn` in the first store, and from the train split of any others."""

    def __init__(
        self,
        stores: Sequence[Store],
        spec: Spec,
        start: Start | None,
        learn: list[str],
        held_out: list[str],
    ) -> None:
        self.store, model = stores[0], find_model(spec.model)
        store, settings = self.store, self.store.settings
        if spec.epochs and not learn:
            raise AsdlError(
                f"{store.root} has no labelled train recordings. Add some to the manifest."
            )
        if not model.takes_overlap:
            refuse_overlap(store, [*learn, *held_out], f"the model {spec.model}")
        planes = store.planes(spec.feature, spec.mics)
        scaler, levels = None, decibel_channels(planes)
        if model.any_array or not spec.epochs:
            scaler, levels = Scaler.identity(len(planes), settings.width), []
        elif start and start.checkpoint:
            scaler, levels = start.checkpoint.scaler, start.checkpoint.decibel_channels
        self.clips = Clips(
            store,
            learn if spec.epochs else [],
            feature=spec.feature,
            mics=spec.mics,
            snrs=spec.snrs,
            scaler=scaler,
            time_pool=model.time_pool,
            decibel_channels=levels,
        )
        self.checkpoint = Checkpoint(
            spec.model,
            spec.feature,
            spec.mics,
            store.subset(spec.mics),
            settings,
            replace(store.labelling, views=store.views(learn)),
            self.clips.scaler,
            custom_kinds(planes),
            run=spec.digest,
            crop=spec.crop,
            decibel_channels=list(levels),
            weights=start.weights if start else {},
        )
        self.held_out = outputs.clips_for(self.checkpoint, store, held_out, spec.snrs)
        elsewhere = set(start.learnt_from if start else ())
        self.training: Sampler = self.clips
        self._validation: Sampler = self.held_out
        if model.sampler:
            more = {
                s: [_clips_of(other, s, spec) for other in stores[1:]] for s in ("train", "val")
            }
            self.training = model.sampler([self.clips, *more["train"]])
            self._validation = model.sampler([self.held_out, *more["val"]])
            for clips in more["train"]:
                elsewhere.update(map(clips.store.audio_digest, clips.targets))
        for name in held_out:
            if store.audio_digest(name) in elsewhere:
                raise AsdlError(
                    f"{name!r} of {store.root} is to be held out, but the run of --from or another "
                    "--store learns from the same audio. Leave out --folds, or keep each recording "
                    "in one split."
                )
        self.learnt = elsewhere.union(map(store.audio_digest, self.clips.targets))

    def restore(self, run: Run, path: Path) -> int:
        """Take up the saved checkpoint, if there is one. Returns the epochs done."""
        if path.exists():
            self.checkpoint = run.load(path)
            self.clips.decibel_channels = self.checkpoint.decibel_channels
            self.held_out.decibel_channels = self.checkpoint.decibel_channels
        return len(self.checkpoint.history)

    def train(self, run: Run, loop: Loop, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        done = self.restore(run, path)
        if 0 < done < loop.epochs:
            log.info(f"Continuing from epoch {done} of {path}.")
        save = partial(run.save, self.checkpoint, path)
        if loop.epochs:
            loop.fit(self.checkpoint, self.training, self._validate, save)
        elif not path.exists():
            save()
        files.sweep(path.parent)

    def predict_held_out(self, device: torch.device) -> list[Predicted]:
        network = self.checkpoint.network(device)
        return outputs.predict_labelled(network, self.checkpoint, self.store, self.held_out)

    @torch.no_grad()
    def _validate(self, network: Network) -> dict[str, float | None]:
        clips, device = self._validation, next(network.parameters()).device
        if not len(clips):
            return {}
        network.eval()
        batches = clips.shuffled(_VALIDATION_BATCH, np.random.default_rng(0), augment=False)
        losses = [network.loss(x, y).item() * len(x) for x, y in load(clips, batches, device, 0)]
        return {"val_loss": sum(losses) / len(clips)}


def _clips_of(store: Store, split: str, spec: Spec) -> Clips:
    """Of a further store's largest subset."""
    feature, mics = best_held(store, spec.snrs[0], spec.feature, None)
    raw = Scaler.identity(len(store.planes(feature, mics)), store.settings.width)
    return Clips(
        store, store.labelled(split), feature=feature, mics=mics, snrs=spec.snrs, scaler=raw
    )
