"""Stereo and devices by name: their frames, and their channels on every way in."""

import json

import h5py
import numpy as np
import pytest
import soundfile as sf
from corpora import edit, refused, run
from scenes import RATE, error_deg, scene, voice
from scipy import signal
from test_named_arrays import median, predicted

from asdl.features import AsdlError
from asdl.features.geometry import direction, wrapped_deg
from asdl.models import Locator
from asdl.models.plots import rig
from asdl.pipeline import import_folder, list_arrays
from asdl.pipeline.corpus.coordinates import described
from asdl.pipeline.corpus.corpus import open_corpus

LISTED = {array["name"]: array for array in list_arrays()}
USB = 0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])
# Each microphone's x and y in millimetres, as its source has them.
PUBLISHED = {
    "respeaker-xvf3800": "33 -33, 33 33, -33 33, -33 -33",
    "respeaker-4-hat": "-40.5 0, 0 40.5, 40.5 0, 0 -40.5",
    "respeaker-6-hat": "-23.2 40.1, -46.3 0, -23.2 -40.1, 23.2 -40.1, 46.3 0, 23.2 40.1",
    "respeaker-7": "0 0, -16 27.7, -32 0, -16 -27.7, 16 -27.7, 32 0, 16 27.7",
    "uma-8": "0 0, 0 43, 37 21, 37 -21, 0 -43, -37 -21, -37 21",
    "matrix-creator": "20.1 -48.5, -20.1 -48.5, -48.5 -20.1, -48.5 20.1, -20.1 48.5, 20.1 48.5, "
    "48.5 20.1, 48.5 -20.1",
    "matrix-voice": "0 0, -38.1 3.6, -21 32, 12 36.4, 35.9 13.3, 32.8 -19.8, 5 -38, -26.6 -27.6",
    "ps-eye": "0 -30, 0 10, 0 -10, 0 30",
}


def in_full(mics):
    """As the USB ReSpeaker records: processed sound, the microphones, and playback."""
    return np.vstack([mics.mean(axis=0), mics, np.zeros_like(mics[0])])


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_talker_is_found_in_the_frame_of_the_devices_source(name):
    mics = np.array([[*row.split(), 0] for row in PUBLISHED[name].split(",")], float) / 1000
    np.testing.assert_allclose(LISTED[name]["mics"], mics, atol=0.0006)
    full = np.zeros((LISTED[name]["channels"], 4 * RATE), np.float32)
    first = 2 if name == "respeaker-xvf3800" else 0
    full[first : first + len(mics)] = scene([(1, 3, 40)], mics)
    assert np.median(error_deg(Locator(array=name, sample_rate=RATE)(full), 40)) < 4


def test_stereo_has_the_left_first_and_can_be_swapped(tmp_path):
    audio = scene([(1, 3, 40)], np.array([[0, 0.07, 0], [0, -0.07, 0]]))
    sf.write(path := tmp_path / "a.wav", audio.T, RATE)
    for source, piped in ((path, None), ("-", path.read_bytes())):
        for words, azimuth in (([], 40), (["--channels", "2,1"], -40)):
            rows = predicted(source, "--array", "Stereo:140mm", *words, piped=piped)
            assert median(rows) == pytest.approx(azimuth, abs=4)


def test_a_full_recording_and_its_microphones_alone_are_the_same(tmp_path):
    mics = scene([(1, 3, -110)], USB)
    locator, answers = Locator(array="respeaker-usb", sample_rate=RATE), []
    for name, audio in (("full", in_full(mics)), ("mics", mics)):
        sf.write(path := tmp_path / f"{name}.wav", audio.T, RATE, "FLOAT")
        for source, piped in ((path, None), ("-", path.read_bytes())):
            rows = predicted(source, "--array", "respeaker-usb", piped=piped)
            assert median(rows) == pytest.approx(-110, abs=4)
        stream = locator.stream()
        assert not len(stream.push(audio[:, :0])) and not len(stream.push(audio[:, :1]))
        answers.append([*locator(audio).azimuth, *stream.push(audio[:, 1:]).azimuth])
    np.testing.assert_array_equal(*answers)
    for n, track in enumerate(in_full(mics), 1):
        sf.write(tmp_path / f"tracks_ch{n}.wav", track, RATE, "FLOAT")
    corpus = open_corpus(import_folder(tmp_path, out=tmp_path, array="respeaker-usb"))
    assert len(corpus.audio) == 3
    for audio in corpus.audio.values():
        with audio.open() as read:
            np.testing.assert_array_equal(read(0, 100), mics[:, :100])


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [
        ("respeaker-usb", 1, "firmware"),
        ("respeaker-usb", 5, "records 6, of which 2 to 5 are microphones"),
        ("respeaker-usb", 8, "another device"),
        ("respeaker-4-hat", 2, "too few channels"),
        ("stereo:14cm", 1, "Mono audio holds no direction"),
    ],
)
def test_another_count_of_channels_is_refused_with_its_cause(manifest, name, count, cause):
    audio, path = np.zeros((RATE, count)), manifest.with_name("r0.wav")
    sf.write(path, audio, RATE)
    assert cause in refused("predict", path, "--array", name, "--out", "-")
    edit(manifest, lambda m: m.update(array={"name": name}))
    with pytest.raises(AsdlError, match=cause):
        open_corpus(manifest)
    locator = Locator(array=name, sample_rate=RATE)
    for find in (locator, locator.stream().push):
        with pytest.raises(AsdlError, match=cause):
            find(audio.T)
        with pytest.raises(AsdlError, match="transposing"):
            find(audio)


def test_a_board_overhead_hangs_face_down_and_a_pair_does_not():
    audio = scene([(1, 3, 50)], USB * [1, -1, -1], elevation=-30)
    found = Locator(array="respeaker-usb", sample_rate=RATE, overhead=True)(audio)
    assert np.median(error_deg(found, 50)) < 4
    assert described(None, None, None, None, 0, "stereo:14cm", overhead=True).positions[0, 1] > 0


def test_the_list_has_every_name_and_the_manual_has_every_device(pytestconfig):
    assert json.loads(run("arrays", "--json").stdout) == list_arrays()
    text, manual = run("arrays").stdout, pytestconfig.rootpath / "docs/reference/arrays.md"
    assert "6 channels, microphones in 2..5" in text
    assert all(name in text and f"`{name}`" in manual.read_text("utf-8") for name in LISTED)


def test_the_picture_has_the_recordings_channels_and_zero_ahead():
    [axes] = rig.bare_array(described(None, None, None, None, 0, "respeaker-usb")).axes
    places = {text.get_text(): np.sign(np.round(text.xy)).tolist() for text in axes.texts}
    assert [places[name] for name in ("2", "5", "0°", "90°")] == [[1, 1], [-1, 1], [0, 1], [1, 0]]
    assert axes.xaxis_inverted()


def test_an_eigenmikes_measured_responses_give_their_direction(data):
    with h5py.File(data / "bodies/eigenmike.sofa") as sofa:
        np.testing.assert_allclose(
            LISTED["eigenmike"]["mics"], np.squeeze(sofa["ReceiverPosition"]), atol=0.001
        )
        sources, impulses = sofa["SourcePosition"][:], sofa["Data.IR"][:]
    nearest = (direction(*sources.T[:2]) @ direction(115, 20)).argmax()
    wet = signal.fftconvolve(np.pad(voice(2), RATE)[None], impulses[nearest], "full", axes=1)
    noise = 0.02 * np.random.default_rng(0).standard_normal(wet.shape)
    found = Locator(array="eigenmike", sample_rate=RATE)(0.05 * (wet / wet.std() + noise))
    assert np.median(error_deg(found, sources[nearest, 0])) < 5
    assert abs(wrapped_deg(found.elevation[50] - sources[nearest, 1])) < 8


def test_show_draws_an_array_from_its_name(tmp_path):
    run("show", "array", "--array", "uma-8", "--out", tmp_path)
    assert (tmp_path / "array.png").stat().st_size > 10_000
