"""The shipped model beside SRP-PHAT and MUSIC with Silero VAD, on test corpora, and its speed.

`python benchmarks/accuracy.py MANIFEST... [METHOD...]` scores any labelled corpora. The methods SRP
and NormMUSIC are pyroomacoustics', and run only when named. As a section of run.py it reads the
corpora in the folder that ASDL_CORPORA names, which are called `<array>-<noise>`.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import peers
import psutil
from harness import best_seconds, note, outside, target
from silero import SileroMusic

from asdl.features.arrays import Doubles
from asdl.features.geometry import wrapped_deg
from asdl.models import Locator, score
from asdl.models.locating.registry import ESTIMATORS
from asdl.models.locating.tracks import joined
from asdl.pipeline.corpus.coordinates import circle, line
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.tasks import labels_of

USUAL, SLOW = ("steered", "stream", "srp", "music-silero"), ("SRP", "NormMUSIC")
_TOLERANCE_DEG = 10
ESTIMATORS["music-silero"] = SileroMusic


def _frames(manifest: Path, method: str) -> Doubles:
    """(frame, [azimuth, confidence, true azimuth, active]) of the test recordings."""
    corpus = open_corpus(manifest)
    settings, labelling = corpus.settings, corpus.manifest.labelling
    mics, rate, fps = settings.array.positions, settings.transform.sample_rate, float(settings.fps)
    rows = []
    for recording in corpus.manifest.recordings:
        if recording.split != "test" or (labels := labels_of(corpus, recording)) is None:
            continue
        with corpus.audio[recording.id].open() as read:
            audio = read(0, corpus.audio[recording.id].samples)
        if method == "stream":
            stream = Locator(mics, rate, fps=fps).stream()
            found = joined([stream.push(audio), stream.close()])
            azimuth, confidence = found.azimuth, found.confidence
        elif method not in SLOW:
            found = Locator(mics, rate, model=method, fps=fps)(audio)
            azimuth, confidence = found.azimuth, found.confidence
        else:
            azimuth = peers.azimuths_deg(method, audio, rate, mics, fps)[:, 0]
            confidence = np.ones_like(azimuth)
        true = talker.counts_and_azimuths(labels, labelling.views, labelling.field_of_view_deg)
        rows.append(np.column_stack([azimuth, confidence, true[:, 1], true[:, 0]]))
    return np.concatenate(rows)


def measure(manifest: Path, methods: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    """Each method's mean error over all frames of speech, and F1 at threshold 0.5."""
    found = {}
    for method in methods:
        frames = _frames(manifest, method)
        error_deg = float(np.nanmean(np.abs(wrapped_deg(frames[:, 0] - frames[:, 2]))))
        frames[:, :2] = np.nan_to_num(frames[:, :2])  # a withheld frame counts as missed
        found[method] = error_deg, score(*frames.T, tolerance=_TOLERANCE_DEG)["f1_at_half"]
        f1 = f", F1 {found[method][1]:.3f}" if method not in SLOW else ""  # those do not detect
        note(f"{manifest.parent.name}: {method}", f"{error_deg:.2f}°{f1}")
    return found


def run(_: Path) -> None:
    if not (paths := outside("ASDL_CORPORA", "ASDL_SILERO")):
        return
    by_noise = defaultdict(list)
    for manifest in sorted(paths[0].glob("*-*/*.yaml")):
        found = measure(manifest, USUAL)
        by_noise[manifest.parent.name.rpartition("-")[2]].append(list(found.values()))
    means = {noise: np.mean(some, axis=0) for noise, some in by_noise.items()}
    overall = np.mean(list(means.values()), axis=0)
    for noise, scores in (means | {"mean": overall}).items():
        for method, (error_deg, f1) in zip(USUAL, scores, strict=True):
            note(f"{noise}: {method}", f"{error_deg:.2f}°, F1 {f1:.3f}")
    (error_deg, f1), (_, live_f1), *others = overall
    target("mean error, °", error_deg, most=1.5)
    target(f"mean F1 at {_TOLERANCE_DEG}°", f1, least=0.96)
    target("best other method's error / ours", min(e for e, _ in others) / error_deg, least=2)
    target("F1 that a stream loses", max(f1 - live_f1, 0), most=0.03)
    if "quiet" in means:
        target("error in quiet / srp's", means["quiet"][0, 0] / means["quiet"][2, 0], most=1)


def speed(_: Path) -> None:
    """From audio in memory, on one core. The time does not depend on what the audio holds."""
    rng, seconds = np.random.default_rng(0), 30
    cases = {
        "8 microphones at 16 kHz": (circle("8:10cm", 0), 16000, 100),
        "8 microphones at 48 kHz": (circle("8:10cm", 0), 48000, 100),
        "16 microphones at 48 kHz": (line("16:45cm"), 48000, 50),
    }
    for name, (mics, rate, least) in cases.items():
        audio = rng.standard_normal((len(mics), seconds * rate), np.float32)
        locator = Locator(mics, rate)
        [ours] = best_seconds(lambda locator=locator, audio=audio: locator(audio))
        [theirs] = best_seconds(
            lambda a=audio, r=rate, m=mics: peers.azimuths_deg(
                "NormMUSIC", a[:, : 5 * r], r, m, 25
            ),
            rounds=2,
        )
        target(f"{name}: times real time", seconds / ours, least=least)
        target(f"{name}: NormMUSIC / ours", (theirs / 5) / (ours / seconds), least=2)
    costs = []
    for count in (16, 64):
        audio = rng.standard_normal((count, 10 * 16000), np.float32)
        locator = Locator(circle(f"{count}:20cm", 0), 16000)
        costs += best_seconds(lambda locator=locator, audio=audio: locator(audio), rounds=3)
    target("time for 64 microphones / time for 16", costs[1] / costs[0], most=4.4)


def streaming(_: Path) -> None:
    """8 microphones at 16 kHz, in blocks of 20 ms."""
    audio = np.random.default_rng(0).standard_normal((8, 20 * 16000), np.float32)
    stream = Locator(circle("8:10cm", 0), 16000, talkers=2).stream()
    blocks = [np.ascontiguousarray(block) for block in np.split(audio, 1000, axis=1)]
    [seconds] = best_seconds(lambda: [stream.push(block) for block in blocks])
    target("share of a core", seconds / 20, most=0.05)


def long_stream(_: Path) -> None:
    """ASDL_HOURS of audio, by default 8, from a pair of microphones at 44.1 kHz."""
    minutes, rate = round(60 * float(os.environ.get("ASDL_HOURS", 8))), 44100
    audio = np.random.default_rng(0).standard_normal((2, 5 * rate), np.float32)
    stream, frames, held = Locator(line("2:5cm"), rate, fps=30000 / 1001).stream(), 0, []
    for _minute in range(minutes):
        frames += sum(len(stream.push(audio)) for _ in range(12))
        held.append(psutil.Process().memory_info().rss)
    rest = stream.close()
    exact = -(-minutes * 60 * 30000 // 1001)
    target("memory at the end / after five minutes", held[-1] / held[4], most=1.02)
    target("frames given / frames due", (frames + len(rest)) / exact, least=1, most=1)
    target(
        "the last frame's error in time, s",
        abs(rest.time[-1] - (exact - 1) * 1.001 / 30),
        most=1e-9,
    )


if __name__ == "__main__":
    methods = tuple(word for word in sys.argv[1:] if word in {*USUAL, *SLOW, *ESTIMATORS})
    for path in sys.argv[1:]:
        if path not in methods:
            measure(Path(path), methods or USUAL)
