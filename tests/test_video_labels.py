"""An active-speaker detector's labels: reading them, and screening them against the sound."""

import json

import numpy as np
import pytest
import soundfile as sf
import twins
import yaml
from corpora import MICS, RATE, edit, extract, invoke, refused, run, tree

from asdl.features import AsdlError
from asdl.pipeline import check, open_store
from asdl.pipeline.checks.voice import voice_activity
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import Manifest
from asdl.pipeline.tasks import labels_of

HEADER = (
    "video_id,frame_timestamp,entity_box_x1,entity_box_y1,entity_box_x2,entity_box_y2,label,"
    "entity_id"
)
SPEAKS, SILENT, NAN = "SPEAKING_AUDIBLE", "NOT_SPEAKING", np.nan
RIG = {"fps": 30, "field_of_view": 60, "array": {"mics": MICS}, "views": {"width": 1000}}


def row(time, x, label=SPEAKS, score=None, face="a", video="take"):
    box = ",,," if x is None else f"{x - 0.05:.3f},0.2,{x + 0.05:.3f},0.4"
    return f"{video},{time:.2f},{box},{label},{face}" + ("" if score is None else f",{score}")


@pytest.fixture
def read(tmp_path):
    """Gives (frame, view, any talker, [active, x])."""

    def labels(rows, frames=3, views=1, rig=RIG, **keys):
        (tmp_path / "l.csv").write_text("\n".join(rows) + "\n")
        entry = {"id": "take", "audio": "a.wav", "labels": "l.csv", "split": "train"}
        listed = [entry | keys, entry | {"id": "other"}]
        rig = rig | {"views": rig["views"] | {"count": views}, "recordings": listed}
        manifest = Manifest.model_validate(rig)
        found = recording_labels(
            tmp_path / "m.yaml", manifest, manifest.recordings[0], frames
        ).values
        return found[..., [talker.ACTIVE, talker.X]].round(2)

    return labels


def scored(*scores, labels=(SPEAKS,) * 3):
    return [row(n / 30, 0.25, labels[n], score) for n, score in enumerate(scores)]


TRUTH = scored(None, None, None, labels=(SPEAKS, SILENT, "SPEAKING_NOT_AUDIBLE"))
FORMS = {
    "ground truth": TRUTH,
    "with a header": [HEADER, *TRUTH],
    "TalkNet's truth": [f"{HEADER},label_id,instance_id", *(f"{line},1,x" for line in TRUTH)],
    "probabilities": scored(0.5, 0.49, 0),
    "TalkNet's predictions": [f"{HEADER},score", *scored(0.9, 0.1, 1e-5)],
    "logits": scored(0.2, -0.2, -4),
    "said to be logits": [f"{HEADER},logit", *scored(0, -0.2, -0.1)],
    "labels that agree": scored(0.9, 0.1, 0.2, labels=(SPEAKS, SILENT, SILENT)),
    "a spreadsheet's": [line.replace(",", ";").replace(".", ",") for line in TRUTH[::-1]],
    "twice over": TRUTH * 2,
    "among others": [*TRUTH, row(900, 0.7, video="other"), row(0, 0.7, video="take2")],
    "under another name": [line.replace("take", "-IELREHX_js") for line in TRUTH],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_speaking_face_is_speech_and_no_other_frame_is_silence(form, read):
    np.testing.assert_array_equal(read(FORMS[form])[:, 0], [[1, 250], [NAN, NAN], [NAN, NAN]])


@pytest.mark.parametrize("rate", [10, 24, 25, 29.97, 30, 60])
def test_any_video_rate_labels_the_frames_that_it_covers(rate, read):
    times = [time for time in np.arange(round(4 * rate)) / rate if not 1.999 < time < 2.999]
    found = read([row(time, 0.2 + time / 10) for time in times], 120)[:, 0]
    assert np.flatnonzero(found[:, 0] != 1).tolist() == list(range(60, 90))
    middles = (np.arange(120) + 0.5) / 30
    assert np.nanmax(np.abs(found[:, 1] - 200 - 100 * middles)) < 100 / rate + 1


def test_two_faces_at_once_and_speech_with_no_face(read):
    found = read([row(0, 0.8), row(0, 0.3, face="b"), row(0.03, 0.8), row(0.07, None, face="")])
    expected = [[[1, 300], [1, 800]], [[1, 800], [0, NAN]], [[1, NAN], [0, NAN]]]
    np.testing.assert_array_equal(found[:, 0], expected)


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (("take_cam01", "Take_cam02.mp4"), {}),
        (("cam1", "cam2"), {}),
        (("right", "left"), {"videos": ["right", "left"]}),
    ],
)
def test_videos_are_views(names, keys, read):
    first, second = names
    rows = [row(0, 0.4, video=second), row(0, 0.3, video=first), row(0.03, 0.5, video=second)]
    expected = [[[1, 300], [1, 400]], [[1, NAN], [1, 500]]]
    np.testing.assert_array_equal(read(rows, 2, views=2, **keys), expected)


def test_a_view_that_misses_one_of_two_talkers_places_neither(read):
    rows = [row(0, 0.3, video="1"), row(0, 0.7, face="b", video="1"), row(0, 0.6, video="2")]
    expected = [[[1, 300], [1, 700]], [[1, NAN], [1, NAN]]]
    np.testing.assert_array_equal(read(rows, 1, views=2)[0], expected)


def test_voice_activity_fills_the_frames_with_no_speaking_face(read, tmp_path):
    (tmp_path / "vad.csv").write_text("start,end\n0.03,0.07\n")
    found = read(TRUTH, voice="vad.csv")[:, 0]
    np.testing.assert_array_equal(found, [[1, 250], [1, NAN], [0, NAN]])


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([row(0, 400)], {}, "line 1: entity_box_x1 is '399.950'.*Divide pixels"),
        (["take,0.0,0.5,0.2,0.1,0.2,NOT_SPEAKING,a"], {}, "not its width"),
        ([row(0, 0.5), row(900.04, 0.5)], {}, "line 2.*lasts 0.10 s.*cut"),
        ([row(n, 0.5) for n in range(3)], {}, "frame numbers"),
        ([row(0, 0.5, "TALKING")], {}, "label is 'TALKING'"),
        (scored(93, 2), {}, "logits or percentages"),
        (scored(-0.1, -5), {}, "logits or log-probabilities"),
        (scored(0.9, ""), {}, "line 2: score is ''"),
        (scored(0.9, 0.8, labels=(SPEAKS, SILENT)), {}, "line 2.*label says otherwise"),
        ([row(0, 0.5), row(0, 0.7)], {}, "lines 1 and 2: the face 'a'"),
        ([row(0, n / 20, face=n) for n in range(1, 18)], {}, "more than 16 faces"),
        ([row(0, 0.5, video="other")], {}, "videos 'other'.*views of recording 'take'"),
        ([row(0, 0.5, video=name) for name in "lr"], {"views": 2}, "videos: "),
        ([row(0, 0.5, video=f"take_{n}") for n in (0, 1)], {"views": 2}, "videos: "),
        (TRUTH, {"views": 2}, "videos: "),
        (TRUTH, {"videos": "tak"}, "lists tak"),
        (TRUTH, {"rig": RIG | {"views": {}}}, "field_of_view.*width"),
        (TRUTH, {"voice": "l.csv"}, "start,end"),
        (["start,end,azimuth"], {"voice": "l.csv"}, "go with face boxes"),
    ],
)
def test_what_is_ambiguous_is_refused(rows, keys, message, read):
    with pytest.raises(AsdlError, match=message):
        read(rows, **keys)


def test_speech_that_the_noise_may_hide_is_never_silence():
    level_db = np.random.default_rng(0).normal(0, 1, 300)
    assert not (voice_activity(level_db, np.arange(100), 30) == 0).any()
    assert np.isnan(voice_activity(level_db, np.arange(0), 30)).all()


# Half a second each: where the talkers are, and which faces the detector says speak.
LEFT, RIGHT, OFF_SCREEN = 15, -12, 50
SCENE = [
    ([], []),
    ([LEFT], [LEFT]),
    ([LEFT], [RIGHT]),
    ([], []),
    ([RIGHT], [RIGHT]),
    ([RIGHT], [LEFT, RIGHT]),
    ([], [LEFT]),
    ([OFF_SCREEN], []),
    ([], []),
    ([LEFT, RIGHT], [LEFT, RIGHT]),
    ([], []),
    ([LEFT], [LEFT]),
]
FLICKER = 22  # a single frame on the wrong face


@pytest.fixture
def filmed(tmp_path):
    rng, rows = np.random.default_rng(0), []
    audio = 1e-4 * rng.standard_normal((len(MICS), len(SCENE) * RATE // 2))
    for half, (heard, seen) in enumerate(SCENE):
        for n, azimuth in enumerate(heard):
            syllables = 1.2 + np.sin(np.linspace(0, 6 * np.pi, RATE // 2) + n * np.pi)
            wave = twins.plane_wave(MICS, azimuth, RATE, 0.5, seed=rng.integers(10**6))
            audio[:, half * RATE // 2 : (half + 1) * RATE // 2] += wave * syllables
        for frame in range(15 * half, 15 * half + 15):
            for face in (LEFT, RIGHT):
                score = float((face in seen) != (frame == FLICKER))
                rows.append(row(frame / 30, 0.5 - face / 60, score=score, face=face))
    folder = tmp_path / "corpus"
    folder.mkdir()
    sf.write(folder / "take.wav", 0.5 * audio.T / np.abs(audio).max(), RATE, "PCM_24")
    (folder / "take.csv").write_text("\n".join(rows))
    entry = {"id": "take", "audio": "take.wav", "labels": "take.csv", "split": "train"}
    (folder / "m.yaml").write_text(yaml.safe_dump(RIG | {"recordings": [entry]}))
    return folder / "m.yaml"


def test_screening_writes_a_copy_that_is_ready_to_train_on(filmed, tmp_path, store):
    originals = tree(filmed.parent)
    report = json.loads(run("check", filmed, "--screened", tmp_path / "new", "--json").stdout)
    assert tree(filmed.parent) == originals
    assert report["screening"]["positives"] == 135
    assert 40 <= report["screening"]["doubted"] <= 46  # three stretches, less their edges

    corpus = open_corpus(tmp_path / "new" / "data_manifest.yaml")
    labels = labels_of(corpus, corpus.manifest.recordings[0])
    found = talker.counts_and_azimuths(labels, corpus.manifest.views, 60).round()
    silence, unplaced = [0, NAN, NAN], [1, NAN, NAN]
    left, right = [1, LEFT, NAN], [1, RIGHT, NAN]
    expected = [silence, left, unplaced, silence, right, right, silence, unplaced, silence]
    expected += [[2, RIGHT, LEFT], silence, left]
    np.testing.assert_array_equal(found[6::15], expected)
    assert np.isnan(found[FLICKER, 1])
    is_heard = np.repeat([bool(heard) for heard, _ in SCENE], 15)
    assert not (found[is_heard, 0] == 0).any()

    assert "no silence" not in extract(corpus.path, store).output
    np.testing.assert_array_equal(open_store(store).labels("take", all_fields=True), labels)
    names, who = open_store(store).talker_names("take"), labels[9 * 15 + 6, 0, :, talker.TALKER]
    assert [names[int(n)] for n in who] == [str(RIGHT), str(LEFT)]
    assert "new or empty folder" in refused("check", filmed, "--screened", filmed.parent)


def test_unscreened_labels_are_extracted_with_a_warning(filmed, store):
    assert "--screened" in extract(filmed, store).output


def test_nothing_is_screened_by_a_mirrored_array(filmed, tmp_path):
    edit(filmed, lambda m: m["array"].update(mics=[[x, -y, z] for x, y, z in MICS]))
    lines = (filmed.parent / "take.csv").read_text().splitlines()
    right = lines[:60] + lines[120:150] + lines[151:180:2] + lines[330:]
    (filmed.parent / "take.csv").write_text("\n".join(right))
    result = invoke("check", filmed, "--screened", tmp_path / "new")
    assert result.exit_code == 1 and "were not screened" in result.output
    assert not (tmp_path / "new").exists()


def test_only_labels_from_video_are_screened(manifest, tmp_path):
    with pytest.raises(AsdlError, match="no labels in AVA"):
        check(manifest, screened=tmp_path / "new")
