"""The scores of DCASE 2022 task 3, oddities included. docs/reference/scores.md lists those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from asdl.features.arrays import Doubles
from asdl.features.geometry import separation_deg
from asdl.models.tasks.scores import Scores
from asdl.pipeline.io.tables import rows_by_key

LIMIT_DEG, SEGMENT = 20, 10
COUNTERS = ("N", "TP", "FAR", "FP", "FN")
_N, _TP, _FAR, _FP, _FN, _ANGLES = range(6)
_TINY = 2.0**-52
Frames = dict[int, Doubles]  # one class's directions, by frame


@dataclass(frozen=True)
class Outcome:
    """One recording's events, as `labels.events` lists them."""

    reference: Doubles
    predicted: Doubles


def _by_segment(listed: Doubles) -> dict[int, dict[int, Frames]]:
    rows = rows_by_key(map(tuple, listed[:, :2].astype(int).tolist()))
    found: dict[int, dict[int, Frames]] = defaultdict(lambda: defaultdict(dict))
    for (frame, kind), some in rows.items():
        found[frame // SEGMENT][kind][frame] = listed[some, 3:]
    return found


def _pairs(true: Doubles, guessed: Doubles) -> Iterator[tuple[int, float]]:
    """The closest one-to-one pairing, as each reference row and its angle."""
    angles = separation_deg(true, guessed)
    return (
        (row, angles[row, column])
        for row, column in zip(*scipy.optimize.linear_sum_assignment(angles), strict=True)
    )


def _count(true: Frames, guessed: Frames, counts: Doubles) -> None:
    """Add one class of one segment."""
    most_true, most_guessed = (max(map(len, f.values()), default=0) for f in (true, guessed))
    counts[_N] += most_true
    slots = defaultdict(list)
    for frame in true.keys() & guessed.keys():
        for slot, angle in _pairs(true[frame], guessed[frame]):
            slots[slot].append(angle)
    if true and guessed and not slots:
        counts[_FN] += most_guessed  # not the references' count: the official scorer's oddity
        return
    for angle in (sum(some) / len(some) for some in slots.values()):
        counts[_ANGLES] += angle
        counts[_TP if angle <= LIMIT_DEG else _FAR] += 1
    counts[_FP] += max(0, most_guessed - most_true)
    counts[_FN] += max(0, most_true - most_guessed)


def _segments(outcome: Outcome, classes: int) -> Iterator[tuple[int, Doubles]]:
    """For each scored segment, the most reference events at once, and (class, counter)."""
    reference, predicted = _by_segment(outcome.reference), _by_segment(outcome.predicted)
    count = -(-int(outcome.reference[:, 0].max(initial=0)) // SEGMENT)
    for segment in sorted(s for s in reference.keys() | predicted.keys() if s < count):
        true, guessed, counts = reference[segment], predicted[segment], np.zeros((classes, 6))
        at_once: dict[int, int] = defaultdict(int)
        for kind in true.keys() | guessed.keys():
            _count(true[kind], guessed[kind], counts[kind])
            for frame, directions in true[kind].items():
                at_once[frame] += len(directions)
        yield max(at_once.values(), default=0), counts


@dataclass
class _Totals:
    counts: Doubles
    errors: Doubles  # substitutions, deletions, insertions

    def add(self, counts: Doubles) -> None:
        surplus, missed = counts[:, [_FP, _FAR]].sum(), counts[:, _FN].sum()
        self.counts += counts
        self.errors += min(surplus, missed), max(0, missed - surplus), max(0, surplus - missed)

    def scores(self, *, macro: bool) -> dict[str, float]:
        each = _class_scores(self.counts if macro else self.counts.sum(axis=0, keepdims=True))
        rate = float(self.errors.sum() / (self.counts[:, _N].sum() + _TINY))
        f, error_deg, recall = (float(np.mean(values)) for values in each.values())
        seld = (rate + 1 - f + error_deg / 180 + 1 - recall) / 4
        return {"ER": rate, "F": f, "LE": error_deg, "LR": recall, "SELD": seld}


def _class_scores(counts: Doubles) -> dict[str, list[float]]:
    _, true, far, surplus, missed, angles = counts.T
    return {
        "F": (true / (true + far + (surplus + missed) / 2 + _TINY)).tolist(),
        "LE": np.where(true + far > 0, angles / (true + far + _TINY), 180.0).tolist(),
        "LR": ((true + far) / (true + far + missed + _TINY)).tolist(),
    }


def _same_class(outcomes: Iterable[Outcome]) -> dict[str, float | None]:
    """Of the frames with several sources of one class, the share in which all are found."""
    found = []
    for outcome in outcomes:
        predicted = _by_segment(outcome.predicted)
        for segment, by_class in _by_segment(outcome.reference).items():
            for kind, frames in by_class.items():
                for frame, true in ((f, d) for f, d in frames.items() if len(d) > 1):
                    guessed = predicted[segment][kind].get(frame, np.empty((0, 3)))
                    found.append(sum(a <= LIMIT_DEG for _, a in _pairs(true, guessed)) == len(true))
    return {"frames": len(found), "all_found": float(np.mean(found)) if found else None}


def score(outcomes: Sequence[Outcome], classes: int) -> Scores:
    def empty() -> _Totals:
        return _Totals(np.zeros((classes, 6)), np.zeros(3))

    whole, by_overlap = empty(), defaultdict[int, _Totals](empty)
    for outcome in outcomes:
        for overlap, counts in _segments(outcome, classes):
            whole.add(counts)
            by_overlap[overlap].add(counts)
    counted = dict(zip("SDI", whole.errors.astype(int).tolist(), strict=True))
    scores = {
        "macro": whole.scores(macro=True),
        "micro": whole.scores(macro=False),
        "per_class": _class_scores(whole.counts),
        "counts": counted | dict(zip(COUNTERS, whole.counts.T.astype(int).tolist(), strict=False)),
        "by_overlap": {str(n): by_overlap[n].scores(macro=False) for n in sorted(by_overlap) if n},
        "same_class": _same_class(outcomes),
        "recordings": len(outcomes),
    }
    return Scores(scores, _table(scores))


def _table(scores: dict[str, Any]) -> str:
    rows = {name: scores[name] for name in ("macro", "micro")}
    rows |= {f"micro, {n} at once": found for n, found in scores["by_overlap"].items()}
    lines = [f"  {'':<18}{'ER20':>6}{'F20':>7}{'LE':>8}{'LR':>7}{'SELD':>7}"]
    for name, s in rows.items():
        lines.append(
            f"  {name:<18}{s['ER']:6.3f}{s['F']:7.3f}{s['LE']:7.1f}°{s['LR']:7.3f}{s['SELD']:7.3f}"
        )
    for kind, (f, error_deg, recall) in enumerate(zip(*scores["per_class"].values(), strict=True)):
        absent = "" if scores["counts"]["N"][kind] else "  (not in the labels)"
        lines.append(f"  {f'class {kind}':<24}{f:7.3f}{error_deg:7.1f}°{recall:7.3f}{absent}")
    if (same := scores["same_class"])["frames"]:
        lines.append(
            f"  Sources of one class were all found in {same['all_found']:.1%} of their frames."
        )
    return "\n".join(lines)
