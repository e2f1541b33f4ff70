"""The training loop. It saves after each epoch, and carries on from what it saved."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from asdl.features.errors import AsdlError
from asdl.models.loader import Batch, Sampler, load
from asdl.models.network import Network
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.training.memory import clips_at_once
from asdl.pipeline.messages import duration_text, log, progress

_WARM_UP_STEPS, _TIMED_STEPS = 2, 5


@dataclass
class Clock:
    """Says once, after a few steps, how long all of a run's fits will take."""

    clips_left: int
    _ticks: list[tuple[float, int]] = field(default_factory=list)

    def tick(self, clips: int) -> None:
        self.clips_left -= clips
        if len(self._ticks) < _WARM_UP_STEPS + _TIMED_STEPS:
            self._ticks.append((time.monotonic(), self.clips_left))
            if len(self._ticks) == _WARM_UP_STEPS + _TIMED_STEPS:
                (then, before), (now, left) = self._ticks[_WARM_UP_STEPS - 1], self._ticks[-1]
                seconds = left * (now - then) / (before - left)
                log.info(f"Expected duration: about {duration_text(seconds)}.")


def _passes(checkpoint: Checkpoint) -> int:
    return checkpoint.labelling.views.count if checkpoint.model.epoch_per_view else 1


def epoch_clips(checkpoint: Checkpoint, clips: Sampler) -> int:
    """How many clips one epoch trains on."""
    return _passes(checkpoint) * len(clips)


def accumulate(network: Network, batch: Batch, at_once: int, scaler: torch.amp.GradScaler) -> float:
    """Add the gradient of a batch's mean loss, a few clips at a time. Returns that loss."""
    count, total = len(batch[0]), 0.0
    parts = [batch]
    if count > at_once:
        parts = list(zip(*(x.tensor_split(-(-count // at_once)) for x in batch), strict=True))
    for features, targets in parts:
        loss = network.loss(features, targets) * (len(features) / count)
        scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        total += loss.item()
    return total


@dataclass(frozen=True)
class Loop:
    """How to fit, whatever the data."""

    epochs: int
    rate: float
    seed: int
    device: torch.device
    workers: int
    clock: Clock

    def fit(
        self,
        checkpoint: Checkpoint,
        clips: Sampler,
        validate: Callable[[Network], dict[str, float | None]],
        save: Callable[[], None],
    ) -> None:
        """Train until the checkpoint's history has all its epochs."""
        model, history = checkpoint.model, checkpoint.history
        self.clock.clips_left -= len(history) * epoch_clips(checkpoint, clips)
        frames = (
            checkpoint.crop or checkpoint.task.clip_length
        ) * checkpoint.settings.frames_per_label
        at_once = clips_at_once(model, checkpoint.shape, frames, self.device)
        if at_once < model.batch_clips:
            log.info(
                f"Memory is short: batches of {model.batch_clips} go {at_once} clips at a time."
            )
        torch.manual_seed(self.seed)
        network = checkpoint.network(self.device)
        optimiser = model.optimiser(network.parameters(), model.weight_decay)
        scaler = torch.amp.GradScaler(enabled=self.device.type == "cuda")
        if checkpoint.optimiser:
            optimiser.load_state_dict(checkpoint.optimiser["adam"])
            if checkpoint.optimiser["scaler"]:
                scaler.load_state_dict(checkpoint.optimiser["scaler"])
        for epoch in range(len(history), self.epochs):
            # The random state and the rate follow from the epoch, so resuming cannot change them.
            rng = np.random.default_rng([self.seed, epoch])
            torch.manual_seed(int(rng.integers(2**63)))
            batches = [
                batch
                for _ in range(_passes(checkpoint))
                for batch in clips.shuffled(model.batch_clips, rng, augment=model.augment)
            ]
            began, total = time.monotonic(), 0.0
            network.train()
            with progress(f"Epoch {epoch + 1}", len(batches)) as advance:
                for step, batch in enumerate(load(clips, batches, self.device, self.workers)):
                    factor = model.rate_factor(epoch + step / len(batches), self.epochs)
                    for group in optimiser.param_groups:
                        group["lr"] = self.rate * factor
                    optimiser.zero_grad()
                    total += accumulate(network, batch, at_once, scaler) / len(batches)
                    scaler.step(optimiser)
                    scaler.update()
                    self.clock.tick(len(batch[0]))
                    advance(1)
            if not math.isfinite(total):
                raise AsdlError(
                    f"The loss became {total} at a rate of {self.rate:g}. Lower --rate."
                )
            row = {"loss": total} | validate(network)
            history.append({"epoch": epoch + 1} | row | {"seconds": time.monotonic() - began})
            checkpoint.weights = network.state_dict()
            state = {"adam": optimiser.state_dict(), "scaler": scaler.state_dict()}
            checkpoint.optimiser = state if len(history) < self.epochs else {}
            save()
            shown = ", ".join(f"{name} {x:.4f}" for name, x in row.items() if x is not None)
            log.info(f"Epoch {epoch + 1}/{self.epochs}: {shown}")
