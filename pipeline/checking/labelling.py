"""Faults of labels that need no directions from the sound: their timing, and their range."""

import numpy as np
from scipy import signal

from asdl.features import geometry
from asdl.features.arrays import Doubles
from asdl.features.settings import Settings
from asdl.pipeline.checking.findings import Finding
from asdl.pipeline.manifest import Views

_LEAST_SHIFT_S, _MOST_SHIFT_S, _ONSET_S = 0.125, 5.0, 0.1
_EDGE_DEG = 0.5


def time_offset(envelope: Doubles, active: Doubles, fps: float) -> tuple[Finding, int] | None:
    """The finding, and how many frames later the sound is than its labels."""
    known = ~np.isnan(active)
    if not known.any() or not 0.03 < active[known].mean() < 0.97 or not np.ptp(envelope):
        return None
    loudness = np.minimum(envelope, np.quantile(envelope, 0.8)) ** 0.25
    speech, loudness = (
        np.nan_to_num(active - active[known].mean()),
        loudness - loudness[known].mean(),
    )
    lags = signal.correlation_lags(len(active), len(active))
    match = signal.correlate(loudness, speech)
    match /= np.linalg.norm(loudness[known]) * np.linalg.norm(speech) + 1e-30
    best = int(np.where(np.abs(lags) <= _MOST_SHIFT_S * fps, match, -1).argmax())
    # Echoes make speech end late, but not begin late. So onsets settle the exact shift.
    span, level = max(1, round(_ONSET_S * fps)), np.log(envelope + envelope.max() * 1e-6)
    edge = np.r_[np.ones(span), -np.ones(span)]
    rise = np.convolve(np.pad(level, (span, span - 1), "edge"), edge, "valid")
    onsets = signal.correlate(rise, np.r_[0, np.diff(active) == 1])
    near = np.abs(lags - lags[best]) <= 2 * span
    shift = int(lags[np.where(near, onsets + 1e-6 * match, -np.inf).argmax()])
    now = float(match[lags == 0][0])
    if abs(shift) < _LEAST_SHIFT_S * fps or match[best] < 0.5 or abs(lags[best]) < abs(shift) / 4:
        return None
    if match[best] < now + 0.02:
        return None
    evidence = (
        f"the labels are {abs(shift) / fps:.2f} s {'early' if shift > 0 else 'late'}: moving them "
        f"raises their correlation with loudness from {now:.2f} to {match[best]:.2f}"
    )
    fix = f"Add {shift / fps:.2f} s ({shift} frames) to them, and check fps in the manifest."
    return Finding("time-offset", (), evidence, fix), shift


def range_faults(azimuths_deg: Doubles, settings: Settings, views: Views) -> list[Finding]:
    known, view_deg, found = azimuths_deg[~np.isnan(azimuths_deg)], settings.field_of_view_deg, []
    aside = np.abs(geometry.wrapped_deg(known[:, None] - views.axes_deg)).min(axis=1, initial=180)
    if (outside := aside > view_deg / 2 + _EDGE_DEG).any():
        evidence = (
            f"{outside.sum()} frames lie outside the {view_deg:g}° field of view, as far as "
            f"{known[aside.argmax()]:.0f}°"
        )
        fix = f"Correct them, or raise field_of_view to {2 * np.ceil(aside.max()):.0f}."
        found.append(Finding("outside-view", (), evidence, fix))
    axis_deg = geometry.line_axis_deg(settings.positions) if settings.is_placed else None
    if axis_deg is not None:
        side = np.sin(np.radians(axis_deg - known))  # positive on the forward side
        halves = [side * sign > np.sin(np.radians(4 * _EDGE_DEG)) for sign in (-1, 1)]
        behind = halves[0] if axis_deg else min(halves, key=np.count_nonzero)
        if behind.any():
            example = known[behind][0]
            evidence = (
                f"{behind.sum()} frames lie behind the line of microphones, where {example:.0f}° "
                f"sounds the same as {geometry.wrapped_deg(2 * axis_deg - example):.0f}°"
            )
            fix = "Label them by their mirror image in front, or use an array that is not a line."
            found.append(Finding("ambiguous", (), evidence, fix))
    return found
