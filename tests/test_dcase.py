"""The challenge's files: each year's columns, and the synthetic training set."""

import json
from dataclasses import replace

import numpy as np
import pytest
import seeded
import soundfile as sf
import torch
import yaml
from corpora import extract, matches, refused, run

from asdl.features.errors import AsdlError
from asdl.features.geometry import direction
from asdl.models import predict, score_files
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.runs.networks import network_of
from asdl.pipeline import import_starss
from asdl.pipeline.corpus.labels.events import read_events

RATE = 24000
STEREO = "1,2,0,-40,85,1\n2,2,0,-41,86,0\n"


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def rows_of(path):
    return [line.split(",") for line in path.read_text().splitlines()]


@pytest.mark.parametrize("distance", [["0"], ["1.73"]], ids=["2023", "2024"])
@pytest.mark.parametrize("case", [1, 2, 3, 5, 6, 7])
def test_scores_equal_the_official_ones_in_later_years_columns(data, tmp_path, case, distance):
    folder = data / f"dcase-scoring/case{case}"
    for path in matches(folder, "ref/*"):
        save(
            tmp_path / "ref" / path.name, "".join(",".join(row) + ",173\n" for row in rows_of(path))
        )
    for path in matches(folder, "pred/*"):
        rows = rows_of(path)
        for row in rows:
            if len(row) == 5:
                row[3:] = map(str, direction(float(row[3]), float(row[4])))
        save(tmp_path / "pred" / path.name, "".join(",".join(r + distance) + "\n" for r in rows))
    ours = score_files(tmp_path / "pred", tmp_path / "ref", task="seld")
    official = json.loads((folder / "expected.json").read_text())
    assert ours["counts"] == official["counts"]
    for part in ("macro", "micro", "per_class"):
        for key, value in official[part].items():
            assert ours[part][key] == pytest.approx(value, abs=1e-5 if key == "LE" else 1e-7)


@pytest.mark.parametrize("form", ["polar", "cartesian"])
@pytest.mark.parametrize(
    "text",
    [
        STEREO,
        "1,2,0,10,250,0",
        "frame,class,source,azimuth,distance,onscreen\n" + STEREO,
        "frame,class,source,azimuth,distance,onscreen\n",
        "Frame;Class;Azimuth;Distance (m);Onscreen\n1;2;40;1,5;0\n",
    ],
)
def test_stereo_files_are_refused_by_name(tmp_path, text, form):
    with pytest.raises(AsdlError, match=r"a\.csv .* stereo columns of DCASE 2025"):
        read_events(save(tmp_path / "a.csv", text), 13, form)


@pytest.mark.parametrize(
    ("text", "form", "vector"),
    [
        ("1,2,0,0,90", "polar", [0, 0, 1]),
        ("1,2,0,0,90,150", "polar", [0, 0, 1]),
        ("1,2,0,0,1,0", "cartesian", [0, 1, 0]),
        ("1,2,0,0,0,1", "cartesian", [0, 0, 1]),
        ("1,2,0,3,4,0", "cartesian", [0.6, 0.8, 0]),
        ("1,2,0,0.6,0.8,0.0,0", "cartesian", [0.6, 0.8, 0]),
        ("1,2,0,0,100,0,1", "cartesian", [0, 1, 0]),
    ],
)
def test_files_of_other_years_are_not_taken_for_stereo(tmp_path, text, form, vector):
    listed = read_events(save(tmp_path / "a.csv", text), 13, form)
    np.testing.assert_allclose(listed, [[1, 2, 0, *vector]], atol=1e-9)


def test_a_distance_is_not_taken_for_an_elevation(tmp_path):
    with pytest.raises(AsdlError, match=r"elevation is '250'.*DCASE 2025"):
        read_events(save(tmp_path / "a.csv", "1,2,0,10,250"), 13, "polar")


def test_row_numbers_before_six_columns_are_not_taken_for_frames(tmp_path):
    path = save(tmp_path / "a.csv", ",frame,class,source,x,y,z\n0,1,2,0,0.5,0.5,0.1\n")
    with pytest.raises(AsdlError, match="first column has no name"):
        read_events(path, 13, "cartesian")


def test_long_level_vectors_are_read_once_their_form_is_stated(tmp_path):
    folders = save(tmp_path / "p/a.csv", "1,2,0,0,100,0"), save(tmp_path / "t/a.csv", "1,2,0,90,0")
    words = ("eval", "--task", "seld", "--predictions", folders[0].parent)
    words += ("--truth", folders[1].parent, "--json")
    assert "--prediction-form cartesian" in refused(*words)
    scores = json.loads(run(*words, "--prediction-form", "cartesian").stdout)
    assert scores["micro"]["F"] == pytest.approx(1)


def add(root, name, audio="foa_dev/dev", labels="metadata_dev/dev", text="1,2,0,90,0\n"):
    save(root / labels / f"{name}.csv", text)
    (root / audio).mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0).normal(0, 0.1, (RATE, 4))
    sf.write(root / audio / f"{name}.wav", noise, RATE)


def splits_in(root):
    manifest = import_starss(root, out=root / "m.yaml", overwrite=True)
    return {r["id"]: r["split"] for r in yaml.safe_load(manifest.read_text())["recordings"]}


@pytest.mark.parametrize(
    "folders",
    [("foa", "metadata"), ("synth/foa", "synth/metadata"), ("foa_dev/s", "metadata_dev/s")],
)
def test_the_synthetic_set_trains_alone_or_beside_starss(tmp_path, folders):
    synthetic = {"fold1_room1_mix001": "train", "fold2_room1_mix001": "train"}
    for name in synthetic:
        add(tmp_path, name, *folders)
    assert splits_in(tmp_path) == synthetic
    real = {"fold3_room4_mix001": "train", "fold4_room2_mix001": "test"}
    for name in real:
        add(tmp_path, name, text="1,2,0,90,0,150\n")
    assert splits_in(tmp_path) == synthetic | real
    add(tmp_path, "fold1_room1_mix001", "copy/foa", "copy/metadata")
    with pytest.raises(AsdlError, match="have one name"):
        splits_in(tmp_path)


def test_the_stereo_set_is_not_imported(tmp_path):
    add(tmp_path / "a", "fold3_room4_mix001_deg000_start0000", "stereo_dev/dev", text=STEREO)
    add(tmp_path / "b", "fold3_room4_mix001", text=STEREO)
    for root in "ab":
        assert "DCASE 2025" in refused("import", "starss", tmp_path / root, "--out", tmp_path)


def test_predict_writes_each_years_columns(tmp_path):
    add(tmp_path, "fold1_room1_mix001", "foa", "metadata")
    store, trained = tmp_path / "s.zarr", tmp_path / "run"
    extract(import_starss(tmp_path, out=tmp_path), store, features="foa-iv")
    run("train", "--store", store, "--model", "multi-accdoa", "--epochs", 1, "--out", trained)
    checkpoint = Checkpoint.load(trained / "checkpoint.pt")
    weights = seeded.weights_for(
        network_of(checkpoint, torch.device("cpu"))
    )  # so that it finds events
    replace(checkpoint, weights=weights).save(trained / "checkpoint.pt")

    words = ("predict", "--run", trained, "--store", store, "--out")
    run(*words, tmp_path / "2022")
    run(*words, tmp_path / "2023", "--year", 2023)
    predict(run=trained, store=store, out=tmp_path / "2024", year=2024)
    first, *later = (tmp_path / f"{year}/fold1_room1_mix001.csv" for year in (2022, 2023, 2024))
    assert {len(row) for row in rows_of(first)} == {6}
    for path in later:
        assert rows_of(path) == [[*row, "0"] for row in rows_of(first)]
        np.testing.assert_array_equal(*(read_events(p, 13, "cartesian") for p in (first, path)))
    assert "2025's stereo" in refused(*words, tmp_path / "2025", "--year", 2025)


def test_a_year_is_for_sound_events_only(tmp_path):
    add(tmp_path, "take", audio=".")
    words = (tmp_path / "take.wav", "--circle", "4:65mm", "--out", tmp_path / "p.csv")
    assert "--year does not apply" in refused("predict", *words, "--year", 2023)


@pytest.mark.parametrize(("task", "option"), [("seld", "--tolerance"), ("speaker", "--classes")])
def test_scoring_files_refuses_the_other_tasks_options(tmp_path, task, option):
    words = ("eval", "--task", task, "--predictions", tmp_path, "--truth", tmp_path, option, 5)
    assert f"{option} does not apply to the task {task}" in refused(*words)
