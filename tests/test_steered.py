"""The shipped model: on any array, from Python and from the shell."""

import csv
import os
import zipfile

import numpy as np
import pytest
import soundfile as sf
import yaml
from corpora import matches, refused, run
from scenes import RATE, RING, during, error_deg, heard, scene
from scipy import signal

from asdl.features import AsdlError
from asdl.features.geometry import direction, wrapped_deg
from asdl.features.grid import Grid
from asdl.features.mic_array import MicArray
from asdl.models import Locator, predict
from asdl.models.locating.steered.runtime import WEIGHTS
from asdl.pipeline.corpus.coordinates import circle, line

CLOUD = np.random.default_rng(0).uniform(-0.1, 0.1, (6, 3))
RESPEAKER = 0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_weights_are_small_plain_arrays():
    assert WEIGHTS.stat().st_size < 2e6
    with zipfile.ZipFile(WEIGHTS) as archive:
        assert all(b"'<f4'" in archive.read(name)[:80] for name in archive.namelist())


@pytest.mark.parametrize(
    ("mics", "rate", "azimuth", "place"),
    [
        (RING, 16000, 179, {}),
        (RING, 8000, -100, {}),
        (RING, 44100, 63, {"distance": 0.6, "elevation": 45}),
        (RING, 192_000, -20, {}),
        (line("2:10cm"), 16000, 35, {}),
        (line("16:45cm"), 48000, -40, {"distance": 0.7}),
        (circle("64:30cm", 0), 16000, 120, {}),
        (CLOUD, 22050, -150, {"elevation": 25}),
    ],
)
def test_a_talker_is_found_with_any_array_and_rate(mics, rate, azimuth, place):
    found = Locator(mics=mics, sample_rate=rate)(scene([(1, 3, azimuth)], mics, rate=rate, **place))
    assert len(found) == 100 and error_deg(found, azimuth).mean() < 3
    assert np.mean(found.confidence[during(found, 1, 3)] >= 0.5) > 0.9
    assert found.confidence[during(found, 0, 0.9) | during(found, 3.2, 4)].max() < 0.5


def test_a_louder_fan_is_neither_followed_nor_called_speech():
    audio, white = (
        scene([(2, 4, 15)], seconds=5),
        np.random.default_rng(1).standard_normal(5 * RATE),
    )
    fan = signal.lfilter([1], [1, -0.9], white)
    found = Locator(RING, RATE)(audio + 0.05 * heard(fan / fan.std(), RING, -70))
    assert error_deg(found, 15, 2, 4).mean() < 4
    assert np.mean(found.confidence[during(found, 2, 4)] >= 0.5) > 0.85
    assert found.confidence[during(found, 0, 1.8)].max() < 0.5


@pytest.mark.parametrize("samples", [1, 100, 3 * RATE])
@pytest.mark.parametrize("level", [0, 1e-4, 0.3])
def test_silence_and_hiss_of_any_length_hold_no_talker(samples, level):
    found = Locator(RING, RATE)(level * np.random.default_rng(0).standard_normal((4, samples)))
    assert len(found) == -(-samples // 640) and found.confidence.max() < 0.5
    assert np.isfinite(found.azimuth).all()


def test_order_and_gain_change_nothing_and_a_turn_turns_the_answer():
    audio, order = scene([(1, 3, 40)], CLOUD), [3, 0, 5, 1, 4, 2]
    found = Locator(CLOUD, RATE)(audio)
    shuffled = Locator(CLOUD[order], RATE)(audio[order])
    np.testing.assert_array_equal(shuffled.azimuth, found.azimuth)
    np.testing.assert_array_equal(shuffled.confidence, found.confidence)
    speech = during(found, 1, 3)
    for gain in (0.01, 100):
        again = Locator(CLOUD, RATE)(gain * audio)
        np.testing.assert_allclose(again.confidence, found.confidence, atol=0.005)
        np.testing.assert_allclose(again.azimuth[speech], found.azimuth[speech], atol=0.05)
    turned = Locator(CLOUD @ np.array([direction(77), direction(167), [0, 0, 1]]), RATE)(audio)
    assert np.abs(wrapped_deg(turned.azimuth - found.azimuth - 77))[speech].max() < 1


@pytest.mark.parametrize("fps", [5, 10, 29.97, 60])
def test_any_frame_rate_keeps_time(fps):
    found = Locator(RING, RATE, fps=fps)(scene([(7, 9, 50)], seconds=11))
    assert len(found) == np.ceil(11 * fps)
    speech = found.time[found.confidence >= 0.5]
    assert (speech[0], speech[-1] + 1 / fps) == pytest.approx((7, 9), abs=0.12 + 1 / fps)


def test_an_array_that_gives_no_azimuth_is_refused():
    for mics in ([[0, 0, 0]], [[0, 0, 0], [0, 0, 0.2]]):
        with pytest.raises(AsdlError, match=r"2 microphones|no azimuth"):
            Locator(mics, RATE)


def test_pairs_grow_linearly_and_do_not_depend_on_order():
    mics = np.random.default_rng(0).uniform(-0.2, 0.2, (64, 3))
    order = np.random.default_rng(1).permutation(64)
    pairs, shuffled = (
        Grid.of(MicArray.at(mics).model()).pairs,
        order[Grid.of(MicArray.at(mics[order]).model()).pairs],
    )
    assert len(pairs) == 4 * 64
    assert set(map(frozenset, pairs.tolist())) == set(map(frozenset, shuffled.tolist()))


def test_a_bare_file_needs_only_its_geometry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audio = scene([(1, 3, 120)])
    sf.write("take.wav", audio.T, RATE, "FLOAT")
    sf.write("six.wav", np.vstack([audio[:1], audio, 0 * audio[:1]]).T, RATE, "FLOAT")
    np.savetxt("mics.csv", RING, delimiter=",", header="x,y,z", comments="")
    run("predict", "take.wav", "--circle", "4:65mm")
    expected = [row["azimuth"] for row in rows(tmp_path / "predictions.csv")]
    found = Locator(RING, RATE, device=None)(audio)
    np.testing.assert_allclose(np.array(expected, float), found.azimuth, atol=1e-3)
    run("predict", "six.wav", "--geometry", "mics.csv", "--channels", "2..5", "--out", "b.csv")
    assert [row["azimuth"] for row in rows(tmp_path / "b.csv")] == expected
    run("predict", "take.wav", "--circle", "4:65mm", "--model", "srp", "--out", "srp.csv")
    assert float(rows(tmp_path / "srp.csv")[50]["azimuth"]) == pytest.approx(120, abs=2)
    for model in ("steered", "srp"):
        run("show", "take.wav", "--circle", "4:65mm", "--model", model, "--out", f"{model}.png")
        assert (tmp_path / f"{model}.png").stat().st_size > 10_000
    assert "--circle" in refused("predict", "take.wav")
    assert "--channels 2..5" in refused("predict", "six.wav", "--circle", "4:65mm")
    assert "not ready-made" in refused("predict", "take.wav", "--line", "4:1m", "--model", "small")


def test_a_talker_outside_the_view_is_reported_there(tmp_path):
    mics = line("6:20cm")
    sf.write(tmp_path / "a.wav", scene([(1, 3, 60)], mics).T, RATE, "FLOAT")
    tree = {"fps": 30, "field_of_view": 55, "array": {"mics": mics.tolist()}}
    tree |= {"views": {"count": 2, "width": 1100, "offsets": [0, 50]}}
    tree |= {"recordings": [{"id": "a", "audio": "a.wav", "split": "test"}]}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(tree))
    run("predict", "--manifest", tmp_path / "m.yaml", "--out", tmp_path / "p.csv")
    outside, inside = (row for row in rows(tmp_path / "p.csv") if row["frame"] == "60")
    assert float(outside["azimuth"]) == pytest.approx(60, abs=2) and float(outside["x"]) < 0
    assert float(inside["x"]) == pytest.approx(550 - 200, abs=40)


def test_real_takes_and_a_real_empty_hall(data):
    for path in matches(data, "respeaker/*cm-take*"):
        found = Locator(RESPEAKER, RATE)(sf.read(path)[0].T)
        errors = np.abs(wrapped_deg(found.azimuth - 180))[found.confidence >= 0.5]
        assert len(errors) > 25 and np.mean(errors <= 10) >= 0.97
    audio, rate = sf.read(data / "respeaker/no-talker.flac")
    ring = 0.02875 * np.array([[-1, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]])
    assert np.mean(Locator(ring, rate)(audio.T).confidence >= 0.5) <= 0.03


def test_options_that_would_be_ignored_or_misread_are_refused(tmp_path):
    sf.write(take := tmp_path / "a.wav", scene([]).T, RATE)
    for options in ({"channels": [0, 1, 2, 3]}, {"channels": [1, 1, 2, 3]}, {"units": "mm"}):
        with pytest.raises(AsdlError):
            predict(take, circle="4:65mm", out=tmp_path / "p.csv", **options)
    with pytest.raises(AsdlError, match="whole number"):
        Locator(RING, RATE, talkers=2.0)


def test_a_file_name_that_is_not_utf8_is_read(tmp_path):
    sf.write(tmp_path / "a.wav", scene([]).T, RATE)
    take = (tmp_path / "a.wav").rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert len(rows(predict(take, circle="4:65mm", out=tmp_path / "p.csv"))) == 100
