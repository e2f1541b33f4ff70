"""The examples of docs/how-to/python.md, and the package in examples/plugin."""

import csv
import os
import re
import shutil
import subprocess
import tomllib

import numpy as np
import pytest
import soundfile as sf
import twins
from conftest import ROOT
from corpora import ASDL, MICS, RATE, edit, make_corpus, tree
from distributed import LocalCluster

from asdl.features import Scaling, plane_kind
from asdl.pipeline import open_store


def test_the_manuals_examples_run(tmp_path, monkeypatch, caplog):
    caplog.set_level("WARNING", "asdl")  # and back afterwards, since an example changes it
    monkeypatch.chdir(tmp_path)
    edit(make_corpus(tmp_path), lambda m: m["recordings"][0].update(id="take1"))
    shutil.copy("r0.wav", "take1.wav")
    names, page = {}, (ROOT / "docs/how-to/python.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, names)
    assert names["noisy"]["snr"] == "10" and names["scores"]["tolerance_deg"] == 5
    assert names["found"].azimuth.shape == names["peaks"].shape == (75,)
    assert names["computed"].shape == (4, 1200, 64)
    np.testing.assert_allclose(names["stored"], names["computed"], rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(names["pair"], names["stored"][1])
    assert names["features"].shape[1:] == (4, 960, 64) and names["targets"].shape[1:] == (60, 1, 2)


@pytest.fixture
def installed(tmp_path):
    """The example package on the path, with the metadata that pip would write for it."""
    site = shutil.copytree(ROOT / "examples/plugin", tmp_path / "site")
    groups = tomllib.loads((site / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := site / "asdl_example-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: asdl-example\nVersion: 1\n")
    lines = [f"[{g}]\n{name} = {value}\n" for g in groups for name, value in groups[g].items()]
    (info / "entry_points.txt").write_text("".join(lines))
    return site


def test_a_users_feature_and_network_work_with_workers_and_studies(
    installed, manifest, store, tmp_path, monkeypatch
):
    def asdl(*words):
        env = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.run([ASDL, *map(str, words)], env=env, capture_output=True, text=True)

    words = ("extract", "--manifest", manifest, "--store", store, "--features", "phasors")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with monkeypatch.context() as patch:
        patch.syspath_prepend(installed)  # which a spawned worker inherits
        cluster = LocalCluster(n_workers=1, **loopback)
    with cluster:
        done = asdl(*words, "--scheduler", cluster.scheduler_address)
    assert done.returncode == 0, done.stderr
    opened = open_store(store)  # here the package is absent, and the store still opens
    [bank] = opened.banks("r0", "clean")
    stack = opened.locate("r0", bank.planes.planes[1:], "clean", remedy="")
    stack.read(0, found := np.empty((3, stack.frames, 64), np.float32))
    cycles = twins.feature("salsa-ipd", sf.read(manifest.parent / "r0.wav")[0].T, RATE, MICS)[1:]
    twins.assert_same(found, np.sin(-2 * np.pi * cycles))

    (tmp_path / "plan.yaml").write_text("features: phasors\nmodel: dense\nepochs: 1")
    done = asdl(
        "study", "--store", store, "--plan", tmp_path / "plan.yaml", "--out", tmp_path / "o"
    )
    assert done.returncode == 0, done.stderr
    [row] = csv.DictReader((tmp_path / "o/results.csv").read_text().splitlines())
    assert (row["feature"], row["model"], row["status"]) == ("phasors", "dense", "done")

    source = installed / "asdl_example/feature.py"
    source.write_text(source.read_text().replace("np.sin(", "2 * np.sin("))
    assert "is complete: wrote" in asdl(*words).stderr
    assert "has changed since" in asdl("eval", "--run", tmp_path / "o" / row["run"]).stderr


def test_a_store_and_run_that_name_a_kind_as_format_1_did_still_work(
    installed, manifest, store, tmp_path
):
    def asdl(*words):
        env = os.environ | {"PYTHONPATH": str(installed)}
        done = subprocess.run([ASDL, *map(str, words)], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = installed / "asdl_example/feature.py"
    unchanged = source.read_text()
    as_released = """
from asdl.features import registry
[SINE] = registry.FORMAT_1_KINDS
registry.CUSTOM_KINDS[SINE] = registry.CUSTOM_KINDS.pop(registry.FORMAT_1_KINDS.pop(SINE))
"""
    source.write_text(unchanged + as_released)
    extraction = ("extract", "--manifest", manifest, "--store", store, "--features", "phasors")
    training = ("train", "--store", store, "--feature", "phasors", "--model", "dense")
    training += ("--epochs", 1, "--out", tmp_path / "run")
    asdl(*extraction)
    asdl(*training)
    scores, files = asdl("eval", "--run", tmp_path / "run", "--json"), tree(store)

    source.write_text(unchanged)
    asdl(*extraction)
    assert tree(store) == files
    asdl(*training)  # it is still the same run, and so needs no --overwrite
    assert asdl("eval", "--run", tmp_path / "run", "--json") == scores


def test_kinds_from_one_factory_have_their_own_names():
    def kind(exponent):
        def compressed(spectra, settings):
            return np.abs(spectra[0][:, settings.linear_bins]) ** exponent

        return plane_kind(compressed, Scaling.PER_BIN)

    assert kind(0.3) == kind(0.3) != kind(2)
