"""Find the one change to the channels, or to the labels, that best makes audio and geometry agree.

Each hypothesis is tested by undoing it and looking for the sources again. Channels are judged
first with the sources free to be anywhere. A small array can hide a fault that way, by placing the
source wrongly, so what is left is judged with the sources held to the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import wrapped_deg
from asdl.features.mic_array import SPHERE
from asdl.pipeline.checks.correlations import Correlations
from asdl.pipeline.checks.findings import Finding, channel_words, delay_words
from asdl.pipeline.checks.orders import reorderings

LEAST_SEGMENTS = 5
_SMALL_ARRAY = 4  # channels
_EVERY_SWAP = 12  # with no more channels, a swap can draw the source away and so leave no residual
_MOST_SUSPECTS, _MOST_FAULTS = 3, 4
_LEAST_DELAY_S = 38e-6  # 13 mm; good microphones in a measured room seemed up to 30 µs out
# Undoing a fault must add this share to the agreement of the pairs that it touches,
_LEAST_GAIN = {"inverted": 0.15, "delayed": 0.2, "swapped": 0.06}
_LEAST_LABEL_GAIN, _LEAST_OFFSET_DEG = 0.12, 6
_LEAST_HEAD_OFFSET_DEG = 12  # a real head is no sphere
_LEAST_T = 4.0  # by this many standard errors over the segments.
_LEAST_KEPT = 0.9  # of the channels' agreement: undoing a real fault of theirs does not lower it
_DISAGREEMENT_GAIN = 0.6
_ONE_PLACE_DEG = 10
_TIE = 0.97


@dataclass(frozen=True)
class _Hypothesis:
    finding: Finding
    undone: Correlations
    share: float = 1.0  # of the pairs that the fault touches


@dataclass(frozen=True)
class _Tested:
    hypothesis: _Hypothesis
    agreement: Floats  # of each segment, with the fault undone

    @property
    def score(self) -> np.float32:
        return np.float32(self.agreement.mean())


def _channel_hypothesis(
    undone: Correlations, kind: str, mics: tuple[int, ...], what: str, fix: str, or_else: str = ""
) -> _Hypothesis:
    """`what` follows the names of the channels."""
    channels = [undone.mic_pairs.channels[mic] for mic in mics]
    numbers = tuple(channel + 1 for channel in channels)
    finding = Finding(kind, numbers, f"{channel_words(channels)} {what}", fix, or_else)
    share = float(np.isin(undone.mic_pairs.indices, mics).any(axis=1).mean())
    return _Hypothesis(finding, undone, share)


def _inverted(correlations: Correlations, mic: int) -> _Hypothesis:
    fix = "Multiply it by -1, or swap its wires."
    return _channel_hypothesis(correlations.scaled(mic, -1), "inverted", (mic,), "is inverted", fix)


def _swapped(correlations: Correlations, mics: tuple[int, int]) -> _Hypothesis:
    fix, or_else = "Exchange them in the audio.", "exchange their rows in array: mics"
    undone = correlations.swapped(*mics)
    return _channel_hypothesis(undone, "swapped", mics, "are swapped", fix, or_else)


def _delayed(correlations: Correlations, mic: int, steps: int) -> _Hypothesis:
    settings, delay_s = correlations.mic_pairs.settings, steps / correlations.mic_pairs.lag_rate
    what = delay_words(delay_s, settings.transform.sample_rate)
    path_m = abs(delay_s) * settings.array.speed_of_sound
    or_else = f"check its place, which may be {path_m * 1000:.0f} mm out"
    undone = correlations.advanced(mic, steps)
    return _channel_hypothesis(undone, "delayed", (mic,), what, "Shift it in time.", or_else)


def _source_arrivals(correlations: Correlations, *, at_labels: bool) -> Floats:
    """When each segment's likeliest source reaches each position: (segment, position)."""
    if not at_labels:
        return correlations.peaks.arrivals
    grid = correlations.grid
    rows = grid.rows_of(correlations.labels_deg)
    there = np.where(grid.is_level, correlations.power()[rows, :, np.arange(len(rows))], -1)
    return np.asarray(grid.arrivals[rows, there.argmax(axis=1)])


def _best_delay(correlations: Correlations, mic: int, arrivals: Floats) -> int:
    curve = correlations.agreement_by_delay(mic, arrivals)
    return int(curve.argmax()) - correlations.mic_pairs.max_delay


def _suspect_mics(correlations: Correlations, arrivals: Floats) -> list[int]:
    """All of a small array. Of a large one, those that another delay or sign would help most."""
    mics = list(range(correlations.mic_count))
    if len(mics) <= _SMALL_ARRAY:
        return mics
    curves = np.array([correlations.agreement_by_delay(mic, arrivals) for mic in mics])
    as_it_is = curves[:, correlations.mic_pairs.max_delay]
    gains = np.abs(curves).max(axis=1) - as_it_is
    likeliest = np.argsort(-gains)[:_MOST_SUSPECTS].tolist()
    return [mic for mic in likeliest if gains[mic] > 0.1 * as_it_is[mic]]


def _suspect_delays(
    correlations: Correlations, mic: int, arrivals: Floats, *, at_labels: bool
) -> Iterator[int]:
    """With the sources located by all mics, and by the others alone; each refined once."""
    by_others = _source_arrivals(correlations.scaled(mic, 0), at_labels=at_labels)
    estimates = {_best_delay(correlations, mic, sources) for sources in (arrivals, by_others)}
    for estimate in sorted(estimates - {0}):
        moved = correlations.advanced(mic, estimate)
        steps = estimate + _best_delay(moved, mic, _source_arrivals(moved, at_labels=at_labels))
        if abs(steps) >= _LEAST_DELAY_S * correlations.mic_pairs.lag_rate:
            yield steps


def _suspect_swaps(correlations: Correlations, arrivals: Floats) -> list[tuple[int, int]]:
    swaps = list(combinations(range(correlations.mic_count), 2))
    if correlations.mic_count <= _EVERY_SWAP:
        return swaps
    agreement = correlations.agreement_by_position(arrivals)
    gains = agreement - np.diag(agreement)[:, None]
    gains += gains.T
    helpful = [swap for swap in swaps if gains[swap] > 0]
    return sorted(helpful, key=lambda swap: -gains[swap])[:_MOST_SUSPECTS]


def _channel_hypotheses(correlations: Correlations, *, at_labels: bool) -> Iterator[_Hypothesis]:
    if correlations.mic_pairs.settings.array.ambisonic:  # its microphones are not real
        return
    arrivals = _source_arrivals(correlations, at_labels=at_labels)
    for mic in _suspect_mics(correlations, arrivals):
        yield _inverted(correlations, mic)
        for steps in _suspect_delays(correlations, mic, arrivals, at_labels=at_labels):
            yield _delayed(correlations, mic, steps)
    for swap in _suspect_swaps(correlations, arrivals):
        yield _swapped(correlations, swap)


def _is_gain(before: Floats, after: Floats, least_share: float) -> bool:
    gain = after - before
    is_significant = gain.mean() * len(gain) ** 0.5 > _LEAST_T * gain.std(ddof=1)
    return bool(is_significant and gain.mean() > least_share * after.mean())


def _is_steady_gain(gain: Floats, free: Floats) -> bool:
    """Whether the gain is significant as a share of each segment's free agreement.

    The right labels gain ten times more in a clear segment than in a pause, which is no reason
    to doubt them. So each segment's error is its distance from the share that the others gain.
    """
    errors = gain - free * (gain.sum() - gain) / (free.sum() - free)
    return bool(gain.sum() > _LEAST_T * np.linalg.norm(errors))


def free_agreement(correlations: Correlations) -> Floats:
    """Each segment's steered response power, with its source wherever that is highest."""
    return correlations.peaks.highest


def _label_agreement(correlations: Correlations) -> Floats:
    """Each segment's steered response power at its label."""
    rows = correlations.grid.rows_of(correlations.labels_deg)
    return correlations.peaks.by_azimuth[np.arange(len(rows)), rows]


def _labelled_part(correlations: Correlations) -> Correlations | None:
    known = np.flatnonzero(~np.isnan(correlations.labels_deg))
    if len(known) < LEAST_SEGMENTS:
        return None
    return correlations if len(known) == len(correlations.labels_deg) else correlations.only(known)


def label_fit(correlations: Correlations) -> float | None:
    """The agreement at the labels, as a share of the best anywhere. None if too few are known."""
    labelled = _labelled_part(correlations)
    if labelled is None:
        return None
    return float(_label_agreement(labelled).mean() / free_agreement(labelled).mean())


def _finding_of(tied: list[_Tested], before: Floats, measure: str) -> Finding:
    """The first of some hypotheses that explain the audio alike, with mention of the others."""
    first, after = tied[0].hypothesis.finding, tied[0].agreement
    findings = [tested.hypothesis.finding for tested in reversed(tied)]
    others = {(finding.kind, finding.channels): finding.evidence for finding in findings}
    del others[first.kind, first.channels]
    evidence = (
        f"{first.evidence}: undoing that raises {measure} from {before.mean():.2f} to "
        f"{after.mean():.2f}, over {len(after)} segments"
    )
    if not others:
        return replace(first, evidence=evidence)
    evidence += f". It would sound the same if {', or if '.join(reversed(others.values()))}"
    fix = (
        "These recordings cannot tell which, and the wrong fix would leave directions wrong. Tap "
        "each microphone to see its channel, or label speech from several known directions."
    )
    return Finding(first.kind, first.channels, evidence, fix)


def _precedence(tested: _Tested) -> tuple[float, ...]:
    """A delay can mimic the other faults, which take one order so that all recordings agree."""
    finding = tested.hypothesis.finding
    return (np.inf,) if finding.kind == "delayed" else finding.channels


def _best_and_tied(passed: list[_Tested]) -> list[_Tested]:
    """The hypotheses that explain the audio best. Labels, if there are any, break ties."""
    best = max(tested.score for tested in passed)
    margin = (1 - _TIE) * best * min(tested.hypothesis.share for tested in passed)
    tied = [tested for tested in passed if tested.score >= best - margin]
    tied.sort(key=lambda tested: (_precedence(tested), -tested.score))
    if len(tied) == 1:
        return tied
    parts = [_labelled_part(tested.hypothesis.undone) for tested in tied]
    fits = [_label_agreement(part).mean() for part in parts if part]
    if not fits:
        return tied
    return [tested for tested, fit in zip(tied, fits, strict=True) if fit >= max(fits) - margin]


def channel_faults(correlations: Correlations) -> tuple[list[Finding], Correlations]:
    """Also returns the correlations with those faults undone."""
    found: list[Finding] = []
    while len(found) < min(_MOST_FAULTS, correlations.mic_count - 1):
        before = free_agreement(correlations)
        passed = []
        for hypothesis in _channel_hypotheses(correlations, at_labels=False):
            after = free_agreement(hypothesis.undone)
            if _is_gain(before, after, _LEAST_GAIN[hypothesis.finding.kind] * hypothesis.share):
                passed.append(_Tested(hypothesis, after))
        if not passed:
            break
        tied = _best_and_tied(passed)
        found.append(_finding_of(tied, before, "the channels' agreement"))
        correlations = tied[0].hypothesis.undone
    return found, correlations


def _best_rotation(correlations: Correlations, labels_deg: Doubles) -> tuple[float, float]:
    """The angle to add to the labels, and the agreement then. A tie goes to the least angle."""
    angles = correlations.grid.azimuths_deg
    rows = correlations.grid.rows_of(labels_deg + angles[:, None])
    fits = correlations.peaks.by_azimuth[np.arange(len(labels_deg)), rows].mean(axis=1)
    penalty = 0.02 * fits.max() * np.abs(angles) / 180
    return float(angles[(fits - penalty).argmax()]), fits.max()


def _label_hypotheses(correlations: Correlations) -> Iterator[_Hypothesis]:
    """Mirrored, in radians, rotated, and both mirrored and rotated."""

    def relabelled(new: Doubles, kind: str, what: str, fix: str, or_else: str = "") -> _Hypothesis:
        finding = Finding(kind, (), f"the labels are {what}", fix, or_else)
        return _Hypothesis(finding, correlations.relabelled(new))

    labels, array = correlations.labels_deg, correlations.mic_pairs.array
    is_head = array.body == SPHERE and array.channels == 2
    least_deg = _LEAST_HEAD_OFFSET_DEG if is_head else _LEAST_OFFSET_DEG
    fix = "Negate the azimuths: positive is to the array's left."
    yield relabelled(-labels, "mirrored", "mirrored", fix, "negate y in array: mics")

    if np.abs(labels).max() <= 2 * np.pi:
        fix = "Head their column `azimuth (rad)`, or convert them to degrees."
        yield relabelled(np.degrees(labels), "radians", "in radians", fix)

    angle, rotated_fit = _best_rotation(correlations, labels)
    if abs(angle) >= least_deg:
        fix = f"Add {angle:.0f}° to the azimuths."
        or_else = "turn array: mics so that x points at 0°"
        yield relabelled(labels + angle, "angle-offset", f"{-angle:+.0f}° off", fix, or_else)

    angle, mirrored_fit = _best_rotation(correlations, -labels)
    if abs(angle) >= least_deg and _TIE * mirrored_fit > rotated_fit:
        what, fix = f"mirrored about {angle / 2:.0f}°", f"Use {angle:.0f}° minus each azimuth."
        or_else = "check the axes and order of array: mics"
        yield relabelled(angle - labels, "mirrored", what, fix, or_else)


def _equivalent_orders(correlations: Correlations, tied: list[_Tested]) -> list[tuple[int, ...]]:
    """Each order of the channels, from 1, that explains the audio as a change of labels does."""
    corrected = [
        tested.hypothesis.undone.labels_deg
        for tested in tied
        if tested.hypothesis.finding.kind in ("mirrored", "angle-offset")
    ]
    array, channels = correlations.mic_pairs.settings.array, list(correlations.mic_pairs.channels)
    if array.ambisonic:
        return []
    permutation = np.arange(array.channels)
    permutation[channels] = np.array(channels)[list(correlations.permutation)]
    orders = []
    for reordering in reorderings(array.positions):
        heard = reordering.turn_deg + reordering.sign * correlations.labels_deg
        errors_deg = [np.abs(wrapped_deg(heard - labels)).mean() for labels in corrected]
        if min(errors_deg, default=np.inf) < _LEAST_OFFSET_DEG:
            orders.append(tuple((reordering.mics[permutation] + 1).tolist()))
    return list(dict.fromkeys(orders))


def _with_orders(finding: Finding, orders: list[tuple[int, ...]]) -> Finding:
    """No labels can tell a symmetric array's channel order from a turn or mirror of themselves."""
    if not orders:
        return finding
    listed = " or ".join(",".join(map(str, order)) for order in orders)
    evidence = (
        f"{finding.evidence}. The array is symmetric, so the labels may be right, and the channels "
        f"may carry the microphones in the order {listed}"
    )
    fix = (
        "First tap each microphone to see its channel. If they come in such an order, put the "
        f"rows of array: mics in that order, and leave the labels. Otherwise: {finding.fix}"
    )
    return replace(finding, evidence=evidence, fix=fix)


def _share_at_one_place(azimuths_deg: Doubles) -> float:
    apart_deg = np.abs(wrapped_deg(azimuths_deg[:, None] - azimuths_deg))
    return float((apart_deg <= _ONE_PLACE_DEG).mean(axis=1).max())


def _is_drowned(heard_deg: Doubles, labels_deg: Doubles) -> bool:
    """Whether the sound stays put while the labels move, as when a fan outweighs the talkers.

    Any change that moved some labels onto that sound would seem to help.
    """
    return _share_at_one_place(heard_deg) > 0.9 and _share_at_one_place(labels_deg) < 0.75


def label_direction_faults(correlations: Correlations) -> list[Finding]:
    """At most one finding, on why the audio does not come from where the labels say."""
    labelled = _labelled_part(correlations)
    if labelled is None:
        return []
    before, free = _label_agreement(labelled), free_agreement(labelled)
    hypotheses = list(_label_hypotheses(labelled))
    labels_fit_badly = before.mean() < (1 - _LEAST_LABEL_GAIN) * free.mean()
    if labelled.mic_count <= _SMALL_ARRAY and labels_fit_badly:
        for hypothesis in _channel_hypotheses(labelled, at_labels=True):
            if free_agreement(hypothesis.undone).mean() > _LEAST_KEPT * free.mean():
                hypotheses.append(hypothesis)

    helpful = []
    for hypothesis in hypotheses:
        tested = _Tested(hypothesis, _label_agreement(hypothesis.undone))
        least_share = max(_LEAST_LABEL_GAIN, _LEAST_GAIN.get(hypothesis.finding.kind, 0))
        if (1 - least_share) * tested.score > before.mean() and tested.score > free.mean() / 2:
            helpful.append(tested)
    heard = labelled.grid.azimuths_deg[labelled.peaks.by_azimuth.argmax(axis=1)]
    # Significance shows that something is wrong. What is wrong is whatever explains the most.
    is_wrong = any(_is_steady_gain(tested.agreement - before, free) for tested in helpful)
    if is_wrong and not _is_drowned(heard, labelled.labels_deg):
        best = max(tested.score for tested in helpful)
        tied = [tested for tested in helpful if tested.score >= (1 - 2 * (1 - _TIE)) * best]
        finding = _finding_of(tied, before, "the sound's agreement with the labels")
        return [_with_orders(finding, _equivalent_orders(labelled, tied))]

    if _is_gain(before, free, _DISAGREEMENT_GAIN):
        error_deg = np.median(np.abs(wrapped_deg(heard - labelled.labels_deg)))
        evidence = f"the sound is typically {error_deg:.0f}° from its label, in no one pattern"
        fix, or_else = (
            "Check that these are its labels.",
            "check the scale and order of array: mics",
        )
        return [Finding("disagreement", (), evidence, fix, or_else)]
    return []
