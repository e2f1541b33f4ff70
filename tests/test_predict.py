import csv
import json

import numpy as np
import pytest
import soundfile as sf
import twins
from corpora import MICS, RATE, edit, extract, make_corpus, refused, run, tree
from matplotlib.image import imread

from asdl.features import compute
from asdl.pipeline import open_store

IDS = ["=1+1", '../up, "é"', "#x", "a/b"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    views = {"count": 2, "width": 1000, "offsets": [-3, 3]}
    manifest = make_corpus(folder / "c", ["train", "train", "test", "test"], 10.5, views=views)
    edit(
        manifest,
        lambda m: [r.update(id=n) for r, n in zip(m["recordings"], IDS[::-1], strict=True)],
    )
    extract(manifest, folder / "s.zarr")
    run("train", "--store", folder / "s.zarr", "--epochs", 12, "--out", folder / "run")
    return folder


def predicted(trained, out, *words):
    run("predict", "--run", trained / "run", "--out", out, *words)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    return rows, np.array([[r[k] for k in ("confidence", "azimuth", "x")] for r in rows], float)


def test_audio_predicts_as_the_store_does_and_scores_as_the_run_does(trained, tmp_path):
    manifest = trained / "c/data_manifest.yaml"
    rows, heard = predicted(trained, tmp_path / "a.csv", "--manifest", manifest)
    _, stored = predicted(trained, tmp_path / "s.csv", "--store", trained / "s.zarr")
    assert (np.abs(heard - stored).max(axis=0) < [2e-3, 0.02, 0.4]).all()
    assert len(rows) == 4 * 315 * 2 and heard[:, 0].std() > 0.2
    assert [rows[-1][k] for k in ("recording", "view", "frame", "time")] == [
        "'=1+1",
        "2",
        "314",
        "10.4667",
    ]
    assert heard[1, 2] == pytest.approx(1000 * (0.5 - (heard[1, 1] - 3) / 55), abs=0.02)
    _, alone = predicted(trained, tmp_path / "f.csv", trained / "c/r3.wav")
    np.testing.assert_array_equal(alone, heard[-630:])
    words = ("eval", "--json", "--truth", manifest, "--predictions", tmp_path / "s.csv")
    of_file, of_run = (
        json.loads(run(*w).stdout) for w in (words, ("eval", "--json", "--run", trained / "run"))
    )
    for key in ("f1", "det_err", "distance_px"):
        assert of_file[key] == pytest.approx(of_run[key], rel=0.01)
    lines = (tmp_path / "s.csv").read_text().splitlines()
    (tmp_path / "s.csv").write_text("\n".join(lines[:-1]))
    assert "no prediction for frame 314, view 2 of '=1+1'" in refused(*words)
    assert {path.name for path in trained.iterdir()} == {"c", "run", "s.zarr"}


def test_audio_shorter_than_a_clip(trained, tmp_path):
    sf.write(tmp_path / "a.wav", twins.plane_wave(MICS, 0, RATE, 0.11).T, RATE)
    assert len(predicted(trained, tmp_path / "p.csv", tmp_path / "a.wav")[0]) == 4 * 2


def test_other_audio_and_arrays_are_refused(trained, tmp_path):
    words = ("predict", "--run", trained / "run", "--out", tmp_path / "p.csv")
    for channels, rate, message in ((3, RATE, "has 3 channels"), (4, 8000, "at 8000 Hz")):
        sf.write(tmp_path / "a.wav", np.zeros((999, channels)), rate)
        assert message in refused(*words, tmp_path / "a.wav")
    mirrored = make_corpus(tmp_path / "c", ["test"], array={"mics": MICS[::-1]}, views={"count": 2})
    assert "mics differ" in refused(*words, "--manifest", mirrored)
    for views in ({"width": 2000}, {"width": 1000, "offsets": [-3, 8]}):
        other = make_corpus(tmp_path / "c", ["test"], views={"count": 2} | views)
        assert "other settings" in refused(*words, "--manifest", other)
    (tmp_path / "p.csv").write_text("mine")
    assert "--overwrite" in refused(*words, trained / "c/r0.wav")
    assert (tmp_path / "p.csv").read_text() == "mine"


def test_channels_are_picked_from_a_device_with_more(trained, tmp_path):
    mics = sf.read(trained / "c/r3.wav")[0][:RATE]
    sf.write(tmp_path / "four.wav", mics, RATE, "PCM_24")
    sf.write(tmp_path / "six.wav", np.pad(mics, ((0, 0), (1, 1))), RATE, "PCM_24")
    _, expected = predicted(trained, tmp_path / "a.csv", tmp_path / "four.wav")
    _, found = predicted(trained, tmp_path / "b.csv", tmp_path / "six.wav", "--channels", "2..5")
    np.testing.assert_array_equal(found, expected)
    words = ("predict", "--run", trained / "run", "--out", tmp_path / "p.csv", tmp_path / "six.wav")
    assert "--channels" in refused(*words)
    for channels, message in (
        ("2,3,5", "lists 3 channels"),
        ("4..7", "channel 7 cannot"),
        ("0..3", "Count from 1"),
        ("6,2,3,4", "six.wav: channel 6 never changes"),
    ):
        assert message in refused(*words, "--channels", channels)
    assert "for audio files" in refused(*words[:-1], "--store", "s.zarr", "--channels", "2..5")


@pytest.mark.parametrize(
    ("gain", "offset", "message"),
    [(0, 0, "never changes"), (0, 0.1, "never changes"), (10**-1.3, 0.1, "is 26 dB quieter")],
)
def test_a_dead_reference_is_refused(trained, tmp_path, gain, offset, message):
    views = {"count": 2, "width": 1000}
    manifest = make_corpus(tmp_path / "c", ["test"], views=views)
    audio = sf.read(path := tmp_path / "c/r0.wav")[0]
    audio[:, 0] = gain * audio[:, 0] + offset
    sf.write(path, audio, RATE, "PCM_24")
    words = ("predict", "--run", trained / "run", "--out", tmp_path / "p.csv")
    for source in ([path], ["--manifest", manifest]):
        assert f"r0.wav: channel 1 {message}" in refused(*words, *source)
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("gains", [[0, 0, 0, 0], [0.1, 1, 1, 1], [1, 1, 0, 1]])
def test_silence_and_a_live_reference_are_not_refused(trained, tmp_path, gains):
    sf.write(tmp_path / "a.wav", twins.plane_wave(MICS, 0, RATE, 1).T * gains, RATE)
    assert len(predicted(trained, tmp_path / "p.csv", tmp_path / "a.wav")[0]) == 30 * 2


def test_show_draws_each_picture(trained, tmp_path):
    run("show", "--run", trained / "run", "--out", tmp_path, "--seconds", 3)
    assert set(tree(tmp_path)) == {"features.png", "map.png", "array.png", "beams.png"}
    picture = imread(tmp_path / "map.png")[..., :3] * 255
    for colour in ((0x00, 0x72, 0xB2), (0xE6, 0x9F, 0x00)):  # labels, and predictions
        assert (np.abs(picture - colour).max(axis=2) < 2).sum() > 300
    assert "Lower --start" in refused("show", "map", "--run", trained / "run", "--start", 99)


def test_a_surrounding_array_has_no_seam(tmp_path):
    mics = [[0.05, 0, 0], [0, 0.05, 0], [-0.05, 0, 0], [0, -0.05, 0]]
    keys = {"array": {"mics": mics}, "field_of_view": 360}
    manifest = make_corpus(tmp_path / "c", ["train"] * 4 + ["test"], 6, ahead=180, **keys)
    extract(manifest, tmp_path / "s.zarr", features="gcc-ref,bf@270:0:90:180")
    run("train", "--store", tmp_path / "s.zarr", "--out", tmp_path / "run")
    scores = json.loads(run("eval", "--run", tmp_path / "run", "--tolerance", 10, "--json").stdout)
    assert scores["f1"] > 0.7 and scores["distance_deg"] < 6
    assert "bf@-90:0:90:180" in open_store(tmp_path / "s.zarr").holdings("clean")
    rig = {"sample_rate": RATE, "mics": mics, "fps": 30, "field_of_view": 360}
    for n, azimuth in enumerate((-90, 0, 90, 180)):
        x = compute(twins.plane_wave(mics, azimuth, RATE), feature="bf@0:90:180:270", **rig)
        assert x.mean(axis=(1, 2)).argmax() == n
