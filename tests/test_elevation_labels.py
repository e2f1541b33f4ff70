"""Elevation and talkers' names, from label files into stores."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import zarr
from conftest import ROOT
from corpora import MICS, extract, make_corpus, read_labels, refused, run

from asdl.features import AsdlError
from asdl.models.runs.run import data_digest
from asdl.pipeline import open_store, stage
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import Recording, Rig
from asdl.pipeline.store import writer

NAN = np.nan
RIG = Rig.model_validate({"fps": 10, "field_of_view": 180, "array": {"mics": MICS}})
FIXTURE = ROOT / "tests/format4"
MEETING = "start,end,azimuth,elevation,talker\n0,0.2,20,35,Zoë\n0.1,0.3,-10,,Bob\n0.4,0.5,5,-8,\n"


def read(folder, text, frames=2, rig=RIG):
    (folder / "l.csv").write_text(text)
    recording = Recording(id="a", audio=["a.wav"], labels="l.csv", split="test")
    return recording_labels(folder / "m.yaml", rig, recording, frames)


def meeting(folder, text=MEETING):
    manifest = make_corpus(folder, ["train"], 0.5)
    (folder / "r0.csv").write_text(text)
    return manifest


def begun_in_format(number, manifest, store, *words):
    """An empty store of that format, which extraction then keeps."""
    today = store.with_suffix(".today")
    extract(manifest, today, "--mics", 2, *words)
    writer.write(replace(open_store(today).recipe, format=number).files(store))
    return open_store(today)


def check_meeting(store):
    assert store.talker_names("r0") == ("Bob", "Zoë")
    labels = store.labels("r0", all_fields=True)[[0, 3, 6, 9, 12], 0]
    silent = [0, NAN, NAN, NAN, NAN]
    zoe, bob, nameless = [1, 20, NAN, 35, 1], [1, -10, NAN, NAN, 0], [1, 5, NAN, -8, NAN]
    expected = [[zoe, silent], [bob, zoe], [bob, silent], [silent] * 2, [nameless, silent]]
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(store.labels("r0")[[0, 3, 6, 9, 12], 0], labels[..., :3])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("elevation,frame,active,azimuth\n-20,0,1,30\n50,1,0,\n", ()),
        ("start,end,az,el (rad),speaker\n0,0.1,30,-0.349066,Ann\n", ("Ann",)),
        ("recording;start;end;azimuth;Elevation_deg\na;0;0,1;30;−20,0\n", ()),
        ("recording,frame,confidence,azimuth,talker,elevation\na,0,0.9,30,2,-20\n", ("2",)),
        ("0.0\t0.1\tAnn at 30°, elevation -20.0°\n", ("Ann",)),
        ("0.0\t0.1\tEl: 30° el=-20\n", ("El",)),
        ("start,end,azimuth,Elevation angle\n0,0.1,30,-20\n", ()),
        ("0.0\t0.1\tAZ=30 EL=-20\n", ()),
        ("0.0\t0.1\tel=-20, az=30\n", ()),
    ],
)
def test_every_form_gives_elevation(tmp_path, text, names):
    labels = read(tmp_path, text)
    assert labels.names == names
    np.testing.assert_allclose(labels.values[:, 0, :2], [[1, 30], [0, NAN]])
    np.testing.assert_allclose(talker.elevations_deg(labels.values), [-20, NAN], atol=1e-3)


def test_labels_without_elevation_have_none(tmp_path):
    for text in ("start,end,azimuth,elevation\n0,0.1,30,\n", "0.0\t0.1\t30\n"):
        labels = read(tmp_path, text).values
        assert labels.shape == (2, 1, 3) and np.isnan(talker.elevations_deg(labels)).all()


def test_talkers_at_one_azimuth_are_told_apart_by_elevation(tmp_path):
    labels = read(tmp_path, "frame,active,azimuth,elevation\n0,1,30,40\n0,1,30,-5\n0,1,30,40\n", 1)
    assert talker.elevations_deg(labels.values).tolist() == [[-5, 40]]


def test_names_are_spelt_as_they_first_come_and_only_for_those_who_speak(tmp_path):
    text = "frame,active,azimuth,talker\n0,1,5,McKay\n0,0,,Ann\n1,1,5,MCKAY\n"
    labels = read(tmp_path, text)
    assert labels.names == ("McKay",) and labels.values[:, 0, talker.TALKER].tolist() == [0, 0]


def test_faces_are_named_by_their_tracks(tmp_path):
    rig = RIG.model_copy(update={"views": RIG.views.model_copy(update={"width": 100})})
    faces = [(0, 0.7, "a:1"), (0.1, 0.7, "a:1"), (0.1, 0.1, "a:2")]
    text = "".join(f"a,{t},{x},0,{x + 0.2},1,SPEAKING_AUDIBLE,{who}\n" for t, x, who in faces)
    labels = read(tmp_path, text, rig=rig)
    assert labels.names == ("a:1", "a:2")
    np.testing.assert_array_equal(labels.values[:, 0, :, talker.TALKER], [[0, NAN], [1, 0]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("frame,active,azimuth,elevation\n0,1,30,120\n", "line 2: elevation is '120'.*-90 to 90"),
        ("frame,active,azimuth,elevation\n0,1,30,high\n", "line 2: elevation is 'high'"),
        ("frame,active,azimuth,elevation (m)\n0,1,30,1.2\n", "elevation in 'm'"),
        ("frame,active,azimuth,elevation\n0,1,30,10\n0,1,30,\n", "give both positions"),
        ("frame,active,azimuth,el,talker\n0,1,30,10,A\n0,1,30,20,A\n", "two positions"),
        ("0.0\t0.1\televation 20\n", "Name a label by its azimuth"),
    ],
)
def test_doubtful_elevations_are_refused(tmp_path, text, words):
    (tmp_path / "l.csv").write_text(text)
    with pytest.raises(AsdlError, match=words):
        read_labels(tmp_path / "l.csv", RIG, 2)


def test_a_store_and_its_copy_keep_elevation_and_names(tmp_path, store):
    manifest = meeting(tmp_path / "corpus")
    extract(manifest, store, "--mics", 2)
    check_meeting(open_store(store))
    check_meeting(stage(store, out=tmp_path / "copy"))
    about = zarr.open(store / "recordings/r0/labels").attrs
    assert about["names"] == ["Bob", "Zoë"] and about["fields"] == [*talker.FIELDS] * 2

    before = open_store(store)
    (tmp_path / "corpus/r0.csv").write_text(MEETING.replace("Zoë", "Zed"))
    extract(manifest, store, "--mics", 2)
    assert open_store(store).talker_names("r0") == ("Bob", "Zed")
    with pytest.raises(AsdlError, match="now has other labels"):
        before.labels("r0")


def test_the_saved_store_of_format_4_opens(tmp_path):
    kept = shutil.copytree(FIXTURE / "feats.zarr", tmp_path / "feats.zarr")
    store, expected = open_store(kept), json.loads((FIXTURE / "expected.json").read_text())
    assert store.recipe.format == 4 and "is intact" in run("verify", kept).output
    check_meeting(store)
    planes = store.read("r0", feature="gcc-ref", mics=2)
    np.testing.assert_allclose(planes.mean(axis=(1, 2)), expected["means"], rtol=1e-5)

    (kept / "recordings/r0/labels/c.0.0.0").write_bytes(b"")
    assert "has 1 problem" in refused("verify", kept)


@pytest.mark.parametrize(("number", "dtype"), [(2, "float16"), (3, "uint8")])
def test_an_earlier_store_is_added_to_in_its_own_format(tmp_path, store, number, dtype):
    manifest = meeting(tmp_path / "corpus")
    today = begun_in_format(number, manifest, store, "--dtype", dtype)
    said = run("extract", "--manifest", manifest, "--store", store, "--features", "logmel").output
    assert "leaves out the elevations and names" in said
    old = open_store(store)
    assert old.recipe.format == number and old.talker_names("r0") == ()
    assert old.entry("r0").to_plain().keys() == {
        "id",
        "samples",
        "split",
        "group",
        "labels",
        "talkers",
    }
    np.testing.assert_array_equal(old.labels("r0"), today.labels("r0"))
    assert np.isnan(old.labels("r0", all_fields=True)[..., 3:]).all()
    assert stage(store, out=tmp_path / "copy").recipe.format == number


@pytest.mark.parametrize(
    ("text", "is_same"), [("start,end,azimuth,talker\n0,0.2,20,Ann\n", True), (MEETING, False)]
)
def test_a_run_knows_its_data_in_format_4_unless_it_gains_elevation(tmp_path, store, text, is_same):
    manifest = meeting(tmp_path / "corpus", text)
    today = begun_in_format(2, manifest, store)
    extract(manifest, store, "--mics", 2)
    old, new = (data_digest(some, ["r0"], "gcc-ref", "2") for some in (open_store(store), today))
    assert (old == new) == is_same


@pytest.mark.parametrize("name", ["el=20°", "Ann elevation: 20°", "Ann at 30°, pitch: 20°"])
def test_an_elevation_is_never_taken_for_the_azimuth(tmp_path, name):
    with pytest.raises(AsdlError, match="Name a label by its azimuth"):
        read(tmp_path, f"0.0\t0.1\t{name}\n")
