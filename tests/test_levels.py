"""Answers do not depend on the recording's gain, on steady sound or on an empty band."""

import csv
import json

import numpy as np
import pytest
import soundfile as sf
import twins
import yaml
from corpora import MICS, RATE, extract, make_corpus, run
from scipy import signal

from asdl.features.mic_array import MicArray
from asdl.features.noise import pink_noise
from asdl.features.segments import seed_key
from asdl.features.settings import Settings
from asdl.models.levels import remove_gain
from asdl.pipeline.store.scaling import Scaler

RING = (0.02875 * np.array([[-1, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]])).tolist()


def predicted(run_folder, audio, rate=RATE):
    """Each frame's confidence and azimuth, for audio (channels, samples)."""
    sf.write(run_folder.parent / "heard.wav", audio.T, rate, "FLOAT")
    out = run_folder.parent / "heard.csv"
    run("predict", "--run", run_folder, out.with_suffix(".wav"), "--out", out, "--overwrite")
    rows = [row for row in csv.DictReader(out.read_text().splitlines()) if row["view"] == "1"]
    return np.array([[row["confidence"], row["azimuth"]] for row in rows], float).T


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    manifest = make_corpus(tmp_path_factory.mktemp("levels"), ["train"] * 4 + ["test"], 6)
    extract(manifest, manifest.parent / "s.zarr", features="gcc-ref,bf3,magphase")
    return manifest.parent


@pytest.mark.parametrize("feature", ["gcc-ref", "bf3", "magphase"])
def test_a_network_ignores_the_gain(corpus, tmp_path, feature):
    words = ("--feature", feature, "--epochs", 3, "--model", "small", "--out", tmp_path / "run")
    run("train", "--store", corpus / "s.zarr", *words)
    audio = sf.read(corpus / "r4.wav")[0].T
    confidence, azimuth = predicted(tmp_path / "run", audio)
    assert np.ptp(confidence) > 0.1
    for gain_db in (-20, 40):
        again = predicted(tmp_path / "run", audio * 10 ** (gain_db / 20))
        np.testing.assert_allclose(again[0], confidence, atol=0.005)
        np.testing.assert_allclose(again[1], azimuth, atol=0.2)


def test_a_network_hears_no_talker_in_silence_at_any_level(corpus, tmp_path):
    run("train", "--store", corpus / "s.zarr", "--model", "small", "--out", tmp_path / "run")
    hiss = np.random.default_rng(0).standard_normal((4, 4 * RATE))
    after_zeros = np.pad(0.1 * hiss, ((0, 0), (RATE // 2, 0)))
    for audio in (0 * hiss, 1e-4 * hiss, 0.1 * hiss, after_zeros):
        assert np.mean(predicted(tmp_path / "run", audio)[0] >= 0.5) < 0.03


def srp_run(folder, audio, rate, mics, **keys):
    sf.write(folder / "a.wav", audio.T, rate, "FLOAT")
    take = {"id": "a", "audio": "a.wav", "split": "test"}
    tree = {"fps": 30, "field_of_view": 360, "array": {"mics": mics}, "recordings": [take]}
    (folder / "m.yaml").write_text(yaml.safe_dump(tree | keys))
    extract(folder / "m.yaml", folder / "s.zarr", features="gcc")
    run("train", "--store", folder / "s.zarr", "--model", "srp", "--out", folder / "run")
    return folder / "run"


def bursts(rate, seconds=4):
    """Noise that is on for the second half of each second, and which label frames those are."""
    time = np.arange(seconds * rate) / rate
    source = np.random.default_rng(0).standard_normal(len(time)) * (time % 1 >= 0.5)
    return 0.1 * source, np.arange(30 * seconds) % 30 >= 15


@pytest.mark.parametrize("sound", ["fan", "diffuse", "short fan"])
def test_srp_does_not_call_steady_sound_speech(tmp_path, sound):
    settings = Settings.derive(MicArray.at(RING), sample_rate=RATE, fps=30, sector_deg=360)
    audio = 3e-4 * pink_noise(settings, seed_key(0, "room"), "diffuse")(0, 6 * RATE)
    if "fan" in sound:
        audio = twins.plane_wave(
            RING, 70, RATE, source=audio[0, : RATE if "short" in sound else None]
        )
    confidence, azimuth = predicted(srp_run(tmp_path, audio, RATE, RING), audio)
    assert np.mean(confidence >= 0.5) < 0.01
    if "fan" in sound:
        assert np.median(azimuth) == pytest.approx(70, abs=2)


def test_srp_finds_no_talker_in_a_real_empty_hall(data, tmp_path):
    audio, rate = sf.read(data / "respeaker/no-talker.flac")
    confidence, _ = predicted(srp_run(tmp_path, audio.T, rate, RING), audio.T, rate)
    assert np.mean(confidence >= 0.5) <= 0.05


def test_srp_ignores_a_band_that_holds_only_the_sensors_noise(tmp_path):
    source, active = bursts(48000)
    speech = signal.sosfilt(signal.butter(12, 5000, fs=48000, output="sos"), source)
    crosstalk = twins.plane_wave(RING, 138, 48000, 4, seed=1)  # the same noise on all channels
    audio = twins.plane_wave(RING, 20, 48000, source=speech) + 0.01 * crosstalk
    confidence, azimuth = predicted(srp_run(tmp_path, audio, 48000, RING), audio, 48000)
    assert np.mean(np.abs(azimuth[active] - 20) < 3) > 0.9
    assert np.mean((confidence >= 0.5) == active) > 0.85


def test_srp_searches_all_that_the_cameras_see(tmp_path):
    pair, (source, active) = [MICS[0], MICS[3]], bursts(48000)
    audio = twins.plane_wave(pair, 45, 48000, source=source)
    audio += 1e-4 * np.random.default_rng(1).standard_normal(audio.shape)
    keys = {"field_of_view": 55, "views": {"count": 2, "offsets": [-25, 25]}}
    out = srp_run(tmp_path, audio, 48000, pair, **keys)
    assert np.median(predicted(out, audio, 48000)[1][active]) == pytest.approx(45, abs=0.5)
    run("predict", "--run", out, "--manifest", tmp_path / "m.yaml", "--out", tmp_path / "p.csv")
    assert json.loads((out / "settings.json").read_text())["format"] == 3


def test_pauses_that_fall_below_the_planes_lowest_value_are_still_the_floor():
    level_db = np.maximum(np.r_[np.full(40, -104), np.linspace(-104, -70, 80)], -100)
    clip = np.tile(level_db[:, None], (1, 1, 64)).astype(np.float32)
    remove_gain(clip, Scaler.identity(1, 64), [0])
    assert clip[0, -1, 0] - clip[0, 0, 0] == pytest.approx(30)
