"""The audio of MP4, MOV, MKV and the like: its samples, their order and their times."""

import csv
import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile as sf
from corpora import refused, run
from scenes import BODIES, RATE, body_scene, scene
from scipy import signal

from asdl.features import AsdlError
from asdl.features.mic_array import MicArray
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.io.audio import inspect_audio

HZ = 48000
PAIR = np.array([[0, 0.07, 0], [0, -0.07, 0]])


def write(path, samples, codec="aac", layout="stereo", *, video_s=0, audio_s=0, **more):
    """The picture and the sound start at those times. `gap` is samples that are left out."""
    samples, gap = np.float32(samples), more.get("gap", range(0))
    with av.open(path, "w", options=more.get("muxer")) as file:
        if video_s is not None:
            video = file.add_stream("libvpx" if path.suffix == ".webm" else "mpeg4", rate=10)
            video.codec_context.width = video.codec_context.height = 32
        tracks = [
            file.add_stream(codec, rate=HZ, layout=layout, options=more.get("options", {}))
            for _ in range(more.get("tracks", 1))
        ]
        for track in tracks:
            track.codec_context.bit_rate = more.get("bit_rate", 96000) * len(samples)
        for start in range(0, samples.shape[1], HZ // 10):
            if video_s is not None:
                picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                picture.pts = round(10 * (video_s + start / HZ))
                file.mux(video.encode(picture))
            for number, track in enumerate([] if start in gap else tracks, 1):
                block = (samples[:, start : start + HZ // 10].T / number).reshape(1, -1).copy()
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout=layout)
                frame.sample_rate, frame.time_base = HZ, Fraction(1, HZ)
                frame.pts = start + round(audio_s * HZ)
                file.mux(track.encode(frame))
        for stream in file.streams:
            file.mux(stream.encode(None))
    return path


def noise(channels=2, seconds=1):
    white = np.random.default_rng(0).normal(0, 0.2, (channels, seconds * HZ))
    return np.float32(signal.lfilter(*signal.butter(4, 0.1), white))


def whole(path, track=None):
    audio = inspect_audio([path], track)
    with audio.open() as read:
        return read(0, audio.samples)


def lag(found, truth):
    return signal.correlate(found[0], truth[0], method="fft").argmax() - truth.shape[1] + 1


@pytest.mark.parametrize(
    ("name", "codec", "more"),
    [
        ("a.mp4", "aac", {}),
        ("a.m4a", "alac", {"video_s": None}),
        ("a.mov", "pcm_s24le", {}),
        ("a.mkv", "libopus", {}),
        ("a.mkv", "flac", {}),
        ("a.mkv", "aac", {"video_s": None}),
        ("a.webm", "libopus", {"bit_rate": 10000, "options": {"application": "voip"}}),
        ("a.mts", "ac3", {}),
        ("a.avi", "mp2", {}),
        ("a.aac", "aac", {"video_s": None}),
    ],
)
def test_reads_in_any_order_give_the_samples_of_one_plain_decoding(tmp_path, name, codec, more):
    path = write(tmp_path / name, noise(seconds=9), codec, **more)
    found = whole(path)
    with av.open(path) as file:
        planar = av.AudioResampler("fltp")
        plain = np.hstack([planar.resample(f)[0].to_ndarray() for f in file.decode(audio=0)])
    count = 8 * HZ + HZ // 2
    assert abs(found.shape[1] - 9 * HZ) < 0.05 * HZ
    assert np.abs(found[:, -count:] - plain[:, -count:]).max() < 0.02
    with inspect_audio([path]).open() as read:
        for start in (400_000, 0, 262_000, 131_000, 5, 300_000):
            np.testing.assert_array_equal(read(start, start + 9000), found[:, start:][:, :9000])
    for start in (140_000, 280_000):
        with inspect_audio([path]).open() as read:
            np.testing.assert_array_equal(read(start, start + 9000), found[:, start:][:, :9000])


@pytest.mark.parametrize(
    ("name", "codec", "layout", "family"),
    [
        *[("a.mp4", "aac", n, None) for n in ("stereo", "4.0", "quad", "ambisonic 1", "5.1")],
        *[("a.mkv", "libopus", n, "-1") for n in ("stereo", "quad", "5.1")],
        ("a.mkv", "libopus", "ambisonic 1", "2"),
        ("a.mkv", "libopus", "6 channels", "255"),
        ("a.mov", "pcm_s16le", "5.1", None),
        ("a.mov", "pcm_s24le", "16 channels", None),
    ],
)
def test_channels_keep_their_order(tmp_path, name, codec, layout, family):
    hz = 40 + 10 * np.arange(av.AudioLayout(layout).nb_channels)
    tones = 0.3 * np.sin(2 * np.pi * np.outer(hz, np.arange(HZ)) / HZ)
    options = {"mapping_family": family} if family else {}
    found = whole(write(tmp_path / name, tones, codec, layout, options=options))
    np.testing.assert_array_equal(np.abs(np.fft.rfft(found, HZ)).argmax(1), hz)
    np.testing.assert_allclose(found.std(1), tones.std(1), rtol=0.2)


def test_layouts_that_lose_the_order_or_a_microphone_are_refused(tmp_path):
    with pytest.raises(AsdlError, match="order cannot be known"):
        whole(write(tmp_path / "a.mp4", noise(6), "aac", "6.0"))
    with pytest.raises(AsdlError, match="order cannot be known"):
        whole(write(tmp_path / "a.mkv", noise(5), "libopus", "5.0"))
    surround = write(tmp_path / "b.mp4", noise(6), "aac", "5.1")
    assert "bass of channel 4" in refused("predict", surround, "--circle", "6:10cm")
    assert inspect_audio([surround]).for_array([1, 2], MicArray.at(PAIR)).channels == 2


def test_an_ambisonic_map_that_reorders_is_refused(tmp_path):
    plain = write(tmp_path / "a.mp4", noise(4), "aac", "4.0").read_bytes()
    at = plain.rindex(b"moov") - 4  # the last box
    for name, order in (("acn.mp4", (0, 1, 2, 3)), ("other.mp4", (0, 2, 3, 1))):
        box = struct.pack(">I4sBBIBB5I", 36, b"SA3D", 0, 0, 1, 0, 0, 4, *order)
        size = struct.pack(">I", len(plain) - at + len(box))
        (tmp_path / name).write_bytes(plain[:at] + size + plain[at + 4 :] + box)
    assert len(whole(tmp_path / "acn.mp4")) == 4
    with pytest.raises(AsdlError, match="0, 2, 3, 1"):
        whole(tmp_path / "other.mp4")


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.mov", "pcm_s16le"), ("a.ts", "aac")],
)
@pytest.mark.parametrize(("video_s", "audio_s"), [(0, 0), (0, 0.3), (0.5, 0), (2, 2.2)])
def test_time_0_is_the_first_picture(tmp_path, name, codec, video_s, audio_s):
    truth = noise()
    found = whole(write(tmp_path / name, truth, codec, video_s=video_s, audio_s=audio_s))
    assert abs(lag(found, truth) / HZ - (audio_s - video_s)) < 0.002  # MKV counts in ms


def test_an_edit_list_trims_the_start(tmp_path):
    truth = noise(seconds=3)
    found = whole(write(tmp_path / "a.mp4", truth, audio_s=-1.5))
    assert lag(found, truth) == -1.5 * HZ and found.shape[1] == 1.5 * HZ


def test_a_gap_is_silence_and_what_follows_keeps_its_time(tmp_path):
    truth = noise(seconds=3)
    found = whole(write(tmp_path / "a.mkv", truth, "pcm_f32le", gap=range(HZ, 2 * HZ)))
    truth[:, HZ : 2 * HZ] = 0
    np.testing.assert_array_equal(found, truth)


def test_several_tracks_need_a_choice(tmp_path):
    path = write(tmp_path / "a.mov", noise(), "pcm_f32le", tracks=2)
    for track in (None, 0, 3):
        with pytest.raises(AsdlError, match=r"2: pcm_f32le, 2 channels, 48000 Hz.*--track N"):
            inspect_audio([path], track)
    np.testing.assert_array_equal(whole(path, 2), noise() / 2)
    assert inspect_audio([path], 1).stamp != inspect_audio([path], 2).stamp


def test_every_command_takes_the_track(tmp_path):
    path, pair = (
        write(tmp_path / "a.mov", noise(), "pcm_f32le", tracks=2),
        ("--array", "stereo:14cm"),
    )
    for words in (
        ("predict", path, *pair, "--out", tmp_path / "p.rttm"),
        ("show", path, *pair, "--out", tmp_path / "map.png"),
        ("import", "folder", tmp_path, *pair, "--out", tmp_path / "m.yaml"),
    ):
        assert "--track N" in refused(*words)
        run(*words, "--track", 2)
    with open_corpus(tmp_path / "m.yaml").audio["a"].open() as read:
        np.testing.assert_array_equal(read(0, 100), noise()[:, :100] / 2)


@pytest.mark.parametrize(
    ("name", "muxer"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
@pytest.mark.parametrize("share", [0, 0.6, 0.99])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, muxer, share):
    path = write(tmp_path / name, noise(), muxer=muxer)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(AsdlError, match="cut short"):
        whole(path)


def test_a_silent_film_and_a_playlist_are_refused(tmp_path):
    film = write(tmp_path / "film.mp4", noise(), tracks=0)
    assert "no audio track" in refused("predict", film, "--array", "head")
    write(tmp_path / "a.mp4", noise())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(AsdlError, match="not MP4"):
        whole(tmp_path / "list.mp4")


def test_without_pyav_a_wav_is_read_and_a_video_says_what_to_install(tmp_path):
    write(tmp_path / "a.mp4", noise())
    sf.write(tmp_path / "a.wav", noise().T, HZ)
    code = (
        "import sys; sys.modules['av'] = None; from pathlib import Path\n"
        "from asdl.pipeline.io.audio import inspect_audio\n"
        "print(inspect_audio([Path('a.wav')]).channels); inspect_audio([Path('a.mp4')])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.strip() == "2" and "pip install av" in done.stderr


def test_a_folder_of_videos_is_imported_unless_it_has_sound_files(tmp_path):
    (takes := tmp_path / "takes").mkdir()
    write(takes / "a.mp4", noise())
    run("import", "folder", takes, "--array", "head", "--out", tmp_path / "videos.yaml")
    assert "a.mp4" in (tmp_path / "videos.yaml").read_text()
    sf.write(takes / "a.wav", noise().T, HZ)
    run("import", "folder", takes, "--array", "head", "--out", tmp_path / "sounds.yaml")
    assert "a.mp4" not in (tmp_path / "sounds.yaml").read_text()


def talkers(path, *array):
    """Each one's azimuth, start and end."""
    out = path.with_name(f"{path.name}.csv")
    result = run("predict", path, *array, "--talkers", 2, "--out", out)
    assert "channel" not in result.output.lower()  # of which the monitor would speak
    with out.open() as file:
        rows = [row for row in csv.DictReader(file) if row["talker"]]
    table = np.array([[float(row[key]) for key in ("talker", "azimuth", "time")] for row in rows])
    each = [table[table[:, 0] == number] for number in np.unique(table[:, 0])]
    return np.array([[np.median(own[:, 1]), own[0, 2], own[-1, 2]] for own in each])


@pytest.mark.parametrize("layout", ["stereo", "ambisonic 1"])
def test_one_scene_gives_the_same_talkers_in_every_container(tmp_path, layout):
    turns = [(0.5, 2.5, 40), (3.5, 5.5, -25)]
    if layout == "stereo":
        np.savetxt(tmp_path / "pair.csv", PAIR, delimiter=",", header="x,y,z", comments="")
        sound, array, family = scene(turns, PAIR, 6), ("--geometry", tmp_path / "pair.csv"), "-1"
    else:
        sound, array, family = body_scene(turns, BODIES["ambisonics"], 6), ("--array", "ambix"), "2"
    sound = signal.resample_poly(sound, HZ, RATE, axis=1)
    sf.write(tmp_path / "a.wav", sound.T, HZ, "PCM_24")
    expected = talkers(tmp_path / "a.wav", *array)
    np.testing.assert_allclose(expected[:, 0], [40, -25], atol=4)
    for path in (
        write(tmp_path / "a.mp4", sound, "aac", layout),
        write(tmp_path / "a.mkv", sound, "libopus", layout, options={"mapping_family": family}),
        write(tmp_path / "a.mov", sound, "pcm_s24le", layout),
    ):
        error = np.abs(talkers(path, *array) - expected)
        print(layout, path.name, error.max(0))
        assert (error <= [2, 0.05, 0.05]).all(), path
