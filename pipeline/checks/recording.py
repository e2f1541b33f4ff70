"""Check one recording: its levels, then its labels' timing, then its directions."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.fft
from scipy import ndimage

from asdl.features.arrays import Doubles, Phasors
from asdl.features.settings import Settings
from asdl.features.stft import Read
from asdl.pipeline.checks import directions, label_faults
from asdl.pipeline.checks.correlations import (
    SEGMENT_S,
    Correlations,
    MicPairs,
    tried_elevations_deg,
)
from asdl.pipeline.checks.findings import Finding, channel_words, delay_words
from asdl.pipeline.checks.levels import Levels
from asdl.pipeline.checks.screening import Screening, screen
from asdl.pipeline.checks.sound_map import SoundMap
from asdl.pipeline.checks.wiring import Wiring
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.faces import Faces
from asdl.pipeline.corpus.labels.talker_files import recording_faces, recording_voice
from asdl.pipeline.corpus.manifest import Recording
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.io.audio import Audio
from asdl.pipeline.tasks import labels_of, task_of

_MOST_SEGMENTS, _SPEECH_HZ = 32, 4000
_MOST_SCREENING_MICS = 16
_CHANNELS_AT_ONCE = 4  # as many as SciPy transforms side by side


@dataclass(frozen=True)
class Segments:
    """The loud stretches on which directions are judged. They do not depend on the geometry."""

    channels: tuple[int, ...]
    starts: list[int]  # in samples
    azimuths_deg: Doubles  # NaN where the labels give none, or more than one


@dataclass
class RecordingReport:
    findings: list[Finding]  # those that hold whatever the geometry
    segments: Segments
    cross_spectra: list[Phasors] = field(default_factory=list)  # each segment's (pair, bin)
    agreement: float | None = None  # of its channels with the geometry, with their faults undone
    label_fit: float | None = None  # if its labels were compared too
    direction_faults: list[Finding] = field(default_factory=list)
    unexplained: list[Finding] = field(default_factory=list)  # as `Wiring` has them
    has_faces: bool = False  # whether its labels are a detector's
    screening: Screening | None = None


def has_directions(corpus: Corpus) -> bool:
    array = corpus.settings.array
    return task_of(corpus).has_talkers and array.has_model and array.channels > 1


def _are_enough(usable: list[int], settings: Settings) -> bool:
    return len(usable) >= (settings.array.channels if settings.array.ambisonic else 2)


def faces_of(corpus: Corpus, recording: Recording) -> Faces | None:
    if not task_of(corpus).has_talkers:
        return None
    frames = corpus.settings.label_frames(corpus.audio[recording.id].samples)
    return recording_faces(corpus.path, corpus.manifest, recording, frames)


def screening_pairs(settings: Settings, usable: list[int]) -> MicPairs:
    picks = np.linspace(0, len(usable) - 1, min(len(usable), _MOST_SCREENING_MICS))
    return MicPairs(settings, tuple(usable[pick] for pick in picks.round().astype(int)))


def frame_labels(corpus: Corpus, recording: Recording, views: Views) -> tuple[Doubles, Doubles]:
    """Each frame's activity, and its azimuth if one talker speaks alone, where labels are tried."""
    labels = labels_of(corpus, recording) if task_of(corpus).has_talkers else None
    if labels is None:
        unknown = np.full(corpus.settings.label_frames(corpus.audio[recording.id].samples), np.nan)
        return unknown, unknown
    found = talker.counts_and_azimuths(labels, views, corpus.manifest.field_of_view)
    count, first_deg = found[:, 0], found[:, 1]
    up_deg = talker.elevations_deg(labels).reshape(len(labels), -1)[:, 0]
    low_deg, high_deg = tried_elevations_deg(corpus.settings.array)
    is_steep = (up_deg < low_deg) | (up_deg > high_deg)
    return np.minimum(count, 1), np.where((count == 1) & ~is_steep, first_deg, np.nan)


def _choose_segments(
    audio: Audio, channels: list[int], envelope: Doubles, azimuths_deg: Doubles, fps: float
) -> Segments:
    """The loudest stretches, labelled ones first."""
    span = max(1, round(SEGMENT_S * fps))
    count = (len(envelope) - 1) // span
    if count == 0:
        return Segments(tuple(channels), [], np.empty(0))
    loudness = envelope[: count * span].reshape(count, span).mean(axis=1)
    phasors = np.exp(1j * np.radians(azimuths_deg[: count * span]))
    resultants = phasors.reshape(count, span).mean(axis=1)
    is_steady = np.abs(resultants) > 0.999
    labels = np.where(is_steady, np.degrees(np.angle(resultants)), np.nan)

    is_loud = loudness > 0.03 * np.quantile(loudness, 0.9)
    order = np.lexsort((-loudness, np.isnan(labels)))
    chosen = order[is_loud[order]][:_MOST_SEGMENTS]
    starts = (chosen * span / fps * audio.sample_rate).astype(int)
    is_whole = starts + SEGMENT_S * audio.sample_rate <= audio.samples
    return Segments(tuple(channels), starts[is_whole].tolist(), labels[chosen[is_whole]])


def _long_delays_s(read: Read, samples: int, middle: int, mic_pairs: MicPairs) -> dict[int, float]:
    """How late each channel is that is too far out of sync for short segments to show."""
    rate, channels = mic_pairs.settings.transform.sample_rate, mic_pairs.channels
    audio = read(max(0, middle - 2 * rate), min(samples, middle + 2 * rate))
    n_fft = 2 * scipy.fft.next_fast_len(audio.shape[1])
    bins = min(_SPEECH_HZ * n_fft // rate, n_fft // 2 + 1)
    phasors = np.empty((len(channels), bins), np.complex64)
    for first in range(0, len(channels), _CHANNELS_AT_ONCE):
        some = slice(first, first + _CHANNELS_AT_ONCE)
        spectra = scipy.fft.rfft(audio[list(channels[some])], n_fft)[:, :bins]
        phasors[some] = spectra * (1 / (np.abs(spectra) + 1e-30))
    lags_s = scipy.fft.fftfreq(2 * bins, rate / n_fft)
    is_in_sync = np.abs(lags_s) <= mic_pairs.in_sync_lag / mic_pairs.lag_rate

    def against(reference: int) -> dict[int, float]:
        gcc = np.abs(scipy.fft.irfft(phasors[reference].conj() * phasors, len(lags_s)))
        threshold = np.maximum(16 * gcc.std(axis=1), 2 * gcc[:, is_in_sync].max(axis=1))
        delayed = np.flatnonzero(gcc.max(axis=1) > threshold)
        return {channels[mic]: float(lags_s[gcc[mic].argmax()]) for mic in delayed}

    delays_s = against(0)
    if not delays_s or len(channels) == 2:
        return delays_s
    # Against a late reference, all the others would seem early.
    return min(delays_s, against(len(channels) // 2), against(len(channels) - 1), key=len)


def _delay_finding(channel: int, delay_s: float, mic_pairs: MicPairs) -> Finding:
    rate = mic_pairs.settings.transform.sample_rate
    evidence = f"{channel_words([channel])} {delay_words(delay_s, rate)} against the rest"
    if len(mic_pairs.channels) == 2:
        other = channel_words(mic_pairs.channels[:1])
        evidence += f". It would sound the same if {other} {delay_words(-delay_s, rate)}"
    fix = "Shift it in time, and record all channels on one clock."
    return Finding("delayed", (channel + 1,), evidence, fix)


def compare_directions(audio: Audio, settings: Settings, segments: Segments) -> RecordingReport:
    """Compare the segments with the geometry and with their labels. Little else is read."""
    report = RecordingReport([], segments)
    usable = list(segments.channels)
    if len(segments.starts) < directions.LEAST_SEGMENTS or not _are_enough(usable, settings):
        return report
    with audio.open() as read:
        mic_pairs = MicPairs(settings, tuple(usable))
        delays_s = {}
        if not settings.array.ambisonic:
            delays_s = _long_delays_s(read, audio.samples, segments.starts[0], mic_pairs)
        for channel, delay_s in delays_s.items():
            report.findings.append(_delay_finding(channel, delay_s, mic_pairs))
            usable.remove(channel)
        if len(usable) < 2:
            return report
        mic_pairs = MicPairs(settings, tuple(usable))
        cross = [mic_pairs.cross_spectra(read, start) for start in segments.starts]
    correlations = Correlations.of(mic_pairs, cross, segments.azimuths_deg)
    if correlations.has_source():
        of_channels, undone = directions.channel_faults(correlations)
        report.cross_spectra = cross
        report.agreement = float(directions.free_agreement(undone).mean())
        report.label_fit = directions.label_fit(undone)
        report.direction_faults = of_channels + directions.label_direction_faults(undone)
    return report


@dataclass(frozen=True)
class RecordingCheck:
    corpus: Corpus
    recording: Recording
    settings: Settings
    views: Views
    kept_segments: int  # whose spectra it keeps if it has no fault, to be checked with others'

    @property
    def weight(self) -> int:
        return self.corpus.audio[self.recording.id].samples

    def __call__(self, context: WorkContext) -> RecordingReport:
        audio, settings = self.corpus.audio[self.recording.id], self.settings
        fps, view_deg = float(settings.fps), self.corpus.manifest.field_of_view
        levels = Levels.measure(audio, settings, context)
        wiring = Wiring.measure(audio, settings.array, has_directions(self.corpus), context)
        findings, usable = wiring.findings, wiring.usable
        findings += filter(None, map(levels.clipping, usable))

        active, azimuths = frame_labels(self.corpus, self.recording, self.views)
        faces = faces_of(self.corpus, self.recording)
        if faces:
            active = np.nan_to_num(active)  # timing shows in when the faces start and stop
        findings += label_faults.range_faults(azimuths, settings.array, view_deg, self.views)
        if offset := label_faults.time_offset(levels.envelope, active, fps):
            finding, frames = offset
            findings.append(finding)
            azimuths = ndimage.shift(azimuths, frames, order=0, cval=np.nan)

        envelope = levels.envelope * wiring.is_steady(len(levels.envelope), fps)
        segments = _choose_segments(audio, usable, envelope, azimuths, fps)
        report = RecordingReport([], segments)
        if has_directions(self.corpus):
            report = compare_directions(audio, settings, segments)
        report.findings = findings + report.findings
        report.unexplained = wiring.unexplained
        has_faults = report.findings or report.direction_faults
        report.cross_spectra = [] if has_faults else report.cross_spectra[: self.kept_segments]
        report.has_faces = faces is not None
        if faces and has_directions(self.corpus) and _are_enough(usable, settings) and len(active):
            report.screening = self._screen(faces, usable, context)
        return report

    def _screen(self, faces: Faces, usable: list[int], context: WorkContext) -> Screening:
        corpus, mic_pairs = self.corpus, screening_pairs(self.settings, usable)
        sound = SoundMap.measure(corpus.audio[self.recording.id], mic_pairs, context)
        voice = recording_voice(corpus.path, corpus.manifest, self.recording, faces.shape[0])
        labelling = replace(corpus.manifest.labelling, views=self.views)
        return screen(faces, sound, mic_pairs, labelling, voice)
