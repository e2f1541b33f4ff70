"""Check each recording, then the sound ones together, and gather what is found."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
from scipy import ndimage

from asdl.features.arrays import Doubles
from asdl.features.settings import SPEAKER, Settings
from asdl.features.stft import Read
from asdl.pipeline.audio import Audio
from asdl.pipeline.checking import directions, labelling
from asdl.pipeline.checking.band import Excerpt, propose_band
from asdl.pipeline.checking.findings import Finding, channel_words
from asdl.pipeline.checking.hearing import SEGMENT_S, Ears, Hearing
from asdl.pipeline.checking.levels import DEAD_FIX, Levels
from asdl.pipeline.corpus import Corpus, open_corpus
from asdl.pipeline.labels import talker
from asdl.pipeline.manifest import Recording, Views
from asdl.pipeline.text import counted
from asdl.pipeline.workers import Shift, Workers

_SEGMENTS, _POOLED_SEGMENTS, _POOLED_RECORDINGS = 32, 192, 24
_EXCERPTS, _EXCERPT_S = 4, 8
_VIEW_SAMPLE = 200  # recordings whose labels estimate the cameras' offsets


@dataclass
class _Report:
    findings: list[Finding] = field(default_factory=list)
    hearing: Hearing | None = None
    compared: bool = False  # whether its channels were held against the geometry


def _has_directions(settings: Settings) -> bool:
    return settings.task == SPEAKER and settings.is_placed and len(settings.mics) > 1


def _labels(corpus: Corpus, recording: Recording, views: Views) -> tuple[Doubles, Doubles]:
    """Each frame's activity and azimuth."""
    labels = corpus.labels(recording) if corpus.settings.task == SPEAKER else None
    if labels is None:
        unknown = np.full(corpus.settings.label_frames(corpus.audio[recording.id].samples), np.nan)
        return unknown, unknown
    active = np.fmax.reduce(labels[..., talker.ACTIVE], axis=1).astype(float)
    return active, talker.azimuths_deg(labels, views, corpus.settings.field_of_view_deg)


def _segments(envelope: Doubles, azimuths: Doubles, fps: float) -> list[tuple[int, float]]:
    """The first frames of loud stretches, labelled ones first, each with its one azimuth."""
    span = max(1, round(SEGMENT_S * fps))
    count = (len(envelope) - 1) // span
    loudness = envelope[: count * span].reshape(count, span).mean(axis=1)
    heading = np.exp(1j * np.radians(azimuths[: count * span])).reshape(count, span).mean(axis=1)
    labels = np.where(np.abs(heading) > 0.999, np.degrees(np.angle(heading)), np.nan)
    loud = loudness > 0.03 * np.quantile(loudness, 0.9) if count else loudness > 0
    order = np.lexsort((-loudness, np.isnan(labels)))
    return [(n * span, labels[n]) for n in order[loud[order]][:_SEGMENTS].tolist()]


def _stranger(read: Read, audio: Audio, middle: int, channel: int, other: int) -> Finding:
    """A channel that matches no other at short lags is far out of step, or hears nothing."""
    rate, name = audio.sample_rate, channel_words([channel])
    x = read(max(0, middle - 2 * rate), min(audio.samples, middle + 2 * rate))[[other, channel]]
    size = 2 * scipy.fft.next_fast_len(x.shape[1])
    first, second = scipy.fft.rfft(x, size)
    cross = first.conj() * second
    match = np.abs(
        scipy.fft.irfft(
            cross / (np.abs(cross) + 1e-30) * (np.arange(len(cross)) < 4000 * size / rate)
        )
    )
    lag = (int(match.argmax()) + size // 2) % size - size // 2
    if match.max() > 16 * match.std() and abs(lag) > rate / 1000:
        evidence = f"{directions.lateness(name, lag / rate, rate)} against {channel_words([other])}"
        fix = "Shift it in time, and record all channels on one clock."
        return Finding("delayed", (channel + 1,), evidence, fix)
    evidence = f"{name} has nothing in common with {channel_words([other])}"
    return Finding("dead", (channel + 1,), evidence, DEAD_FIX)


@dataclass(frozen=True)
class _Task:
    corpus: Corpus
    recording: Recording
    settings: Settings
    views: Views
    pooled: bool

    @property
    def weight(self) -> int:
        return self.corpus.audio[self.recording.id].samples

    def __call__(self, shift: Shift) -> _Report:
        audio, settings, fps = (
            self.corpus.audio[self.recording.id],
            self.settings,
            float(self.settings.fps),
        )
        levels = Levels.measure(audio, settings, shift)
        findings, usable = levels.faults()
        active, azimuths = _labels(self.corpus, self.recording, self.views)
        findings += labelling.range_faults(azimuths, settings, self.views)
        if offset := labelling.time_offset(levels.envelope, active, fps):
            findings.append(offset[0])
            azimuths = ndimage.shift(azimuths, offset[1], order=0, cval=np.nan)
        segments = [
            (start, label)
            for frame, label in _segments(levels.envelope, azimuths, fps)
            if (start := int(frame / fps * audio.sample_rate)) + SEGMENT_S * audio.sample_rate
            <= audio.samples
        ]
        if not _has_directions(settings) or len(segments) < directions.LEAST_SEGMENTS:
            return _Report(findings)
        with audio.open() as read:
            while len(usable) > 1:
                ears = Ears(settings, tuple(usable))
                heard = np.stack([ears.correlate(read, start) for start, _ in segments], axis=-1)
                labels = np.array([label for _, label in segments])
                hearing = Hearing(ears, heard, labels, tuple(range(len(usable))))
                if not (strangers := hearing.strangers()):
                    found, hearing = directions.channel_faults(hearing)
                    findings += found + directions.label_faults(hearing)
                    return _Report(
                        findings, hearing if self.pooled and not findings else None, True
                    )
                if len(strangers) == len(usable) > 2:
                    break  # no source stands out, so there is nothing to compare
                channel = usable.pop(strangers[-1])
                apart = np.linalg.norm(
                    settings.positions[usable] - settings.positions[channel], axis=1
                )
                findings.append(
                    _stranger(read, audio, segments[0][0], channel, usable[apart.argmin()])
                )
        return _Report(findings)


def _spread(count: int, most: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()))


def _excerpt(corpus: Corpus, recording: Recording, views: Views) -> Excerpt:
    """From where the labelled speech begins."""
    audio, azimuths = corpus.audio[recording.id], _labels(corpus, recording, views)[1]
    frame = max(0, int(np.isnan(azimuths).argmin()) - int(corpus.settings.fps))
    start = int(frame / corpus.settings.fps * audio.sample_rate)
    with audio.open() as read:
        samples = read(start, min(audio.samples, start + _EXCERPT_S * audio.sample_rate))
    return Excerpt(samples, np.r_[azimuths[frame:], np.nan])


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
    tasks = [_Task(corpus, r, settings, views, n in pooled) for n, r in enumerate(recordings)]
    reports = list(zip(recordings, workers.run("Checking", tasks), strict=True))
    found = [(finding, [r]) for r, report in reports for finding in report.findings]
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
    band = None
    if with_band and _has_directions(settings):
        picks = _spread(len(recordings), _EXCERPTS)
        band = propose_band([_excerpt(corpus, recordings[n], views) for n in picks], settings)
    return {
        "recordings": len(recordings),
        "faults": list(faults.values()),
        "not_compared": [r.id for r, report in reports if not report.compared],
        "band": band,
    }


def _file(recording: Recording, finding: Finding) -> str:
    if not finding.channels:
        return str(recording.labels)
    return recording.audio[finding.channels[0] - 1 if len(recording.audio) > 1 else 0]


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
    if report["band"]:
        lines.append(f"Advice: {report['band']['text']}")
    if not report["faults"]:
        lines.append(f"No fault found in {counted(report['recordings'], 'recording')}.")
    return "\n".join(lines)
