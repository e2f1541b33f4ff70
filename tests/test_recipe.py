"""The recipe of the shipped weights, at toy size."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
import soundfile as sf
from conftest import ROOT
from corpora import matches
from scenes import RATE, RING, scene

from asdl.features.mic_array import MicArray
from asdl.models.inference.predictor import Predictor
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.steered.estimator import Steered
from asdl.models.locating.steered.runtime import WEIGHTS, shipped_weights
from asdl.models.runs.run import Run

FIRST = Run.open(ROOT / "tests/format2/steered").trained().weights


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "recipes")
    return runpy.run_path(str(ROOT / "recipes/steered.py"))


def write_bursts(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).normal(0, 0.1, 32000)
    sf.write(path, noise * np.sin(np.linspace(0, 4 * np.pi, len(noise))) ** 2, 16000)


def test_the_recipe_trains_without_the_test_data(tmp_path, recipe, monkeypatch):
    data, work, out, sources = (
        tmp_path / "data",
        tmp_path / "work",
        tmp_path / "w.npz",
        recipe["sources"],
    )
    for talker in (1, 533, 2609):
        write_bursts(data / f"librispeech/{talker}/a.flac", talker)
    for number in range(1, 11):
        write_bursts(data / f"voices/v{number:02}/a.ogg", number)
    for fold in range(1, 6):
        write_bursts(data / f"sounds/dog/{fold}-100-A.wav", 10 + fold)
    monkeypatch.setattr(sources, "played", lambda font, rng: np.zeros(sources.TUNES))
    sources.gather_speech(data / "librispeech", data / "voices", data, work / "speech")
    sources.gather_sounds(data / "sounds", data, work / "sounds")
    heard = {path.name.split("-")[0] for path in matches(work, "speech/*")}
    assert heard == {"1", *(f"v{number:02}" for number in range(1, 10))}
    assert {path.name[0] for path in matches(work, "sounds/*/*")} == {"1", "2", "3"}

    corpora = {n: replace(recipe["CORPORA"][n], recordings=2) for n in ("sphere", "ambisonics")}
    shipped, start = WEIGHTS.read_bytes(), tmp_path / "start.npz"
    np.savez(start, **FIRST)
    recipe["make_weights"](start, work, out, corpora=corpora, seconds=4, epochs=1)
    assert WEIGHTS.read_bytes() == shipped
    run = Run.open(work / "run")
    assert len(run.learnt_from) == 4
    trained = run.trained().weights
    with np.load(out, allow_pickle=False) as made:
        assert {n: a.shape for n, a in made.items()} == {
            n: t.shape for n, t in shipped_weights().items()
        }
        for name, array in made.items():
            assert np.isfinite(array).all() and np.array_equal(array, trained[name])


def test_the_grown_network_starts_with_the_first_ones_answers(recipe):
    audio = scene([(1, 3, 40)], elevation=30)
    setup = Predictor.named(None, None).for_audio(MicArray.at(RING), RATE, "test")
    sound = AudioSound(setup, audio.shape[1], lambda start, stop: audio[:, start:stop])
    [first], [grown] = (Steered(weights)(sound, 1) for weights in (FIRST, recipe["grown"](FIRST)))
    np.testing.assert_allclose(grown.confidence, first.confidence, atol=1e-4)
    for name in ("azimuth_deg", "elevation_deg"):
        np.testing.assert_allclose(
            getattr(grown, name)[30:70], getattr(first, name)[30:70], atol=0.01
        )
