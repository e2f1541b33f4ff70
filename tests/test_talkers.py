"""Several talkers: their tracks, their turns and their beams."""

import csv

import numpy as np
import pytest
import soundfile as sf
from corpora import refused, run
from scenes import RATE, RING, heard, scene, voice

from asdl.features import AsdlError
from asdl.features.geometry import wrapped_deg
from asdl.models import Locator
from asdl.models.locating.estimator import Frames
from asdl.models.locating.tracks import Tracker, joined
from asdl.models.locating.turns import turns
from asdl.pipeline.corpus.coordinates import circle

MEETING = [(0.5, 3, 30), (2, 4.5, -100), (6, 7.5, 30), (8, 9.5, 175)]


def tracked(azimuths_deg, delay_s=4):
    """From each frame's azimuth at 25 fps, or NaN in silence."""
    frames = Frames(
        np.nan_to_num(wrapped_deg(azimuths_deg))[:, None], ~np.isnan(azimuths_deg)[:, None]
    )
    tracker = Tracker(25, delay_s)
    return joined([tracker.push(frames, np.zeros(len(frames), bool)), tracker.close()])


def places_deg(found):
    numbers = sorted(set(found.talker))
    phasors = [np.exp(1j * np.radians(found.azimuth[found.talker == n])).sum() for n in numbers]
    return np.angle(phasors, deg=True)


def test_a_walker_keeps_one_number_through_pauses_and_the_seam():
    path = 100 + 30 * np.arange(250) / 25 + np.random.default_rng(0).normal(0, 2, 250)
    path[100:125] = path[180:195] = np.nan
    found = tracked(path)
    assert set(found.talker) == {1} and len(found) == 210


def test_seated_talkers_keep_their_numbers_and_a_blip_gets_none():
    gap, jitter = [np.nan] * 2000, np.random.default_rng(0).normal(0, 2, 50)
    found = tracked(np.concatenate([jitter, 30 + jitter, [90] * 3, gap, 30 + jitter, jitter]))
    assert found.talker.tolist() == [1] * 50 + [2] * 100 + [1] * 50


def test_short_pauses_do_not_end_a_turn():
    speech = np.full(600, 40.0)
    speech[np.arange(600) % 20 > 12] = speech[300:340] = np.nan
    spans = [(turn.start_s, turn.end_s) for turn in turns(tracked(speech), 25)]
    assert spans == [(0, 11.72), (13.6, 23.72)]


def test_talkers_are_counted_and_found_at_once():
    mics = circle("6:10cm", 0)
    found = Locator(mics, RATE, talkers=3)(scene(MEETING, mics, 10))
    np.testing.assert_allclose(places_deg(found), [30, -100, 175], atol=3)
    both = np.bincount(found.frame, minlength=250) == 2
    assert both[53:72].mean() > 0.7 and both.sum() < 35
    assert np.bincount(Locator(mics, RATE, talkers=1)(scene(MEETING, mics, 10)).frame).max() == 1


def test_only_the_steered_model_finds_several():
    with pytest.raises(AsdlError, match="one at a time"):
        Locator(RING, RATE, model="srp", talkers=2)
    with pytest.raises(AsdlError, match="talkers is 0"):
        Locator(RING, RATE, talkers=0)


def test_the_suffix_chooses_what_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.write("my take.wav", scene(MEETING, seconds=10).T, RATE, "FLOAT")
    words = ("predict", "my take.wav", "--circle", "4:65mm", "--talkers", 2, "--out")
    for out in ("t.csv", "t.RTTM", "t.txt"):
        run(*words, out)
    table = (tmp_path / "t.csv").read_text()
    assert run(*words, "-").stdout == table
    rows = list(csv.DictReader(table.splitlines()))
    assert {row["talker"] for row in rows} == {"1", "2", "3"} and len(rows) < 210
    fields = [row.split() for row in (tmp_path / "t.RTTM").read_text().splitlines()]
    assert [(f[0], f[1], f[7], len(f)) for f in fields] == [
        ("SPEAKER", "my_take", f"talker{n}", 10) for n in (1, 2, 1, 3)
    ]
    spans = [(float(f[3]), float(f[3]) + float(f[4])) for f in fields]
    np.testing.assert_allclose(spans, [turn[:2] for turn in MEETING], atol=0.3)
    assert ".rttm for turns" in refused(*words, "t.yaml")
    sf.write("other.wav", np.zeros((RATE, 4)), RATE)
    assert "one recording" in refused(*words, "u.txt", "other.wav")


def test_a_beam_keeps_its_talker_and_lowers_the_other(tmp_path):
    mics, dry = circle("6:10cm", 0), [voice(5, seed) for seed in (0, 1)]
    dry[0][4 * RATE :], dry[1][:RATE] = 0, 0
    audio = 0.05 * (heard(dry[0], mics, 0, 9) + heard(dry[1], mics, 90, 9))
    audio += 1e-4 * np.random.default_rng(0).standard_normal(audio.shape)
    sf.write(tmp_path / "a.wav", audio.T, RATE, "FLOAT")
    words = ("predict", tmp_path / "a.wav", "--circle", "6:10cm", "--talkers", 2, "--out", "-")
    run(*words, "--beams", tmp_path / "beams")
    for own in (0, 1):
        beam, rate = sf.read(tmp_path / f"beams/a-talker{own + 1}.wav")
        assert rate == RATE and len(beam) == 5 * RATE
        residue = beam - 0.05 * dry[own]
        assert residue.std() < 0.4 * 0.05 * dry[1 - own].std()
    assert "--overwrite" in refused(*words, "--beams", tmp_path / "beams")


@pytest.mark.parametrize(
    ("name", "azimuths"),
    [
        ("50cm-take1.wav", [180]),
        ("150cm-take2.wav", [180]),
        ("two-50cm.flac", [180, -135]),
        ("two-150cm.flac", [180, -135]),
        ("three-150cm.flac", [180, -135, -90]),
    ],
)
def test_real_talkers_are_counted(data, name, azimuths):
    audio, rate = sf.read(data / "respeaker" / name)
    found = places_deg(Locator(array="respeaker-usb", sample_rate=rate, talkers=3)(audio.T))
    assert len(found) == len(azimuths)
    assert np.abs(wrapped_deg(found[:, None] - azimuths)).min(axis=0).max() < 10
