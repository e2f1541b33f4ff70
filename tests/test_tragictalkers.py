import json
from itertools import product

import h5py
import numpy as np
import pytest
import soundfile as sf
import twins
import yaml
from corpora import extract, refused, run

from asdl.pipeline import open_store
from asdl.pipeline.datasets.tragictalkers import paper_subsets
from asdl.pipeline.simulation.studio import STUDIO

RATE, SEQUENCE = 8000, "interactive4_t3"


def test_the_authors_predictions_score_as_published(data):
    folder = data / "tragictalkers"
    words = ("--predictions", folder / "test_forward.csv", "--truth", folder / "GT")
    scores = json.loads(run("eval", *words, "--tolerance", "89px", "--json").stdout)
    published = np.loadtxt(folder / "precision_recall_89_sigmoid.csv", delimiter=",", skiprows=1)
    ours = np.array([scores["counts"][key] for key in ("true", "active", "positive")]).T
    np.testing.assert_array_equal(ours, published[:, 1:4])
    expected = {"f1": 0.70359, "ap": 0.62023, "det_err": 0.43350}
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=5e-6)
    assert (scores["distance_px"], scores["distance_px_se"]) == pytest.approx(
        (24.881, 3.135), abs=5e-4
    )


def spoken_x(camera, frame):
    """Where the test sequence's talker is in a camera's image; None in a pause."""
    return 100 * camera + frame if frame % 30 >= 10 else None


def write_test_labels(folder, frames):
    """As the authors' GT folder has them: a file a camera, with a row for each of two actors."""
    for camera in range(1, 23):
        rows = []
        for frame in range(frames):
            x = spoken_x(camera, frame)
            rows.append(f"{frame},{x or 5},900,Romeo,{'SPEAKING' if x else 'NOT_SPEAKING'}")
            rows.append(f"{frame},2400,900,Juliet,NOT_SPEAKING")
        path = folder / f"{SEQUENCE}/{1 + camera // 12:02d}/{SEQUENCE}-cam{camera:02d}_GT.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(rows))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The data set's tree, with made-up labels, and plane waves for audio."""
    root = tmp_path_factory.mktemp("tragic")
    write_test_labels(root / "labels/GT", 90)
    rows = ["name,time,x,pseudo,speech"]
    for part, name, frames in (("development", "talk_t1", 75), ("test", SEQUENCE, 90)):
        (folder := root / "audio" / part / name).mkdir(parents=True)
        for mics, azimuth in ((range(1, 17), 10), (range(23, 39), -10), ([17, 39], 0)):
            audio = twins.plane_wave(STUDIO.array.mics, azimuth, RATE, frames / 30, seed=frames)
            for mic, channel in zip(mics, audio, strict=False):
                sf.write(folder / f"{mic:02d}-200101_1200.wav", channel, RATE)
    for camera in range(1, 23):
        for frame in range(78):  # a little past the audio
            words = ["SPEAKING" if on else "NOT_SPEAKING" for on in (frame >= 20, frame >= 10)]
            rows.append(f"talk_t1-cam{camera:02d},{frame / 30:.2f},{camera / 25},{','.join(words)}")
    (root / "labels/development_ASC_VAD.csv").write_text("\n".join(rows))
    return root


def test_from_the_data_sets_tree_to_scores(root, tmp_path):
    manifest, store, out = tmp_path / "m.yaml", tmp_path / "s.zarr", tmp_path / "run"
    assert (
        "only the 450 mm aperture" in run("import", "tragictalkers", root, "--out", manifest).output
    )
    assert "exists" in refused("import", "tragictalkers", root, "--out", manifest)
    tree = yaml.safe_load(manifest.read_text())
    assert len(tree["snr"]) == 6
    assert [r["group"] for r in tree["recordings"]] == ["talk_t1"] * 2 + [SEQUENCE] * 2
    assert "/23-" in tree["recordings"][1]["audio"][0]
    for words in (("--features", "bf3"), ("--features", "gcc-ref", "--mics", "4")):
        assert "coordinates" in refused("extract", "--manifest", manifest, "--store", store, *words)
    extract(manifest, store, "--snr", "clean")
    opened = open_store(store)
    np.testing.assert_allclose(
        opened.labels("talk_t1-rig2")[[9, 10, 20], 1][:, ::2],
        [[0, np.nan], [1, np.nan], [1, 13 / 25 * 2448]],
    )
    expected = np.array([spoken_x(14, frame) for frame in range(90)], float)
    np.testing.assert_array_equal(opened.labels(f"{SEQUENCE}-rig2")[:, 2, 2], expected)
    run("train", "--store", store, "--epochs", 1, "--out", out)
    assert json.loads(run("eval", "--run", out, "--json").stdout)["recordings"] == 2
    assert "coordinates" in refused("train", "--store", store, "--model", "srp", "--out", out / "s")
    said = refused("study", "--plan", "paper", "--store", store, "--out", tmp_path / "study")
    assert "salsa-lite --mics 16 " in said and "bf3" not in said

    rows = ["name,time,predicted x,confidence"]
    for camera, frame in product(range(1, 23), range(90)):
        x = spoken_x(camera, frame)
        rows.append(f"{SEQUENCE}-cam{camera:02d},{frame / 30:.2f},{(x or 0) / 2448},{int(bool(x))}")
    (tmp_path / "forward.csv").write_text("\n".join(rows))
    theirs = ("eval", "--predictions", tmp_path / "forward.csv", "--json", "--truth")
    scores = run(*theirs, manifest).stdout
    assert scores == run(*theirs, root / "labels/GT").stdout and json.loads(scores)["f1"] == 1

    run("export", "--store", store, "--out", tmp_path / "h5", "--split", "train")
    with h5py.File(tmp_path / "h5/development_dataset.h5") as file:
        assert file["features"].shape == (44, 16, 960, 64) and file["cams"].shape == (44, 1, 11)
        whole = opened.read("talk_t1-rig1", feature="gcc-ref")
        np.testing.assert_array_equal(file["features"][12], np.roll(whole[:, 240:], -1, axis=0))
        assert set(file["sequence"]) == {b"talk_t1"} and file["cams"][12, 0].argmax() == 1
        assert (file["speech_activity"][1].sum(), file["pseudo_labels"][1].sum()) == (50, 40)
        np.testing.assert_allclose(file["target_coords"][1, 20:], 2 / 25, atol=1e-5)


def test_coordinates_allow_beams_and_the_papers_subsets(root, tmp_path):
    rows = "".join(f"{1000 * x},{1000 * y},{1000 * z}\n" for x, y, z in STUDIO.array.mics)
    (tmp_path / "rig.csv").write_text("x (mm),y (mm),z (mm)\n" + rows)
    run("import", "tragictalkers", root, "--geometry", tmp_path / "rig.csv", "--out", tmp_path)
    words = ("--mics", 2, "--snr", "clean")
    extract(tmp_path / "data_manifest.yaml", tmp_path / "s.zarr", *words, features="bf3")
    assert open_store(tmp_path / "s.zarr").subset(2) == (2, 8)


def test_subsets_have_the_papers_apertures():
    positions = np.array(STUDIO.array.mics)
    subsets = paper_subsets(positions)
    spans = [round(1000 * np.ptp(positions[np.array(s) - 1, 1])) for s in subsets.values()]
    assert spans == [177] * 4 + [290] * 5 + [450] * 6
    assert subsets["11"] == list(range(1, 12)) and subsets["16"] == list(range(1, 17))
