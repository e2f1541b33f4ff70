"""Uncertainty of F1, with the group as the unit: recordings of one take are not independent.

Counts are (seed, group, threshold, [true positives, positives, active frames]).
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from asdl.features.arrays import Doubles, Ints
from asdl.models.tasks.speaker.metrics import f1_curve

RESAMPLES = 2000


def group_f1(counts: Ints) -> Doubles:
    """Each group's F1 at the pooled best threshold, averaged over seeds. NaN if all silent."""
    best = np.nan_to_num(f1_curve(counts.sum(axis=1))).argmax(axis=1)
    f1 = np.nan_to_num(f1_curve(counts[np.arange(len(counts)), :, best])).mean(axis=0)
    return np.where(counts[0, :, 0, 2] > 0, f1, np.nan)


def standard_error(counts: Ints) -> float | None:
    f1 = group_f1(counts)
    return float(stats.sem(f1, nan_policy="omit")) if (~np.isnan(f1)).sum() > 1 else None


def resampled_f1(counts: Ints) -> Doubles:
    """Pooled best F1 with groups drawn at random. The draws are fixed, so methods pair up."""
    groups = counts.shape[1]
    times = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    pooled = np.tensordot(times.astype(float), counts, (1, 1))
    return np.asarray(np.nan_to_num(f1_curve(pooled)).max(axis=2).mean(axis=1))


def interval(resampled: Doubles) -> tuple[float, float]:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def paired_p(first: Ints, second: Ints) -> float | None:
    """Of a two-sided paired t-test. None where the differences do not vary, or are too few."""
    gaps = group_f1(first) - group_f1(second)
    gaps = gaps[~np.isnan(gaps)]
    if len(gaps) < 2 or np.ptp(gaps) < 1e-12:
        return None
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def holm(values: Sequence[float | None]) -> list[float | None]:
    """p-values adjusted for being one of several."""
    ranked = sorted((p, n) for n, p in enumerate(values) if p is not None)
    adjusted, highest = list(values), 0.0
    for rank, (p, n) in enumerate(ranked):
        adjusted[n] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return adjusted
