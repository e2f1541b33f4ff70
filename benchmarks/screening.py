"""How many of a simulated detector's positives screening removes: the wrong, and the right.

    python benchmarks/screening.py [--seed N] [MANIFEST ...]

Each manifest must have true labels and no faults. With none, the studio and some noisy rooms are
simulated. The detector sees the talker and two silent faces, each 6° to 40° to one side. It runs
at 25 frames a second, its boxes jitter by 0.3°, its camera is aimed up to 1° wrongly, and it misses
a tenth of the speech. Of its positives, 10% are on a silent face: in runs of 0.2 to 2 s, or in
single frames. Half of those replace the talker's positive, and half come with it.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import harness
import numpy as np

from asdl.features import geometry
from asdl.pipeline import simulate
from asdl.pipeline.checks.recording import screening_pairs
from asdl.pipeline.checks.screening import screen
from asdl.pipeline.checks.sound_map import SoundMap
from asdl.pipeline.corpus.corpus import Corpus, open_corpus
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.ava import read_detections
from asdl.pipeline.corpus.labels.faces import faces_on_frames
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.tasks import labels_of

VIDEO_FPS, WIDTH, WRONG, MISSED, DRAWS = 25, 1920, 0.1, 0.1, 3
ERRORS = {"runs": (5, 50), "single frames": (1, 1)}  # their least and most frames
WIDE_DEG = 120
SEED = 9  # the method and its constants were chosen on 1, 7 and 8
ROOMS = {
    "studio": {},
    "studio, RT60 0.8 s": {"rt60": 0.8},
    "varied rooms, fan at 5 dB": {"noise": "fan:5"},
    "varied rooms and noises": {"varied": True},
}


def stretches(rng, allowed, count, lengths):
    """Numbers from 1 for random stretches, which cover `count` of the allowed frames."""
    numbers = np.zeros(len(allowed), int)
    while (left := count - np.count_nonzero(numbers)) > 0:
        first = rng.choice(np.flatnonzero(allowed & (numbers == 0)))
        span = slice(first, first + min(left, rng.integers(lengths[0], lengths[1] + 1)))
        numbers[span] = np.where(allowed[span], numbers.max() + 1, 0)
    return numbers


def detector_text(name, true_deg, fps, view_deg, lengths, rng):
    """A detector's output, given each label frame's azimuth, with NaN for silence."""
    times = np.arange(int(len(true_deg) / fps * VIDEO_FPS)) / VIDEO_FPS
    talker_deg = true_deg[((times + 0.5 / VIDEO_FPS) * fps).astype(int)]
    speech = np.abs(talker_deg) <= view_deg / 2  # on screen
    seen = speech & (stretches(rng, speech, round(MISSED * speech.sum()), (1, 25)) == 0)
    # Half of the wrong positives add to the count of positives.
    errors = stretches(rng, seen, round(WRONG * seen.sum() / (1 - WRONG / 2)), lengths)
    is_replaced = (rng.random(errors.max() + 1) < 0.5)[errors] & (errors > 0)
    wrong_face = rng.integers(1, 3, errors.max() + 1)[errors] * (errors > 0)
    jumps = ~(np.abs(geometry.wrapped_deg(np.diff(talker_deg, prepend=np.nan))) < 2)
    phrase = np.cumsum(speech & jumps) * speech
    lines, aim_deg = [], rng.uniform(-1, 1)
    for number in range(1, phrase.max() + 1):  # a new shot, with new tracks, for each phrase
        frames = np.flatnonzero(phrase == number)
        asides = [0.0]
        while len(asides) < 3:
            aside = rng.choice([-1, 1]) * rng.uniform(6, 40)
            if view_deg == 360 or abs(np.median(talker_deg[frames]) + aside) < view_deg / 2:
                asides.append(aside)
        for frame in frames:
            for face, aside in enumerate(asides):
                azimuth = talker_deg[frame] + aside + aim_deg + rng.normal(0, 0.3)
                x = geometry.image_position(azimuth, view_deg)
                speaks = wrong_face[frame] == face if face else seen[frame] & ~is_replaced[frame]
                score = rng.uniform(0.51, 1) if speaks else rng.uniform(0, 0.49)
                box = f"{x - 0.02:.4f},0.2,{x + 0.02:.4f},0.3"
                entity = f"{name}_{number}:{face}"
                lines.append(
                    f"{name},{times[frame]:.2f},{box},SPEAKING_AUDIBLE,{entity},{score:.3f}"
                )
    return "\n".join(lines) + "\n"


def true_azimuths(corpus: Corpus, recording):
    labelling = corpus.manifest.labelling
    labels = labels_of(corpus, recording)
    return talker.counts_and_azimuths(labels, labelling.views, labelling.field_of_view_deg)


def tally(truth, found) -> Counter:
    """Both are (frame, [how many speak, their azimuths]). A face is right within 4° of a talker."""
    errors_deg = np.abs(geometry.wrapped_deg(found[:, 1:, None] - truth[:, None, 1:]))
    placed, is_right = ~np.isnan(found[:, 1:]), (errors_deg < 4).any(axis=2)
    speech, silence = truth[:, 0] > 0, truth[:, 0] == 0
    return Counter(
        right=is_right.sum(),
        wrong=(placed & ~is_right)[speech].sum(),  # a video frame may overhang into silence
        speech=speech.sum(),
        silence=silence.sum(),
        speech_as_silence=(found[speech, 0] == 0).sum(),
        silence_as_speech=(found[silence, 0] > 0).sum(),
        silence_found=(found[silence, 0] == 0).sum(),
    )


def listen(corpus: Corpus):
    """What `asdl check` hears of each recording. It is the same for every draw of the detector."""
    settings = corpus.manifest.settings(
        corpus.settings.transform.sample_rate, corpus.measured_band()
    )
    pairs = screening_pairs(settings, list(range(settings.array.channels)))
    return pairs, [
        SoundMap.measure(audio, pairs, WorkContext(1)) for audio in corpus.audio.values()
    ]


def trials(title: str, corpus: Corpus, heard, seed: int, folder: Path) -> None:
    rng, (pairs, sounds) = np.random.default_rng(seed), heard
    truths = [true_azimuths(corpus, recording) for recording in corpus.manifest.recordings]
    view_deg = corpus.manifest.field_of_view
    if any((np.abs(truth[:, 1]) > view_deg / 2).any() for truth in truths):
        view_deg = max(view_deg, WIDE_DEG)  # varied rooms have talkers all round
    rig = corpus.manifest.model_copy(
        update={"views": Views(width=WIDTH), "field_of_view": view_deg}
    )
    path, fps = folder / "detector.csv", float(rig.fps)
    spoken = [
        (truth, sound)
        for truth, sound in zip(truths, sounds, strict=True)
        if (np.abs(truth[:, 1]) <= view_deg / 2).sum() >= fps
    ]
    for kind, lengths in ERRORS.items():
        before, after = Counter(), Counter()
        for truth, sound in spoken * DRAWS:
            path.write_text(detector_text("video", truth[:, 1], fps, view_deg, lengths, rng))
            faces = faces_on_frames(read_detections(path), rig, None, len(truth), 1)
            screened = screen(faces, sound, pairs, rig.labelling, None)
            for counts, labels in (
                (before, faces.labels().values),
                (after, screened.labels().values),
            ):
                counts += tally(truth, talker.counts_and_azimuths(labels, rig.views, view_deg))
        harness.note(f"{title}, {kind}", f"{before['wrong']} wrong, {before['right']} right")
        harness.target("  wrong removed, %", 100 - 100 * after["wrong"] / before["wrong"], least=90)
        harness.target("  right removed, %", 100 - 100 * after["right"] / before["right"], most=3)
        harness.note(
            "  speech as silence; silence as speech; silence found",
            f"{after['speech_as_silence'] / after['speech']:.1%}; "
            f"{after['silence_as_speech'] / after['silence']:.1%}; "
            f"{after['silence_found'] / after['silence']:.0%}",
        )


def run(folder: Path, seed: int = SEED) -> None:
    for n, (title, options) in enumerate(ROOMS.items()):
        manifest = simulate(folder / f"room{n}", train=10, val=0, test=0, seed=seed, **options)
        corpus = open_corpus(manifest)
        trials(title, corpus, listen(corpus), seed, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifests", type=Path, nargs="*")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.manifests:
            corpus = open_corpus(path)
            trials(str(path), corpus, listen(corpus), arguments.seed, Path(scratch))
        if not arguments.manifests:
            run(Path(scratch), arguments.seed)
