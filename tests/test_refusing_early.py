"""What cannot work is refused before the work, and what is left out is said."""

import json
import tracemalloc

import numpy as np
import pytest
import soundfile as sf
from corpora import extract, make_corpus, refused, run
from scenes import scene

from asdl.features.errors import AsdlError
from asdl.features.geometry import direction
from asdl.pipeline.corpus.coordinates import described

RING = (0.04 * direction([0, 90, 180, 270])).round(6).tolist()


@pytest.mark.parametrize("name", ["bare.csv", "header.csv", "tall.npy", "wide.npy"])
def test_a_geometry_of_thousands_takes_little_memory(tmp_path, name):
    path, places = tmp_path / name, np.random.default_rng(0).random((2000, 3)) / 2
    if path.suffix == ".npy":
        np.save(path, places.T if name == "wide.npy" else places)
    else:
        np.savetxt(path, places, delimiter=",", header="x,y,z" if name == "header.csv" else "")
    tracemalloc.start()
    try:
        with pytest.raises(AsdlError, match=r"2000 microphones, and the limit is 256"):
            described(path, None, None, None, 0, small_is_metres=True)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # all their distances take 200 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [("8000:1m", None), (None, "300:1m")])
def test_a_line_or_circle_of_too_many_names_the_limit(shape):
    with pytest.raises(AsdlError, match="00 microphones, and the limit is 256"):
        described(None, None, *shape, 0)


def test_a_large_file_is_no_geometry(tmp_path):
    (tmp_path / "m.csv").write_text("0.1,0.2,0.3\n" * 100_000)
    with pytest.raises(AsdlError, match="over the limit of 1 MB"):
        described(tmp_path / "m.csv", "m", None, None, 0)


@pytest.mark.parametrize("overlapped", ["r0", "r1"], ids=["train", "test"])
def test_a_study_refuses_overlap_before_any_run(tmp_path, overlapped):
    manifest, store = make_corpus(tmp_path, ["train", "test"]), tmp_path / "s.zarr"
    (tmp_path / f"{overlapped}.csv").write_text("start,end,azimuth\n0,2,10\n1,2,-20")
    extract(manifest, store)
    (tmp_path / "plan.yaml").write_text("features: gcc-ref")
    words = ("study", "--store", store, "--plan", tmp_path / "plan.yaml", "--out", tmp_path / "out")
    for more in (["--dry-run"], []):
        said = refused(*words, "--model", "small", *more)
        assert f"Talkers overlap in recording {overlapped!r}" in said
    assert not (tmp_path / "out").exists()
    run(*words, "--model", "srp", "--dry-run")


def test_show_says_which_part_it_draws(tmp_path):
    manifest, store = make_corpus(tmp_path, ["test"]), tmp_path / "s.zarr"
    extract(manifest, store)
    out = ("--out", tmp_path / "map.png")
    assert "Drawing" not in run("show", "map", "--store", store, *out).output
    for source in (("map", "--store", store), (tmp_path / "r0.wav", "--line", "4:45cm")):
        said = run("show", *source, "--seconds", 1, *out).output
        assert "0.0 to 1.0 s of 2.5 s" in said and "--seconds" in said


def ring_store(folder, **transform):
    manifest = make_corpus(folder, ["train", "test"], array={"mics": RING}, transform=transform)
    extract(manifest, folder / "s.zarr", features="magphase")
    return manifest, folder / "s.zarr"


def test_the_shipped_model_works_from_sixteen_bins(tmp_path):
    manifest = make_corpus(tmp_path, ["test"], array={"mics": RING}, transform={"width": 16})
    sf.write(tmp_path / "r0.wav", scene([(1, 3, 20)], np.array(RING)).T, 16000)
    (tmp_path / "r0.csv").write_text("start,end,azimuth\n1,3,20")
    extract(manifest, store := tmp_path / "s.zarr", features="magphase")
    scores = json.loads(run("eval", "--store", store, "--tolerance", 10, "--json").stdout)
    assert scores["f1"] > 0.8


def test_planes_that_cannot_carry_the_shipped_model_are_refused(tmp_path):
    manifest, store = ring_store(tmp_path, width=16, window=2048)
    (tmp_path / "plan.yaml").write_text("model: steered")
    out = tmp_path / "out"
    for words in (
        ("eval",),
        ("predict", "--out", out),
        ("select", "--keep", 3),
        ("train", "--model", "steered", "--out", out),
        ("study", "--plan", tmp_path / "plan.yaml", "--out", out, "--dry-run"),
    ):
        said = refused(*words, "--store", store)
        assert "2048 samples (128 ms)" in said and "window: 512" in said and not out.exists()
    run("predict", "--manifest", manifest, "--out", out)
