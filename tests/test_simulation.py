import shlex

import numpy as np
import pyroomacoustics as pra
import pytest
import soundfile as sf
import yaml
from conftest import ROOT
from corpora import MICS, extract, refused, run, tree
from scipy import signal

from asdl.features import AsdlError
from asdl.pipeline import open_store, simulate
from asdl.pipeline.corpus.labels.talker import targets
from asdl.pipeline.corpus.manifest import Rig, read_manifest
from asdl.pipeline.simulation import voices
from asdl.pipeline.simulation.room import Room
from asdl.pipeline.simulation.scenario import Scenario
from asdl.pipeline.simulation.studio import STUDIO


def test_a_still_source_sounds_as_pyroomacoustics_renders_it():
    room, source = Room.around(np.array(MICS[:2], float), 4, 0.3, 16000, 343), np.array([3, 1, 0.2])
    dry = signal.resample_poly(np.random.default_rng(0).standard_normal(2000), 2, 1)
    dry = np.diff(dry)  # pyroomacoustics high-passes its responses, and we do not
    responses = room.responses(source)
    expected = signal.fftconvolve(dry[None], responses, axes=1)
    ours = room.render(dry, np.tile(source, (200, 1)), room.late_responses(source))
    assert np.std(ours - expected) < 0.05 * np.std(expected)
    assert pra.experimental.measure_rt60(responses[0], 16000, 30) == pytest.approx(0.3, rel=0.15)


def test_the_example_manifest_describes_the_default_output():
    example, scenario = read_manifest(ROOT / "data_manifest.yaml"), Scenario(STUDIO)
    assert Rig.model_validate(dict(example) | {"recordings": []}) == STUDIO
    expected = [
        f"{s}{n + 1:02d}" for s in ("train", "val", "test") for n in range(getattr(scenario, s))
    ]
    assert [recording.id for recording in example.recordings] == expected
    y = np.array(STUDIO.array.mics)[:, 1]
    spans = [
        np.ptp(y[list(STUDIO.array.named_subsets.get(str(n), range(n)))]) for n in range(2, 17)
    ]
    assert spans == pytest.approx([0.177] * 4 + [0.29] * 5 + [0.45] * 6)


def test_labels_of_a_users_array_agree_with_its_audio(tmp_path, store):
    views = {"count": 2, "width": 1000, "offsets": [-5, 4]}
    rig = {"fps": 25, "field_of_view": 55, "array": {"mics": MICS}, "views": views}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    words = ["simulate", "--array", tmp_path / "rig.yaml", "--train", 1, "--val", 0, "--test", 0]
    for out in ("a", "b"):
        run(*words, "--seconds", 6, "--out", tmp_path / out)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
    assert "already holds" in refused(*words, "--out", tmp_path / "a")
    extract(tmp_path / "a/data_manifest.yaml", store)
    opened = open_store(store)
    position, active = targets(opened.labels("train01"), opened.catalog.views, 55)[:, 1].T
    x = opened.read("train01", feature="gcc-ref").reshape(4, -1, 16, 64).mean(axis=2)
    azimuth = np.radians(4 + 55 * (0.5 - position[active == 1]))
    errors = x[3, active == 1].argmax(axis=1) - 32 + 0.45 * np.sin(azimuth) / 343 * 48000
    assert np.mean(np.abs(errors) < 1) > 0.8
    assert x[0, active == 1].mean() > x[0, active == 0].mean() + 10


def test_test_talkers_are_unheard_in_training(tmp_path):
    for talker in "abcdef":
        (tmp_path / talker / "chapter").mkdir(parents=True)
        sf.write(tmp_path / talker / "chapter/1.flac", np.sin(np.arange(8000) / 10), 8000)
    cast = voices.voices_by_split(tmp_path, np.random.default_rng(0))
    assert len(cast["test"]) == 2 and not set(cast["test"]) & {*cast["train"], *cast["val"]}
    assert len(cast["test"][0].phrase(0.5, 16000, np.random.default_rng(0))) == 8000


def test_it_says_the_next_command_and_python_finds_the_same_corpus(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = ("--train", 1, "--val", 0, "--test", 0, "--seconds", 2, "--sample-rate", 8000)
    said = run("simulate", "--array", manifest, "--out", "my room", "--distance", 1, 2, *sizes)
    command, *words = shlex.split(said.output.split("Next: ")[1])
    assert command == "asdl-extract"
    run("extract", *words)
    assert open_store("feats.zarr").labelled("train") == ["train01"]
    same = {"train": 1, "val": 0, "test": 0, "seconds": 2, "sample_rate": 8000, "distance": [1, 2]}
    assert simulate("my room", array=str(manifest), **same).samefile(words[1])


@pytest.mark.parametrize(
    "bad", [{"train": 0}, {"rt60": 5}, {"distance": 3}, {"seed": -1}, {"task": "asr"}], ids=str
)
def test_bad_arguments_are_named(tmp_path, bad):
    [name] = bad
    with pytest.raises(AsdlError, match=f"^{name} is "):
        simulate(tmp_path / "out", **bad)
    assert not (tmp_path / "out").exists()
