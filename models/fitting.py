"""The training loop. It saves after each epoch, and carries on from what it saved."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from asdl.features.errors import AsdlError
from asdl.models.checkpoint import Checkpoint
from asdl.models.loader import Clips, load
from asdl.models.network import Network
from asdl.pipeline.progress import progress, say
from asdl.pipeline.text import duration_text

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
                say(f"Expected duration: about {duration_text(seconds)}.")


@dataclass(frozen=True)
class Fitting:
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
        path: Path,
        clips: Clips,
        validate: Callable[[Network], dict[str, float | None]],
    ) -> None:
        """Train until the checkpoint's history has all its epochs."""
        model, history = checkpoint.model, checkpoint.history
        self.clock.clips_left -= len(history) * len(clips)
        torch.manual_seed(self.seed)
        network = checkpoint.network(self.device)
        optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=model.weight_decay, fused=True
        )
        scaler = torch.amp.GradScaler(enabled=self.device.type == "cuda")
        if checkpoint.optimiser:
            say(f"Continuing from epoch {len(history)} of {path}.")
            optimiser.load_state_dict(checkpoint.optimiser["adam"])
            if checkpoint.optimiser["scaler"]:
                scaler.load_state_dict(checkpoint.optimiser["scaler"])
        for epoch in range(len(history), self.epochs):
            # The random state and the rate follow from the epoch, so resuming cannot change them.
            rng = np.random.default_rng([self.seed, epoch])
            torch.manual_seed(int(rng.integers(2**63)))
            size = model.batch_clips(checkpoint.shape)
            batches = clips.shuffled(size, rng, augment=model.augment)
            began, total = time.monotonic(), 0.0
            network.train()
            with progress(f"Epoch {epoch + 1}", len(batches)) as advance:
                for step, batch in enumerate(load(clips, batches, self.device, self.workers)):
                    factor = model.rate_factor(epoch + step / len(batches), self.epochs)
                    optimiser.param_groups[0]["lr"] = self.rate * factor
                    loss = network.loss(*batch)
                    optimiser.zero_grad()
                    scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
                    scaler.step(optimiser)
                    scaler.update()
                    total += loss.item() / len(batches)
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
            checkpoint.save(path)
            shown = ", ".join(f"{name} {x:.4f}" for name, x in row.items() if x is not None)
            say(f"Epoch {epoch + 1}/{self.epochs}: {shown}")
