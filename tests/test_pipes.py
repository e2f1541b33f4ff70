"""The forms in which recorders write to a pipe, or to a file."""

import io
import struct
import time

import numpy as np
import pytest
import soundfile as sf
from click.testing import CliRunner
from scenes import RATE, scene

from asdl.cli.main import main
from asdl.features import AsdlError
from asdl.pipeline.io import pipe
from asdl.pipeline.io.audio import inspect_audio

AUDIO = np.round(scene([(0.3, 1.3, 40)], seconds=1.5) * 2**15) / 2**15
PCM = (AUDIO.T * 2**15).astype("<i2").tobytes()
FLOATS = AUDIO.T.astype("<f4").tobytes()
SIX_CHANNELS = np.pad(AUDIO.T * 2**15, ((0, 0), (1, 1))).astype("<i2").tobytes()
S24_LE = (AUDIO.T * 2**23).astype("<i4").tobytes()
GSTREAMER, TAGS = 0x7FFF0000, b"LIST\4\0\0\0INFO"  # what wavenc states, and ends with
# Full-scale samples of 24 bits, (frame, channel)
WORDS = np.random.default_rng(0).integers(-(2**23), 2**23, (3000, 4), dtype="<i4")


def encoded(subtype="PCM_16", form="WAV", endian="FILE", samples=AUDIO.T):
    sf.write(file := io.BytesIO(), samples, RATE, subtype, endian, form)
    return file.getvalue()


def wav(subtype="PCM_16", form="WAV", size=None):
    content = encoded(subtype, form)
    at = content.index(b"data") + 4
    return content if size is None else content[:at] + struct.pack("<I", size) + content[at + 4 :]


def au(subtype="PCM_16", endian="LITTLE", samples=AUDIO.T):
    """With no length, as libsndfile writes it to a pipe for pw-record."""
    content = encoded(subtype, "AU", endian, samples)
    return content[:8] + b"\xff" * 4 + content[12:]


def recorded(samples, bits=16, sample_bytes=2, size=2**31, coding=1, channels=4):
    """Under the 44 bytes that arecord writes."""
    frame = channels * sample_bytes
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, coding, channels, RATE, RATE * frame, frame, bits)
    riff = struct.pack("<4sI4s", b"RIFF", size + 36, b"WAVE")
    return riff + fmt + struct.pack("<4sI", b"data", size) + samples


def raw(pcm, channels=4):
    return "--sample-rate", RATE, "--pcm", pcm, "--input-channels", channels


def piped(content, *words):
    words = ["predict", "-", "--circle", "4:65mm", *map(str, words)]
    return CliRunner().invoke(main, words, input=content)


class Trickle(io.BytesIO):
    """Gives so few bytes at a time that every header and frame is split."""

    def read(self, _):
        return super().read(7)


def from_pipe(content, *options, file=io.BytesIO):
    source = pipe.Pipe(file(content), *options)
    source.start()
    return np.hstack(list(source.blocks()))


def from_file(folder, content):
    (folder / "a.wav").write_bytes(content)
    audio = inspect_audio([folder / "a.wav"])
    with audio.open() as read:
        return np.hstack([read(0, 7), read(7, audio.samples)])


@pytest.fixture(scope="module")
def table():
    table = piped(wav()).stdout
    rows = np.genfromtxt(table.splitlines(), delimiter=",", names=True)
    assert abs(np.median(rows["azimuth"][rows["confidence"] > 0.5]) - 40) < 3
    return table


READABLE = {
    "arecord": (recorded(PCM), ()),
    "arecord S24_LE": (recorded(S24_LE, 24, 4), ()),
    "ffmpeg": (wav("PCM_24", "WAVEX", size=0xFFFFFFFF), ()),
    "GStreamer": (recorded(FLOATS + TAGS, 32, 4, GSTREAMER, coding=3), ()),
    "no length": (wav("FLOAT", size=0), ()),
    "metadata": (wav() + b"LIST" + struct.pack("<I", 9000) + b"x" * 9000, ()),
    "pw-record": (au(), ()),
    "pw-record and its rate": (au(), ("--sample-rate", RATE)),
    "pw-record and all options": (au(), raw("s16le")),
    "raw": (PCM + b"\0\0\0", raw("s16le")),
    "raw floats": (FLOATS, raw("f32le")),
    "raw S24_LE": (S24_LE, raw("S24_LE")),
    "raw ReSpeaker": (SIX_CHANNELS, (*raw("S16_LE", 6), "--channels", "2..5")),
}


@pytest.mark.parametrize("name", READABLE)
def test_every_form_of_pipe_gives_the_same(table, name):
    content, words = READABLE[name]
    result = piped(content, *words)
    assert result.stdout == table and result.stderr.startswith("recording")


UNREADABLE = {
    "empty": (b"", (), "empty"),
    "raw": (PCM, (), "add --sample-rate and --input-channels and --pcm,"),
    "no count": (SIX_CHANNELS, raw("s16le")[:4], "add --input-channels,"),
    "no count, some picked": (
        SIX_CHANNELS,
        (*raw("s16le")[:4], "--channels", "2..5"),
        "add --input-channels,",
    ),
    "no format": (FLOATS, ("--sample-rate", RATE, "--input-channels", 4), "add --pcm,"),
    "unknown format": (PCM, raw("s17"), "s24-32le"),
    "S24_LE as s24le": (S24_LE, raw("s24le"), "--pcm s24-32le"),
    "messages": (b"Setting pipeline to PAUSED ...\n" + PCM, raw("s16le"), "-q"),
    "short WAV": (wav()[:30], (), "cut short"),
    "short AU": (au()[:22], (), "cut short"),
    "compressed WAV": (wav("ULAW"), (), "plain integers"),
    "compressed AU": (au("ULAW"), (), "plain integers"),
    "AU of no channels": (au()[:20] + bytes(4) + PCM, (), "channels is 0"),
    "other rate": (wav(), ("--sample-rate", 48000), "16000 Hz"),
    "other format": (au(), ("--pcm", "s32le"), "4 channels of s16le"),
    "other count": (au(), ("--input-channels", 6), "4 channels of s16le"),
    "too few": (wav(), ("--channels", "2..5"), "channel 5"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_pipe_that_cannot_be_read_is_refused(name):
    content, words, cause = UNREADABLE[name]
    result = piped(content, *words)
    assert result.exit_code == 1 and cause in result.stderr and not result.stdout


@pytest.mark.parametrize("form", ["FLAC", "AIFF", "W64", "CAF", "NIST", "IRCAM", "RIFX"])
def test_no_header_is_taken_for_samples(form):
    content = encoded(endian="BIG") if form == "RIFX" else encoded(form=form)
    with pytest.raises(AsdlError, match="not a WAV"):
        from_pipe(content, RATE, "s16le", 4)


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_au_is_read_as_libsndfile_reads_it(subtype, endian):
    content = au(subtype, endian, WORDS / 2**23)
    expected = sf.read(io.BytesIO(content), dtype="float32")[0].T
    np.testing.assert_array_equal(from_pipe(content), expected)


def test_samples_follow_the_annotation_of_an_au():
    header = struct.pack(">4s5I", b".snd", 44, 2**32 - 1, 3, RATE, 4) + b"Processed by SoX\0\0\0\0"
    content = header + (AUDIO.T * 2**15).astype(">i2").tobytes()
    np.testing.assert_array_equal(from_pipe(content), AUDIO)


def test_a_truncated_au_file_is_refused(tmp_path):
    with pytest.raises(AsdlError, match="truncated"):
        from_file(tmp_path, encoded(form="AU")[:-800])


@pytest.mark.parametrize("top", ["sign", "zero", "junk"])
def test_alsas_24_bits_lie_in_the_low_three_of_four_bytes(tmp_path, top):
    words = {"sign": WORDS, "zero": WORDS & 0xFFFFFF, "junk": WORDS & 0xFFFFFF | 0x12000000}[top]
    samples, expected = words.tobytes(), WORDS.T / 2**23
    np.testing.assert_array_equal(from_pipe(samples, RATE, "s24-32le", 4), expected)
    for size in (len(samples), 2**31):
        np.testing.assert_array_equal(from_pipe(recorded(samples, 24, 4, size)), expected)
        np.testing.assert_array_equal(from_file(tmp_path, recorded(samples, 24, 4, size)), expected)
    assert "converted" in inspect_audio([tmp_path / "a.wav"]).stamp  # so a store notices


def test_other_samples_under_alsas_header_are_not_taken_for_its_own(tmp_path):
    late = np.vstack([np.zeros((9000, 4), "<i4"), WORDS])
    high = recorded((late << 8).tobytes(), 24, 4)
    np.testing.assert_array_equal(from_file(tmp_path, high), late.T / 2**23)
    with pytest.raises(AsdlError, match="s32le"):
        from_pipe(high)
    floats = (WORDS / 7).astype("<f4")  # as Cool Edit wrote them
    np.testing.assert_array_equal(from_file(tmp_path, recorded(floats.tobytes(), 24, 4)), floats.T)


@pytest.mark.parametrize("bits", [16, 24])
def test_packed_samples_with_silent_channels_are_not_taken_for_padded(bits):
    for live in np.ndindex(2, 2, 2, 2):
        words = (WORDS >> (24 - bits) << (24 - bits)) * np.array(live, "<i4")
        packed = words.view(np.uint8).reshape(-1, 4)[:, :3].tobytes()
        np.testing.assert_array_equal(from_pipe(packed, RATE, "s24le", 4), words.T / 2**23)


def test_gstreamers_length_is_a_placeholder_and_its_tags_are_no_audio(tmp_path):
    content = recorded(PCM + TAGS, size=GSTREAMER)
    np.testing.assert_array_equal(from_file(tmp_path, content), AUDIO)
    np.testing.assert_array_equal(from_pipe(content, file=Trickle), AUDIO)


PART = PCM[:8000]
PARTS = {
    "--max-file-time": recorded(PART, size=len(PART)),
    "a recorder that is started again": recorded(PART + b"\1\2"),
    "tagged": recorded(PART + TAGS, size=GSTREAMER),
    "little-endian AU": au(samples=AUDIO.T[:1000]),
}


@pytest.mark.parametrize("file", [io.BytesIO, Trickle])
@pytest.mark.parametrize("name", PARTS)
def test_a_header_that_comes_again_shifts_no_channel(name, file, caplog):
    audio = from_pipe(PARTS[name] * 3, file=file)
    np.testing.assert_array_equal(audio, np.tile(AUDIO[:, :1000], 3))
    assert not caplog.text


def test_a_pipe_may_not_change_its_form():
    with pytest.raises(AsdlError, match=r"from 4 channels .* to 2 channels"):
        from_pipe(recorded(PART) + recorded(PART, channels=2))


def test_audio_beyond_the_stated_length_is_not_dropped_in_silence(caplog):
    assert from_pipe(recorded(PCM, size=800)).shape == (4, 100)
    assert "not read" in caplog.text


def test_arecords_limit_is_named_when_it_ends_the_audio_and_binds_no_one_else(monkeypatch, caplog):
    monkeypatch.setattr(pipe, "_ARECORD_BYTES", 2**15)
    assert from_pipe(recorded(PCM)).shape == AUDIO.shape and not caplog.text
    from_pipe(recorded(SIX_CHANNELS[: 2**15 // 12 * 12], channels=6))
    assert "-t raw" in caplog.text


def test_a_file_that_is_piped_is_not_read_far_ahead():
    file = io.BytesIO(bytes(100_000_000))
    reader = pipe.Pipe(file, RATE, "s16le", 4)
    time.sleep(0.3)
    reader.stop()
    assert 0 < file.tell() < 10_000_000
