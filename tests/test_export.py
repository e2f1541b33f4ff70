"""Exported files, held to what the code of the paper's authors computes and reads."""

import h5py
import numpy as np
import pytest
import soundfile as sf
import twins
from corpora import RATE, extract, make_corpus, refused, run, tree


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    manifest = make_corpus(folder, ["train", "val", "test"], 3)
    extract(manifest, folder / "s.zarr", "--dtype", "float32", features="gcc-ref,salsa-lite,logmel")
    return folder


def load(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def authors_features(feature, audio):
    """Their `generate_audio_tensor`, in our framing."""
    x = twins.stft(audio, RATE, 30, 512)
    logmel = twins.feature("logmel", audio, RATE, None)
    if feature == "gcc-ref":
        lags = np.fft.irfft(np.exp(1j * np.angle(x[1:] * x[0].conj())))
        return np.concatenate([lags[..., np.arange(-32, 32)], logmel[:1]])
    if feature == "salsa-lite":
        bins = 3 * np.arange(64)
        wavenumbers = 2 * np.pi * bins.clip(1) * RATE / 512 / twins.C
        paths = np.angle(x[0].conj() * x[1:])[..., bins] / wavenumbers
        paths[..., 0] = 0  # theirs holds only the sign of the DC here
        return np.concatenate([twins.db(np.abs(x[:1, :, bins]) ** 2), paths])
    return logmel


@pytest.mark.parametrize("feature", ["gcc-ref", "salsa-lite", "logmel"])
def test_features_and_scaler_are_the_authors(folder, tmp_path, feature):
    run("export", "--store", folder / "s.zarr", "--feature", feature, "--out", tmp_path)
    assert set(tree(tmp_path)) == {"development_dataset.h5", "test_dataset.h5", "feature_scaler.h5"}
    development = load(tmp_path / "development_dataset.h5")
    assert development["sequence"].tolist() == [b"r0", b"r0", b"r1", b"r1"]
    features = development["features"]
    expected = authors_features(feature, sf.read(folder / "r1.wav")[0].T)
    twins.assert_same(features[3], expected[:, 480:])

    scaler = load(tmp_path / "feature_scaler.h5")
    mean, std = (of(features, axis=(0, 2), dtype=float)[:, None] for of in (np.mean, np.std))
    np.testing.assert_allclose(scaler["mean"], mean, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(scaler["std"][std > 0], std[std > 0], rtol=1e-5)
    assert (std == 0).any() == (feature == "salsa-lite")
    assert (scaler["std"][std == 0] > 1e3).all() and np.isfinite(scaler["std"]).all()


def test_splits_choose_recordings_and_never_leave_a_file_with_anothers_scaler(folder, tmp_path):
    def words(out, *splits):
        options = [f"--split={split}" for split in splits]
        return "export", "--store", folder / "s.zarr", "--out", tmp_path / out, *options

    for split in ("train", "test"):
        run(*words(split, split))
    run(*words("all"))
    train, test, whole = (tree(tmp_path / name) for name in ("train", "test", "all"))
    assert set(load(tmp_path / "train/development_dataset.h5")["sequence"]) == {b"r0"}
    assert set(test) == {"test_dataset.h5", "feature_scaler.h5"}
    assert test["feature_scaler.h5"] == whole["feature_scaler.h5"] != train["feature_scaler.h5"]
    assert "exists" in refused(*words("all"))
    assert "no longer match" in refused(*words("all", "train"), "--overwrite")
    assert tree(tmp_path / "all") == whole
