"""Audio files as recorders, pipes and converters leave them."""

import io
import struct

import numpy as np
import pytest
import soundfile as sf
from corpora import RATE, edit, refused

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.io.audio import inspect_audio
from asdl.pipeline.tasks import labels_of

SAMPLES = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 4))
GUID_END = bytes.fromhex("00001000800000aa00389b71")
W64_END = bytes.fromhex("f3acd3118cd100c04f8edb8a")


def encoded(subtype="PCM_24", form="WAV", samples=SAMPLES):
    file = io.BytesIO()
    sf.write(file, samples, RATE, subtype, format=form)
    return file.getvalue()


def decoded(content):
    return sf.read(io.BytesIO(content), dtype="float32", always_2d=True)[0].T


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def restated(content, data=None, riff=None):
    """With other sizes. The outer one agrees with `data`, or else with the file, unless given."""
    content, at = bytearray(content), content.index(b"data") + 4
    if data is not None:
        struct.pack_into("<I", content, at, data)
    if riff is None:
        riff = len(content) - 8 if data is None else min(at - 4 + data, 2**32 - 1)
    struct.pack_into("<I", content, 4, riff)
    return bytes(content)


def read(folder, content, name="a.wav"):
    (folder / name).write_bytes(content)
    audio = inspect_audio([folder / name])
    with audio.open() as samples:
        return np.hstack([samples(0, 7), samples(7, audio.samples)])


@pytest.mark.parametrize(
    ("form", "subtype"),
    [
        *(("WAV", name) for name in ("PCM_U8", "PCM_16", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((name, "PCM_24") for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "FLAC")),
    ],
)
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_any_stretch_has_the_bits_that_libsndfile_gives(tmp_path, form, subtype, channels):
    """A store knows its recordings by a digest of them."""
    samples = np.random.default_rng(0).uniform(-1, 1, (9001, channels))
    samples[:3] = [[-1], [1], [0]]
    (tmp_path / "a").write_bytes(content := encoded(subtype, form, samples))
    whole = decoded(content)
    overlapping = [(0, 1), (0, 300), (250, 4500), (4500, 4507), (4400, 4600), (4500, 4510)]
    with inspect_audio([tmp_path / "a"]).open() as stretch:
        for start, stop in [*overlapping, (4505, 4510), (8998, 9001), (0, 9001), (5, 22)]:
            found = stretch(start, stop)
            assert found.flags.c_contiguous
            assert found.tobytes() == whole[:, start:stop].tobytes()
            found[:] = 0  # as callers may


@pytest.mark.parametrize("share", [0.01, 0.3, 0.6, 0.99])
def test_damage_within_a_flac_file_is_noticed(tmp_path, share):
    content = bytearray(encoded("PCM_24", "FLAC", np.tile(SAMPLES, (10, 1))))
    content[int(share * len(content))] ^= 1
    with pytest.raises(AsdlError, match=r"a\.flac is truncated or damaged"):
        read(tmp_path, content, "a.flac")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("stated", [0, 960, 0x7FFFF000 // 12 * 12, 2**31, 2**32 - 1])
def test_a_crashed_or_piped_wav_is_read_whole(tmp_path, subtype, stated):
    whole = encoded(subtype)
    np.testing.assert_array_equal(read(tmp_path, restated(whole, stated)), decoded(whole))


@pytest.mark.parametrize("tail", [b"\x01\x02", chunk(b"LIST", b"INFO" + bytes(100))])
def test_an_unfinished_wav_ends_at_its_last_whole_frame(tmp_path, tail):
    found = read(tmp_path, restated(encoded() + tail, 0, riff=0))
    np.testing.assert_array_equal(found, decoded(encoded()))


def test_an_unfinished_rf64_is_read_whole(tmp_path):
    content = bytearray(whole := encoded(form="RF64"))
    struct.pack_into("<QQQ", content, content.index(b"ds64") + 8, 0, 0, 0)
    np.testing.assert_array_equal(read(tmp_path, content), decoded(whole))


@pytest.mark.parametrize("gibibytes", [3, 5])
def test_a_sox_pipe_past_2_gib(tmp_path, gibibytes):
    whole, frames = encoded(), gibibytes * 2**30 // 12
    header = restated(whole, 0x7FFFF000 // 12 * 12)[:44]
    with (tmp_path / "a.wav").open("wb") as file:  # sparse, with sound where the header ends it
        file.write(header)
        for frame in (0x7FFFF000 // 12 - 1000, frames - 2000):
            file.seek(44 + 12 * frame)
            file.write(whole[44:])
    audio = inspect_audio([tmp_path / "a.wav"])
    assert audio.samples == frames
    with audio.open() as samples:
        np.testing.assert_array_equal(samples(frames - 2000, frames), decoded(whole))


TAILS = {
    "LIST": chunk(b"LIST", b"INFO" + chunk(b"ISFT", b"a recorder\0\0")),
    "bext and iXML": chunk(b"bext", bytes(602)) + chunk(b"iXML", b"<BWFXML/>" * 301),
    "id3": chunk(b"id3 ", b"ID3\x03" + bytes(2000)),
    "a maker's own": chunk(b"ResU", b"x" * 2392),
    "bare ID3": b"ID3\x04\x00" + b"x" * 2395,
    "ID3v1": b"TAG" + b"x" * 125,
    "zeros": bytes(2400),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("counted", [True, False])
def test_metadata_after_the_samples_is_not_audio(tmp_path, tail, counted):
    whole = encoded(samples=SAMPLES[:1999, 0])  # of odd size, so a pad byte follows
    content = restated(whole + TAILS[tail]) if counted else whole + TAILS[tail]
    np.testing.assert_array_equal(read(tmp_path, content), decoded(whole))


UNCLEAR = {
    "joined": encoded(form="W64") + encoded(form="W64"),
    "only the data's size is short": restated(encoded(), 1200, riff=len(encoded()) - 8),
    "AIFF": encoded(form="AIFF") + encoded()[44:],
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_bytes_that_may_be_audio_are_refused(tmp_path, case):
    with pytest.raises(AsdlError, match=r"a\.wav has \d+ bytes.*Export it again"):
        read(tmp_path, UNCLEAR[case])


def w64_chunk(name, content):
    return name + W64_END + struct.pack("<Q", 24 + len(content)) + content


def w64(chunks):
    return (
        encoded(form="W64")[:16] + struct.pack("<Q", 40 + len(chunks)) + b"wave" + W64_END + chunks
    )


@pytest.mark.parametrize("tail", [b"", w64_chunk(b"levl", b"x" * 160)])
def test_float_w64_as_ffmpeg_writes_it(tmp_path, tail):
    form = struct.pack("<HHIIHHHHII", 0xFFFE, 4, RATE, 16 * RATE, 16, 32, 22, 32, 0x107, 3)
    values = SAMPLES.astype("<f4")
    chunks = w64_chunk(b"fmt ", form + GUID_END) + w64_chunk(b"data", values.tobytes()) + tail
    np.testing.assert_array_equal(read(tmp_path, w64(chunks), "a.w64"), values.T)


def b_format(samples):
    return encoded("FLOAT", "WAVEX", samples).replace(
        GUID_END, bytes.fromhex("2107d3118644c8c1ca000000")
    )


def test_fuma_is_converted_for_an_ambisonic_array_only(manifest, store):
    w, x, y, z = SAMPLES.T
    fuma = np.stack([w / 2**0.5, x, y, z], axis=1)
    for name, content in (("a.amb", encoded("FLOAT", samples=fuma)), ("r0.wav", b_format(fuma))):
        np.testing.assert_allclose(read(manifest.parent, content, name), [w, y, z, x], atol=1e-6)
    assert "r0.wav is ambisonic" in refused("extract", "--manifest", manifest, "--store", store)
    edit(
        manifest,
        lambda m: m.update(array={"format": "foa"}, field_of_view=360, fps=10, task="seld"),
    )
    assert open_corpus(manifest).audio["r0"].channels == 4
    with pytest.raises(AsdlError, match="FuMa B-format with 3 channels"):
        read(manifest.parent, b_format(fuma[:, :3]))


def test_only_files_that_were_misread_get_a_new_stamp(tmp_path):
    for content, is_same in ((encoded(), True), (restated(encoded(), 1200), False)):
        (path := tmp_path / "a.wav").write_bytes(content)
        s = path.stat()
        released = f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}"
        assert (inspect_audio([path]).stamp == released) is is_same


def test_windows_paths_in_a_manifest(manifest):
    (manifest.parent / "my takes").mkdir()
    for name in ("r0.wav", "r0.csv"):
        (manifest.parent / name).rename(manifest.parent / "my takes" / name)
    (manifest.parent / "r1.wav").rename(manifest.parent / "odd\\name.wav")
    paths = {"audio": "my takes\\r0.wav", "labels": ".\\my takes\\r0.csv"}
    edit(manifest, lambda m: m["recordings"][0].update(paths))
    edit(manifest, lambda m: m["recordings"][1].update(audio="odd\\name.wav"))
    corpus = open_corpus(manifest)
    assert corpus.audio["r0"].paths == (manifest.parent / "my takes/r0.wav",)
    assert len(labels_of(corpus, corpus.manifest.recordings[0])) == 75
