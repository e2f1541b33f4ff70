"""The example that converts TalkNet's and LR-ASD's demo output, on pickles in their layout."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from corpora import MICS
from PIL import Image

from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.ava import read_detections
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import Manifest

SCRIPT = Path(__file__).parents[1] / "examples/talknet_to_ava.py"


def track(first, count, x, y=300.0, half=40.0):
    boxes = np.tile([x - half, y - half, x + half, y + half], (count, 1))
    smoothed = {"x": np.full(count, x), "y": np.full(count, y), "s": np.full(count, half)}
    return {"track": {"frame": np.arange(count) + first, "bbox": boxes}, "proc_track": smoothed}


@pytest.fixture
def convert(tmp_path):
    """The demo's folder is of a portrait video, 360 pixels wide."""

    def converted(tracks, scores, *words):
        for name in ("pywork", "pyframes"):
            (tmp_path / "take" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (360, 640)).save(tmp_path / "take/pyframes/000001.jpg")
        (tmp_path / "take/pywork/tracks.pckl").write_bytes(pickle.dumps(tracks))
        (tmp_path / "take/pywork/scores.pckl").write_bytes(pickle.dumps(scores))
        command = [sys.executable, SCRIPT, "take", "l.csv", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    return converted


def test_asdl_reads_who_speaks_where_and_when(convert, tmp_path):
    first, second = np.repeat([2.0, -2.0], 25), np.repeat([-2.0, 2.0], [15, 21])
    first[10] = -3  # smoothed away
    assert not convert([track(0, 50, 90.0), track(10, 40, 342.0, half=150)], [first, second])
    entry = {"id": "take", "audio": "a.wav", "labels": "l.csv", "split": "train"}
    rig = {"fps": 50, "field_of_view": 60, "array": {"mics": MICS}, "views": {"width": 1000}}
    manifest = Manifest.model_validate(rig | {"recordings": [entry]})
    labels = recording_labels(tmp_path / "m.yaml", manifest, manifest.recordings[0], 100).values
    # The second face's scores end early, which leaves its last frames unlabelled.
    expected = np.repeat([250, 950, np.nan], [50, 44, 6])
    np.testing.assert_allclose(labels[:, 0, talker.X], expected, atol=0.1)


def test_low_scores_are_still_logits_and_times_may_be_shifted(convert, tmp_path):
    assert not convert([track(5, 20, 90.0)], [np.full(20, 0.2)], "--start", "3", "--name", "a,b")
    found = read_detections(tmp_path / "l.csv")
    assert found.speaks.all() and found.videos == ["a,b"]
    np.testing.assert_allclose(found.time_s, 3.2 + np.arange(20) / 25)


def test_what_cannot_be_converted_is_refused_and_nothing_is_replaced(convert, tmp_path):
    assert "no face" in convert([], [])
    assert "Rerun the demo" in convert([track(0, 20, 90.0)], [])
    (tmp_path / "l.csv").write_text("mine")
    assert "a new CSV" in convert([track(0, 20, 90.0)], [np.ones(20)])
    assert (tmp_path / "l.csv").read_text() == "mine"
