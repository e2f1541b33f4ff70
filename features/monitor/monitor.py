"""The monitor: it gathers the votes of each step, and keeps the channels' condition."""

from collections.abc import Mapping
from itertools import groupby
from typing import Self

import numpy as np

from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Bools, Doubles, Floats, Ints
from asdl.features.bodies.ambisonics import Ambisonics
from asdl.features.mic_array import MicArray
from asdl.features.monitor import layout, levels
from asdl.features.monitor.condition import OF_WHOLE_ARRAY, Condition, diagnosed
from asdl.features.monitor.evidence import Evidence
from asdl.features.monitor.judge import Judge
from asdl.features.monitor.links import Links
from asdl.features.monitor.onsets import FRAMES, BurstFinder, Bursts, Levels, OnsetDetector
from asdl.features.planes import Subset

_OF_CHANNELS = ("dead", "inverted", "detached", "deaf", "misplaced", "in_place", "drifting")
_MOST_VOTES = 2**18  # on copies at once, which keeps a push of many channels small
_UNSHADED_HZ = 2000  # higher, a body can take as much from a microphone as a dead one lacks
_FAR_FIELD_BIN = 4  # 375 Hz: lower, a near talker is louder in X, Y and Z
# A stream holds back its answers for so many steps, once the votes for a fault have these sums.
_DOUBT_STEPS = 2
_DOUBTS = {"inverted": 0.5, "detached": 0.65, "geometry": 0.65, "coincident": 0.65, "slipped": 0.65}


class Monitor:
    """Give it a recording's spectra in order. With no model it finds dead channels and copies.

    In ambisonics it finds a dead W, and channels whose powers are not those of AmbiX. A source on
    an axis silences the others, or copies W.

    It looks only backwards, so `condition` serves a stream. For a file, `history` dates each fault
    back to when the channels were last heard to be healthy.
    """

    def __init__(
        self, channels: int, model: ArrayModel | None, frequencies_hz: Doubles, frame_rate: float
    ) -> None:
        positions = model.positions if model else None
        self.step_s, self.steps, self._positions = FRAMES / frame_rate, 0, positions
        sizes = dict.fromkeys(_OF_CHANNELS, channels) | dict.fromkeys(OF_WHOLE_ARRAY, 1)
        self._evidence = {name: Evidence(size) for name, size in sizes.items()}
        self._evidence["copied"] = Evidence(channels**2)
        self._flags = {name: evidence.flags for name, evidence in self._evidence.items()}
        self._condition = 0, diagnosed(self._flags, positions)
        self._detect = OnsetDetector(channels)
        incoherence, self._acoustics, self._is_w = np.ones((channels, channels)), None, None
        if isinstance(model, Ambisonics):
            self._is_w = model.patterns[:, 0] != 0
        elif model and channels > 1:
            incoherence = 1 - np.square(model.diffuse_coherence(frequencies_hz)).mean(axis=0)
            self._acoustics = _Acoustics(model, frequencies_hz, self.step_s, self._evidence)
        self._unshaded_bins = len(frequencies_hz)
        if model and not model.is_free_field:
            self._unshaded_bins = int(frequencies_hz.searchsorted(_UNSHADED_HZ))
        self._find_copies = levels.CopyDetector(incoherence)
        self._frames_at_once = FRAMES * max(_MOST_VOTES // channels**2, 1)

    @classmethod
    def of(
        cls, array: MicArray, subset: Subset, frequencies_hz: Doubles, frame_rate: float
    ) -> Self:
        model = array.model(subset) if array.has_model else None
        return cls(len(subset), model, frequencies_hz, frame_rate)

    def push(self, parts: Floats) -> None:
        """From whole steps of spectra (frame, channel, real or imaginary, bin)."""
        for first in range(0, len(parts), self._frames_at_once):
            self._count_votes(self._detect(parts[first : first + self._frames_at_once], self.steps))

    def _count_votes(self, heard: Levels) -> None:
        steps = np.arange(self.steps, self.steps + len(heard.weights))
        self.steps += len(steps)
        dead = levels.dead_votes(heard, self._unshaded_bins, of_loudest=self._is_w is not None)
        if self._is_w is not None:
            self._evidence["dead"].add(dead * self._is_w, steps)
            votes = levels.balance_votes(heard, slice(_FAR_FIELD_BIN, self._unshaded_bins))
            self._evidence["unbalanced"].add(votes * (dead[:, self._is_w] < 0), steps)
            return
        self._evidence["dead"].add(dead, steps)
        votes = self._find_copies(heard)
        copied = self._evidence["copied"].add(votes.reshape(len(steps), -1), steps)
        if self._acoustics:
            self._acoustics.hear(heard, int(steps[0]), copied.reshape(votes.shape))

    @property
    def condition(self) -> Condition:
        changes = sum(len(evidence.changes) for evidence in self._evidence.values())
        if changes != self._condition[0]:
            self._condition = changes, diagnosed(self._flags, self._positions)
        return self._condition[1]

    @property
    def is_in_doubt(self) -> bool:
        """Whether the votes lean towards a fault that is not yet certain."""
        since = self.steps - _DOUBT_STEPS
        return any(self._evidence[name].is_leaning(least, since) for name, least in _DOUBTS.items())

    def history(self) -> dict[int, Condition]:
        """The condition from each step at which it may have changed."""
        changes = [(name, one) for name, some in self._evidence.items() for one in some.changes]
        changes.sort(key=lambda named: named[1].step)
        flags = {name: np.zeros_like(some) for name, some in self._flags.items()}
        found = {0: diagnosed(flags, self._positions)}
        for step, at_once in groupby(changes, lambda named: named[1].step):
            for name, change in at_once:
                flags[name][change.index] = change.is_raised
            found[step] = diagnosed(flags, self._positions)
        return found


class _Acoustics:
    """The votes that need positions: on the wiring first, then on what is left of the array."""

    def __init__(
        self,
        model: ArrayModel,
        frequencies_hz: Doubles,
        step_s: float,
        evidence: Mapping[str, Evidence],
    ) -> None:
        positions = model.positions
        self._evidence, self._probes = evidence, layout.probes(positions)
        self._pairs = layout.linked_pairs(positions, self._probes)
        self._find_bursts = BurstFinder(self._pairs, frequencies_hz, layout.burst_weight(positions))
        self._links = Links(model, self._pairs, frequencies_hz)
        self._model, self._frequencies_hz, self._step_s = model, frequencies_hz, step_s
        self._judges: dict[bytes, tuple[Judge, Ints]] = {}

    def hear(self, heard: Levels, first_step: int, copied: Bools) -> None:
        """`copied` is (step, channel, channel)."""
        bursts = self._find_bursts(heard, first_step)
        if bursts is None:
            return
        ends = bursts.steps - first_step
        live, twins = heard.powers.take(ends, 0).max(axis=2) > 0, copied.take(ends, 0).any(axis=2)
        votes = self._links(bursts, live)
        self._evidence["deaf"].add(votes.deaf, bursts.steps)
        detached = self._evidence["detached"].add(votes.detached, bursts.steps)
        inverted = self._evidence["inverted"].add(votes.inverted, bursts.steps)
        is_kept = live & ~detached
        signs = np.where(inverted, -1, 1) * is_kept
        is_changing = (votes.inverted * signs > 0) | (votes.detached > 0) & is_kept
        settled = (~is_changing.any(axis=1)).nonzero()[0].tolist()
        for _, same in groupby(settled, lambda row: signs[row].tobytes()):
            rows = list(same)
            some = bursts if len(rows) == len(ends) else bursts[rows]
            self._judge(some, signs[rows[0]], twins.take(rows, 0))

    def _judge(self, bursts: Bursts, signs: Ints, twins: Bools) -> None:
        """With inverted channels turned back, and without those whose sign is 0."""
        mics = self._probes[signs[self._probes] != 0]
        if len(mics) < 2:
            return
        if mics.tobytes() not in self._judges:
            pairs = np.flatnonzero(np.isin(self._pairs, mics).all(axis=1))
            model = self._model.only(mics.tolist())
            judge = Judge(model, self._frequencies_hz, self._step_s, len(mics) == len(signs))
            self._judges[mics.tobytes()] = judge, pairs
        judge, pairs = self._judges[mics.tobytes()]
        if len(mics) < len(signs) or -1 in signs.tolist():
            bursts = bursts.of_mics(mics, pairs, signs[self._pairs[pairs]].prod(axis=1))
        for name, some in judge(bursts, twins.take(mics, 1)).items():
            votes = some.reshape(len(some), -1)
            if name in _OF_CHANNELS and len(mics) < len(signs):
                votes = np.zeros((len(some), len(signs)))
                votes[:, mics] = some
            self._evidence[name].add(votes, bursts.steps)
