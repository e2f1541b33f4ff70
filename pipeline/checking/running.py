"""Check each recording, then the sound ones together, and gather what is found."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asdl.features.geometry import MAX_APERTURE_M, distances_m
from asdl.features.settings import Settings
from asdl.pipeline.audio import Audio
from asdl.pipeline.checking import directions
from asdl.pipeline.checking.band import Excerpt, propose_band
from asdl.pipeline.checking.findings import Finding
from asdl.pipeline.checking.hearing import Ears, Hearing
from asdl.pipeline.checking.recording import (
    RecordingCheck,
    Report,
    compare,
    frame_labels,
    has_directions,
)
from asdl.pipeline.corpus import Corpus, open_corpus
from asdl.pipeline.labels import talker
from asdl.pipeline.manifest import Recording, Views
from asdl.pipeline.text import counted
from asdl.pipeline.workers import Workers

_POOLED_SEGMENTS, _POOLED_RECORDINGS = 192, 24
_EXCERPTS, _EXCERPT_S = 4, 8
_VIEW_SAMPLE = 200  # recordings whose labels estimate the cameras' offsets
_UNIT_MISTAKES = (10, 0.1, 25.4, 100, 0.01)


def _spread(count: int, most: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()))


def _excerpt(corpus: Corpus, recording: Recording, views: Views) -> Excerpt:
    """From where the labelled speech begins."""
    audio, azimuths = corpus.audio[recording.id], frame_labels(corpus, recording, views)[1]
    frame = max(0, int(np.isnan(azimuths).argmin()) - int(corpus.settings.fps))
    start = int(frame / corpus.settings.fps * audio.sample_rate)
    with audio.open() as read:
        samples = read(start, min(audio.samples, start + _EXCERPT_S * audio.sample_rate))
    return Excerpt(samples, np.r_[azimuths[frame:], np.nan])


def _wrong_scale(audio: Audio, settings: Settings, report: Report) -> Finding | None:
    """Whether a recording's faults of direction all go if the coordinates had another unit."""
    positions = settings.positions
    size_m = float(distances_m(positions).max())
    most_m = MAX_APERTURE_M / 2
    if len(positions) < 4:  # a larger array explains any delay, and a vast one any labels
        if report.label_fit is None:
            return None
        most_m = 1.0
    for factor in (f for f in _UNIT_MISTAKES if 0.01 < f * size_m < most_m):
        scaled = replace(settings, mics=tuple(map(tuple, (factor * positions).tolist())))
        again = compare(audio, scaled, report.sample)
        if again.misplaced or again.agreement is None or (again.label_fit or 1) < 0.85:
            continue
        # A large array is heard in a lower band, where all agrees better: compare like with like.
        band = 0.0, min(Ears(one, ()).top_hz for one in (settings, scaled))
        before, after = (
            compare(audio, replace(one, band_hz=band), report.sample).agreement or 0.0
            for one in (settings, scaled)
        )
        if after > before * (0.98 if factor < 1 and again.label_fit else 1.05):
            evidence = (
                f"the array is given as {1000 * size_m:.0f} mm across, and its faults of "
                f"direction all go if it is {1000 * size_m * factor:.0f} mm"
            )
            return Finding(
                "scale", (), evidence, f"Multiply array: mics by {factor:g}: check the unit."
            )
    return None


def check(path: Path, workers: Workers, *, with_band: bool = True) -> dict[str, Any]:
    """`faults` has one entry for each kind and channel, with the recordings that show it."""
    corpus = open_corpus(path)
    manifest, recordings = corpus.manifest, corpus.manifest.recordings
    settings = manifest.settings(corpus.settings.sample_rate, corpus.measured_band())
    sample = (corpus.labels(recordings[n]) for n in _spread(len(recordings), _VIEW_SAMPLE))
    views = talker.with_offsets(
        manifest.views, (s for s in sample if s is not None), manifest.field_of_view
    )
    pooled = _spread(len(recordings), _POOLED_RECORDINGS)
    tasks = [
        RecordingCheck(corpus, r, settings, views, n in pooled) for n, r in enumerate(recordings)
    ]
    reports = list(zip(recordings, workers.run("Checking", tasks), strict=True))
    found = [(finding, [r]) for r, report in reports for finding in report.findings]
    misplaced = [(finding, [r]) for r, report in reports for finding in report.misplaced]
    if suspects := [(r, report) for r, report in reports if report.misplaced]:
        first, report = suspects[0]
        if scale := _wrong_scale(corpus.audio[first.id], settings, report):
            misplaced = [(scale, [r for r, _ in suspects])]
    found += misplaced
    sound = {r.id: (r, report.hearing) for r, report in reports if report.hearing}
    if len(sound) > 1:  # a slight fault may show only in many segments
        each = -(-_POOLED_SEGMENTS // len(sound))
        parts = [h.only(np.arange(min(each, len(h.labels_deg)))) for _, h in sound.values()]
        more, hearing = directions.channel_faults(Hearing.joined(parts))
        for finding in more + directions.label_faults(hearing):
            together = replace(finding, evidence=f"taken together, {finding.evidence}")
            found.append((together, [recording for recording, _ in sound.values()]))
    faults: dict[Any, dict[str, Any]] = {}
    for finding, concerned in found:
        new: dict[str, Any] = vars(finding) | {"recordings": [], "files": []}
        fault = faults.setdefault((finding.kind, finding.channels), new)
        fault["recordings"] += [recording.id for recording in concerned]
        fault["files"] += [_file(recording, finding) for recording in concerned]
    for fault in faults.values():
        or_else, most = fault.pop("or_else"), 2 * len(fault["recordings"]) > len(recordings)
        fault["fix"] += f" Or, in the manifest, {or_else}." if or_else and most else ""
    band = None
    if with_band and has_directions(settings):
        picks = _spread(len(recordings), _EXCERPTS)
        excerpts = [_excerpt(corpus, recordings[n], views) for n in picks]
        band = propose_band(excerpts, settings, views)
    return {
        "recordings": len(recordings),
        "faults": list(faults.values()),
        "not_compared": [r.id for r, report in reports if report.agreement is None],
        "oriented": any(report.label_fit is not None for _, report in reports),
        "band": band,
    }


def _file(recording: Recording, finding: Finding) -> str:
    if not finding.channels and finding.kind != "scale":
        return str(recording.labels)
    has_own_file = finding.channels and len(recording.audio) > 1
    return recording.audio[finding.channels[0] - 1 if has_own_file else 0]


def describe(report: dict[str, Any]) -> str:
    lines = []
    for fault in report["faults"]:
        first, *rest = fault["files"]
        more = (
            f" and {len(rest)} more: {', '.join(rest[:5])}{', …' * (len(rest) > 5)}" if rest else ""
        )
        lines += [f"{fault['kind'].upper()} in {first}{more}"]
        lines += [f"  Evidence: {fault['evidence']}.", f"  Fix: {fault['fix']}"]
    if skipped := report["not_compared"]:
        lines.append(
            f"Directions were not checked in {counted(len(skipped), 'recording')}, such as "
            f"{skipped[0]!r}. That needs one talker, coordinates, two good channels and a "
            "second of sound."
        )
    if not report["oriented"] and len(skipped) < report["recordings"]:
        lines.append(
            "No recording has a second of speech with an azimuth, so it was not checked which way "
            "the array faces. Label one: a turned or mirrored array shows in no other way."
        )
    if report["band"]:
        lines.append(f"Advice: {report['band']['text']}")
    if not report["faults"]:
        lines.append(f"No fault found in {counted(report['recordings'], 'recording')}.")
    return "\n".join(lines)
