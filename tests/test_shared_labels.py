"""One label file for several recordings, and words that say whether a row is speech."""

import numpy as np
import pytest
import yaml
from corpora import MICS, edit, make_corpus, read_labels, refused, run

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labels import faces, talker
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import Manifest, Rig
from asdl.pipeline.io import delimited
from asdl.pipeline.tasks import CORPUS_TASKS, labels_of

NAN = np.nan
RIG = {"fps": 1, "field_of_view": 360, "array": {"mics": MICS}}
CAMERA = {"field_of_view": 60, "views": {"width": 1000}, "fps": 25}
BOXES = "frame_timestamp,entity_box_x1,entity_box_x2,label"


def manifest_of(folder, text, ids=("a", "b"), rig=None, **keys):
    (folder / "l.csv").write_text(text, encoding="utf-8")
    entry = {"labels": "l.csv", "split": "test"} | keys
    listed = [{"id": name, "audio": f"audio/{name}.wav"} | entry for name in ids]
    return Manifest.model_validate(RIG | (rig or {}) | {"recordings": listed})


def each(folder, text, field=talker.AZIMUTH, **options):
    """A field of each recording's three frames."""
    rig = manifest_of(folder, text, **options)
    found = (recording_labels(folder / "m.yaml", rig, r, 3).values for r in rig.recordings)
    return np.array([labels[:, 0, field] for labels in found])


@pytest.mark.parametrize(
    "text",
    [
        "recording,start,end,azimuth\na,0,1,10\nb,1,3,20\nc,0,3,99",
        "start;end;azimuth;Recording ID\n1;2;20;B\n0;1;10; a\n2;3;20;b",
        "file,start,end,azimuth\na.wav,0,1,10\naudio/b.WAV,1,3,20",
        "audio_path,start,end,azimuth\nD:\\x\\audio\\a.wav,0,1,10\n/x/audio/b.wav,1,3,20",
        "take,start,end,azimuth\na,0,1,10\nb,1,3,20",
        "file,recording,start,end,azimuth\ndry1.wav,a,0,1,10\ndry2.wav,b,1,3,20",
        "recording,frame,active,azimuth\na,0,1,10\nb,1,1,20\nb,2,1,20\nc,9,1,0",
        "recording,view,frame,confidence,azimuth,x\na,1,0,.9,10,5\na,2,0,.9,11,7\na,1,1,.1,50,5\n"
        "b,1,0,,,\nb,1,1,.5,20,5\nb,1,2,1,20,5",
    ],
)
def test_each_recording_gets_its_own_rows(tmp_path, text):
    np.testing.assert_array_equal(each(tmp_path, text), [[10, NAN, NAN], [NAN, 20, 20]])


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (("007", "010"), ("7", "10.0")),
        (("x/take", "y/take"), ("x/take.wav", "audio/y/take")),
        (("take", "Take"), ("take", "Take")),
        (("=a", "#b"), ("'=a", "'#b")),
    ],
)
def test_names_that_are_alike_or_respelt(tmp_path, ids, names):
    text = "recording,start,end,azimuth\n{},0,3,10\n{},0,3,20".format(*names)
    assert each(tmp_path, text, ids=ids)[:, 0].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        ("", ("a", "b"), "no rows for recording 'a'"),
        (",0,1,10", ("a", "b"), "column has no names"),
        ("a,0,1,10", ("a", "b"), "no rows for recording 'b'"),
        ("x,0,1,10\ny,1,2,20", ("a",), "no rows for recording 'a'.*'x', 'y'"),
        ("a,0,1,10\n,1,2,20", ("a",), "line 3.*in every row"),
        ("take,0,1,10", ("x/take", "y/take"), "could be recording 'x/take' or 'y/take'"),
        ("p/audio/a,0,1,10\nq/audio/a,1,2,20", ("a",), "both 'q/audio/a' and 'p/audio/a'"),
        ("x/take,0,1,10\nz/take,0,1,10", ("y/take",), "no rows for recording 'y/take'"),
    ],
)
def test_rows_of_no_clear_recording_are_refused(tmp_path, rows, ids, message):
    with pytest.raises(AsdlError, match=message):
        each(tmp_path, f"recording,start,end,azimuth\n{rows}", ids=ids)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("recording,start,end,azimuth\nscene,0,1,10\nscene,1,3,20", ("rig1", "rig2")),
        ("file,start,end,azimuth\ndry1.wav,0,1,10\ndry2.wav,1,3,20", ("a",)),
        ("clip,start,end,azimuth\n1,0,1,10\n2,1,3,20", ("1",)),
    ],
)
def test_a_column_that_names_no_recording_picks_no_rows(tmp_path, text, ids):
    assert each(tmp_path, text, ids=ids).tolist() == [[10, 20, 20]] * len(ids)


def test_rows_that_no_recording_takes_are_mentioned_once(tmp_path, caplog):
    caplog.set_level("INFO", "asdl")
    each(tmp_path, "recording,start,end,azimuth\na,0,1,10\nb,0,1,20\nbb,1,2,20")
    assert caplog.text.count("1 row of recordings that it is not given to, such as line 4") == 1


def test_faces_and_voice_go_by_a_recording_column_too(tmp_path):
    (tmp_path / "v.csv").write_text("recording,start,end\na,0,0.08\nb,0.08,0.12")
    text = f"recording,{BOXES}\na,0,.1,.3,SPEAKING_AUDIBLE\nb,0.08,.5,.7,SPEAKING_AUDIBLE"
    options = {"rig": CAMERA, "voice": "v.csv"}
    assert each(tmp_path, text, talker.ACTIVE, **options).tolist() == [[1, 1, 0], [0, 0, 1]]
    x = each(tmp_path, text, talker.X, **options)
    np.testing.assert_allclose(x, [[200, NAN, NAN], [NAN, NAN, 600]])


def test_sound_events_of_several_recordings(tmp_path):
    text = "recording,frame,class,source,azimuth,elevation\na,0,3,0,0,0\nb,1,5,0,90,0"
    rig = manifest_of(tmp_path, text, rig={"task": "seld", "fps": 10})
    path, task = tmp_path / "m.yaml", CORPUS_TASKS["seld"]
    classes = [task.read_labels(path, rig, r, 2).values[:, 0, 3].tolist() for r in rig.recordings]
    assert classes == [[3, 13], [13, 5]]
    path.write_text(yaml.safe_dump(rig.model_dump(mode="json", exclude_defaults=True)))
    (tmp_path / "p").mkdir()
    (tmp_path / "p/a.csv").write_text("0,3,0,1,0,0")
    (tmp_path / "p/b.csv").write_text("1,5,0,0,1,0")
    words = ("eval", "--task", "seld", "--predictions", tmp_path / "p", "--truth", path, "--json")
    assert yaml.safe_load(run(*words).stdout)["macro"]["ER"] == 0


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (f"video_id,{BOXES}", "{}_cam1,0.04,.1,.3,SPEAKING_AUDIBLE"),
        ("recording,start,end,azimuth", "{},0,0.1,10"),
    ],
)
def test_the_work_grows_only_as_the_recordings_do(tmp_path, monkeypatch, header, row):
    calls = []
    for module, name in ((delimited, "read_text"), (faces, "plain_name")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))

    def work(count):
        calls.clear()
        ids = [f"take{n}x" for n in range(count)]
        text = "\n".join([header, *map(row.format, ids)])
        assert (each(tmp_path, text, talker.ACTIVE, ids=ids, rig=CAMERA)[:, 1] == 1).all()
        return calls.count("read_text"), len(calls)

    (few_reads, few), (many_reads, many) = work(5), work(50)
    assert many_reads == few_reads and many <= 10 * few


def test_import_finds_a_table_of_several_and_takes_predictions_only_when_told(tmp_path):
    manifest = make_corpus(tmp_path, ["test"] * 3, seconds=1)
    for name in ("r0", "r1"):
        (tmp_path / f"{name}.csv").unlink()
    (tmp_path / "all.csv").write_text("file,start,end,azimuth\nr0.wav,0,1,10\nr1.wav,0,1,20")
    (tmp_path / "notes.txt").write_text("A quiet room.")
    edit(manifest, lambda tree: [entry.pop("labels") for entry in tree["recordings"]])
    run("predict", "--manifest", manifest, "--model", "srp", "--out", tmp_path / "predictions.csv")

    def imported(*words):
        options = ("--line", "4:45cm", "--fps", 30, "--out", tmp_path / "m.yaml", "--overwrite")
        run("import", "folder", tmp_path, *options, *words)
        corpus = open_corpus(tmp_path / "m.yaml")
        return np.array([labels_of(corpus, r)[:, 0] for r in corpus.manifest.recordings])

    labels = imported()
    assert labels[:2, 0, talker.AZIMUTH].tolist() == [10, 20] and labels[2, 0, talker.ACTIVE] == 0
    labels = imported("--labels", tmp_path / "predictions.csv").reshape(90, -1)
    sure, azimuth = np.loadtxt(
        tmp_path / "predictions.csv", delimiter=",", skiprows=1, usecols=(4, 5), unpack=True
    )
    assert (sure >= 0.5).any()
    np.testing.assert_array_equal(labels[:, talker.ACTIVE], sure >= 0.5)
    np.testing.assert_allclose(labels[sure >= 0.5, talker.AZIMUTH], azimuth[sure >= 0.5], atol=1e-3)
    words = ("--line", "4:45cm", "--labels", tmp_path / "r2.csv", "--out", tmp_path / "n.yaml")
    assert "names none of the recordings" in refused("import", "folder", tmp_path, *words)


def test_predicted_talkers_leave_the_other_frames_silent(tmp_path):
    text = "recording,frame,confidence,azimuth,talker\na,0,.9,10,1\na,2,,,\nb,1,.8,20,1"
    np.testing.assert_array_equal(each(tmp_path, text, talker.ACTIVE), [[1, 0, NAN], [0, 1, 0]])


def speaking(folder, text):
    (folder / "l.csv").write_text(text, encoding="utf-8")
    return talker.counts(read_labels(folder / "l.csv", Rig.model_validate(RIG), 3))


@pytest.mark.parametrize(
    ("column", "speech", "silence"),
    [
        ("label", "speech", ",silence"),
        ("label", "Ann", ",[SIL]"),
        ("Class", "Speech", "0,Non-speech"),
        ("event_label", "", "90,noise"),
        ("activity", "SPEAKING", ",NOT_SPEAKING"),
        ("is_speech", "1", ",0"),
        ("vad", "True", "0,false"),
        ("text", "silence", ",silence"),
        ("talker", "unknown", ",silence"),
    ],
)
def test_a_row_that_says_silence_is_silence(tmp_path, column, speech, silence):
    text = f"start,end,azimuth,{column}\n0,1,30,{speech}\n1,2,{silence}"
    assert speaking(tmp_path, text).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,azimuth,label\n0,1,,music", "label is 'music'.*speech, silence or unknown"),
        ("start,end,azimuth,label\n0,1,5,speech\n1,2,9,door", "line 3: label is 'door'"),
        ("start,end,azimuth,label\n0,1,5,1\n1,2,0,0", "active if it has 0 and 1"),
        ("frame,active,azimuth,label\n0,1,,silence", "not speech, but active is 1"),
    ],
)
def test_a_row_that_may_not_be_speech_is_refused(tmp_path, text, message):
    with pytest.raises(AsdlError, match=message):
        speaking(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "0.000000\t1.000000\ttalker 1 at 30.0°\n1.000000\t2.000000\tunknown: channel 2 is late",
        "0.000000\t2.000000\t30\n1.000000\t2.000000\tUnknown",
        "0.000000\t1.000000\t30\n1.000000\t2.000000\tunknown: the noise is at 30",
        "start,end,azimuth,label\n0,1,30,speech\n1,2,,unknown",
        'start,end,azimuth,active,label\n0,1,30,1,\n1,2,,,"unknown: 2, 3 are dead"',
    ],
)
def test_an_unknown_stretch_is_unlabelled(tmp_path, text):
    np.testing.assert_array_equal(speaking(tmp_path, text), [1, NAN, 0])
