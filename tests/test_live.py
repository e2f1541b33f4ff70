"""Streams from Python, and pipes into `asdl predict -`."""

import io
import signal
import struct
import subprocess

import numpy as np
import pytest
import soundfile as sf
from click.testing import CliRunner
from corpora import ASDL
from scenes import RATE, RING, during, error_deg, scene

from asdl.cli.main import main
from asdl.features import AsdlError
from asdl.models import Locator
from asdl.models.locating.tracks import joined

AUDIO = np.round(scene([(0.5, 2, 40), (2.5, 3.5, -120)]) * 2**15) / 2**15
WORDS = ["predict", "-", "--circle", "4:65mm"]


def streamed(locator, audio, sizes):
    stream = locator.stream()
    blocks = np.split(audio, np.cumsum(np.resize(sizes, audio.shape[1]))[:2000], axis=1)
    return joined([*map(stream.push, blocks), stream.close()])


def wav(subtype="PCM_16", form="WAV", size=None):
    sf.write(file := io.BytesIO(), AUDIO.T, RATE, subtype, format=form)
    content = file.getvalue()
    at = content.index(b"data") + 4
    return content if size is None else content[:at] + struct.pack("<I", size) + content[at + 4 :]


def piped(content, *words):
    return CliRunner().invoke(main, [*WORDS, *map(str, words)], input=content)


@pytest.fixture(scope="module")
def table():
    return piped(wav()).stdout


@pytest.mark.parametrize("talkers", [None, 2])
def test_the_size_of_blocks_changes_nothing(talkers):
    locator = Locator(RING, RATE, talkers=talkers)
    whole = streamed(locator, AUDIO, [10**6])
    for sizes in ([320], [1, 0, 77, 5000]):
        np.testing.assert_equal(vars(streamed(locator, AUDIO, sizes)), vars(whole))
    assert error_deg(whole, 40, 0.8, 2).mean() < 3 and error_deg(whole, -120, 2.8, 3.5).mean() < 3


@pytest.mark.parametrize(("rate", "fps"), [(16000, 25), (44100, 30), (8000, 29.97)])
def test_a_frame_comes_within_a_quarter_second_and_agrees_with_the_file(rate, fps):
    locator, audio = Locator(RING, rate, fps=fps), scene([(1, 3, 70)], rate=rate)
    stream, pieces, block = locator.stream(), [], rate // 50
    for stop in range(block, audio.shape[1] + 1, block):
        pieces.append(stream.push(audio[:, stop - block : stop]))
        assert stop / rate - stream.seconds <= 0.25
    live, whole = joined([*pieces, stream.close()]), locator(audio)
    np.testing.assert_array_equal(live.time, whole.time)
    assert np.mean((live.confidence >= 0.5) != (whole.confidence >= 0.5)) < 0.06
    assert np.abs(live.azimuth - whole.azimuth)[during(live, 1, 3)].max() < 3


def test_a_stream_may_be_empty_but_not_used_once_closed():
    stream = Locator(RING, RATE).stream()
    assert len(stream.close()) == 0
    with pytest.raises(AsdlError, match="closed"):
        stream.push(AUDIO)
    with pytest.raises(AsdlError, match="whole recordings"):
        Locator(RING, RATE, model="srp").stream()


def test_a_pipe_gives_what_a_stream_does(table):
    rows = np.genfromtxt(table.splitlines(), delimiter=",", names=True)
    found = streamed(Locator(RING, RATE), AUDIO, [320])
    np.testing.assert_allclose(rows["azimuth"], found.azimuth, atol=1e-3)
    assert rows["frame"].tolist() == list(range(100))


@pytest.mark.parametrize("ending", ["interrupt", "closed output"])
def test_frames_are_flushed_as_they_come_and_the_end_is_clean(table, ending):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([ASDL, *WORDS], **pipes) as process:
        process.stdin.write(wav(size=0x80000000))
        process.stdin.flush()
        early = [process.stdout.readline() for _ in range(90)]  # while the input is still open
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
            assert b"".join([*early, process.stdout.read()]).decode() == table
        else:
            process.stdout.close()
            process.stdin.close()
        assert process.wait(30) == 0
        said = process.stderr.read()
        assert said.startswith(b"recording") if ending == "interrupt" else not said
