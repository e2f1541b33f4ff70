"""Bodies come in by options, arguments and manifests, and stay with stores and runs."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import soundfile as sf
import yaml
from click.testing import CliRunner
from conftest import ROOT
from corpora import edit, extract, invoke, make_corpus, refused, run, tree
from scenes import RATE, RING, error_deg, scene, voice
from sofas import CLOUD, write_sofa
from test_audio_files import b_format

from asdl.cli.main import main
from asdl.features import AsdlError
from asdl.features.geometry import direction
from asdl.features.mic_array import MicArray
from asdl.models import Locator
from asdl.models.runs.checkpoint import Checkpoint
from asdl.models.stored import CachedSpectra
from asdl.pipeline import open_store, stage, verify
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.manifest import read_manifest

TETRAHEDRON = 0.042 * direction([45, -45, 135, -135], [35, -35, -35, 35])


def ambisonics(azimuth, elevation=0):
    """A talker from 1 to 3 s, as AmbiX and as FuMa, each from its definition."""
    noise = 0.01 * np.random.default_rng(0).standard_normal((4, 4 * RATE))
    gains = np.array([1, *direction(azimuth, elevation)])[:, None]
    w, x, y, z = 0.05 * (noise + gains * np.pad(voice(2), RATE))
    return np.float32([w, y, z, x]), np.float32([w / 2**0.5, x, y, z])


def predicted(*words, piped=None):
    words = ["predict", *map(str, words), "--out", "-"]
    result = CliRunner().invoke(main, words, input=piped, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


def median(rows, column="azimuth"):
    return np.median([float(row[column]) for row in rows if 1.2 < float(row["time"]) < 2.8])


def test_fuma_is_converted_once_on_every_way_in(tmp_path):
    ambix, fuma = ambisonics(125, 20)
    for name, audio in (("ambix.wav", ambix), ("fuma.wav", fuma), ("fuma.amb", fuma)):
        sf.write(tmp_path / name, audio.T, RATE, "FLOAT", format="WAV")
    sf.write(tmp_path / "five.wav", np.vstack([ambix[:1], fuma]).T, RATE, "FLOAT")
    (tmp_path / "marked.wav").write_bytes(b_format(fuma.T))
    for name, *words in (
        ("ambix.wav", "ambix"),
        ("fuma.wav", "FuMa"),
        ("five.wav", "fuma", "--channels", "2..5"),
        ("marked.wav", "fuma"),
        ("marked.wav", "ambix"),
    ):
        path = tmp_path / name
        assert median(predicted(path, "--array", *words)) == pytest.approx(125, abs=5), name
        rows = predicted("-", "--array", *words, piped=path.read_bytes())
        assert median(rows) == pytest.approx(125, abs=5), name
    assert median(predicted(tmp_path / "fuma.amb", "--array", "fuma")) == pytest.approx(125, abs=5)
    assert "--array fuma" in refused("predict", tmp_path / "fuma.amb", "--circle", "4:5cm")
    words = ["predict", "-", "--circle", "4:5cm"]
    assert "--array fuma" in CliRunner().invoke(main, words, input=b_format(fuma.T)).output

    first, second = (Locator(array=name, sample_rate=RATE) for name in ("ambix", "fuma"))
    for find in (Locator.__call__, lambda locator, audio: locator.stream().push(audio)):
        expected, found = find(first, ambix), find(second, fuma)
        np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)
        assert np.median(error_deg(found, 125)) < 5


def test_a_sofa_file_serves_predict_show_and_locator(tmp_path):
    sofa, audio = write_sofa(tmp_path / "rig.SOFA"), scene([(1, 3, -70)], CLOUD)
    sf.write(tmp_path / "a.wav", audio.T, RATE)
    assert median(predicted(tmp_path / "a.wav", "--array", sofa)) == pytest.approx(-70, abs=5)
    assert np.median(error_deg(Locator(array=sofa, sample_rate=RATE)(audio), -70)) < 5
    run("show", tmp_path / "a.wav", "--array", sofa, "--out", tmp_path / "map.png")
    assert (tmp_path / "map.png").stat().st_size > 5000


def test_a_heads_left_channel_is_first_and_sound_goes_round_it(tmp_path):
    dry, hz = np.pad(voice(2), RATE), np.fft.rfftfreq(4 * RATE, 1 / RATE)
    ears = MicArray.at([[0, 0.0875, 0], [0, -0.0875, 0]], body="sphere").model()
    wet = np.fft.irfft(np.fft.rfft(dry) * ears.responses(direction([60]), hz)[:, :, 0].T)
    sf.write(tmp_path / "a.wav", (audio := 0.05 * wet + scene([], CLOUD[:2])).T, RATE)
    assert median(predicted(tmp_path / "a.wav", "--array", "head")) == pytest.approx(60, abs=5)
    head, mics = Locator(array="head", sample_rate=RATE)(audio), MicArray.head().positions
    np.testing.assert_array_equal(Locator(mics, RATE, body="sphere")(audio).azimuth, head.azimuth)
    assert np.median(error_deg(Locator(mics, RATE)(audio), 60)) > 12
    tuned = Locator.from_run(ROOT / "tests/format2/steered", array="head", sample_rate=RATE)
    assert np.median(error_deg(tuned(audio), 60)) < 10


def test_a_flat_array_overhead_reports_the_lower_side(tmp_path):
    sf.write(tmp_path / "a.wav", (audio := scene([(1, 3, 50)], elevation=-40)).T, RATE)
    for words, elevation in (([], 40), (["--overhead"], -40)):
        rows = predicted(tmp_path / "a.wav", "--circle", "4:65mm", *words)
        assert [median(rows), median(rows, "elevation")] == pytest.approx([50, elevation], abs=8)
    assert Locator(RING, RATE, overhead=True)(audio).elevation[50] == pytest.approx(-40, abs=8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--array", "ambx"], "Give ambix, fuma, head, stereo:14cm, respeaker-usb"),
        (["--array", "head", "--line", "2:10cm"], "with one of"),
        (["--array", "ReSpeaker"], "Give respeaker-usb, respeaker-xvf3800"),
        (["--array", "stereo"], "with its unit: stereo:14cm"),
        (["--array", "stereo:14"], "with its unit: stereo:14cm"),
        (["--array", "stereo:0cm"], "with its unit: stereo:14cm"),
        (["--line", "2:140mm"], "--array stereo:14cm"),
        (["--line", "2:14cm"], "--channels 2,1"),
        (["--body", "sphere"], "with one of"),
        (["--array", "head", "--body", "sphere"], "has a body of its own"),
        (["--line", "4:30cm", "--body", "sphere"], "from its centre"),
        (["--array", "head"], "has 4 channels"),
        (["--array", "gone.sofa"], "no SOFA file gone.sofa"),
    ],
)
def test_options_that_describe_no_array_are_refused(manifest, words, message):
    assert message in refused("predict", manifest.with_name("r0.wav"), *words)
    assert message in refused(
        "import", "folder", manifest.parent, "--out", manifest.parent / "x", *words
    )
    assert "has its own array" in refused("predict", "--manifest", manifest, *words)


def test_a_locator_needs_one_array_and_a_rate():
    for given in ({}, {"mics": CLOUD, "array": "ambix"}):
        with pytest.raises(AsdlError, match="either mics"):
            Locator(sample_rate=RATE, **given)
    with pytest.raises(AsdlError, match="sample_rate"):
        Locator(array="ambix")
    with pytest.raises(AsdlError, match="body is 'cube'"):
        Locator(CLOUD, RATE, body="cube")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ({"name": "head", "body": "sphere"}, "give mics"),
        ({"name": "kemar"}, "no array 'kemar'"),
        ({"name": "a.sofa"}, "corpus/a.sofa"),
        ({"name": "head", "channels": [1, 2, 3]}, "the array has 2"),
        ({"channels": 4, "aperture": 0.4, "overhead": True}, "overhead needs"),
    ],
)
def test_a_manifest_with_no_such_array_is_refused(manifest, array, message):
    edit(manifest, lambda m: m.update(array=array))
    with pytest.raises(AsdlError, match=message):
        read_manifest(manifest)


@pytest.mark.parametrize(
    ("words", "section", "field_of_view"),
    [
        (["--array", "fuma"], {"name": "fuma"}, 360),
        (["--array", "head", "--channels", "4,1"], {"name": "head", "channels": [4, 1]}, 180),
        (["--array", "rig.sofa"], {"name": "../rig.sofa"}, 360),
        (["--circle", "4:8cm", "--body", "sphere"], {"body": "sphere"}, 360),
        (["--circle", "4:8cm", "--overhead"], {"overhead": True}, 360),
    ],
)
def test_an_imported_body_survives_simulation(manifest, monkeypatch, words, section, field_of_view):
    monkeypatch.chdir(manifest.parent.parent)
    write_sofa("rig.sofa")
    run("import", "folder", "corpus", "--out", "new", "--fps", 30, *words)
    imported = manifest.parent.parent / "new/data_manifest.yaml"
    written = yaml.safe_load(imported.read_text())
    written["array"].pop("mics", None)
    assert (written["array"], written["field_of_view"]) == (section, field_of_view)
    sizes = "--train", 1, "--val", 0, "--test", 0, "--seconds", 2, "--sample-rate", RATE
    run("simulate", "--array", "new/data_manifest.yaml", "--out", "far/away", *sizes)
    before = open_corpus(imported).settings.array
    after = open_corpus(manifest.parent.parent / "far/away/data_manifest.yaml").settings.array
    assert after == (MicArray.first_order_ambisonics() if before.fuma else before)


def test_only_an_ambisonic_import_takes_amb_files(manifest):
    shutil.copy(manifest.with_name("r0.wav"), manifest.with_name("b.amb"))
    for words, count in ((["--array", "ambix"], 5), (["--circle", "4:5cm"], 4)):
        run(
            "import",
            "folder",
            manifest.parent,
            "--out",
            manifest,
            "--overwrite",
            "--fps",
            30,
            *words,
        )
        assert len(read_manifest(manifest).recordings) == count


def test_ambisonic_talkers_are_found_in_a_store_and_a_run_remembers_fuma(tmp_path, store):
    manifest = make_corpus(tmp_path, ["train", "test"], field_of_view=360, array={"name": "fuma"})
    for name, azimuth in (("r0", 100), ("r1", 0)):  # which leaves Y and Z silent
        sf.write(tmp_path / f"{name}.wav", ambisonics(azimuth)[1].T, RATE, "FLOAT")
        (tmp_path / f"{name}.csv").write_text(f"start,end,azimuth\n1,3,{azimuth}\n")
    extract(manifest, store, features="magphase")
    stack = open_store(store).stack("r1", feature="magphase")
    assert CachedSpectra(open_store(store).settings).read(stack, 0, 80).any(axis=(0, 2, 3)).all()
    for source in (("--store", store), ("--manifest", manifest)):
        assert median(predicted(*source, "--split", "train")) == pytest.approx(100, abs=5)
    assert json.loads(run("eval", "--store", store, "--json").stdout)["distance_deg"] < 5

    run("train", "--store", store, "--model", "steered", "--epochs", 1, "--out", tmp_path / "run")
    ambix, fuma = ambisonics(100)
    own, other = (Locator.from_run(tmp_path / "run", array=name) for name in (None, "ambix"))
    np.testing.assert_allclose(own(fuma).confidence, other(ambix).confidence, atol=1e-3)
    edit(manifest, lambda m: m.update(array={"format": "foa"}))
    assert "fuma was True" in refused("extract", "--manifest", manifest, "--store", store)


@pytest.fixture
def measured(tmp_path, store):
    """The manifest of a store with measured responses."""
    manifest = make_corpus(tmp_path / "c", ["train", "test"], array={"mics": CLOUD.tolist()})
    write_sofa(manifest.with_name("rig.sofa"))
    edit(manifest, lambda m: m.update(array={"name": "rig.sofa"}))
    extract(manifest, store)
    return manifest


def test_a_store_and_a_run_outlast_their_sofa_file(measured, store, tmp_path):
    array = open_corpus(measured).settings.array
    audio = shutil.copy(measured.with_name("r1.wav"), tmp_path)
    shutil.rmtree(measured.parent)
    copy = stage(store, out=tmp_path / "copy.zarr").root
    shutil.rmtree(store)
    assert not verify(copy).problems and (copy / "zarr.json").stat().st_size < 2000
    run("train", "--store", copy, "--model", "srp", "--out", tmp_path / "run")
    assert json.loads(run("eval", "--run", tmp_path / "run", "--json").stdout)["distance_deg"] < 5
    shutil.rmtree(copy)
    assert Checkpoint.load(tmp_path / "run/checkpoint.pt").settings.array == array
    assert len(predicted(audio, "--run", tmp_path / "run")) == 75


def test_a_changed_body_is_noticed(measured, store, tmp_path):
    words, before = ("extract", "--manifest", measured, "--store", store), tree(store)
    write_sofa(measured.with_name("rig.sofa"))
    extract(measured, store)
    write_sofa(measured.with_name("rig.sofa"), CLOUD[::-1])
    assert "body was measured " in refused(*words) and tree(store) == before
    edit(measured, lambda m: m.update(array={"mics": TETRAHEDRON.tolist()}))
    extract(measured, store, "--overwrite")
    assert not (store / "body").exists()
    assert not {"body", "fuma", "overhead"} & open_store(store).recipe.to_plain().keys()
    edit(measured, lambda m: m["array"].update(body="sphere"))
    assert "body was not set, now sphere" in refused(*words)


@pytest.mark.parametrize("name", ["zarr.json", "sources/c.0.0", "impulses/c.0.0.0"])
def test_damaged_responses_are_named_and_repaired(measured, store, name):
    before, path = tree(store), store / "body" / name
    path.write_bytes(path.read_bytes()[:-9])
    assert str(path) in invoke("verify", store).output and verify(store).commands
    with pytest.raises(AsdlError, match="asdl verify"):
        open_store(store)
    extract(measured, store)
    assert tree(store) == before


def test_a_format_3_run_keeps_its_measured_body():
    folder = ROOT / "tests/format3-run"
    assert json.loads((folder / "settings.json").read_text())["format"] == 3
    assert (
        Checkpoint.load(folder / "checkpoint.pt").settings.array.body.digest == "300e2db720167d47"
    )
    assert np.median(error_deg(Locator.from_run(folder)(scene([(1, 3, 20)], CLOUD)), 20)) < 5
