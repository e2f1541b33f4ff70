"""Scores for detecting and locating talkers. docs/reference/scores.md defines them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asdl.features.arrays import Doubles, Ints
from asdl.features.errors import AsdlError
from asdl.features.geometry import direction, image_position
from asdl.models.tasks.scores import Scores
from asdl.models.tasks.speaker import matching
from asdl.pipeline.corpus.labelling import MAX_OVERLAP
from asdl.pipeline.io.text import plain_number

THRESHOLDS = np.append(1 / (1 + np.exp(-np.arange(50, -50, -1) / 4)), 0.0)
TOLERANCE_DEG = 2.0
_ROUNDING = 0.75 * float(np.finfo(float).eps)  # of the difference between two positions
_SPHERE_ROUNDING_DEG = 1e-9
_EMPTY = -np.inf  # the confidence of a slot that predicts nobody
HALF = 50  # THRESHOLDS[HALF] is 0.5


@dataclass(frozen=True)
class Image:
    """What turns a position from 0 to 1 into degrees and pixels."""

    field_of_view_deg: float
    width_px: float | None = None

    def tolerance_deg(self, text: str | float | None) -> float:
        """From `2`, `2deg` or `89px`."""
        if text is None:
            return TOLERANCE_DEG
        match = re.fullmatch(r"(\d*\.?\d+)\s*(deg|°|px)?", plain_number(str(text)).lower())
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

    confidence: Doubles  # (frame, prediction)
    active: NDArray[np.bool_]  # (frame, talker)
    true_deg: Doubles  # (frame, talker), left of the view's centre; NaN where silent or unknown
    signed_error_deg: Doubles  # (frame, prediction, talker): predicted minus true
    rounding_deg: float  # an error that is the tolerance but for this much is within it
    elevation_deg: Doubles  # (frame, prediction); NaN where it is not known
    true_elevation_deg: Doubles  # (frame, talker); likewise

    @classmethod
    def of(cls, predicted: NDArray[Any], targets: NDArray[Any], image: Image) -> Self:
        """From arrays (frame, view, [position, confidence or activity, any elevation]).

        Either may have an axis of talkers after that of views. Along it, a confidence of 0 or NaN
        is no prediction.
        """
        has_slots = predicted.ndim == 4
        predicted, targets = (a if a.ndim == 4 else a[..., None, :] for a in (predicted, targets))
        labelled = ~np.isnan(targets[..., 1]).all(axis=-1)
        guess, confidence, elevation_deg = _fields(predicted[labelled])
        truth, active, true_elevation_deg = _fields(targets[labelled])
        if has_slots:
            confidence[~(confidence > 0)] = _EMPTY
        truth[active != 1] = true_elevation_deg[active != 1] = np.nan
        view_deg = image.field_of_view_deg
        error_deg = (truth[:, None] - guess[..., None]) * view_deg
        error_deg -= 360 * np.round(error_deg / 360)
        true_deg = (0.5 - truth) * view_deg
        return cls(
            confidence,
            active == 1,
            true_deg,
            error_deg,
            _ROUNDING * view_deg,
            elevation_deg,
            true_elevation_deg,
        )

    def on_sphere(self) -> Self:
        """With great-circle angles as its errors. A talker with no elevation has no place."""
        found = direction(self.signed_error_deg, self.elevation_deg[..., None])
        true = direction(0, self.true_elevation_deg[:, None])
        sine = np.linalg.norm(np.cross(found, true), axis=-1)
        return replace(
            self,
            true_deg=np.where(np.isnan(self.true_elevation_deg), np.nan, self.true_deg),
            signed_error_deg=np.degrees(np.arctan2(sine, (found * true).sum(axis=-1))),
            rounding_deg=_SPHERE_ROUNDING_DEG,
        )

    def counts(self, tolerance_deg: float) -> Ints:
        """(threshold, [true positives, positives, active talkers]). Unknown places are left out."""
        located = ~np.isnan(self.true_deg)
        close = np.abs(self.signed_error_deg) <= tolerance_deg + self.rounding_deg
        true = matching.most_confident(close, self.confidence)
        # A talker of unknown place may be what the most confident of the others found.
        rank = np.argsort(np.where(true, np.inf, -self.confidence), axis=1).argsort(axis=1)
        excused = rank < (self.active & ~located).sum(axis=1, keepdims=True)
        chosen = (np.sort(self.confidence[mask]) for mask in (true, true | ~excused))
        above = [len(values) - np.searchsorted(values, THRESHOLDS) for values in chosen]
        return np.stack([*above, np.full(len(THRESHOLDS), located.sum())], axis=1)

    def miscounted(self) -> NDArray[np.bool_]:
        """The frames in which more or fewer talkers are detected than speak."""
        return np.asarray((self.confidence >= 0.5).sum(axis=1) != self.active.sum(axis=1))

    def detections(self) -> Doubles:
        """([true position, signed error], pair) of talkers and the detections nearest to them."""
        frame, _, talker = pairs = self._pairs()
        return np.stack([self.true_deg[frame, talker], self.signed_error_deg[pairs]])

    def elevation_errors_deg(self) -> Doubles:
        """Of the same pairs as `detections`: predicted minus true."""
        frame, prediction, talker = self._pairs()
        return self.elevation_deg[frame, prediction] - self.true_elevation_deg[frame, talker]

    def _pairs(self) -> tuple[Ints, ...]:
        """The frame, the detection and the talker of each."""
        possible = (self.confidence >= 0.5)[..., None] & ~np.isnan(self.signed_error_deg)
        return np.nonzero(matching.cheapest(possible, np.abs(self.signed_error_deg)))


def _fields(values: NDArray[Any]) -> Doubles:
    """The last axis becomes the first, with NaN for an elevation that it lacks."""
    fields = np.full((3, *values.shape[:-1]), np.nan)
    fields[: values.shape[-1]] = np.moveaxis(values, -1, 0)
    return fields


def f1_curve(counts: NDArray[Any]) -> Doubles:
    """NaN where there is nothing to find and nothing is found."""
    true, positive, active = np.moveaxis(counts, -1, 0)
    return np.where(positive + active > 0, 2 * true / np.maximum(positive + active, 1), np.nan)


def precision_recall(counts: Ints) -> tuple[Doubles, Doubles]:
    """Precision is its running maximum from the high-recall end."""
    true, positive, active = counts.T
    precision = np.maximum.accumulate((true / np.maximum(positive, 1))[::-1])[::-1]
    return precision, true / np.maximum(active, 1)


def _mean_and_error(name: str, errors: Iterable[NDArray[Any]]) -> dict[str, float | None]:
    """Over recordings, of each one's mean absolute error. One that has none is left out."""
    values = [float(np.abs(some).mean()) for some in errors if len(some)]
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {name: float(np.mean(values)) if values else None, f"{name}_se": error}


def _pooled(outcomes: Sequence[Outcome], tolerance_deg: float) -> dict[str, Any]:
    counts = np.sum([outcome.counts(tolerance_deg) for outcome in outcomes], axis=0)
    pooled: dict[str, Any] = dict.fromkeys(("f1", "f1_threshold", "f1_at_half", "ap"))
    if counts[0, 2]:
        f1, (precision, recall) = f1_curve(counts), precision_recall(counts)
        ap = precision @ np.diff(recall, prepend=0)
        values = (f1.max(), THRESHOLDS[f1.argmax()], f1[HALF], ap)
        pooled = dict(zip(pooled, map(float, values), strict=True))
    return pooled


def _scores_on_sphere(outcomes: Sequence[Outcome], tolerance_deg: float) -> dict[str, Any]:
    """There are none unless both the labels and the predictions have some elevations."""
    if all(np.isnan(o.elevation_deg).all() for o in outcomes):
        return {}
    if all(np.isnan(o.true_elevation_deg).all() for o in outcomes):
        return {}
    outcomes = [outcome.on_sphere() for outcome in outcomes]
    scores = {f"sphere_{name}": value for name, value in _pooled(outcomes, tolerance_deg).items()}
    scores |= _mean_and_error("sphere_distance_deg", (o.detections()[1] for o in outcomes))
    errors_deg = (outcome.elevation_errors_deg() for outcome in outcomes)
    return scores | _mean_and_error("elevation_error_deg", errors_deg)


def score_outcomes(outcomes: Sequence[Outcome], tolerance_deg: float, image: Image) -> Scores:
    """Fractions, degrees and pixels. What is undefined is None."""
    scores, distances = _pooled(outcomes, tolerance_deg), [o.detections()[1] for o in outcomes]
    scores |= _mean_and_error("det_err", (outcome.miscounted() for outcome in outcomes))
    scores |= _mean_and_error("distance_deg", distances)
    if image.width_px is not None:
        pixels = [d / image.field_of_view_deg * image.width_px for d in distances]
        scores |= _mean_and_error("distance_px", pixels)
    scores |= _scores_on_sphere(outcomes, tolerance_deg)
    figures = scores | {"tolerance_deg": tolerance_deg, "recordings": len(outcomes)}
    return Scores(figures, _table(figures))


def score(
    azimuth: ArrayLike,
    confidence: ArrayLike,
    true_azimuth: ArrayLike,
    active: ArrayLike,
    *,
    tolerance: float = TOLERANCE_DEG,
    elevation: ArrayLike | None = None,
    true_elevation: ArrayLike | None = None,
) -> Scores:
    """Score one recording's predictions, given as plain arrays, as the paper does.

    Parameters
    ----------
    azimuth : array_like, shape (frames,) or (frames, talkers)
        Predicted, in degrees.
    confidence : array_like, of the same shape
        That someone speaks there, from 0 to 1. With a column for each talker, 0 or NaN is nobody.
        A frame that is unknown, with NaN in both arrays, counts as no detection.
    true_azimuth : array_like, shape (frames,) or (frames, talkers)
        In degrees. NaN where it is not known. The columns need not be those of `azimuth`, in
        order or in count: each frame's predictions are matched to its talkers.
    active : array_like, of the same shape
        1 where someone speaks, 0 where no one does, and NaN throughout a frame that has no label.
    tolerance : float
        How many degrees off a true positive may be.
    elevation, true_elevation : array_like, optional
        In degrees upwards, with the shapes of `azimuth` and `true_azimuth`. NaN is not known.

    Returns
    -------
    Scores
        `f1` at the best threshold and `f1_at_half` at 0.5; `ap`, the average precision;
        `distance_deg`, the mean error of detected speech; and `det_err`, the share of frames
        whose count of talkers is wrong. What is undefined is None. If both elevations have values,
        there is also `elevation_error_deg`; and `sphere_f1`, `sphere_distance_deg` and the like,
        which go by great-circle angle.

    Examples
    --------
    >>> scores = score([10, 31, 0], [0.9, 0.8, 0.1], [11, 20, np.nan], [1, 1, 0])
    >>> scores["f1_at_half"], round(scores["distance_deg"], 3)
    (0.5, 6.0)
    >>> score([[90, -29]], [[0.9, 0.8]], [[-30, 91]], [[1, 1]])["f1_at_half"]
    1.0
    """
    arrays = [np.asarray(x, float) for x in (azimuth, confidence, true_azimuth, active)]
    azimuth, confidence, true_azimuth, active = arrays
    paired = azimuth.shape == confidence.shape and true_azimuth.shape == active.shape
    if not (paired and {azimuth.ndim, active.ndim} <= {1, 2} and len(azimuth) == len(active)):
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise AsdlError(
            f"The arrays have the shapes {shapes}. Give each one value a frame, or give the first "
            "two or the last two the same shape (frames, talkers)."
        )
    if (talkers := max(*azimuth.shape[1:], *active.shape[1:], 0, 1)) > MAX_OVERLAP:
        raise AsdlError(
            f"The arrays have {talkers} talkers. Give (frames, talkers), with up to {MAX_OVERLAP}."
        )
    is_nobody = np.isnan(confidence) & (np.isnan(azimuth) | (confidence.ndim == 2))
    confidence = np.where(is_nobody, 0, confidence)
    if not ((confidence >= 0) & (confidence <= 1)).all():
        raise AsdlError("confidence has a value outside 0 to 1, or NaN. Give probabilities.")
    if not np.isin(active[~np.isnan(active)], (0, 1)).all():
        raise AsdlError("active has a value other than 0, 1 and NaN. Give only those.")
    if not np.isfinite(azimuth[confidence > 0]).all():
        raise AsdlError("azimuth is NaN in a frame whose confidence is above 0. Give a direction.")
    circle = Image(360)
    elevation = _elevations("elevation", elevation, azimuth.shape)
    true_elevation = _elevations("true_elevation", true_elevation, active.shape)
    predicted = np.stack([image_position(np.nan_to_num(azimuth), 360), confidence, elevation], -1)
    targets = np.stack([image_position(true_azimuth, 360), active, true_elevation], -1)
    outcome = Outcome.of(predicted[:, None], targets[:, None], circle)
    return score_outcomes([outcome], circle.tolerance_deg(tolerance), circle)


def _elevations(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Doubles:
    elevation_deg = np.full(shape, np.nan) if given is None else np.asarray(given, float)
    if elevation_deg.shape != shape:
        raise AsdlError(f"{name} has the shape {elevation_deg.shape}. Give its azimuth's, {shape}.")
    if (np.abs(elevation_deg) > 90).any():
        raise AsdlError(f"{name} has a value outside -90 to 90. Give degrees upwards, or NaN.")
    return elevation_deg


def _table(scores: dict[str, Any]) -> str:
    def show(name: str, form: str) -> str:
        value, error = scores[name], scores.get(f"{name}_se")
        if value is None:
            return "undefined"
        return form.format(value) + ("" if error is None else f" ± {form.format(error)}")

    def f1(name: str) -> str:
        best, at_half = show(name, "{:.3f}"), show(f"{name}_at_half", "{:.3f}")
        return f"{best} at the best threshold, {at_half} at 0.5"

    pixels = f" ({show('distance_px', '{:.1f}')} px)" if "distance_px" in scores else ""
    rows = {
        f"F1 at {scores['tolerance_deg']:.3g}°": f1("f1"),
        "Average precision": show("ap", "{:.3f}"),
        "Average distance": show("distance_deg", "{:.2f}°") + pixels,
        "Detection error": show("det_err", "{:.2%}"),
    }
    if "sphere_f1" in scores:
        rows["Elevation error"] = show("elevation_error_deg", "{:.2f}°")
        rows["Great-circle error"] = show("sphere_distance_deg", "{:.2f}°")
        rows["Great-circle F1"] = f1("sphere_f1")
    return "\n".join(f"  {name:<19}{value}" for name, value in rows.items())
