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

_SEGMENTS = 32


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    hearing: Hearing | None = None
    agreement: float | None = None  # of its channels with the geometry, if they were compared
    oriented: bool = False  # whether its labels were compared too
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
        audio, settings, fps = (
            self.corpus.audio[self.recording.id],
            self.settings,
            float(self.settings.fps),
        )
        levels = Levels.measure(audio, settings, shift)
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
        if not has_directions(settings) or len(segments) < directions.LEAST_SEGMENTS:
            return Report(findings)
        with audio.open() as read:
            while len(usable) > 1:
                ears = Ears(settings, tuple(usable))
                heard = np.stack([ears.correlate(read, start) for start, _ in segments], axis=-1)
                labels = np.array([label for _, label in segments])
                hearing = Hearing(ears, heard, labels, tuple(range(len(usable))))
                if not (strangers := hearing.strangers()):
                    agreement = float(directions.free_agreement(hearing).mean())
                    found, hearing = directions.channel_faults(hearing)
                    found += directions.label_faults(hearing)
                    kept = hearing if self.pooled and not (findings or found) else None
                    oriented = bool((~np.isnan(labels)).sum() >= directions.LEAST_SEGMENTS)
                    return Report(findings, kept, agreement, oriented, found)
                if len(strangers) == len(usable) > 2:
                    break  # no source stands out, so there is nothing to compare
                channel = usable.pop(strangers[-1])
                apart = np.linalg.norm(
                    settings.positions[usable] - settings.positions[channel], axis=1
                )
                findings.append(
                    _stranger(read, audio, segments[0][0], channel, usable[apart.argmin()])
                )
        return Report(findings)
