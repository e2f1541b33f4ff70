"""One network of a run: its clips, its checkpoint and the recordings held out from it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from asdl.features.errors import AsdlError
from asdl.features.registry import custom_kinds
from asdl.models.inference import clipwise
from asdl.models.levels import decibel_channels
from asdl.models.loader import Clips, load
from asdl.models.network import Network
from asdl.models.networks.registry import find_model
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.run import Run, Spec
from asdl.models.tasks.task import Predicted
from asdl.models.training.loop import Loop
from asdl.pipeline.io import files
from asdl.pipeline.messages import log
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.scaling import Scaler

_VALIDATION_BATCH = 8


class Fit:
    def __init__(self, store: Store, spec: Spec, learn: list[str], held_out: list[str]) -> None:
        self.store, model, settings = store, find_model(spec.model), store.settings
        if spec.epochs and not learn:
            raise AsdlError(
                f"{store.root} has no labelled train recordings. Add some to the manifest."
            )
        planes = store.planes(spec.feature, spec.mics)
        raw = Scaler.identity(len(planes), settings.width)
        self.clips = Clips(
            store,
            learn if spec.epochs else [],
            feature=spec.feature,
            mics=spec.mics,
            snrs=spec.snrs,
            scaler=None if spec.epochs else raw,
            time_pool=model.time_pool,
            decibel_channels=decibel_channels(planes) if spec.epochs else [],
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
            decibel_channels=list(self.clips.decibel_channels),
        )
        self.held_out = clipwise.clips_for(self.checkpoint, store, held_out, spec.snrs)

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
            loop.fit(self.checkpoint, self.clips, self._validate, save)
        elif not path.exists():
            save()
        files.sweep(path.parent)

    def predict_held_out(self, device: torch.device) -> list[Predicted]:
        network = self.checkpoint.network(device)
        return clipwise.predict_labelled(network, self.checkpoint, self.store, self.held_out)

    @torch.no_grad()
    def _validate(self, network: Network) -> dict[str, float | None]:
        clips, device = self.held_out, next(network.parameters()).device
        if not clips.clips:
            return {}
        network.eval()
        firsts = range(0, len(clips), _VALIDATION_BATCH)
        batches = [clips.clips[first : first + _VALIDATION_BATCH] for first in firsts]
        losses = [network.loss(x, y).item() * len(x) for x, y in load(clips, batches, device, 0)]
        return {"val_loss": sum(losses) / len(clips)}
