"""Scores for detecting and locating one talker. docs/scores.md defines them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.models.seld import scoring as seld_scoring
from asdl.pipeline.text import plain_number

THRESHOLDS = np.append(1 / (1 + np.exp(-np.arange(50, -50, -1) / 4)), 0.0)
TOLERANCE_DEG = 2.0
_ROUNDING = 0.75 * float(np.finfo(float).eps)  # of the difference between two positions
HALF = 50  # THRESHOLDS[HALF] is 0.5


@dataclass(frozen=True)
class Image:
    """What turns a position from 0 to 1 into degrees and pixels."""

    field_of_view_deg: float
    width_px: float | None = None

    def tolerance_deg(self, text: str | None) -> float:
        """From `2`, `2deg` or `89px`."""
        if text is None:
            return TOLERANCE_DEG
        match = re.fullmatch(r"(\d*\.?\d+)\s*(deg|°|px)?", plain_number(text).lower())
        if not match or not float(match[1]):
            raise AsdlError(f"The tolerance is {text!r}. Give degrees, as in 2, or pixels: 89px.")
        if match[2] != "px":
            return float(match[1])
        if self.width_px is None:
            raise AsdlError(f"The tolerance is {text}, but there is no image width. Give degrees.")
        return float(match[1]) / self.width_px * self.field_of_view_deg


@dataclass(frozen=True)
class Outcome:
    """The labelled frames of one recording, in all its views."""

    group: str
    confidence: Doubles
    active: NDArray[np.bool_]
    true_deg: Doubles  # left of the view's centre; NaN where silent or unknown
    miss_deg: Doubles  # predicted minus true
    rounding_deg: float  # an error that is the tolerance but for this much is within it

    @classmethod
    def of(cls, group: str, predicted: NDArray[Any], targets: NDArray[Any], image: Image) -> Self:
        """From arrays (..., [position, confidence or activity]) of one shape."""
        labelled = ~np.isnan(targets[..., 1])
        (guess, confidence), (truth, active) = (
            a[labelled].T.astype(float) for a in (predicted, targets)
        )
        truth[active == 0] = np.nan
        view, miss = image.field_of_view_deg, (truth - guess) * image.field_of_view_deg
        miss -= 360 * np.round(miss / 360)
        return cls(group, confidence, active == 1, (0.5 - truth) * view, miss, _ROUNDING * view)

    @property
    def error_deg(self) -> Doubles:
        return np.abs(self.miss_deg)

    def counts(self, tolerance_deg: float) -> Ints:
        """(threshold, [true positives, positives, active frames]). Unknown places are left out."""
        located = ~np.isnan(self.true_deg)
        close = self.error_deg <= tolerance_deg + self.rounding_deg
        chosen = (np.sort(self.confidence[mask]) for mask in (close, located | ~self.active))
        above = [len(values) - np.searchsorted(values, THRESHOLDS) for values in chosen]
        return np.stack([*above, np.full(len(THRESHOLDS), located.sum())], axis=1)


def f1_curve(counts: NDArray[Any]) -> Doubles:
    """NaN where there is nothing to find and nothing is found."""
    true, positive, active = np.moveaxis(counts, -1, 0)
    return np.where(positive + active > 0, 2 * true / np.maximum(positive + active, 1), np.nan)


def precision_recall(counts: Ints) -> tuple[Doubles, Doubles]:
    """Precision is its running maximum from the high-recall end."""
    true, positive, active = counts.T
    precision = np.maximum.accumulate((true / np.maximum(positive, 1))[::-1])[::-1]
    return precision, true / np.maximum(active, 1)


def _mean_and_error(name: str, values: Sequence[float]) -> dict[str, float | None]:
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {name: float(np.mean(values)) if values else None, f"{name}_se": error}


def score(outcomes: Sequence[Outcome], tolerance_deg: float, image: Image) -> dict[str, Any]:
    """Fractions, degrees and pixels. What is undefined is None."""
    counts = np.sum([outcome.counts(tolerance_deg) for outcome in outcomes], axis=0)
    pooled: dict[str, Any] = dict.fromkeys(("f1", "f1_threshold", "f1_at_half", "ap"))
    if counts[0, 2]:
        f1, (precision, recall) = f1_curve(counts), precision_recall(counts)
        ap = precision @ np.diff(recall, prepend=0)
        values = (f1.max(), THRESHOLDS[f1.argmax()], f1[HALF], ap)
        pooled = dict(zip(pooled, map(float, values), strict=True))
    wrong, distances = [], []
    for outcome in outcomes:
        detected = outcome.confidence >= 0.5
        if len(detected):
            wrong.append(float(np.mean(detected != outcome.active)))
        if len(errors := outcome.error_deg[detected & ~np.isnan(outcome.true_deg)]):
            distances.append(float(errors.mean()))
    scores = pooled | _mean_and_error("det_err", wrong) | _mean_and_error("distance_deg", distances)
    if image.width_px is not None:
        pixels = [d / image.field_of_view_deg * image.width_px for d in distances]
        scores |= _mean_and_error("distance_px", pixels)
    return scores | {"tolerance_deg": tolerance_deg, "recordings": len(outcomes)}


def describe(scores: dict[str, Any]) -> str:
    """The scores of either task, in words."""
    if "macro" in scores:
        return seld_scoring.describe(scores)

    def show(name: str, form: str) -> str:
        value, error = scores[name], scores.get(f"{name}_se")
        if value is None:
            return "undefined"
        return form.format(value) + ("" if error is None else f" ± {form.format(error)}")

    pixels = f" ({show('distance_px', '{:.1f}')} px)" if "distance_px" in scores else ""
    rows = {
        f"F1 at {scores['tolerance_deg']:.3g}°": f"{show('f1', '{:.3f}')} at the best threshold, "
        f"{show('f1_at_half', '{:.3f}')} at 0.5",
        "Average precision": show("ap", "{:.3f}"),
        "Average distance": show("distance_deg", "{:.2f}°") + pixels,
        "Detection error": show("det_err", "{:.2%}"),
    }
    return "\n".join(f"  {name:<19}{value}" for name, value in rows.items())
