"""Noises that a manifest names, and errors added to the microphones."""

import shutil

import numpy as np
import pytest
import soundfile as sf
import twins
from corpora import MICS, RATE, edit, extract, make_corpus, refused, run, tree

from asdl.features import AsdlError
from asdl.pipeline import open_store
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.corpus.noises import split_clips
from asdl.pipeline.extraction.blocks import _Encoder

NOISES = {
    "Fan": {"from": -25},
    "cafe": {"audio": "array"},
    "tones": {"audio": "mono"},
    "door": {"audio": "mono", "from": "20,5"},
}
SNRS = "clean,10,diffuse:10,fan:5,cafe:0,tones:-3,door:5"
TONES_HZ = [500, 1000, 1500, 2000, 2500]


@pytest.fixture
def noisy(tmp_path):
    manifest = make_corpus(tmp_path / "corpus", ["train", "val", "test"], 9, noises=NOISES)
    rng = np.random.default_rng(1)
    for kind in ("mono", "array"):
        (manifest.parent / kind).mkdir()
    for n, hz in enumerate(TONES_HZ):
        tone = 0.3 * np.sin(2 * np.pi * hz * np.arange(30_000) / 22050)
        sf.write(manifest.parent / f"mono/{n}.flac", tone + rng.normal(0.1, 0.03, len(tone)), 22050)
    for n in range(2):
        sf.write(manifest.parent / f"array/{n}.wav", rng.normal(0, 0.1, (40_000, 4)), RATE)
    return manifest


def again(manifest, store, *words):
    return ("extract", "--manifest", manifest, "--store", store, "--features", "gcc-ref", *words)


def spectra(store, name, snr):
    level_db, phase = np.split(open_store(store).read(name, feature="magphase", snr=snr), 2)
    return 10 ** (level_db / 20) * np.exp(1j * phase)


def test_each_noise_has_its_level_its_place_and_its_own_clips(noisy, store):
    edit(noisy, lambda tree: tree.update(field_of_view=180))
    extract(noisy, store, "--snr", SNRS + ",fan:-20", features="magphase,gcc-ref")
    opened = open_store(store)
    assert opened.snrs == [
        "clean",
        "10",
        "cafe:0",
        "diffuse:10",
        "door:5",
        "fan:5",
        "fan:-20",
        "tones:-3",
    ]
    assert "is intact" in run("verify", store).output
    lags = opened.read("r0", feature="gcc-ref", snr="FAN: -20dB")[1:].mean(axis=1).argmax(axis=1)
    lead_m = np.array(MICS) @ [np.cos(np.radians(-25)), np.sin(np.radians(-25)), 0]
    np.testing.assert_allclose(lags - 32, (lead_m[0] - lead_m[1:]) / 343 * RATE, atol=0.51)
    hz = opened.settings.transform.frequencies_hz[opened.settings.linear_bins]
    heard = {}
    for name in ("r0", "r1", "r2"):
        added = spectra(store, name, "door:5") - spectra(store, name, "clean")
        power = np.mean(np.abs(added) ** 2, axis=(0, 1))
        heard[name] = {
            t for t in TONES_HZ if power[np.abs(hz - t).argmin()] > 20 * np.median(power)
        }
    assert [len(tones) for tones in heard.values()] == [3, 1, 1]
    assert set.union(*heard.values()) == set(TONES_HZ)


@pytest.mark.parametrize("errors", [(), ("--gain-error", 3, "--position-error", 0.01)])
def test_the_mixture_has_the_stated_snr(noisy, store, monkeypatch, errors):
    edit(noisy, lambda tree: tree.update(recordings=tree["recordings"][:1]))
    pieces, encode = [], _Encoder.encode

    def keep(self, audio, *rest):
        pieces.append(audio[:, 256:5589])  # a step's own samples, to within one
        return encode(self, audio, *rest)

    monkeypatch.setattr(_Encoder, "encode", keep)
    mixtures = {}
    for snr in SNRS.split(","):
        extract(noisy, store, "--snr", snr, "--workers", 1, *errors, features="logmel")
        mixtures[snr] = np.concatenate(pieces, axis=1)
        pieces.clear()
    clean = mixtures.pop("clean")
    for snr, mixture in mixtures.items():
        measured = 10 * np.log10(np.mean(clean**2) / np.mean((mixture - clean) ** 2))
        assert measured == pytest.approx(float(snr.split(":")[-1]), abs=0.05)


def test_every_division_of_the_work_gives_the_same_store(noisy, tmp_path):
    words = ("--snr", SNRS, "--gain-error", 1, "--position-error", 0.002)
    extract(noisy, tmp_path / "whole", *words, "--workers", 1)
    for part in (2, 0, 1, 3):
        extract(noisy, tmp_path / "parts", *words, "--part", f"{part}/4", "--workers", 3)
    assert tree(tmp_path / "parts") == tree(tmp_path / "whole")
    extract(noisy, tmp_path / "alone", *words[2:], "--snr", "tones:-3", "--mics", 2)
    part, whole = (
        open_store(tmp_path / name).read("r2", feature="gcc-ref", mics=2, snr="tones:-3")
        for name in ("alone", "whole")
    )
    np.testing.assert_array_equal(part, whole)


def test_changed_clips_and_splits_are_noticed(noisy, store):
    words = again(noisy, store, "--snr", "clean,door:5")
    run(*words)
    before = open_store(store).read("r0", feature="gcc-ref", snr="door:5")
    folder = noisy.parent / "mono"
    (folder / "0.flac").rename(folder / "renamed.flac")
    shutil.copy(folder / "1.flac", folder / "copy.flac")
    assert "nothing to do" in run(*words).output
    edit(noisy, lambda tree: tree["recordings"][0].update(split="test"))
    assert "from train to test" in refused(*words)
    run(*again(noisy, store))
    with pytest.raises(AsdlError, match="has left the split train"):
        open_store(store).read("r0", feature="gcc-ref", snr="door:5")
    run(*words, "--overwrite")
    assert (open_store(store).read("r0", feature="gcc-ref", snr="door:5") != before).any()
    sf.write(folder / "2.flac", np.random.default_rng(0).normal(0, 0.1, 9000), RATE)
    files = tree(store)
    assert "The noise door has changed" in refused(*words) and tree(store) == files
    run(*words, "--overwrite")
    assert "is intact" in run("verify", store).output


def test_a_lost_draw_is_repaired_and_a_copy_keeps_the_noise(noisy, store, tmp_path):
    words = again(noisy, store, "--snr", "fan:5")
    run(*words)
    files = tree(store)
    (store / "recordings/r0/noise.fan/zarr.json").write_text("{}")
    assert "--snr fan:5" in refused("verify", store)
    run(*words)
    assert tree(store) == files
    run("stage", "--store", store, "--out", tmp_path / "copy", "--mics", 2, "--snr", "fan:5")
    assert "is intact" in run("verify", tmp_path / "copy").output


def test_subfolders_choose_the_splits(noisy, store):
    folder, words = noisy.parent / "mono", again(noisy, store, "--snr", "tones:0")
    (folder / "Train").mkdir()
    (folder / "0.flac").rename(folder / "Train/0.flac")
    assert "1.flac is in none" in refused(*words)
    for path in folder.glob("*.flac"):
        path.rename(folder / "Train" / path.name)
    assert "no clips for test recordings" in refused(*words)
    (folder / "test").mkdir()
    shutil.copy(folder / "Train/0.flac", folder / "test")
    assert "are the same sound" in refused(*words)
    (folder / "Train/0.flac").unlink()
    run(*words)


@pytest.mark.parametrize(
    ("noises", "snr", "problem"),
    [
        (NOISES, "wind:5", "does not name"),
        (NOISES, "fan", "is not an SNR"),
        ({"fan": -25}, "10", "give its keys"),
        ({"fan": {}}, "10", "give `from`"),
        ({"diffuse": {"from": 0}}, "10", "is taken"),
        ({"../fan": {"from": 0}}, "10", "cannot name a noise"),
        ({"x": {"audio": "array", "from": 3}}, "x:1", "Remove its `from`"),
        ({"x": {"audio": "r0.wav"}}, "x:1", "is not a folder"),
        ({"x": {"audio": "."}}, "x:1", "is mono, and"),
    ],
)
def test_refusals_write_nothing(noisy, store, noises, snr, problem):
    edit(noisy, lambda tree: tree.update(noises=noises))
    assert problem in refused(*again(noisy, store, "--snr", snr)) and not store.exists()


def test_noises_as_people_type_them(manifest):
    noises = {"fan": {"From": "-25,5°"}, "cafe": {"audio": "x", "from": "Diffuse"}}
    edit(manifest, lambda tree: tree.update(noises=noises, snr=["clean", {"Fan": "5 dB"}]))
    read = read_manifest(manifest)
    assert read.snr == ["clean", "fan:5"]
    assert [read.noises[name].azimuth_deg for name in noises] == [-25.5, None]


def test_clips_of_one_esc_source_stay_in_one_split(tmp_path):
    digests = {f"1-{source}-{take}.ogg": f"{take}{source}" for source in range(5) for take in "AB"}
    splits = split_clips(tmp_path, digests)
    assert set(splits.values()) == {"train", "val", "test"}
    assert all(splits[f"1-{source}-A.ogg"] == splits[f"1-{source}-B.ogg"] for source in range(5))


def test_errors_have_the_stated_spread(tmp_path, store):
    mics = [[0, 0.01 * n, 0] for n in range(48)]
    manifest = make_corpus(tmp_path / "corpus", ["train"], 0.5, array={"mics": mics})
    sf.write(manifest.parent / "r0.wav", twins.plane_wave(mics, 0, RATE, 0.5).T, RATE, "FLOAT")
    extract(manifest, store, "--gain-error", 2, "--position-error", 0.004, features="magphase")
    x = spectra(store, "r0", "clean")[..., 10]
    ratios = (x * x[0].conj()).mean(axis=1) / np.mean(np.abs(x[0]) ** 2)
    settings = open_store(store).settings
    hz = settings.transform.frequencies_hz[settings.linear_bins[10]]
    assert np.std(20 * np.log10(np.abs(ratios))) == pytest.approx(2, rel=0.3)
    assert np.std(np.angle(ratios)) * 343 / (2 * np.pi * hz) == pytest.approx(0.004, rel=0.3)
    assert "gain_error_db was 2.0" in refused(*again(manifest, store, "--gain-error", 1))
    assert "in metres" in refused(*again(manifest, store, "--position-error", 2))
