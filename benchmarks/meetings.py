"""Diarisation by place, on simulated meetings through measured responses; and the beams' gain.

ASDL_RESPONSES names the folder of responses, and ASDL_SPEECH that of speech.
"""

import csv
from pathlib import Path

import numpy as np
import peers
import soundfile
from harness import note, outside, target

from asdl import models, pipeline
from asdl.features.arrays import Doubles
from asdl.features.mic_array import MicArray
from asdl.features.settings import Settings
from asdl.models.locating.beams import write_beam
from asdl.models.locating.health import Health
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.simulation import voices
from asdl.pipeline.simulation.varied import measured
from asdl.pipeline.tasks import labels_of

RATE, FPS, COLLAR_S, PEER_SECONDS = 16000, 25, 0.25, 120


def diarisation_error(manifest: Path, name: str, rttm: Path) -> dict[str, float]:
    """pyannote's components, in seconds. Its collar is the whole width round a boundary."""
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    reference, hypothesis = Annotation(), Annotation()
    rows = list(csv.DictReader((manifest.parent / f"labels/{name}.csv").read_text().splitlines()))
    frames = int(rows[-1]["frame"]) + 1
    for who in {row["talker"] for row in rows if row["active"] == "1"}:
        speaks = np.zeros(frames + 2)
        speaks[[int(r["frame"]) + 1 for r in rows if r["talker"] == who and r["active"] == "1"]] = 1
        for first, stop in np.flatnonzero(np.diff(speaks)).reshape(-1, 2):
            reference[Segment(first / FPS, stop / FPS), who] = who
    for fields in map(str.split, rttm.read_text().splitlines()):
        if fields[1] == name:
            start_s = float(fields[3])
            hypothesis[Segment(start_s, start_s + float(fields[4])), fields[7]] = fields[7]
    whole, metric = Timeline([Segment(0, frames / FPS)]), DiarizationErrorRate(collar=COLLAR_S)
    return dict(metric(reference, hypothesis, uem=whole, detailed=True))


def frame_f1(manifest: Path) -> tuple[float, float]:
    """Ours, and NormMUSIC's when it is told each frame's true count; on the first two minutes."""
    corpus = open_corpus(manifest)
    [recording], labelling = corpus.manifest.recordings, corpus.manifest.labelling
    labels, mics = labels_of(corpus, recording), corpus.settings.array.positions
    true = talker.counts_and_azimuths(labels, labelling.views, 360)[: PEER_SECONDS * FPS]
    count, true_deg = true[:, :1], true[:, 1:]
    with corpus.audio[recording.id].open() as read:
        audio = read(0, PEER_SECONDS * RATE)
    found = models.Locator(mics, RATE, talkers=2)(audio)
    slot = np.arange(len(found)) - np.searchsorted(found.frame, found.frame)
    azimuth, confidence = np.zeros((2, len(true), 2))
    azimuth[found.frame, slot], confidence[found.frame, slot] = found.azimuth, found.confidence
    one, two = (peers.azimuths_deg("NormMUSIC", audio, RATE, mics, FPS, n) for n in (1, 2))
    theirs = np.where(count > 1, two, one)
    told = (np.arange(2) < count) & ~np.isnan(theirs)
    active = np.arange(true_deg.shape[1]) < count
    ours, peer = (
        models.score(*guess, true_deg, active, tolerance=10)["f1_at_half"]
        for guess in ((azimuth, confidence), (np.nan_to_num(theirs), told))
    )
    return ours, peer


def run(folder: Path) -> None:
    if not (paths := outside("ASDL_RESPONSES", "ASDL_SPEECH")):
        return
    responses, speech = paths
    for noise, most in (("quiet", 0.08), ("fan:5", 0.15)):
        rates, scores = [], []
        for talkers in (2, 3, 4):
            manifest = pipeline.simulate(
                folder / f"meeting-{noise[:3]}-{talkers}",
                responses=responses,
                speech=speech,
                talkers=talkers,
                noise=noise,
                seconds=600,
                sample_rate=RATE,
                seed=talkers,
                train=1,
                val=0,
                test=0,
            )
            rttm = models.predict(manifest=manifest, talkers=2, out=manifest.with_suffix(".rttm"))
            rates.append(diarisation_error(manifest, "train01", rttm)["diarization error rate"])
            scores.append(frame_f1(manifest))
        note(f"{noise}: DER with 2, 3 and 4 talkers", ", ".join(f"{rate:.1%}" for rate in rates))
        target(f"{noise}: mean DER", float(np.mean(rates)), most=most)
        ours, theirs = np.mean(scores, axis=0)
        note(f"{noise}: frame F1 at 10°, ours / NormMUSIC's", f"{ours:.3f} / {theirs:.3f}")
    _beams(folder, responses, speech)


def _beams(folder: Path, responses: Path, speech: Path) -> None:
    """Two talkers 90° apart speak at once. Each one's part goes through the beam that is found."""
    rng, mics = np.random.default_rng(0), measured.read_mics(responses)
    settings = Settings.derive(MicArray.at(mics), sample_rate=RATE, fps=FPS, sector_deg=360)
    cast, gains_db = voices.voices_by_split(speech, rng)["test"], []
    for room in measured.read_rooms(responses, len(mics), RATE):
        for first_deg in (0, 60, 150):
            parts = []
            for voice, azimuth_deg in zip(cast, (first_deg, first_deg + 90), strict=False):
                dry = np.concatenate([voice.phrase(4, RATE, rng) for _ in range(5)])[: 8 * RATE]
                wet = room.hear(dry.astype(np.float32), room.spot(azimuth_deg, rng), rng)
                parts.append(0.02 * wet[:, : 8 * RATE] / wet.std())
            found = models.Locator(mics, RATE, talkers=2)(parts[0] + parts[1])
            for own, azimuth_deg in enumerate((first_deg, first_deg + 90)):
                apart_deg = np.abs((found.azimuth - azimuth_deg + 180) % 360 - 180)
                number = np.bincount(found.talker[apart_deg < 20], minlength=1).argmax()
                if not number:  # a talker who is not found gains nothing
                    gains_db.append(0.0)
                    continue
                through = [_through(folder, part, settings, found, number) for part in parts]
                ratios = [through[n].var() / parts[n].var() for n in (own, 1 - own)]
                gains_db.append(10 * np.log10(ratios[0] / ratios[1]))
    note("beams: least and greatest gain in SIR, dB", f"{min(gains_db):.1f}, {max(gains_db):.1f}")
    target("beams: mean gain in SIR, dB", float(np.mean(gains_db)), least=6)


def _through(
    folder: Path, audio: Doubles, settings: Settings, found: models.Found, number: int
) -> Doubles:
    path, subset = folder / "beam.wav", tuple(range(len(audio)))
    with path.open("w+b") as file:
        setup = Setup(settings, subset, str(len(subset)), "magphase")
        sound = AudioSound(setup, audio.shape[1], lambda a, b: audio[:, a:b])
        write_beam(file, path, sound, found, number, Health())
    return soundfile.read(path)[0]
