"""Tell the user what is wrong with the channels, where, and what was done about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from asdl.features.monitor.condition import Condition, Fault
from asdl.features.monitor.stretches import Stretch
from asdl.features.planes import Subset
from asdl.pipeline.checks.channel_faults import REMEDIES, fault_words, span_words
from asdl.pipeline.messages import log

_REPEAT_S = 30  # a stream's fault is named again only after it has been gone for this long


@dataclass(frozen=True)
class Source:
    """Audio as the user knows it."""

    path: Path | str | None  # None for an array in memory
    numbers: Sequence[int]  # of the monitored channels, from 1

    def channel_name(self, channel: int) -> str:
        number = self.numbers[channel]
        return f"{self.path}: channel {number}" if self.path else f"Channel {number}"

    def of(self, subset: Subset) -> Self:
        return replace(self, numbers=[self.numbers[mic] for mic in subset])

    def explained(self, condition: Condition, when: str) -> str:
        """Some sentences on a condition that has faults."""
        words = ", and ".join(fault_words(fault, self.numbers) for fault in condition.faults)
        outcome = self._repairs(condition) if condition.is_usable else self._loss(condition)
        remedy = REMEDIES[condition.faults[-1].kind]
        text = f"{words} {when}. {outcome} {remedy}"
        return f"{self.path}: {text}" if self.path else text[0].upper() + text[1:]

    def _repairs(self, condition: Condition) -> str:
        done = [
            f"{verb} channel {number}"
            for wanted, verb in ((-1, "turning back"), (0, "leaving out"))
            for number, gain in zip(self.numbers, condition.gains, strict=True)
            if gain == wanted
        ]
        if not done:
            return "The directions still fit."
        loss = ", but the rest give no elevation" if condition.loses_elevation else ""
        return f"That is repaired by {' and '.join(done)}{loss}."

    @staticmethod
    def _loss(condition: Condition) -> str:
        if all(fault.kind in ("dead", "duplicated", "inverted") for fault in condition.faults):
            return "The rest cannot tell a direction from its mirror image, so no talker is given."
        return "No talker is given there."


def explanations(source: Source, stretches: Sequence[Stretch], sample_rate: int) -> list[str]:
    """One for each condition of a recording that has faults."""
    by_condition = defaultdict(list)
    for stretch in stretches:
        if stretch.condition.faults:
            by_condition[stretch.condition].append(stretch)
    return [
        source.explained(condition, span_words(some, stretches[-1].stop, sample_rate))
        for condition, some in by_condition.items()
    ]


class Announcer:
    """Names a stream's faults as they begin, without repeating one that comes and goes."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_heard_s: dict[Fault | str, float] = {}

    def __call__(self, condition: Condition, now_s: float) -> None:
        # While no talker is given, it matters little which channels are blamed.
        names = [fault if condition.is_usable else fault.kind for fault in condition.faults]
        if any(now_s - self._last_heard_s.get(name, -_REPEAT_S) >= _REPEAT_S for name in names):
            log.warning(self._source.explained(condition, f"from {now_s:.1f} s"))
        self._last_heard_s |= dict.fromkeys(names, now_s)
