"""Label and prediction files as people type and save them."""

import numpy as np
import pytest
from corpora import read_labels

from asdl.features import AsdlError, geometry
from asdl.models.locating.writing import check_out
from asdl.models.tasks.seld import files as seld_predictions
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.events import read_events
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.io.tables import bare_table, find_table
from asdl.pipeline.simulation.studio import STUDIO

RIG = STUDIO.model_copy(update={"views": Views()})
NOTES = "start,end,azimuth,notes\n"
TRACK = "0.500000\t1.000000\t-30\n61.000000\t62.500000\t20\n"


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "l.csv").write_bytes(text.encode(encoding))
        return tmp_path / "l.csv"

    return save


def assert_two_utterances(path):
    expected = np.full((1900, 2), [0, np.nan])
    expected[15:30], expected[1830:1875] = [1, -30], [1, 20]
    np.testing.assert_allclose(read_labels(path, RIG, 1900)[:, 0, :2], expected)


@pytest.mark.parametrize(
    "text",
    [
        NOTES + '0.5,1,-30,"two\nlines, 3 words"\n61,62.5,20,5" away',
        NOTES + '0.5,1,-30,a\u2028b\x0cc\x85d\n61,62.5,20,"Hi" she said',
        "id,start,end,azimuth\n#1,0.5,1,-30\n# checked, 2024\n#two,61,62.5,20",
        '"Start and end of speech\n"start\n(s)",end,azimuth\n0.5,1,-30\n61,62.5,20',
        "From start to end\nstart,end,azimuth\n0.5,1,-30\n61,62.5,20",
        "start (mm:ss),end (mm:ss),azimuth\n00:00.5,0:01,-30\n1:01,01:02.5,20",
        "sep=;\nstart;end;azimuth\n0,5;0:00:01;-30\n0:01:01;00:01:02,5;20",
        "```csv\nstart,end,azimuth\n[ms],[ms],°\n500,1000,-30\n61000,62500,20\n```\n",
        'start (ms),end (ms),azimuth\n500,"1,000.0",-30\n61\xa0000,"62,500.0",20',
        "onset,offset,azimuth\n0.5,1,-30\n61,62.5,20",
        "Begin Time (s)\tEnd Time (s)\tDOA\n0.5\t1\t-30\n61\t62.5\t20",
        "t_start,t_stop,az\n0.5,1,-30\n61,62.5,20",
        "start,duration,azimuth,offset\n0.5,0.5,-30,7\n61,1.5,20,7",
        "# start (ms) end (ms) azimuth\n5.0e+02 1.0e+03 -3.0e+01\n6.1e+04 6.25e+04 2.0e+01",
        "# start,end,azimuth\n0.5 1 -30\n61 62.5 20",
        "0.100000\t0.100000\tclap 2\n" + TRACK + "0.700000\t0.700000\t-30\n",
        TRACK + "2.000000\t3.000000\tSilence\n",
    ],
)
def test_the_same_intervals_in_other_forms(save, text):
    assert_two_utterances(save(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(save, encoding):
    minus = "-" if encoding == "cp1252" else "−"
    assert_two_utterances(save(f"0.5\t1.0\tJosé: {minus}30°\r\n61.0\t62.5\t20°", encoding))
    assert find_table(save("x°;é\n1;Zoë", encoding), [["é"]]).texts("é") == ["Zoë"]
    text = "fps: 30\nfield_of_view: 55\narray: {mics: [[0,0,0]]}\nrecordings:\n"
    text += "- {id: Müller, audio: a.wav, split: test}"
    assert read_manifest(save(text, encoding)).recordings[0].id == "Müller"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NOTES + '0,1,5,"oops\n2,3,5,\n4,5,5,', 'line 2: a " opens a cell that runs to line 4'),
        (NOTES + '0,1,5,"\n2,3,5,"\n4,5,5,', 'line 2: a " opens'),
        (NOTES + '# he said,"hi\n2,3,5,', 'line 2: a " opens'),
        (NOTES + '0,1,5,"oops\n' + "2,3,5,\n" * 30_000, 'line 2: .*Close any "'),
        ('start,end,azimuth,"notes\n0,1,5,', 'line 1: a " opens'),
        ('notes,start,end,azimuth\n"a,0,1,5\nb",2,3,5', 'line 2: a " opens'),
        ('0.0\t1.0\t"Ann: 5°\n2.0\t3.0\t5', 'line 1: a " opens'),
        (NOTES + '0,1,5,"a\nb"\n2,3,left,', "line 4: azimuth is 'left'"),
        (NOTES + "####,1,5\n2,3,5", "line 2: start is '####'.*delete the row"),
        ("0,1,5\n2,3,5\nstart,end,azimuth", "line 1: .* above the header"),
        (NOTES.replace("\n", "\u2028") + "0,1,5", "no rows"),
        ("0.0\t1.0\tcough", "label is 'cough'.*`silence`"),
        ("0.0\t1.0\tbackground noise", "label is 'background noise'"),
        ("0.0\t1.0\tnoise: -30", "label is 'noise: -30'"),
        ("\t0.400000\tAnn at 5°\n" + TRACK, "line 1: .* is not a row"),
        ("1.0\t1.0\tclap", "only point labels"),
        (TRACK + "2.0\t2.0\t45", "line 3: .*for how long"),
        ("", "is empty.*silent recording"),
        ("frame,active,azimuth\n", "unlabelled.*silent recording"),
        (NOTES + "0:00,0:75,5", "end is '0:75'"),
        (NOTES + "0:00,0:00:01:12,5", "end is '0:00:01:12'"),
        ("start (h:mm),end (h:mm),azimuth\n0:00,0:01,5", "in 'h:mm'"),
        ("start (ms);end (ms);azimuth\n0;1,500;5", "thousands or decimals"),
        (NOTES + '0.5,"1,200",5\n0,0.25,5', "end is '1,200'.*thousands or decimals"),
        ("start (ms);end (ms);azimuth\n0;800;5\n900;1.500;5", "thousands or decimals"),
        ("PK\3\4\0\0", "not plain text"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_would_be_misread_is_refused(save, text, message):
    with pytest.raises(AsdlError, match=message):
        read_labels(save(text), RIG, 1900)


@pytest.mark.parametrize("first", ["#0,1,0,10,0", "?,?,0,10,0", "0,1,0", "7", "0;1;0"])
def test_a_faulty_first_row_is_no_title(save, first):
    with pytest.raises(AsdlError, match="line 1"):
        read_events(save(f"{first}\n1,1,0,10,0\n"), 13, "polar")


def test_a_header_alone_is_a_silent_take(save):
    assert read_labels(save("onset,offset,azimuth\n"), RIG, 3)[..., 0].tolist() == [[0]] * 3
    rig = RIG.model_copy(update={"views": Views(count=2, width=100)})
    assert read_labels(save("start,end,view,x"), rig, None)[..., 0].tolist() == [[0, 0]]
    assert not len(read_events(save("frame,class,source,azimuth,elevation\n"), 13, "polar"))


def timed_frames(heading, spell, frames=range(90)):
    return f"frame,{heading},active,azimuth\n" + "".join(f"{n},{spell(n)},1,5\n" for n in frames)


@pytest.mark.parametrize(
    ("heading", "spell"),
    [
        ("time", lambda n, fps: n / fps),
        ("Time (s)", lambda n, fps: f"{(n + 0.5) / fps:.2f}"),
        ("timestamp_ms", lambda n, fps: round(1000 * n / fps)),
        ("seconds", lambda n, fps: f"{n / fps:.1f}"),
        ("start_time", lambda n, fps: f"00:{n / fps:06.3f}"),
    ],
)
@pytest.mark.parametrize("frames", [range(90), range(80, 83)])
def test_times_must_show_the_frame_rate(save, heading, spell, frames):
    right = save(timed_frames(heading, lambda n: spell(n, 30), frames))
    assert np.nansum(read_labels(right, RIG, 90)[..., 0]) == len(frames)
    with pytest.raises(AsdlError, match=r"shows a.*but fps is 30"):
        read_labels(save(timed_frames(heading, lambda n: spell(n, 25), frames)), RIG, 90)


@pytest.mark.parametrize("fmt", ["%.18e", "%.3f", "%8.2f"])
@pytest.mark.parametrize("delimiter", " ,\t")
def test_tables_from_numpy(tmp_path, fmt, delimiter):
    rows, path = [[0, 1, -5], [1, 1, 12.5]], tmp_path / "t.txt"
    np.savetxt(path, rows, fmt, delimiter, header="frame active azimuth")
    assert read_labels(path, RIG, 2)[:, 0, 1].tolist() == [-5, 12.5]
    np.savetxt(path, rows, fmt, delimiter)
    assert bare_table(path, "xyz").filled("z").tolist() == [-5, 12.5]


def test_events_in_radians(save):
    path = save(f"frame,class,source,azimuth (rad),elevation (rad)\n0,1,0,{np.pi / 2},0")
    np.testing.assert_allclose(read_events(path, 13, "polar")[0, 3:], [0, 1, 0], atol=1e-9)


def in_pixels(x):
    return np.stack([np.ones_like(x), np.full_like(x, np.nan), x], axis=-1).astype(np.float32)


def test_azimuths_average_on_the_circle():
    labels = in_pixels(np.array([[2, 3598], [1700, np.nan], [np.nan, np.nan]]))
    found = talker.azimuths_deg(labels, Views(count=2, width=3600), 360)
    np.testing.assert_allclose(np.abs(found), [180, 10, np.nan], atol=1e-4)


@pytest.mark.parametrize(
    ("offsets", "view_deg"), [([-10, 10], 360), ([-89, 89], 360), ([-120, 0, 120], 170)]
)
def test_offsets_of_views_that_go_all_round(offsets, view_deg):
    position = geometry.image_position(np.arange(-180, 180)[:, None], view_deg, offsets)
    labels = in_pixels(np.where(np.abs(position - 0.5) <= 0.5, 1000 * position, np.nan))
    found = talker.with_offsets(Views(count=len(offsets), width=1000), [labels], view_deg).offsets
    error = geometry.wrapped_deg(np.diff(found) - np.diff(offsets))
    np.testing.assert_allclose(error, 0, atol=1e-3)


def test_out_must_name_what_is_written(tmp_path):
    def talk(name):
        check_out(tmp_path / name, ["a"], overwrite=False)

    def seld(name):
        seld_predictions.write_predictions(tmp_path / name, {"a": []}, 13, overwrite=False)

    with pytest.raises(AsdlError, match=r"not written as \.yaml"):
        talk("x.yaml")
    with pytest.raises(AsdlError, match="Give --out a folder"):
        seld("x.csv")
    talk("x.CSV")
    seld("snr.10")
    assert {path.name for path in tmp_path.rglob("*")} == {"snr.10", "a.csv"}
