"""Faults of labels that need no directions from the sound: their timing, and their range."""

import numpy as np
import scipy.fft

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.mic_array import MicArray
from asdl.pipeline.checks.findings import Finding
from asdl.pipeline.corpus.labelling import Views

_LEAST_SHIFT_S, _MOST_SHIFT_S, _ONSET_S = 0.125, 5.0, 0.1
_EDGE_DEG = 0.5


def _correlation(first: Doubles, second: Doubles) -> Doubles:
    """As scipy.signal.correlate, whose import takes longer than checking a recording."""
    lags = len(first) + len(second) - 1
    size = scipy.fft.next_fast_len(lags, real=True)
    product = scipy.fft.rfft(first, size) * scipy.fft.rfft(second[::-1], size)
    return np.asarray(scipy.fft.irfft(product, size)[:lags])


def _onset_match(envelope: Doubles, active: Doubles, span: int) -> Doubles:
    """By lag, how much the level rises, over `span` frames, where the labels' speech begins."""
    level = np.log(envelope + envelope.max() * 1e-6)
    step = np.r_[np.ones(span), -np.ones(span)]
    rise = np.convolve(np.pad(level, (span, span - 1), "edge"), step, "valid")
    begins = np.r_[0, np.diff(active) == 1]
    return _correlation(rise, begins)


def time_offset(envelope: Doubles, active: Doubles, fps: float) -> tuple[Finding, int] | None:
    """The finding, and how many frames later the sound is than its labels."""
    known = ~np.isnan(active)
    if not known.any() or not 0.03 < active[known].mean() < 0.97 or not np.ptp(envelope):
        return None
    speech = np.nan_to_num(active - active[known].mean())
    loudness = np.minimum(envelope, np.quantile(envelope, 0.8)) ** 0.25
    loudness -= loudness[known].mean()
    lags = np.arange(1 - len(active), len(active))
    match = _correlation(loudness, speech)
    match /= np.linalg.norm(loudness[known]) * np.linalg.norm(speech) + 1e-30
    best = int(np.where(np.abs(lags) <= _MOST_SHIFT_S * fps, match, -1).argmax())
    unshifted = float(match[lags == 0][0])

    # Echoes make speech end late, but not begin late. So onsets settle the exact shift.
    span = max(1, round(_ONSET_S * fps))
    onsets = _onset_match(envelope, active, span) + 1e-6 * match
    is_near_best = np.abs(lags - lags[best]) <= 2 * span
    shift = int(lags[np.where(is_near_best, onsets, -np.inf).argmax()])

    if abs(shift) < _LEAST_SHIFT_S * fps or abs(lags[best]) < abs(shift) / 4:
        return None
    if match[best] < 0.5 or match[best] < unshifted + 0.02:
        return None
    evidence = (
        f"the labels are {abs(shift) / fps:.2f} s {'early' if shift > 0 else 'late'}: moving them "
        f"raises their correlation with loudness from {unshifted:.2f} to {match[best]:.2f}"
    )
    fix = f"Add {shift / fps:.2f} s ({shift} frames) to them, and check fps in the manifest."
    return Finding("time-offset", (), evidence, fix), shift


def range_faults(
    azimuths_deg: Doubles, array: MicArray, view_deg: float, views: Views
) -> list[Finding]:
    known = azimuths_deg[~np.isnan(azimuths_deg)]
    findings = _outside_view(known, view_deg, views), _behind_line(known, array)
    return [finding for finding in findings if finding]


def _outside_view(azimuths_deg: Doubles, view_deg: float, views: Views) -> Finding | None:
    from_axes = np.abs(geometry.wrapped_deg(azimuths_deg[:, None] - views.axes_deg))
    off_axis_deg = from_axes.min(axis=1, initial=180)
    outside = off_axis_deg > view_deg / 2 + _EDGE_DEG
    if not outside.any():
        return None
    evidence = (
        f"{outside.sum()} frames lie outside the {view_deg:g}° field of view, as far as "
        f"{azimuths_deg[off_axis_deg.argmax()]:.0f}°"
    )
    fix = f"Correct them, or raise field_of_view to {2 * np.ceil(off_axis_deg.max()):.0f}."
    return Finding("outside-view", (), evidence, fix)


def _behind_line(azimuths_deg: Doubles, array: MicArray) -> Finding | None:
    axis_deg = geometry.line_axis_deg(array.positions) if array.is_placed else None
    if axis_deg is None:
        return None
    side = np.sin(np.radians(axis_deg - azimuths_deg))  # positive on the forward side
    margin = np.sin(np.radians(4 * _EDGE_DEG))
    behind, in_front = side < -margin, side > margin
    if axis_deg == 0 and in_front.sum() < behind.sum():
        behind = in_front  # a line along x has no front, so the side with fewer labels is blamed
    if not behind.any():
        return None
    example = azimuths_deg[behind][0]
    evidence = (
        f"{behind.sum()} frames lie behind the line of microphones, where {example:.0f}° "
        f"sounds the same as {geometry.wrapped_deg(2 * axis_deg - example):.0f}°"
    )
    fix = "Label them by their mirror image in front, or use an array that is not a line."
    return Finding("ambiguous", (), evidence, fix)
