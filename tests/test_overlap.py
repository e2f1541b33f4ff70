"""Talkers who overlap: their labels, their stores and their scores."""

import json
from itertools import permutations

import numpy as np
import pytest
import soundfile as sf
import twins
import zarr
from corpora import MICS, RATE, extract, invoke, make_corpus, read_labels, refused, run, tree
from matplotlib.image import imread

from asdl.features import AsdlError
from asdl.models import score, score_files
from asdl.models.loader import Clips
from asdl.models.networks.steered.clips import SubsetClips
from asdl.models.tasks.speaker.metrics import THRESHOLDS, Image, Outcome
from asdl.pipeline import open_store
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.simulation.studio import STUDIO

NAN = np.nan
ONE_VIEW, TWO_VIEWS = Views(), Views(count=2, width=550, offsets=[0, 10])
FRAMES, INTERVALS = "frame,active,azimuth,talker\n", "start,end,azimuth,talker\n"


@pytest.fixture
def read(tmp_path):
    def read(text, views=ONE_VIEW):
        """Four frames of a second."""
        (tmp_path / "l.csv").write_text(text, encoding="utf-8")
        rig = STUDIO.model_copy(update={"views": views, "fps": 1})
        return read_labels(tmp_path / "l.csv", rig, 4)[..., : talker.BASIC_FIELDS]

    return read


def track(first, second):
    return f"0.000000\t2.000000\t{first}\n1.000000\t3.000000\t{second}\n"


@pytest.mark.parametrize(
    "text",
    [
        FRAMES + "0,1,-35,1\n1,1,-35,1\n1,1,20,2\n2,1,20,2\n3,0,,",
        FRAMES + "3,0,,a\n3,0,,b\n2,1,20,b\n2,0,,a\n1,1,20,b\n1,1,-35,a\n1,1,-35,A\n0,1,-35,a",
        "frame,active,azimuth\n0,1,-35\n1,1,20\n1,1,-35\n2,1,20\n3,0,",
        "Start;End;Azimuth;Speaker ID\n1;3;20;Zoë\n0;2;-35;Ann",
        "start,end,azimuth\n0,2,-35\n1,3,20\n1.2,2.7,20",
        INTERVALS + "0,2,-35,1\n1,2,-35,1.0\n1,3,20,2\n1,2,20,n/a",
        track("talker 1 at -35.0°", "talker 2 at 20.0°"),
        track("Ann at −35 degrees", "Bob @ +20"),
        track("Speaker 1, -35°", "speaker 2 20 deg"),
        track("Ann (-35°)", "Bob: az=20"),
        track("-35", "20°"),
        track("speech: -35°", "speech: 20°"),
    ],
)
def test_the_same_overlap_in_every_form(read, text):
    labels = read(text)
    assert labels.shape == (4, 1, 2, 3)
    np.testing.assert_array_equal(
        talker.counts_and_azimuths(labels, ONE_VIEW, 360),
        [[1, -35, NAN], [2, -35, 20], [1, 20, NAN], [0, NAN, NAN]],
    )


@pytest.mark.parametrize(
    "rows", ["0,1,5,Ann\n1,3,9,Bob", "0,1.4,5,Ann\n1.2,3,9,Bob", "0,1,5,\n1,3,9,\n2,3,9,Bob"]
)
def test_talkers_who_share_no_frame_are_laid_out_as_one(read, rows):
    alone = read("start,end,azimuth\n0,1,5\n1,3,9")
    assert alone.shape == (4, 1, 3)
    assert read(INTERVALS + rows).tobytes() == alone.tobytes()


def test_named_talkers_may_share_a_place_or_have_none(read):
    labels = read(FRAMES + "0,1,5,Ann\n0,1,5,Bob\n1,1,,Ann\n1,1,7,Bob")
    np.testing.assert_array_equal(
        talker.counts_and_azimuths(labels, ONE_VIEW, 360),
        [[2, 5, 5], [2, NAN, 7], [NAN] * 3, [NAN] * 3],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INTERVALS + "0,2,5,Ann\n1,3,9, ann", "lines 2 and 3: at 1.00 s, one talker is given two"),
        (track("talker 2 at 5°", "Talker 2: 9°"), "lines 1 and 2: .* two positions"),
        (FRAMES + "2,0,,\n2,1,9,Bob", "at 2.00 s.*silence"),
        (FRAMES + "2,0,,Ann\n2,1,9,", "silence"),
        (FRAMES + "2,0,,Ann\n2,1,9,Ann", "silence"),
        (track("silence", "Ann at 9°"), "silence"),
        (track("speech", "9"), "unknown position"),
        ("frame,active,azimuth,view\n0,1,5,1\n0,1,6,2", "view column.*add a talker column"),
        ("file,start,end,azimuth\na,0,1,5\nb,0,1,60", "file column"),
        (INTERVALS + "".join(f"1,2,{n},\n" for n in range(17)), "more than 16 talkers at 1.00 s"),
        (INTERVALS + "1,2,5,\n" * 257, "more than 256 rows at 1.00 s"),
        (track("right 30°", "5"), "Name a label"),
        (track("Ann - 30°", "5"), "Name a label"),
        (track("noise at 30°", "5"), "Name a label"),
        (track("talker 2 35", "5"), "Name a label"),
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_rows_that_contradict_are_refused(read, text, message):
    with pytest.raises(AsdlError, match=message):
        read(text)


def test_pixels_need_names_to_tell_who_is_who_in_each_view(read):
    # A pixel is 0.1°. Ann is at 5° and Bob at -20°, which the second camera does not see.
    rows = "0,1,225,1,Ann\n0,1,475,1,Bob\n0,1,,2,Bob\n0,1,325,2,Ann\n1,1,475,1,Bob"
    labels = read("frame,active,x,view,talker\n" + rows, TWO_VIEWS)
    found = talker.counts_and_azimuths(labels, TWO_VIEWS, 55)
    np.testing.assert_allclose(found[:2], [[2, 5, -20], [1, -20, NAN]], atol=1e-4)
    np.testing.assert_allclose(
        talker.targets(labels, TWO_VIEWS, 55)[0, 1], [[13 / 22, 1], [NAN, 1]]
    )
    assert talker.with_offsets(Views(count=2, width=550), [labels], 55).offsets == [-5, 5]
    with pytest.raises(AsdlError, match="add a talker column"):
        read("frame,active,x,view,notes\n" + rows, TWO_VIEWS)


def test_matching_worked_by_hand():
    azimuth = [[40, -20], [1, -1], [0, 90], [50, NAN], [NAN, NAN], [70, 10], [0, 0]]
    confidence = [[0.9, 0.8], [0.9, 0.8], [0.9, 0.8], [0.9, NAN], [0, 0], [0.9, 0.8], [1, 1]]
    true = [[-20, 40], [0, NAN], [0, 30], [50, 80], [NAN, NAN], [10, NAN], [NAN, NAN]]
    active = [[1, 1], [1, 0], [1, 1], [1, 1], [0, 0], [1, 1], [NAN, NAN]]
    found = score(azimuth, confidence, true, active)
    hits, guesses, talkers = 2 + 1 + 1 + 1 + 1, 2 + 2 + 2 + 1 + 1, 2 + 1 + 2 + 2 + 1
    assert found["f1_at_half"] == pytest.approx(2 * hits / (guesses + talkers))
    assert found["det_err"] == pytest.approx(2 / 6)
    assert found["distance_deg"] == pytest.approx((1 + 60) / 7)


def test_one_output_misses_the_second_talker():
    found = score([30], [1], [[-10, 30]], [[1, 1]])
    assert (found["f1"], found["distance_deg"]) == pytest.approx((2 / 3, 0))
    assert score([[-10, 30]], [[0.9, 0.7]], [30], [1])["f1"] == pytest.approx(2 / 3)
    with pytest.raises(AsdlError, match=r"Give \(frames, talkers\)"):
        score(*np.ones((4, 2, 100)))


def test_matching_is_the_best_possible_at_every_threshold():
    rng = np.random.default_rng(0)
    guess, truth = rng.uniform(0.45, 0.55, (2, 40, 1, 3))
    confidence = rng.random(guess.shape) * (rng.random(guess.shape) < 0.8)
    active = rng.random(truth.shape) < 0.8
    outcome = Outcome.of(
        np.stack([guess, confidence], -1), np.stack([truth, active], -1), Image(100)
    )
    for threshold, counts in zip(THRESHOLDS[::5], outcome.counts(3)[::5], strict=True):
        kept = (confidence >= threshold) & (confidence > 0)
        hits = [
            (kept & active[..., order] & (np.abs(guess - truth[..., order]) <= 0.03)).sum(axis=2)
            for order in permutations(range(3))
        ]
        assert counts.tolist() == [np.max(hits, axis=0).sum(), kept.sum(), active.sum()]


TURNS = [(0.5, 2.5, -20), (2.0, 4.0, 80), (4.5, 6.0, 80), (5.5, 7.5, -20)]


def overlapping_corpus(folder, overlapping):
    """Three recordings, of which those named have TURNS."""
    manifest = make_corpus(folder, ["train", "train", "test"], 8, field_of_view=180)
    for name in overlapping:
        audio = 1e-3 * np.random.default_rng(0).standard_normal((len(MICS), 8 * RATE))
        for seed, (start, end, azimuth) in enumerate(TURNS):
            wave = twins.plane_wave(MICS, azimuth, RATE, end - start, seed)
            audio[:, int(start * RATE) : int(end * RATE)] += wave
        sf.write(folder / f"{name}.wav", audio.T, RATE, "PCM_24")
        rows = [f"{start},{end},{azimuth},\n" for start, end, azimuth in TURNS]
        (folder / f"{name}.csv").write_text(INTERVALS + "".join(rows))
    return manifest


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    extract(overlapping_corpus(folder, ["r1"]), folder / "s.zarr", features="gcc-ref,magphase")
    return folder


def test_only_a_recording_with_overlap_is_stored_differently(mixed, tmp_path):
    store = open_store(mixed / "s.zarr")
    assert [store.labels(name).shape for name in ("r0", "r1")] == [(240, 1, 3), (240, 1, 2, 3)]
    root = zarr.open_group(mixed / "s.zarr", mode="r")
    assert json.dumps(dict(root["catalog"].attrs)).count('"talkers"') == 1
    np.testing.assert_array_equal(root["recordings/r1/labels"][65, 0], [1, -20, NAN, 1, 80, NAN])
    run("verify", mixed / "s.zarr")

    manifest = overlapping_corpus(tmp_path, ["r1"])
    extract(manifest, tmp_path / "s.zarr")
    (tmp_path / "r1.csv").write_text(INTERVALS + "4,6,80,")
    extract(manifest, tmp_path / "s.zarr")
    assert open_store(tmp_path / "s.zarr").labels("r1").shape == (240, 1, 3)
    run("verify", tmp_path / "s.zarr")


def test_the_papers_networks_and_export_refuse_overlap(mixed, tmp_path):
    given = ("--store", mixed / "s.zarr", "--out", tmp_path / "out")
    for words in (["train", "--model", "small"], ["train", "--model", "paper"], ["export"]):
        message = refused(*words, *given)
        assert "'r1'" in message and "2.00 s" in message and "steered" in message
    assert not tree(tmp_path)
    with pytest.raises(AsdlError, match="overlap"):
        Clips(open_store(mixed / "s.zarr"), ["r1"], feature="gcc-ref")[0]


def test_overlap_in_tests_is_refused_by_a_network_and_scored_for_srp(tmp_path):
    extract(overlapping_corpus(tmp_path / "a", ["r2"]), tmp_path / "a.zarr")
    extract(overlapping_corpus(tmp_path / "b", []), tmp_path / "b.zarr")
    words = ("train", "--epochs", 1, "--out", tmp_path / "run", "--store")
    assert "'r2'" in refused(*words, tmp_path / "a.zarr")
    run(*words, tmp_path / "b.zarr")
    assert "'r2'" in refused("eval", "--run", tmp_path / "run", "--store", tmp_path / "a.zarr")
    run("train", "--model", "srp", "--store", tmp_path / "a.zarr", "--out", tmp_path / "srp")
    scores = json.loads(run("eval", "--run", tmp_path / "srp", "--tolerance", 10, "--json").stdout)
    assert 0.3 < scores["f1"] <= 2 * 6.5 / (6.5 + 7.5)  # 6.5 s of speech, and 1 s of it is two


def test_the_steered_model_learns_from_overlap(mixed, tmp_path):
    sampler = SubsetClips([Clips(open_store(mixed / "s.zarr"), ["r0", "r1"], feature="magphase")])
    [draws] = sampler.shuffled(8, np.random.default_rng(0), augment=False)
    targets = sampler.batch(draws)[1].numpy()
    np.testing.assert_allclose(np.unique(targets[targets[..., 0] == 2], axis=0), [[2, -20, 80]])
    words = ("--model", "steered", "--from", "scratch", "--epochs", 1, "--out", tmp_path)
    run("train", "--store", mixed / "s.zarr", *words)
    history = np.genfromtxt(tmp_path / "history.csv", delimiter=",", skip_header=1)
    assert np.isfinite(history[:2]).all()


def test_check_judges_the_frames_of_one_talker(tmp_path):
    manifest = overlapping_corpus(tmp_path, ["r1"])
    assert json.loads(run("check", manifest, "--json").stdout)["not_compared"] == []
    rows = [f"{start},{end},{-azimuth},\n" for start, end, azimuth in TURNS]
    (tmp_path / "r1.csv").write_text(INTERVALS + "".join(rows))
    assert "MIRRORED" in invoke("check", manifest).output


def test_lags_hold_a_talker_who_never_speaks_alone(tmp_path):
    widths = []
    for rows in ("0,2,0,", "0,2,0,\n1,2,85,"):
        wide = {"mics": [[0, -0.6, 0], [0, 0.6, 0]]}
        manifest = make_corpus(tmp_path / f"c{len(rows)}", ["train"], array=wide)
        manifest.with_name("r0.csv").write_text(INTERVALS + rows)
        extract(manifest, manifest.with_name("s.zarr"))
        widths.append(open_store(manifest.with_name("s.zarr")).settings.width)
    assert widths[0] / 2 < 1.2 * np.sin(np.radians(85)) / 343 * RATE < widths[1] / 2


def test_the_map_draws_every_talker(mixed, tmp_path):
    words = ("--recording", "r1", "--start", 2.1, "--seconds", 0.3, "--out", tmp_path / "m.png")
    run("show", "map", "--store", mixed / "s.zarr", *words)
    picture = imread(tmp_path / "m.png")[:-60, :, :3] * 255  # less the legend
    rows = np.flatnonzero((np.abs(picture - (0x00, 0x72, 0xB2)).max(axis=2) < 2).any(axis=1))
    assert np.count_nonzero(np.diff(rows) > 1) + 1 == 4  # a line on each side of each talker


def test_predictions_by_talker_leave_out_silence(tmp_path):
    manifest, path = overlapping_corpus(tmp_path, ["r2"]), tmp_path / "p.csv"
    rows = [
        f"r2,1,{frame},{frame / 30:.4f},0.9,{azimuth + 1},{1 + (azimuth < 0)}"
        for start, end, azimuth in TURNS
        for frame in range(int(30 * start), int(30 * end))
    ]

    def scored(rows, last="talker"):
        path.write_text("\n".join([f"recording,view,frame,time,confidence,azimuth,{last}", *rows]))
        return score_files(path, manifest)

    found = scored(rows)
    assert (found["f1"], found["det_err"], found["distance_deg"]) == pytest.approx((1, 0, 1))
    found = scored([*rows[25:], "r2,1,0,0,0.9,50,3"])
    assert (found["f1"], found["det_err"]) == pytest.approx((2 * 200 / (201 + 225), 26 / 240))
    for silent in ([], ["r0,1,0,0,0.9,50,1"]):
        assert (scored(silent)["f1"], scored(silent)["det_err"]) == pytest.approx((0, 6.5 / 8))
    with pytest.raises(AsdlError, match="Another row predicts"):
        scored([*rows, "r2,1,15,0.5,0.9,50,2"])
    with pytest.raises(AsdlError, match=r"predicts 'r2\.wav', and no recording"):
        scored(["r2.wav,1,0,0,0.9,50,1"])
    with pytest.raises(AsdlError, match="no prediction for frame 0"):
        scored(rows[:9], "notes")


def test_predictions_by_talker_must_have_every_view(tmp_path):
    manifest = make_corpus(tmp_path, ["test"], views={"count": 2})
    (tmp_path / "p.csv").write_text("recording,frame,confidence,azimuth,talker\nr0,20,1,5,1")
    assert "no row for view 2" in refused(
        "eval", "--predictions", tmp_path / "p.csv", "--truth", manifest
    )
