"""The Python API: its docstrings' examples, and its agreement with the commands."""

import csv
import doctest
import inspect
import json
import logging
import os
import shutil
import sys

import numpy as np
import pytest
import soundfile as sf
import twins
from corpora import MICS, RATE, edit, make_corpus, run

from asdl import features, models, pipeline
from asdl.features import AsdlError
from asdl.models.loader import Clips

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (features, pipeline, models)
    for name in package.__all__
    if callable(getattr(package, name))
} | {"Clips": Clips}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
NEED_A_DATA_SET = ("asdl.pipeline.import_starss", "asdl.pipeline.import_tragictalkers")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """What the examples take for granted: take1.wav, a manifest, feats.zarr and runs/mine."""
    folder = tmp_path_factory.mktemp("api")
    edit(manifest := make_corpus(folder), lambda m: m["recordings"][1].update(id="take1"))
    shutil.copy(folder / "r1.wav", folder / "take1.wav")
    store = pipeline.extract(
        manifest=manifest, store=folder / "feats.zarr", features=["gcc-ref", "magphase"]
    )
    models.train(store, model="small", epochs=3, device="cpu", out=folder / "runs/mine")
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy"))
    public = PUBLIC[name]
    names = vars(sys.modules[public.__module__])
    examples = doctest.DocTestFinder().find(public, globs=names)
    results = [doctest.DocTestRunner().run(example) for example in examples]
    assert not any(result.failed for result in results)
    if name in FUNCTIONS and name not in NEED_A_DATA_SET:
        assert any(result.attempted for result in results)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_documented(name):
    text = inspect.getdoc(PUBLIC[name])
    headings = [line.split(" : ")[0] for line in text.splitlines() if " : " in line]
    documented = {word.strip("* ") for heading in headings for word in heading.split(",")}
    assert set(inspect.signature(PUBLIC[name]).parameters) <= documented


def test_a_locator_gives_what_the_command_writes(project, tmp_path):
    run("predict", "--run", project / "runs/mine", project / "r3.wav", "--out", tmp_path / "p.csv")
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    audio = sf.read(project / "r3.wav")[0]
    locator = models.Locator.from_run(project / "runs/mine")
    found = locator(audio.T)
    for name in ("time", "azimuth", "confidence"):
        written = [float(row[name]) for row in rows]
        np.testing.assert_allclose(getattr(found, name), written, atol=1e-3)
    with pytest.raises(AsdlError, match="transposing"):
        locator(audio)


def test_plain_arrays_score_as_the_run_does(project):
    found = models.Locator.from_run(project / "runs/mine")(sf.read(project / "r3.wav")[0].T)
    active, azimuth, _ = pipeline.open_store(project / "feats.zarr").labels("r3")[:, 0].T
    plain = models.score(found.azimuth, found.confidence, azimuth, active, tolerance=10)
    whole = models.evaluate(project / "runs/mine", tolerance=10)
    for name in ("f1", "det_err"):
        assert plain[name] == pytest.approx(whole[name], abs=0.02)
    words = ("eval", "--run", project / "runs/mine", "--tolerance", 10)
    assert whole == json.loads(run(*words, "--json").stdout)
    assert str(whole) in run(*words).stdout


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (([0], [1, 1], [0], [1]), "shapes"),
        (([0], [2], [0], [1]), "probabilities"),
        (([0], [1], [0], [0.5]), "active"),
        (([np.nan], [1], [0], [1]), "azimuth"),
    ],
)
def test_bad_arrays_are_not_scored(arrays, cause):
    with pytest.raises(AsdlError, match=cause):
        models.score(*arrays)


def test_the_srp_map_peaks_at_a_plane_wave():
    found = models.srp_map(twins.plane_wave(MICS, -20, RATE, 2.5), mics=MICS, sample_rate=RATE)
    assert found.power.shape == (75, len(found.azimuth)) and found.time[30] == 1
    np.testing.assert_allclose(found.azimuth[found.power.argmax(axis=1)], -20, atol=1)


def test_python_is_silent_unless_logging_is_asked_for(project, tmp_path, capfd, caplog):
    models.train(project / "feats.zarr", model="srp", out=tmp_path / "quiet")
    assert capfd.readouterr() == ("", "") and not caplog.records
    with caplog.at_level(logging.INFO, "asdl"):
        trained = models.train(project / "feats.zarr", model="srp", out=tmp_path / "told")
    assert os.fspath(trained) in caplog.text


def test_an_srp_run_suits_another_array_and_a_learnt_run_does_not(project, tmp_path):
    manifest = make_corpus(tmp_path / "other", ["test"], array={"mics": MICS[::-1][:3]})
    other = pipeline.extract(manifest=manifest, store=tmp_path / "s.zarr", features="gcc-ref")
    srp = models.train(project / "feats.zarr", model="srp", out=tmp_path / "srp")
    scores = models.evaluate(srp, store=other)
    assert scores["mics"] == "3" and scores["f1"] > 0.6
    with pytest.raises(AsdlError, match="same array"):
        models.evaluate(project / "runs/mine", store=other)
