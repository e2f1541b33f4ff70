"""Noise-whitened MUSIC."""

import csv
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from corpora import run
from scenes import RATE, RING, during, error_deg, heard, scene, voice

from asdl.features import AsdlError
from asdl.features.geometry import direction
from asdl.features.mic_array import MicArray
from asdl.features.settings import Settings
from asdl.models import Locator
from asdl.models.locating.music import Music
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound
from asdl.pipeline.corpus.coordinates import circle, line

TETRAHEDRON = 0.042 / np.sqrt(3) * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


class Told(Music):
    """It is told that so many speak from 1 s to 3 s, so the shipped weights play no part."""

    def confidence(self, sound, talkers):
        time = np.arange(sound.frames) / sound.setup.fps
        return np.outer((time >= 1) & (time < 3), np.ones(talkers))


def sound_of(array, audio, fps=25):
    settings = Settings.derive(array, sample_rate=RATE, fps=fps, sector_deg=360)
    setup = Setup(settings, tuple(range(len(audio))), "all", "magphase")
    return AudioSound(setup, audio.shape[1], lambda start, stop: audio[:, start:stop])


def at_two_seconds(array, audio, talkers=1):
    return list(Told()(sound_of(array, audio), talkers))[10]


@pytest.mark.parametrize(
    ("mics", "rate", "azimuth"), [(RING, 44100, 179), (line("2:6cm"), 8000, 55)]
)
def test_it_finds_a_talker_with_the_confidence_of_the_shipped_model(mics, rate, azimuth):
    audio = scene([(1, 3, azimuth)], mics, rate=rate)
    found, shipped = (Locator(mics, rate, model=model)(audio) for model in ("music", "steered"))
    assert error_deg(found, azimuth).max() <= 3
    assert np.array_equal(found.confidence, shipped.confidence)


def test_a_fan_that_is_louder_than_the_talker_is_whitened_away():
    fan = heard(np.random.default_rng(1).standard_normal(4 * RATE), RING, -100)
    audio = scene([(1, 3, 40)]) + 0.1 * fan.astype(np.float32)
    assert at_two_seconds(MicArray.at(RING), audio).azimuth_deg[0, 0] == pytest.approx(40, abs=2)
    assert np.median(error_deg(Locator(RING, RATE, model="srp")(audio), -100)) < 10


@pytest.mark.parametrize(
    ("array", "azimuth", "elevation"),
    [
        (MicArray.at(circle("6:93mm", 0)), -120, 35),
        (MicArray.at(TETRAHEDRON, body="sphere"), 70, -30),
        (MicArray.first_order_ambisonics(), 140, 24),
        (MicArray.head(), 60, None),
    ],
)
def test_it_steers_with_the_arrays_own_responses(array, azimuth, elevation):
    dry = np.pad(voice(2), (RATE, 4 * RATE))[: 4 * RATE]
    hz, way = np.fft.rfftfreq(len(dry), 1 / RATE), direction([azimuth], elevation or 0)
    audio = np.fft.irfft(np.fft.rfft(dry) * array.model().responses(way, hz)[:, :, 0].T)
    audio += 0.02 * np.random.default_rng(0).standard_normal(audio.shape)
    frames = at_two_seconds(array, audio.astype(np.float32))
    assert frames.azimuth_deg == pytest.approx(azimuth, abs=2)
    if elevation is None:
        assert frames.elevation_deg is None
    else:
        assert frames.elevation_deg == pytest.approx(elevation, abs=3)


def test_three_talkers_at_once_are_three_peaks():
    mics = circle("6:93mm", 0)
    audio = scene([(1, 3, 180), (1, 3, -50), (1, 3, 30)], mics)
    azimuths_deg = at_two_seconds(MicArray.at(mics), audio, 3).azimuth_deg[0]
    assert np.sort(azimuths_deg % 360) == pytest.approx([30, 180, 310], abs=2)


def test_one_talker_makes_one_track_however_many_are_allowed():
    found = Locator(RING, RATE, model="music", talkers=4)(scene([(1, 3, 40)]))
    assert set(found.talker) == {1} and during(found, 1, 3).sum() > 30


@pytest.mark.parametrize(("samples", "fps"), [(1, 25), (3201, 1000), (20000, 1), (20000, 30)])
def test_silence_of_any_length_has_an_answer_for_each_frame(samples, fps):
    sound = sound_of(MicArray.at(RING), np.zeros((4, samples), np.float32), fps)
    azimuths_deg = np.concatenate([frames.azimuth_deg for frames in Told()(sound, 2)])
    assert azimuths_deg.shape == (sound.frames, 2) and np.isfinite(azimuths_deg).all()


def test_a_recording_with_no_pause_does_not_whiten_its_talker_away():
    class Unbroken(Music):
        def confidence(self, sound, talkers):
            return np.ones((sound.frames, 1))

    sound = sound_of(MicArray.at(RING), scene([(0, 1, 40)], seconds=1))
    assert all(abs(frames.azimuth_deg - 40).max() <= 2 for frames in Unbroken()(sound, 1))


def test_memory_does_not_grow_with_the_recording():
    peaks = []
    for seconds in (4, 24):
        sound = sound_of(MicArray.at(line("2:6cm")), scene([(1, 3, 40)], line("2:6cm"), seconds))
        tracemalloc.start()
        assert sum(map(len, Told()(sound, 1))) == 25 * seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_it_refuses_a_stream():
    with pytest.raises(AsdlError, match="whole recordings"):
        Locator(RING, RATE, model="music").stream()


def test_a_store_gives_what_its_audio_does(tmp_path):
    soundfile.write(tmp_path / "a.wav", scene([(1, 3, 40)]).T, RATE)
    rows = [f"{n},1,40" if 25 <= n < 75 else f"{n},0," for n in range(100)]
    (tmp_path / "a.csv").write_text("\n".join(["frame,active,azimuth", *rows]))
    recording = {"id": "a", "audio": "a.wav", "labels": "a.csv", "split": "test"}
    rig = {"fps": 25, "field_of_view": 360, "array": {"mics": RING.tolist()}}
    manifest = tmp_path / "data_manifest.yaml"
    manifest.write_text(json.dumps(rig | {"recordings": [recording]}))
    run("extract", "--manifest", manifest, "--features", "magphase", "--store", tmp_path / "s")
    for source in (("--manifest", manifest), ("--store", tmp_path / "s")):
        table = run("predict", *source, "--model", "music", "--out", "-").stdout
        frames = list(csv.DictReader(table.splitlines()))
        assert len(frames) == 100
        assert float(frames[50]["azimuth"]) == pytest.approx(40, abs=2)
