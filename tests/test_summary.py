"""What `predict` says and writes: the summary, several outputs, JSON and the live heartbeat."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from click.testing import CliRunner
from corpora import refused, run, tree
from scenes import RATE, RING, scene

from asdl.cli.main import main
from asdl.features.mic_array import MicArray
from asdl.models import Found, Locator, predict
from asdl.models.inference import prediction
from asdl.models.inference.predictor import Predictor
from asdl.models.locating import writing
from asdl.models.locating.summary import Summary, summary_text
from asdl.models.locating.turns import turns
from asdl.models.tasks.speaker.files import score_file
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.io import claims

TURNS = [(0.3, 1.5, 30), (1.9, 3.1, -100), (5.5, 6.7, 30)]
AUDIO = scene(TURNS, seconds=7, elevation=35)
ARRAY = ("--circle", "4:65mm")
OUTS = ("a.csv", "a.rttm", "a.txt", "a.json")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.write("take.wav", AUDIO.T, RATE, "FLOAT")


def predicted(source, *words):
    content = Path("take.wav").read_bytes() if source == "-" else None
    words = ["predict", source, *ARRAY, *map(str, words)]
    return CliRunner().invoke(main, words, input=content, catch_exceptions=False)


def outs(*paths):
    return [word for path in paths for word in ("--out", path)]


def rows(frames, talker=1, azimuth=0.0, elevation=np.nan, unknown=()):
    frame = np.array(frames, np.int64)
    azimuth, elevation, talker = (np.resize(x, len(frame)) for x in (azimuth, elevation, talker))
    spans = np.reshape(unknown, (-1, 2))
    return Found(
        frame / 25, azimuth, np.ones(len(frame)), frame, talker, spans, elevation=elevation
    )


def summed(found, seconds=100, name="take"):
    summary = Summary(name, 25)
    summary.push(found, seconds)
    summary.end()
    return summary


def cells(*summaries):
    return [line.split() for line in summary_text(summaries).splitlines()]


def live_writer(*paths):
    setup = Predictor.named(None, None).for_audio(MicArray.at(RING), RATE, Path("-"))
    return writing.opened(list(map(Path, paths)), setup, numbered=True, overwrite=False, live=True)


@pytest.mark.parametrize("source", ["take.wav", "-"])
@pytest.mark.parametrize("words", [(), ("--talkers", 2)])
def test_the_summary_and_the_json_say_who_spoke_from_where(source, words):
    result = predicted(source, *words, *outs("-", "a.json"))
    assert "°" not in result.stdout and ("talker" in result.stdout) == bool(words)
    heading, *lines = result.stderr.replace("°", "").splitlines()[:3]
    assert heading.split()[1:] == ["talker", "azimuth", "elevation", "talk", "time", "turns"]
    table = np.array([line.replace(" s ", " ").split()[-5:] for line in lines], float)
    expected = [[1, 30, 35, 2.4, 2], [2, -100, 35, 1.2, 1]]
    assert (np.abs(table - expected) <= [0, 3, 10, 0.7, 0]).all()
    written = json.loads(Path("a.json").read_text())
    assert [turn["talker"] for turn in written] == [1, 2, 1]
    found = [[turn[key] for key in ("start", "end", "azimuth", "elevation")] for turn in written]
    assert (np.abs(np.array(found) - [(*turn, 35) for turn in TURNS]) < [0.5, 0.3, 3, 10]).all()


@pytest.mark.parametrize("source", ["take.wav", "-"])
def test_silence_has_no_talker(source):
    sf.write("take.wav", scene([], seconds=2).T, RATE, "FLOAT")
    assert ": no talker." in predicted(source, *outs(*OUTS)).stderr
    assert json.loads(Path("a.json").read_text()) == []
    assert Path("a.txt").read_text().endswith("silence\n")


def test_a_direction_is_a_mean_round_the_circle_and_a_walker_is_marked():
    heading, row = cells(summed(rows(range(50), azimuth=[176, -178])))
    assert "elevation" not in heading and row == ["take", "1", "179°", "2.0", "s", "1"]
    walker = rows(range(100), azimuth=np.linspace(0, 90, 100), elevation=[10, np.nan])
    assert cells(summed(walker))[1][2:] == ["45°", "10°", "4.0", "s", "1", "moves"]


def test_unknown_time_is_not_taken_for_silence():
    faulty = rows([], unknown=[1, 4])
    assert cells(summed(faulty))[1:] == [["take", "no", "talker"], ["unknown", "3.0", "s"]]
    assert cells(summed(rows([], unknown=[0, 4]), 4))[1:] == [["take", "unknown", "4.0", "s"]]


def test_many_recordings_and_crowds_stay_short():
    many = [summed(rows(range(25 * (n % 2))), name=f"take{n}") for n in range(100)]
    lines = summary_text(many).splitlines()
    assert len(lines) == 14
    assert lines[-1] == "And 88 more recordings: 44.0 s of talk, 44 with no talker."
    talker = np.repeat(np.arange(1, 31), np.arange(10, 40))
    table = cells(summed(rows(range(len(talker)), talker)))
    assert len(table) == 14 and table[1][1] == "19" and table[-1][:2] == ["18", "more"]


@pytest.mark.parametrize("source", ["take.wav", "-"])
def test_each_of_several_outputs_is_what_it_would_be_alone(source):
    predicted(source, *outs(*(f"together/{name}" for name in OUTS)))
    for name in OUTS:
        predicted(source, "--out", f"alone/{name}")
    assert tree("together") == tree("alone") and len(tree("alone")) == 4
    assert len(Path("together/a.csv").read_text().splitlines()) == 1 + 7 * 25


@pytest.mark.parametrize("source", ["take.wav", "-"])
def test_turns_without_talkers_are_those_of_one_talker_at_a_time(source, monkeypatch):
    monkeypatch.setattr(writing, "_TRACKED_AT_ONCE", 7)
    faulty = np.hstack([AUDIO, AUDIO[:, : 4 * RATE] * [[1], [0], [0], [0]]])
    sf.write("take.wav", faulty.T, RATE, "FLOAT")
    assert "unknown  " in predicted(source, *outs("a.json", "a.txt")).stderr
    predicted(source, "--talkers", 1, *outs("b.json", "b.txt"))
    for suffix in (".json", ".txt"):
        assert Path("a" + suffix).read_bytes() == Path("b" + suffix).read_bytes()
    last = json.loads(Path("a.json").read_text())[-1]
    assert last["end"] == 11 and last["talker"] is last["azimuth"] is last["elevation"] is None


def test_python_takes_one_path_or_several_and_hears_the_audio_once(monkeypatch):
    calls, locate = [], prediction.locate
    monkeypatch.setattr(prediction, "locate", lambda *a, **k: calls.append(1) or locate(*a, **k))
    Path('ré "2".wav').write_bytes(Path("take.wav").read_bytes())
    written = predict("take.wav", 'ré "2".wav', circle="4:65mm", out=["a.json", Path("a.csv")])
    assert written == [Path("a.json"), Path("a.csv")] and len(calls) == 2
    found = json.loads(written[0].read_text())
    assert [turn["recording"] for turn in found] == ["take"] * 3 + ['ré "2"'] * 3
    direct = turns(Locator(RING, RATE, talkers=1)(AUDIO), 25)
    assert [turn["start"] for turn in found[:3]] == pytest.approx([t.start_s for t in direct])
    assert predict("take.wav", circle="4:65mm", out="b.csv") == Path("b.csv")


@pytest.mark.parametrize("source", ["take.wav", "-"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (outs("a.csv", "link/a.csv"), "same file"),
        (outs("./", "predictions.csv"), "same file"),
        (outs("-", "-"), "same file"),
        ([*outs("old.csv", "twin.csv"), "--overwrite"], "same file"),
        (outs("a.csv", "old.csv"), "exists"),
        ([*outs("old.csv", "a.yaml"), "--overwrite"], ".json for turns"),
    ],
)
def test_every_output_is_checked_before_any_is_written(source, words, cause):
    Path("old.csv").write_text("mine")
    os.link("old.csv", "twin.csv")
    Path("link").symlink_to(".")
    result = predicted(source, *words)
    assert result.exit_code == 1 and cause in result.stderr and not result.stdout
    assert len(list(Path().iterdir())) == 4 and Path("old.csv").read_text() == "mine"


@pytest.mark.parametrize("source", ["take.wav", "-"])
def test_a_claimed_output_costs_no_other_its_content(source):
    Path("old.csv").write_text("mine")
    with claims.claimed(Path("a.json"), overwrite=True):
        result = predicted(source, *outs("old.csv", "a.json"), "--overwrite")
    assert "Another command" in result.stderr and Path("old.csv").read_text() == "mine"


def test_live_json_is_valid_as_it_grows_and_keeps_the_last_turn_if_a_reader_leaves():
    def starts():
        return [turn["start"] for turn in json.loads(Path("a.json").read_text())]

    def pieces():
        assert starts() == []
        yield rows(range(25)), 2
        assert starts() == [0]
        yield rows(range(50, 75)), 3
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError), live_writer("a.json") as writer:
        writer.add("stdin", pieces())
    assert starts() == [0, 2]


def test_a_heartbeat_comes_each_second_that_has_no_other_row():
    with live_writer("a.csv") as writer:
        pieces = [(rows([]), 0.04), (rows([25]), 2), (rows([101], unknown=[3, 3.04]), 4.4)]
        writer.add("stdin", pieces)
    table = csv.DictReader(io.StringIO(Path("a.csv").read_text()))
    assert [(r["frame"], r["confidence"], r["azimuth"], r["talker"]) for r in table] == [
        ("0", "0.0000000", "", ""),
        ("25", "1.0000000", "0.000", "1"),
        ("50", "0.0000000", "", ""),
        ("75", "", "", ""),
        ("100", "0.0000000", "", ""),
        ("101", "1.0000000", "0.000", "1"),
    ]


def test_heartbeats_are_scored_and_read_as_silence():
    lines = predicted("-", "--talkers", 2).stdout.splitlines(keepends=True)
    speech = [line for line in lines if ",0.0000000,,," not in line]
    assert len(lines) - len(speech) >= 3
    Path("truth.csv").write_text("start,end,azimuth\n0.3,1.5,30\n1.9,3.1,-100\n4,6.7,30\n")
    scores, labels = [], []
    for content in (lines, speech):
        Path("p.csv").write_text("".join(content))
        for name in ("p.csv", "truth.csv"):
            Path(f"{name}.yaml").write_text(
                f"fps: 25\nfield_of_view: 360\narray: {{mics: {np.array(RING).tolist()}}}\n"
                f"recordings: [{{id: stdin, split: test, audio: take.wav, labels: {name}}}]\n"
            )
        scores.append(dict(score_file(Path("p.csv"), Path("truth.csv.yaml"))))
        rig = read_manifest(Path("p.csv.yaml"))
        labels.append(recording_labels(Path("p.csv.yaml"), rig, rig.recordings[0], 175).values)
    np.testing.assert_equal(*scores)
    np.testing.assert_array_equal(*labels)


def test_a_file_of_talkers_has_no_heartbeats():
    assert (
        ",0.0000000," not in run("predict", "take.wav", *ARRAY, "--talkers", 2, *outs("-")).stdout
    )
    assert "same file" in refused("predict", "take.wav", *ARRAY, *outs("a.json", "a.json"))
