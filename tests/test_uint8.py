"""Stores with a byte a value."""

import json
import re
import shutil

import numpy as np
import pytest
import xarray
import zarr
from conftest import ROOT
from corpora import extract, make_corpus, refused, run, tree

from asdl.features import AsdlError
from asdl.models import evaluate, train
from asdl.pipeline import open_store, remove, stage, verify
from asdl.pipeline.store.scaling import Scaler
from asdl.pipeline.store.shards import CHUNK_FRAMES, ShardForm

FIXTURE = ROOT / "tests/format3"


@pytest.fixture(scope="module")
def converted(reference, tmp_path_factory):
    out = tmp_path_factory.mktemp("uint8") / "feats.zarr"
    words = ("--features", "gcc-ref,bf3", "--snr", "clean,10", "--dtype", "uint8")
    run("stage", "--store", reference.store, "--out", out, *words)
    return out


def without_requests(files):
    return {name: digest for name, digest in files.items() if not name.startswith("requests")}


def awkward_planes():
    rng, shape = np.random.default_rng(0), (CHUNK_FRAMES, 48)
    noise = rng.standard_normal(shape)
    return {
        "falling range": rng.uniform(-1, 1, shape) / np.arange(1, 49),
        "a peak": 0.01 * noise + (np.arange(48) == 20),
        "silence, then loud": np.where(np.arange(CHUNK_FRAMES)[:, None] < 50, -100, 30 + 9 * noise),
        "no estimate": np.where(rng.random(shape) < 0.7, 0, 3 + noise),
        "huge": rng.uniform(-65504, 65504, shape),
        "tiny": 1e-6 * noise,
        "constant": np.full(shape, -7.25),
        "zeros": np.zeros(shape),
    }


@pytest.mark.parametrize("name", awkward_planes())
def test_each_bin_is_within_half_of_its_own_step(name):
    plane, form = awkward_planes()[name].astype(np.float32), ShardForm(1, 48, "uint8")
    drafts, plain, found = form.drafts(1), Scaler.identity(1, 48), np.empty_like(plane)
    form.codec.draft.encode(plane[None], drafts, 0, np.zeros((1, 2, 48)))
    chunks = form.finished(drafts)
    form.codec.decode(chunks, 0, 1, plain.mean, plain.gain, found[None])
    exact = np.ma.masked_equal(plane.astype(np.float16).astype(np.float32), 0)
    step = exact.ptp(axis=0) / np.float32(254)
    assert (np.abs(found - exact.data) <= 0.501 * step.filled(0)).all()
    np.testing.assert_array_equal(found == 0, exact.data == 0)
    np.testing.assert_array_equal(found.min(axis=0), exact.data.min(axis=0))

    scale = np.ma.divide(np.float32(254), exact.ptp(axis=0)).filled(0)
    twin = np.floor((exact - exact.min(axis=0)) * scale + np.float32(0.5)).filled(255)
    np.testing.assert_array_equal(chunks[0, 8 * 48 : -4].reshape(plane.shape), twin)


def test_normalised_and_pooled_planes_are_close_to_those_of_float16(reference, converted):
    found = []
    for store in map(open_store, (reference.store, converted)):
        stack = store.stack("r0", feature="gcc-ref", snr=10)
        scaler = store.scaler([stack], store.planes("gcc-ref"))
        stack.read(3700, pooled := np.empty((4, 100, 64), np.float32), scaler, pool=4)
        whole = store.read("r0", feature="gcc-ref", snr=10)
        np.testing.assert_allclose(pooled, scaler(whole[:, 3700:4100], 4), atol=1e-4)
        found.append(scaler(whole))
    errors = np.sqrt(np.mean((found[0] - found[1]) ** 2, axis=(1, 2)))
    assert 0 < errors.min() < errors.max() < 0.01


def test_extraction_in_parts_gives_the_bytes_of_conversion(reference, converted, store):
    for part, workers in (("1/2", 2), ("0/2", 1)):
        words = ("--dtype", "uint8", "--part", part, "--workers", workers)
        run(*reference.words, "--store", store, *words)
    assert without_requests(tree(store)) == without_requests(tree(converted))
    summary = json.loads(run("info", store, "--json").output)
    assert (summary["format"], summary["recipe"]["dtype"]) == (4, "uint8")
    halves = json.loads(run("info", reference.store, "--json").output)
    assert halves["format"] == 4 and summary["bytes"] < 0.535 * halves["bytes"]


def test_it_is_verified_repaired_and_trimmed(reference, converted, store):
    shutil.copytree(converted, store)
    flipped, lost = sorted(store.glob("recordings/r0/clean-*/planes/c.*.0"))
    flipped.write_bytes(b"?" + flipped.read_bytes()[1:])  # in a range
    with pytest.raises(AsdlError, match="fails its checksum"):
        open_store(store).read("r0", feature="gcc-ref")
    lost.unlink()
    with pytest.raises(AsdlError, match="missing"):
        open_store(store).read("r0", feature="gcc-ref")
    assert len(verify(store).problems) == 2
    run(*reference.words, "--store", store)
    assert without_requests(tree(store)) == without_requests(tree(converted))
    assert remove(store, features="bf3") > 0
    assert verify(store).problems == []
    kept, before = (open_store(s).read("r1", feature="gcc-ref") for s in (store, converted))
    np.testing.assert_array_equal(kept, before)


def test_the_documented_step_gives_zarr_and_xarray_the_values(converted, store):
    [code] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/store.md").read_text(), re.S
    )
    exec(code, documented := {})
    expected = stage(converted, out=store, mics=2).read("r0", feature="gcc-ref", mics=2)[1]
    [bank] = store.glob("recordings/r0/clean-*")
    (bank / "planes/c.0.0.0").unlink()
    expected[:3840] = np.nan
    labelled = xarray.open_datatree(store, engine="zarr", consolidated=False)
    for planes in (zarr.open(bank / "planes"), labelled[f"recordings/r0/{bank.name}/planes"]):
        found = documented["true_values"](planes, "gcc:1,2")
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_only_a_smaller_type_is_converted_to(manifest, converted, tmp_path):
    out = tmp_path / "out"
    assert "no more exact" in refused(
        "stage", "--store", converted, "--out", out, "--dtype", "float16"
    )
    old = shutil.copytree(ROOT / "tests/format1/feats.zarr", tmp_path / "old")
    assert stage(old, out=tmp_path / "bytes", dtype="uint8").recipe.format == 4
    with pytest.raises(AsdlError, match="int8"):
        stage(converted, out=out, dtype="int8")
    assert not out.exists()
    for dtype in ("uint8", "float32"):
        extract(manifest, out, "--mics", 2, "--dtype", dtype, "--overwrite")
        assert open_store(out).recipe.dtype == dtype
    exact = open_store(out).read("r0", feature="gcc-ref", mics=2)
    halves = stage(out, out=tmp_path / "halves", mics=2, dtype="float16")
    np.testing.assert_array_equal(halves.read("r0", feature="gcc-ref", mics=2), exact.astype("f2"))


def test_a_run_is_scored_on_another_type_but_continues_only_on_its_own(tmp_path, store):
    extract(make_corpus(tmp_path / "corpus", ["train", "test"]), store)
    copy, out = stage(store, out=tmp_path / "copy", dtype="uint8"), tmp_path / "run"
    train(store, model="small", epochs=1, out=out, device="cpu")
    own, other = (evaluate(out, store=s, tolerance=20, device="cpu") for s in (store, copy))
    assert other["f1"] == pytest.approx(own["f1"], abs=0.02) and own["f1"] > 0
    with pytest.raises(AsdlError, match="holds another run"):
        train(copy, model="small", epochs=1, out=out, device="cpu")


def test_a_kept_store_of_format_3_opens_with_the_same_values():
    store = open_store(FIXTURE / "feats.zarr")
    assert (store.recipe.format, store.snrs) == (3, ["clean", "fan:5"])
    assert verify(store).problems == []
    for snr, expected in json.loads((FIXTURE / "expected.json").read_text()).items():
        found = store.read("r0", feature="salsa-lite", snr=snr)
        np.testing.assert_allclose(found[:, ::59, ::21], expected["some"], atol=1e-4)
        np.testing.assert_allclose(
            np.square(found, dtype="f8").sum((1, 2)), expected["squares"], 1e-6
        )
