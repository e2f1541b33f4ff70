"""Check one recording: its levels, then its labels' timing, then its directions."""

from dataclasses import dataclass, field

import numpy as np
import scipy.fft
from scipy import ndimage

from asdl.features.arrays import Doubles
from asdl.features.settings import SPEAKER, Settings
from asdl.features.stft import Read
from asdl.pipeline.audio import Audio
from asdl.pipeline.checking import directions, labelling
from asdl.pipeline.checking.findings import Finding, channel_words
from asdl.pipeline.checking.hearing import SEGMENT_S, Ears, Hearing
from asdl.pipeline.checking.levels import DEAD_FIX, Levels
from asdl.pipeline.corpus import Corpus
from asdl.pipeline.labels import talker
from asdl.pipeline.manifest import Recording, Views
from asdl.pipeline.workers import Shift

_SEGMENTS, _SPEECH_HZ = 32, 4000


@dataclass(frozen=True)
class Sample:
    """What directions are judged on. It does not depend on the geometry."""

    channels: tuple[int, ...]
    segments: list[tuple[int, float]]  # each one's first sample, and its azimuth


@dataclass
class Report:
    findings: list[Finding]
    sample: Sample
    hearing: Hearing | None = None
    agreement: float | None = None  # of its channels with the geometry, once mended
    label_fit: float | None = None  # if its labels were compared too
    misplaced: list[Finding] = field(default_factory=list)  # faults of direction


def has_directions(settings: Settings) -> bool:
    return settings.task == SPEAKER and settings.is_placed and len(settings.mics) > 1


def frame_labels(corpus: Corpus, recording: Recording, views: Views) -> tuple[Doubles, Doubles]:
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


def _out_of_step(read: Read, samples: int, middle: int, ears: Ears) -> dict[int, float]:
    """Channels too far out of step for short segments, and how many seconds late each is."""
    rate, count = ears.settings.sample_rate, len(ears.channels)
    x = read(max(0, middle - 2 * rate), min(samples, middle + 2 * rate))[list(ears.channels)]
    size = 2 * scipy.fft.next_fast_len(x.shape[1])
    spectra = scipy.fft.rfft(x, size)[:, : _SPEECH_HZ * size // rate]
    units, steps = spectra / (np.abs(spectra) + 1e-30), 2 * spectra.shape[1]
    lags_s = scipy.fft.fftfreq(steps, rate / size)
    near = np.abs(lags_s) <= ears.near / ears.lag_rate
    verdicts = []
    for reference in sorted({0, count // 2, count - 1})[: 1 if count == 2 else 3]:
        match = np.abs(scipy.fft.irfft(units[reference].conj() * units, steps))
        clear = match.max(axis=1) > np.maximum(
            16 * match.std(axis=1), 2 * match[:, near].max(axis=1)
        )
        verdicts.append(
            {ears.channels[m]: float(lags_s[match[m].argmax()]) for m in np.flatnonzero(clear)}
        )
    return min(verdicts, key=len)  # against a late reference, all the others would seem early


def _late(channel: int, late_s: float, ears: Ears) -> Finding:
    rate = ears.settings.sample_rate
    evidence = f"{directions.lateness(channel_words([channel]), late_s, rate)} against the rest"
    if len(ears.channels) == 2:
        other = directions.lateness(channel_words(ears.channels[:1]), -late_s, rate)
        evidence += f". It would sound the same if {other}"
    fix = "Shift it in time, and record all channels on one clock."
    return Finding("delayed", (channel + 1,), evidence, fix)


def _deaf(channel: int, others: list[int]) -> Finding:
    evidence = f"{channel_words([channel])} has nothing in common with the rest"
    if len(others) == 1:
        evidence += f". It would sound the same if {channel_words(others)} is dead"
    return Finding("dead", (channel + 1,), evidence, DEAD_FIX)


def compare(audio: Audio, settings: Settings, sample: Sample) -> Report:
    """Hold the sample against the geometry and its labels. Only its segments are read."""
    findings: list[Finding] = []
    usable, segments = list(sample.channels), sample.segments
    if not has_directions(settings) or len(segments) < directions.LEAST_SEGMENTS:
        return Report(findings, sample)
    with audio.open() as read:
        if len(usable) > 1:
            ears = Ears(settings, tuple(usable))
            late = _out_of_step(read, audio.samples, segments[0][0], ears)
            findings += [_late(channel, late_s, ears) for channel, late_s in late.items()]
            usable = [channel for channel in usable if channel not in late]
        while len(usable) > 1:
            ears = Ears(settings, tuple(usable))
            heard = np.stack([ears.correlate(read, start) for start, _ in segments], axis=-1)
            labels = np.array([label for _, label in segments])
            hearing = Hearing(ears, heard, labels, tuple(range(len(usable))))
            if not (strangers := hearing.strangers()):
                found, hearing = directions.channel_faults(hearing)
                agreement = float(directions.free_agreement(hearing).mean())
                found += directions.label_faults(hearing)
                fit = directions.label_fit(hearing)
                return Report(findings, sample, hearing, agreement, fit, found)
            if len(strangers) == len(usable) > 2:
                break  # no source stands out, so there is nothing to compare
            findings.append(_deaf(usable.pop(strangers[-1]), usable))
    return Report(findings, sample)


@dataclass(frozen=True)
class RecordingCheck:
    corpus: Corpus
    recording: Recording
    settings: Settings
    views: Views
    pooled: bool

    @property
    def weight(self) -> int:
        return self.corpus.audio[self.recording.id].samples

    def __call__(self, shift: Shift) -> Report:
        audio, settings = self.corpus.audio[self.recording.id], self.settings
        levels, fps = Levels.measure(audio, settings, shift), float(settings.fps)
        findings, usable = levels.faults()
        active, azimuths = frame_labels(self.corpus, self.recording, self.views)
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
        report = compare(audio, settings, Sample(tuple(usable), segments))
        report.findings[:0] = findings
        if not self.pooled or report.findings or report.misplaced:
            report.hearing = None
        return report
