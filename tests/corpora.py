"""Small corpora of plane waves, and shorthands for the commands."""

import hashlib
import sys
import time
from collections import namedtuple
from pathlib import Path

import numpy as np
import soundfile as sf
import twins
import yaml
from click.testing import CliRunner

from asdl.cli.main import main
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import Recording

ASDL = str(Path(sys.executable).with_name("asdl"))
Reference = namedtuple("Reference", "words store files")
RATE = 16000
NINE = ["logmel", "magphase", "gcc-ref", "gcc", "salsa-ipd", "salsa-lite", "bf3", "bf7", "bf15"]
MICS = [[0, -0.225, 0], [0, -0.05, 0.1], [0, 0.1, 0], [0, 0.225, 0]]


def make_corpus(folder, splits=("train", "train", "val", "test"), seconds=2.5, ahead=0, **keys):
    """Bursts of noise from random directions, with their labels. Returns the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, recordings = np.random.default_rng(0), []
    mics = keys.get("array", {}).get("mics", MICS)
    for n, split in enumerate(splits):
        audio = 1e-3 * rng.standard_normal((len(mics), int(RATE * seconds)))
        rows = ["frame,active,azimuth"]
        for half in range(int(2 * seconds)):
            azimuth = ahead + rng.uniform(-24, 24)
            if half % 3:
                wave = twins.plane_wave(mics, azimuth, RATE, 0.5, seed=rng.integers(10**6))
                audio[:, half * 8000 : (half + 1) * 8000] += wave
            cells = f"1,{azimuth:.2f}" if half % 3 else "0,"
            rows += [f"{15 * half + k},{cells}" for k in range(15)]
        sf.write(folder / f"r{n}.wav", audio.T, RATE, "PCM_24")
        (folder / f"r{n}.csv").write_text("\n".join(rows) + "\n")
        recordings.append(
            {"id": f"r{n}", "audio": f"r{n}.wav", "labels": f"r{n}.csv", "split": split}
        )
    manifest = {"fps": 30, "field_of_view": 55, "array": {"mics": MICS}, "recordings": recordings}
    (folder / "data_manifest.yaml").write_text(yaml.safe_dump(manifest | keys))
    return folder / "data_manifest.yaml"


def edit(manifest, change):
    tree = yaml.safe_load(manifest.read_text())
    change(tree)
    manifest.write_text(yaml.safe_dump(tree))


def invoke(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def run(*words):
    result = invoke(*words)
    assert result.exit_code == 0, result.output
    return result


def refused(*words):
    """The one message of a command that must fail."""
    result = invoke(*words)
    assert result.exit_code != 0, result.output
    assert result.output.count("Error:") == 1 and "Traceback" not in result.output
    return result.output.split("Error:")[1]


def extract(manifest, store, *words, features="gcc-ref"):
    return run("extract", "--manifest", manifest, "--store", store, "--features", features, *words)


def matches(folder, pattern):
    """As `glob`, sorted; but a loop over them cannot pass by finding none."""
    paths = sorted(folder.glob(pattern))
    assert paths, f"{folder} has no {pattern}"
    return paths


def tree(folder):
    """A digest of every file, by relative path."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def wait_for(condition, seconds=45):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def is_writing_a_shard(store):
    return any(store.glob("recordings/*/*/planes/c.*.partial"))


def read_labels(path, rig, frames):
    """A label file's labels, as a manifest beside it would give them to one recording."""
    recording = Recording(id="r", audio=["r.wav"], labels=path.name, split="train")
    return recording_labels(path.with_name("data_manifest.yaml"), rig, recording, frames).values
