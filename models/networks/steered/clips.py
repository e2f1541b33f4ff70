"""Training clips for the steered network. Each batch draws its own subset of one store's array.

Spectra add as sounds do, so a clip can also be mixed with others from the same array. That gives
new pairings of talker and noise, and up to four talkers at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from asdl.features.arrays import Doubles, Floats
from asdl.features.cues import BINS
from asdl.features.elevation import ElevationSteering
from asdl.features.grid import LEAST_APERTURE_M, Grid, aperture_from_above_m
from asdl.features.grid_steering import FRAMES_A_STEP, GridSteering
from asdl.features.planes import Subset
from asdl.features.spectra import frames_at_middles
from asdl.models.loader import Batch, Clips
from asdl.models.locating.timing import step_rate
from asdl.models.networks.steered.network import Inputs
from asdl.models.networks.steered.probes import Probes
from asdl.models.networks.steered.steering import Steerer
from asdl.models.stored import CachedSpectra
from asdl.pipeline.corpus.labels import talker

_STEPS = 100  # about 4 s
_USEFUL_APERTURE_M = 0.03
_SHARE_NAMED, _SHARE_WHOLE = 0.3, 0.15  # of batches: the manifest's subsets, and the whole array
_SHARE_MIXED, _SHARE_MUTED, _SHARE_NARROW = 0.45, 0.04, 0.08  # of clips
_SHARE_CROWDED, _MOST_MIXED, _FEWEST_FOR_CROWD = 0.25, 4, 4  # the last is of microphones
_COLOUR_DB = 4.0


@dataclass(frozen=True)
class Draw:
    source: int
    mics: Subset  # places in the source's list of microphones
    recording: tuple[str, str]  # its id and SNR
    seed: int
    augment: bool


class _Source:
    """The clips of one store."""

    def __init__(self, clips: Clips) -> None:
        store, settings = clips.store, clips.store.settings
        self.stacks, self.spectra = clips.stacks, CachedSpectra(settings)
        channels = [plane.mics[0] for plane in clips.planes if plane.kind == "power"]
        settings.array.require_model("The steered model")
        self.model, self.is_ambisonic = settings.array.model(channels), settings.array.ambisonic
        self.positions = self.model.positions
        self.grid(tuple(range(len(channels))))  # refuses an array that gives no azimuth
        self.named = [
            tuple(channels.index(mic) for mic in subset)
            for subset in store.catalog.subsets.values()
            if set(subset) <= set(channels)
        ]
        views, rate = store.views(store.labelled("train")), step_rate(settings.fps)
        self.targets = {}  # (step, [how many speak, then each one's azimuth and elevation])
        for name, labels in clips.labels.items():
            found = talker.counts_and_azimuths(labels, views, store.labelling.field_of_view_deg)
            up_deg = talker.elevations_deg(labels).reshape(len(labels), -1)
            angles_deg = np.stack([found[:, 1:], up_deg], axis=2).reshape(len(labels), -1)
            found = np.column_stack([found[:, 0], angles_deg])
            steps = max(1, int(len(labels) * rate / settings.fps))
            frames = frames_at_middles(0, steps, rate, settings.fps)
            self.targets[name] = found[frames.clip(max=len(labels) - 1)]
        self.recordings = list(self.stacks)
        self.talkerless = [key for key in self.stacks if (self.targets[key[0]][:, 0] == 0).all()]
        busiest = sorted(self.stacks, key=lambda key: -(self.targets[key[0]][:, 0] > 0).mean())
        self.talkative = busiest[: len(busiest) // 3 + 1]

    def grid(self, mics: Subset) -> Grid:
        return Grid.of(self.model.only(mics))

    def draw_mics(self, rng: Generator) -> Subset:
        """Small subsets are the hardest and the cheapest, so they come most often."""
        count, chance = len(self.positions), rng.random()
        least_m = min(_USEFUL_APERTURE_M, aperture_from_above_m(self.positions) / 2)
        if chance < _SHARE_WHOLE or self.is_ambisonic:
            return tuple(range(count))
        while True:
            if self.named and rng.random() < _SHARE_NAMED:
                mics = self.named[rng.integers(len(self.named))]
            else:
                size = np.clip(round(rng.lognormal(np.log(4), 0.45)), 2, count)
                mics = tuple(sorted(rng.choice(count, size, replace=False).tolist()))
            if aperture_from_above_m(self.positions[list(mics)]) >= max(least_m, LEAST_APERTURE_M):
                return mics

    def excerpt(
        self, recording: tuple[str, str], mics: Subset, rng: Generator
    ) -> tuple[Floats, Doubles]:
        """At unit level, from anywhere in the recording."""
        whole = self.targets[recording[0]]
        first = int(
            np.clip(
                rng.integers(-20, max(len(whole) - _STEPS, 0) + 20), 0, max(len(whole) - _STEPS, 0)
            )
        )
        targets = np.full((_STEPS, whole.shape[1]), np.nan)
        targets[: len(whole) - first] = whole[first : first + _STEPS]
        stack = self.stacks[recording].only([*mics, *(len(self.positions) + mic for mic in mics)])
        spectra = self.spectra.read(stack, first, _STEPS)
        level = np.linalg.norm(spectra[:, 0])
        return spectra / level if level else spectra, targets

    def _mixed_in(self, mics: int, speaks: bool, rng: Generator) -> list[list[tuple[str, str]]]:
        """For each clip to add, the recordings from which to draw it."""
        if speaks and mics >= _FEWEST_FOR_CROWD and rng.random() < _SHARE_CROWDED:
            return [self.talkative] * int(rng.integers(2, _MOST_MIXED))
        if rng.random() >= _SHARE_MIXED:
            return []
        return [self.talkerless if self.talkerless and rng.random() < 0.55 else self.recordings]

    def clip(self, draw: Draw) -> tuple[Floats, Doubles]:
        rng = np.random.default_rng(draw.seed)
        spectra, targets = self.excerpt(draw.recording, draw.mics, rng)
        if not draw.augment:
            return spectra, targets
        for among in self._mixed_in(len(draw.mics), bool((targets[:, 0] > 0).any()), rng):
            other, others = self.excerpt(among[rng.integers(len(among))], draw.mics, rng)
            speaks, other_speaks = (np.nansum(some[:, 0]) > 0 for some in (targets, others))
            if speaks == other_speaks:
                gain_db = rng.uniform(-5, 5)
            else:
                gain_db = rng.uniform(-18, 2) * (1 if speaks else -1)
            spectra += other * np.float32(10 ** (gain_db / 20))
            count = targets[:, :1] + others[:, :1]
            targets = np.concatenate([count, targets[:, 1:], others[:, 1:]], axis=1)
        colour_db = np.interp(np.arange(BINS), (0, 3, 8, 20, 40, 63), rng.normal(0, _COLOUR_DB, 6))
        spectra *= np.float32(10 ** (colour_db / 20))
        if rng.random() < _SHARE_NARROW:  # as at 8 kHz
            spectra[..., rng.integers(36, 48) :] = 0
        if rng.random() < _SHARE_MUTED:
            muted = rng.integers(1, _STEPS // 2)
            spectra[: muted * FRAMES_A_STEP] = 0
            targets[:muted, 0], targets[:muted, 1:] = 0, np.nan
        return spectra, targets


class SubsetClips:
    """An epoch covers about as much audio as the stores hold."""

    def __init__(self, stores: Sequence[Clips]) -> None:
        self._sources = [_Source(clips) for clips in stores]
        self._visits = [
            [
                recording
                for recording in source.recordings
                for _ in range(-(-len(source.targets[recording[0]]) // _STEPS))
            ]
            for source in self._sources
        ]

    def __len__(self) -> int:
        return sum(map(len, self._visits))

    def shuffled(self, size: int, rng: Generator, *, augment: bool) -> list[list[Draw]]:
        batches = []
        for number, (source, visits) in enumerate(zip(self._sources, self._visits, strict=True)):
            order, count = rng.permutation(len(visits)), -(-len(visits) // size)
            for first in range(count):
                mics = source.draw_mics(rng)
                batches.append(
                    [
                        Draw(number, mics, visits[n], int(rng.integers(2**63)), augment)
                        for n in order[first::count]
                    ]
                )
        return [batches[n] for n in rng.permutation(len(batches))]

    def batch(self, clips: Sequence[Draw]) -> Batch:
        source = self._sources[clips[0].source]
        steering = GridSteering(source.grid(clips[0].mics), source.spectra.frequencies_hz)
        spectra, targets = zip(*map(source.clip, clips), strict=True)
        angles_deg = [some[:, 1:].reshape(_STEPS, -1, 2) for some in targets]
        talkers = max(some.shape[1] for some in angles_deg)
        wanted = np.full((len(clips), _STEPS, 1 + talkers), np.nan, np.float32)
        for row, some, angles in zip(wanted, targets, angles_deg, strict=True):
            row[:, 0] = some[:, 0]
            angles[..., 0] = steering.grid.folded_deg(angles[..., 0], angles[..., 1])
            row[:, 1 : 1 + angles.shape[1]] = angles[..., 0]
        observed = [steering.observer()(some) for some in spectra]
        upright = ElevationSteering(steering.grid, source.spectra.frequencies_hz)
        probes = Probes.draw(upright, observed, angles_deg, np.random.default_rng(clips[0].seed))
        return Inputs.of(Steerer.of(steering), observed, probes), torch.from_numpy(wanted)
