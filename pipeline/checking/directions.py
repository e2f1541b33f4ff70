"""Find the one change to the channels, or to the labels, that best makes sound and geometry agree.

Each suspicion is tested by undoing it and looking for the sources again. Channels are judged
first with the sources free to be anywhere. A small array can hide a fault that way, by placing the
source wrongly, so what is left is judged with the sources held to the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import wrapped_deg
from asdl.pipeline.checking.findings import Finding, channel_words
from asdl.pipeline.checking.hearing import Hearing, places_of
from asdl.pipeline.checking.orders import reorderings

LEAST_SEGMENTS = 5
_SMALL = 4  # channels
_EVERY_SWAP = 12  # with no more channels, a swap can draw the source away and so leave no residual
_MOST_FAULTS = 4
_LEAST_DELAY_S = 38e-6  # 13 mm; sound microphones in a measured room seemed up to 30 µs out
# A change must add this share to the agreement of the pairs that it touches,
_LEAST_GAIN = {"inverted": 0.15, "delayed": 0.2, "swapped": 0.06}
_LEAST_LABEL_GAIN, _LEAST_OFFSET_DEG = 0.12, 6
_LEAST_T = 4.0  # by this many standard errors over the segments.
_TIE = 0.97


@dataclass(frozen=True)
class _Change:
    finding: Finding
    hearing: Hearing  # with the change undone
    share: float = 1.0  # of the pairs


def _channel_change(before: Hearing, kind: str, mics: tuple[int, ...], steps: int = 0) -> _Change:
    ears = before.ears
    channels = [ears.channels[m] for m in mics]
    name, late_s, or_else = channel_words(channels), steps / ears.lag_rate, ""
    if kind == "inverted":
        after, what = before.inverted(*mics), f"{name} is inverted"
        fix = "Multiply it by -1, or swap its wires."
    elif kind == "swapped":
        after, what = before.swapped(*mics), f"{name} are swapped"
        fix, or_else = "Exchange them in the audio.", "exchange their rows in array: mics"
    else:
        after, what = (
            before.advanced(mics[0], steps),
            lateness(name, late_s, ears.settings.sample_rate),
        )
        metres = abs(late_s) * ears.settings.speed_of_sound
        fix, or_else = (
            "Shift it in time.",
            f"check its place, which may be {metres * 1000:.0f} mm out",
        )
    share = float(np.isin(ears.pairs, mics).any(axis=1).mean())
    return _Change(Finding(kind, tuple(c + 1 for c in channels), what, fix, or_else), after, share)


def lateness(name: str, late_s: float, rate: int) -> str:
    amount = f"{abs(late_s) * 1000:.2f} ms ({abs(late_s) * rate:.1f} samples)"
    return f"{name} is {amount} {'late' if late_s > 0 else 'early'}"


def _sources(hearing: Hearing, power: Floats, *, labelled: bool) -> Floats:
    """When each segment's likeliest source reaches each seat: (segment, seat)."""
    places = places_of(hearing.ears)
    if labelled:
        rows = hearing.label_rows(hearing.labels_deg)
        there = np.where(places.is_level, power[rows, :, np.arange(len(rows))], -1)
        return np.asarray(places.arrivals[rows, there.argmax(axis=1)])
    best = power.reshape(-1, power.shape[2]).argmax(axis=0)
    return np.asarray(places.arrivals.reshape(-1, len(hearing.seats))[best])


def _suspects(hearing: Hearing, *, labelled: bool) -> Iterator[_Change]:
    """For a small array, every change. For a large one, those that the residuals point to."""
    count, power = len(hearing.seats), hearing.power()
    sources, middle = _sources(hearing, power, labelled=labelled), hearing.ears.latest
    curves = np.array([hearing.residual(m, sources) for m in range(count)])
    room = np.abs(curves).max(axis=1) - curves[:, middle]
    likely = [m for m in np.argsort(-room)[:3].tolist() if room[m] > 0.1 * curves[m, middle]]
    for m in range(count) if count <= _SMALL else likely:
        yield _channel_change(hearing, "inverted", (m,))
        alone = _sources(hearing, hearing.power(without=m), labelled=labelled)
        lates = {int(c.argmax()) - middle for c in (curves[m], hearing.residual(m, alone))}
        for steps in sorted(lates - {0}):
            moved = hearing.advanced(m, steps)
            again = _sources(moved, moved.power(), labelled=labelled)
            more = int(moved.residual(m, again).argmax()) - middle
            if abs(steps + more) >= _LEAST_DELAY_S * hearing.ears.lag_rate:
                yield _channel_change(hearing, "delayed", (m,), steps + more)
    swaps = list(combinations(range(count), 2))
    if count > _EVERY_SWAP:
        seated = hearing.agreement_in_seats(sources)
        gains = seated - np.diag(seated)[:, None]
        gains += gains.T
        swaps = sorted((pair for pair in swaps if gains[pair] > 0), key=lambda p: -gains[p])[:3]
    yield from (_channel_change(hearing, "swapped", pair) for pair in swaps)


def _is_gain(before: Floats, after: Floats, least: float) -> bool:
    gain = after - before
    sure = gain.mean() * len(gain) ** 0.5 > _LEAST_T * gain.std(ddof=1)
    return bool(sure and gain.mean() > least * after.mean())


def free_agreement(hearing: Hearing) -> Floats:
    return np.asarray(hearing.power().max(axis=(0, 1)))


def _by_azimuth(hearing: Hearing) -> Floats:
    return np.asarray(hearing.power()[:, places_of(hearing.ears).is_level].max(axis=1))


def _at_labels(hearing: Hearing, by_azimuth: Floats | None = None) -> Floats:
    power = _by_azimuth(hearing) if by_azimuth is None else by_azimuth
    return power[hearing.label_rows(hearing.labels_deg), np.arange(len(hearing.labels_deg))]


def _labelled(hearing: Hearing) -> Hearing | None:
    known = np.flatnonzero(~np.isnan(hearing.labels_deg))
    return hearing.only(known) if len(known) >= LEAST_SEGMENTS else None


def label_fit(whole: Hearing) -> float | None:
    """The agreement at the labels, as a share of the best anywhere. None if too few are known."""
    hearing = _labelled(whole)
    if hearing is None:
        return None
    return float(_at_labels(hearing).mean() / free_agreement(hearing).mean())


def _reported(tied: list[_Change], before: Floats, after: Floats, what: str) -> Finding:
    first = tied[0].finding
    others = {(c.finding.kind, c.finding.channels): c.finding.evidence for c in reversed(tied)}
    del others[first.kind, first.channels]
    evidence = (
        f"{first.evidence}: undoing that raises {what} from {before.mean():.2f} to "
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


def channel_faults(hearing: Hearing) -> tuple[list[Finding], Hearing]:
    """Also returns the hearing with those faults undone."""
    found: list[Finding] = []
    while len(found) < min(_MOST_FAULTS, len(hearing.seats) - 1):
        before = free_agreement(hearing)
        tried = [
            (change, free_agreement(change.hearing))
            for change in _suspects(hearing, labelled=False)
        ]
        passed = [
            t for t in tried if _is_gain(before, t[1], _LEAST_GAIN[t[0].finding.kind] * t[0].share)
        ]
        if not passed:
            break
        best = max(after.mean() for _, after in passed)
        gap = (1 - _TIE) * best * min(change.share for change, _ in passed)
        tied = sorted((t for t in passed if t[1].mean() >= best - gap), key=lambda t: -t[1].mean())
        # A delay can mimic the others, which take one order so that all recordings agree.
        tied.sort(
            key=lambda t: (np.inf,) if t[0].finding.kind == "delayed" else t[0].finding.channels
        )
        if len(tied) > 1 and _labelled(hearing):
            held = [_at_labels(h).mean() for c, _ in tied if (h := _labelled(c.hearing))]
            tied = [t for t, one in zip(tied, held, strict=True) if one >= max(held) - gap]
        what = "the channels' agreement"
        found.append(_reported([change for change, _ in tied], before, tied[0][1], what))
        hearing = tied[0][0].hearing
    return found, hearing


def _label_changes(hearing: Hearing, by_azimuth: Floats) -> Iterator[_Change]:
    """Mirrored, turned, and both. Of turns that fit alike, the least."""

    def changed(kind: str, labels: Doubles, what: str, *fixes: str) -> _Change:
        return _Change(Finding(kind, (), what, *fixes), replace(hearing, labels_deg=labels))

    labels, turns = hearing.labels_deg, places_of(hearing.ears).azimuths_deg
    fixes = "Negate the azimuths: positive is to the array's left.", "negate y in array: mics"
    yield changed("mirrored", -labels, "the labels are mirrored", *fixes)
    if np.abs(labels).max() <= 2 * np.pi:
        fix = "Head their column `azimuth (rad)`, or convert them to degrees."
        yield changed("radians", np.degrees(labels), "the labels are in radians", fix)
    turned = 0.0
    for sign in (1, -1):
        rows = hearing.label_rows(sign * labels + turns[:, None])
        fit = by_azimuth[rows, np.arange(len(labels))].mean(axis=1)
        turn = float(turns[(fit - 0.02 * fit.max() * np.abs(turns) / 180).argmax()])
        if sign > 0 and abs(turn) >= _LEAST_OFFSET_DEG:
            fixes = f"Add {turn:.0f}° to the azimuths.", "turn array: mics so that x points at 0°"
            yield changed(
                "angle-offset", labels + turn, f"the labels are {-turn:+.0f}° off", *fixes
            )
        elif sign < 0 and abs(turn) >= _LEAST_OFFSET_DEG and _TIE * fit.max() > turned:
            fixes = (
                f"Use {turn:.0f}° minus each azimuth.",
                "check the axes and order of array: mics",
            )
            yield changed(
                "mirrored", turn - labels, f"the labels are mirrored about {turn / 2:.0f}°", *fixes
            )
        turned = fit.max()


def _orders_like(hearing: Hearing, changes: list[_Change]) -> list[tuple[int, ...]]:
    """Each order of the channels, from 1, that explains the sound as one of the changes does."""
    ears = hearing.ears
    seated = np.arange(len(ears.settings.mics))
    seated[list(ears.channels)] = np.array(ears.channels)[list(hearing.seats)]
    orders = []
    for reordering in reorderings(ears.settings.positions):
        heard = reordering.turn_deg + reordering.sign * hearing.labels_deg
        apart = [np.abs(wrapped_deg(heard - c.hearing.labels_deg)).mean() for c in changes]
        if min(apart, default=np.inf) < _LEAST_OFFSET_DEG:
            orders.append(tuple((reordering.mics[seated] + 1).tolist()))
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


def label_faults(whole: Hearing) -> list[Finding]:
    hearing = _labelled(whole)
    if hearing is None:
        return []
    by_azimuth = _by_azimuth(hearing)
    before, free = _at_labels(hearing, by_azimuth), free_agreement(hearing)
    tried = [(c, _at_labels(c.hearing, by_azimuth)) for c in _label_changes(hearing, by_azimuth)]
    if len(hearing.seats) <= _SMALL and before.mean() < (1 - _LEAST_LABEL_GAIN) * free.mean():
        suspects = _suspects(hearing, labelled=True)
        tried += [(change, _at_labels(change.hearing)) for change in suspects]
    passed = [
        (change, after)
        for change, after in tried
        if _is_gain(before, after, max(_LEAST_LABEL_GAIN, _LEAST_GAIN.get(change.finding.kind, 0)))
        and after.mean() > free.mean() / 2
    ]
    if passed:
        best = max(after.mean() for _, after in passed)
        tied = [t for t in passed if t[1].mean() >= (1 - 2 * (1 - _TIE)) * best]
        what = "the sound's agreement with the labels"
        changes = [change for change, _ in tied]
        of_labels = [c for c in changes if c.finding.kind in ("mirrored", "angle-offset")]
        finding = _reported(changes, before, tied[0][1], what)
        return [_with_orders(finding, _orders_like(hearing, of_labels))]
    if _is_gain(before, free, 0.6):
        heard = places_of(hearing.ears).azimuths_deg[by_azimuth.argmax(axis=0)]
        off = np.median(np.abs(wrapped_deg(heard - hearing.labels_deg)))
        evidence = f"the sound is typically {off:.0f}° from its label, in no one pattern"
        fixes = "Check that these are its labels.", "check the scale and order of array: mics"
        return [Finding("disagreement", (), evidence, *fixes)]
    return []
