"""The faults of a corpus: those of each recording, and those that only several together show."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from asdl.features.bodies.measured import Measurements
from asdl.features.geometry import MAX_APERTURE_M, distances_m
from asdl.features.settings import Settings
from asdl.pipeline.checks import directions
from asdl.pipeline.checks.channel_faults import REMEDIES
from asdl.pipeline.checks.correlations import Correlations, MicPairs
from asdl.pipeline.checks.findings import Finding
from asdl.pipeline.checks.recording import RecordingReport, compare_directions
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.manifest import Recording
from asdl.pipeline.io.audio import Audio

POOLED_SEGMENTS = 192
_UNIT_MISTAKES = (10, 0.1, 25.4, 100, 0.01)
_LEAST_LABEL_FIT = 0.85
_HARMLESS = ("dead", "clipped", "duplicated", "outside-view", "ambiguous")  # to directions

Reports = list[tuple[Recording, RecordingReport]]
CorpusFindings = list[tuple[Finding, list[Recording]]]  # each with the recordings that show it


def corpus_findings(corpus: Corpus, settings: Settings, reports: Reports) -> CorpusFindings:
    found = [(finding, [recording]) for recording, report in reports for finding in report.findings]
    found += _direction_faults(corpus, settings, reports)
    found += _pooled_faults(corpus, settings, reports)
    found += _unexplained_faults(found, reports)
    if settings.array.ambisonic or isinstance(settings.array.body, Measurements):
        # The manifest has no coordinates to correct.
        return [(replace(f, or_else="") if f.kind != "dead" else f, some) for f, some in found]
    return found


def with_wrong_directions(found: CorpusFindings) -> set[str]:
    """The ids of the recordings that have a fault of direction or timing."""
    return {r.id for finding, some in found if finding.kind not in _HARMLESS for r in some}


def _direction_faults(corpus: Corpus, settings: Settings, reports: Reports) -> CorpusFindings:
    """Each recording's own, unless one mistake in the coordinates' unit explains them."""
    faulty = [(recording, report) for recording, report in reports if report.direction_faults]
    if not faulty:
        return []
    first, first_report = faulty[0]
    if scale := _wrong_scale(corpus.audio[first.id], settings, first_report):
        return [(scale, [recording for recording, _ in faulty])]
    return [
        (finding, [recording])
        for recording, report in faulty
        for finding in report.direction_faults
    ]


def _wrong_scale(audio: Audio, settings: Settings, report: RecordingReport) -> Finding | None:
    """Whether a recording's faults of direction all go if the coordinates had another unit."""
    if not settings.array.model().is_free_field:  # its size is measured, or was checked
        return None
    positions = settings.array.positions
    size_m = float(distances_m(positions).max())
    most_m = MAX_APERTURE_M / 2
    if len(positions) < 4:  # a larger array explains any delay, and a vast one any labels
        if report.label_fit is None:
            return None
        most_m = 1.0
    for factor in _UNIT_MISTAKES:
        if not 0.01 < factor * size_m < most_m:
            continue
        mics = tuple(map(tuple, (factor * positions).tolist()))
        scaled = replace(settings, array=replace(settings.array, mics=mics))
        again = compare_directions(audio, scaled, report.segments)
        if again.direction_faults or again.agreement is None:
            continue
        if again.label_fit and again.label_fit < _LEAST_LABEL_FIT:
            continue
        # A large array is heard in a lower band, where all agrees better: compare like with like.
        band = 0.0, min(MicPairs(settings, ()).top_hz, MicPairs(scaled, ()).top_hz)
        before = compare_directions(audio, settings.with_band(band), report.segments).agreement
        after = compare_directions(audio, scaled.with_band(band), report.segments).agreement
        least_ratio = 0.98 if factor < 1 and again.label_fit else 1.05
        if (after or 0.0) > least_ratio * (before or 0.0):
            evidence = (
                f"the array is given as {1000 * size_m:.0f} mm across, and its faults of "
                f"direction all go if it is {1000 * size_m * factor:.0f} mm"
            )
            fix = f"Multiply array: mics by {factor:g}: check the unit."
            return Finding("scale", (), evidence, fix)
    return None


def _pooled_faults(corpus: Corpus, settings: Settings, reports: Reports) -> CorpusFindings:
    """A slight fault may show only in the segments of many recordings together."""
    kept = [(recording, report) for recording, report in reports if report.cross_spectra]
    if len(kept) < 2:
        return []
    each = math.ceil(POOLED_SEGMENTS / len(kept))
    mic_pairs = MicPairs(settings, tuple(range(settings.array.channels)))
    cross = []
    for recording, report in kept:
        cross += report.cross_spectra
        further = report.segments.starts[len(report.cross_spectra) : each]  # if others had faults
        with corpus.audio[recording.id].open() as read:
            cross += [mic_pairs.cross_spectra(read, start) for start in further]
    labels_deg = np.concatenate([report.segments.azimuths_deg[:each] for _, report in kept])
    findings, undone = directions.channel_faults(Correlations.of(mic_pairs, cross, labels_deg))
    findings += directions.label_direction_faults(undone)
    recordings = [recording for recording, _ in kept]
    return [
        (replace(finding, evidence=f"taken together, {finding.evidence}"), recordings)
        for finding in findings
    ]


def _unexplained_faults(found: CorpusFindings, reports: Reports) -> CorpusFindings:
    """What the monitor heard in recordings for which nothing more exact has been found."""
    if any(finding.kind == "scale" for finding, _ in found):
        return []
    named = with_wrong_directions(found)
    return [
        (finding, [recording])
        for recording, report in reports
        if recording.id not in named
        for finding in report.unexplained
    ]


def grouped(found: CorpusFindings, recording_count: int) -> list[dict[str, Any]]:
    """One fault for each kind and channel, in the words of the first recording that shows it."""
    groups: dict[tuple[str, tuple[int, ...]], tuple[Finding, list[Recording]]] = {}
    for finding, recordings in found:
        _, so_far = groups.setdefault((finding.kind, finding.channels), (finding, []))
        so_far += recordings
    faults = []
    for finding, recordings in groups.values():
        fix = finding.fix
        if finding.or_else and 2 * len(recordings) > recording_count:
            fix += f" Or, in the manifest, {finding.or_else}."
        faults.append(
            {
                "kind": finding.kind,
                "channels": finding.channels,
                "evidence": finding.evidence,
                "fix": fix,
                "recordings": [recording.id for recording in recordings],
                "files": [_file_at_fault(recording, finding) for recording in recordings],
            }
        )
    return faults


def _file_at_fault(recording: Recording, finding: Finding) -> str:
    if not finding.channels and finding.kind not in ("scale", *REMEDIES):
        return str(recording.labels)
    if finding.channels and len(recording.audio) > 1:  # one file a microphone
        return recording.audio[finding.channels[0] - 1]
    return recording.audio[0]
