"""Training the steered model from several stores, and starting any model from an earlier run."""

import csv
import json

import numpy as np
import pytest
import soundfile as sf
import torch
import yaml
from corpora import extract, make_corpus, refused, run, tree
from scenes import RATE, RING, scene

from asdl import models, pipeline
from asdl.features import AsdlError
from asdl.features.cues import BIN_HZ, BINS
from asdl.features.grid import Grid
from asdl.features.grid_steering import GridSteering
from asdl.features.mic_array import MicArray
from asdl.models.locating.steered.runtime import shipped_weights
from asdl.models.networks.steered.steering import Steerer
from asdl.models.runs.checkpoint import Checkpoint
from asdl.pipeline.corpus.coordinates import line


def store_of(folder, mics, rate, fps, splits):
    folder.mkdir()
    recordings = []
    for n, split in enumerate(splits):
        azimuth = 25 * n - 40
        sf.write(folder / f"{n}.wav", scene([(1, 3, azimuth)], mics, rate=rate).T, rate, "FLOAT")
        (folder / f"{n}.csv").write_text(f"start,end,azimuth\n1,3,{azimuth}\n")
        recordings.append(
            {"id": f"r{n}", "audio": f"{n}.wav", "labels": f"{n}.csv", "split": split}
        )
    array = {"mics": mics.tolist(), "subsets": {"ends": [1, len(mics)]}}
    manifest = {"fps": fps, "field_of_view": 180, "array": array, "recordings": recordings}
    (folder / "m.yaml").write_text(yaml.safe_dump(manifest))
    return pipeline.extract(
        manifest=folder / "m.yaml", store=folder / "s.zarr", features="magphase"
    )


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steered")
    first = store_of(folder / "a", line("5:40cm"), RATE, 30, ["train", "train", "val", "test"])
    return first.root, store_of(folder / "b", RING, 44100, 10, ["train", "test"]).root


@pytest.fixture(scope="module")
def tuned(stores):
    out = stores[0].parent / "run"
    words = ("--store", stores[0], "--store", stores[1], "--model", "steered", "--epochs", 2)
    run("train", *words, "--rate", 1e-4, "--out", out)
    return out


def test_steering_equals_the_plain_sum_over_pairs():
    rng, frequencies = np.random.default_rng(0), BIN_HZ * np.arange(BINS)
    grid = Grid.of(MicArray.at(rng.uniform(-0.1, 0.1, (5, 3))).model())
    steering = GridSteering(grid, frequencies)
    steerer = Steerer.of(steering)
    arrivals = grid.delays_s[0, 7, :, None, None] * frequencies
    units = np.exp(-2j * np.pi * arrivals + 0.3j * rng.standard_normal((5, 4, BINS)))
    seen = steering.observer()(
        np.stack([units.real, units.imag], 2).swapaxes(0, 1).astype("f4", order="C")
    )
    masks = torch.rand(1, 4, 2, BINS, requires_grad=True)
    maps = steerer.maps(torch.from_numpy(seen.cross[None]), masks, torch.zeros(1, 4, 1, BINS))
    turned = units * np.exp(2j * np.pi * grid.delays_s[..., None, None] * frequencies)
    first, second = grid.pairs.T
    weights = np.sqrt(grid.spacings_s) / np.sqrt(grid.spacings_s).sum() / BINS
    each = np.einsum(
        "saptf,p->satf", (turned[:, :, first] * turned[:, :, second].conj()).real, weights
    )
    plain = np.einsum("satf,tkf->ksa", each, masks[0].detach().numpy())
    np.testing.assert_allclose(maps[0, 0].detach(), plain, atol=0.06)
    maps[0, 0, 1, 0, 9].backward()
    np.testing.assert_allclose(masks.grad[0, :, 1], each[0, 9], atol=2e-3)
    beams = np.abs(turned[0].sum(axis=1))
    assert np.mean(seen.votes[:, 1:] == beams.argmax(axis=0)[:, 1:]) > 0.99


def test_fine_tuning_starts_from_the_shipped_weights_and_learns_from_every_store(tuned):
    weights, shipped = Checkpoint.load(tuned / "checkpoint.pt").weights, shipped_weights()
    changes = [np.abs(weights[name] - shipped[name]).max() for name in shipped]
    assert 0 < max(changes) < 0.01
    assert len(json.loads((tuned / "settings.json").read_text())["learnt_from"]) == 3


@pytest.mark.parametrize(("which", "mics"), [(0, None), (0, "3"), (0, "ends"), (1, None)])
def test_one_run_serves_any_subset_rate_and_frame_rate(tuned, stores, which, mics):
    scores = models.evaluate(tuned, store=stores[which], mics=mics, tolerance=5)
    assert scores["mics"] == (mics or ("5", "4")[which]) and scores["f1_at_half"] > 0.9


def test_the_shipped_model_scores_alike_from_planes_and_from_audio(stores, tmp_path):
    cached = json.loads(run("eval", "--store", stores[0], "--json").stdout)
    manifest = stores[0].with_name("m.yaml")
    direct = models.score_files(models.predict(manifest=manifest, out=tmp_path / "p.csv"), manifest)
    assert cached["model"] == "steered" and cached["f1"] > 0.9
    assert direct["f1"] == pytest.approx(cached["f1"], abs=0.05)


def test_a_run_is_given_another_array(tuned):
    found = models.Locator.from_run(tuned, mics=RING, sample_rate=8000)(
        scene([(1, 3, 150)], rate=8000)
    )
    assert found.azimuth[60] == pytest.approx(150, abs=4)


def test_it_learns_from_scratch_and_resumes_to_the_same_weights(stores, tmp_path, monkeypatch):
    options = {"model": "steered", "start": "scratch", "epochs": 12, "rate": 5e-3}
    models.train(stores[0], out=tmp_path / "whole", **options)
    whole, save = Checkpoint.load(tmp_path / "whole/checkpoint.pt"), Checkpoint.save
    assert whole.history[-1]["loss"] < 0.7 * whole.history[0]["loss"]
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", lambda c, path: save(c, path) or 1 / (len(c.history) - 9))
        with pytest.raises(ZeroDivisionError):
            models.train(stores[0], out=tmp_path / "cut", **options)
    models.train(stores[0], out=tmp_path / "cut", **options)
    torch.testing.assert_close(
        Checkpoint.load(tmp_path / "cut/checkpoint.pt").weights, whole.weights
    )


def test_a_study_trains_once_for_all_its_subsets(stores, tmp_path):
    words = ("--plan", "figure2", "--mics", "2,3,5", "--model", "steered", "--epochs", 1)
    said = run("study", "--store", stores[0], *words, "--out", tmp_path).output
    assert said.count("Training on") == 1
    results = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [(row["mics"], row["status"]) for row in results] == [(n, "done") for n in "235"]
    assert len({row["distance_deg"] for row in results}) == 3


def test_any_model_starts_from_an_earlier_run_and_inherits_what_it_learnt_from(tmp_path):
    extract(
        manifest := make_corpus(tmp_path / "c"),
        store := tmp_path / "s.zarr",
        features="gcc-ref,bf3",
    )
    first = models.train(store, feature="bf3", model="small", epochs=1, out=tmp_path / "first")
    words = ("train", "--from", first.folder, "--epochs", 1, "--rate", 1e-9)
    run(*words, "--store", store, "--out", tmp_path / "second")
    old, new = (Checkpoint.load(tmp_path / name / "checkpoint.pt") for name in ("first", "second"))
    assert new.feature == "bf3"
    torch.testing.assert_close(new.weights["dense.weight"], old.weights["dense.weight"])
    before = tree(first.folder)
    assert "new folder" in refused(*words, "--store", store, "--out", first.folder, "--overwrite")
    assert "on bf3" in refused(*words, "--store", store, "--feature", "gcc-ref")
    assert "held out" in refused(*words, "--store", store, "--folds", 2)
    assert tree(first.folder) == before
    swapped = yaml.safe_load(manifest.read_text())
    swapped["recordings"][0]["split"], swapped["recordings"][3]["split"] = "test", "train"
    manifest = manifest.with_name("swapped.yaml")
    manifest.write_text(yaml.safe_dump(swapped))
    extract(manifest, tmp_path / "other.zarr", features="bf3")
    with pytest.raises(AsdlError, match="learnt from the same audio"):
        models.train(tmp_path / "other.zarr", start=first, out=tmp_path / "leaky")


def test_other_models_learn_from_one_store(stores):
    assert "Give it once" in refused("train", "--store", stores[0], "--store", stores[1])
