import shutil

import numpy as np
import pytest
import soundfile as sf
from corpora import MICS, RATE, extract, make_corpus, read_labels, refused, run
from hypothesis import given
from hypothesis import strategies as st

from asdl.cli.importing import importing
from asdl.features import AsdlError
from asdl.pipeline import import_folder, open_store
from asdl.pipeline.corpus.coordinates import circle, line, read_geometry
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.datasets.registry import IMPORTERS
from asdl.pipeline.simulation.studio import STUDIO

SAVED = {
    "separator": st.sampled_from(",;\t"),
    "comma": st.booleans(),
    "top": st.sampled_from(["", "\ufeff", "My notes, take one\n\n", ";;\n"]),
    "end": st.sampled_from(["\n", "\r\n", "\n\n"]),
    "case": st.sampled_from([str.lower, str.upper, str.title]),
}


def saved(folder, header, rows, separator, comma, top, end, case):
    def cell(value):
        return f'"{value}"'.replace(".", ",") if comma else str(value)

    lines = [header, *([cell(value) for value in row] for row in rows)]
    (folder / "t.csv").write_bytes((top + case(end.join(map(separator.join, lines)))).encode())
    return folder / "t.csv"


@given(spans=st.dictionaries(st.integers(0, 9), st.integers(-1799, 1799), min_size=1), **SAVED)
def test_intervals_as_people_save_them(tmp_path_factory, spans, **how):
    rows = [(n / 2, (n + 1) / 2, tenths / 10) for n, tenths in spans.items()]
    path = saved(tmp_path_factory.getbasetemp(), ["start (s)", "end", "azimuth_deg"], rows, **how)
    found = read_labels(path, STUDIO, 160)[:, 0]
    np.testing.assert_array_equal(found[:, 0], [n // 15 in spans for n in range(160)])
    expected = [spans.get(n // 15, np.nan) / 10 for n in range(160)]
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-4)


@given(order=st.permutations(range(4)), unit=st.sampled_from(["mm", "cm", "m"]), **SAVED)
def test_coordinates_as_people_save_them(tmp_path_factory, order, unit, **how):
    scale = {"mm": 1000, "cm": 100, "m": 1}[unit]
    rows = [(n + 1, *(round(MICS[n][axis] * scale, 6) for axis in (2, 0, 1))) for n in order]
    header = ["Mic No.", f"z [{unit}]", f"x_{unit}", f"y ({unit})"]
    path = saved(tmp_path_factory.getbasetemp(), header, rows, **how)
    np.testing.assert_allclose(read_geometry(path, None).positions, MICS)


@given(
    text=st.text('0123456789.,;-e\t\n"x°\\ ', max_size=30),
    top=st.sampled_from(["", "start,end,azimuth\n", "x;y\n", "frame,active,x\n"]),
)
def test_any_text_is_read_or_refused(tmp_path_factory, text, top):
    (path := tmp_path_factory.getbasetemp() / "t.csv").write_text(top + text)
    for read in (lambda: read_labels(path, STUDIO, 99), lambda: read_geometry(path, "mm")):
        try:
            assert not np.isinf(read()).any()
        except AsdlError as error:
            assert "t.csv" in str(error)


def labels(folder, text):
    (folder / "l.txt").write_text(text)
    return read_labels(folder / "l.txt", STUDIO, 60)[:, 0, :2]


def test_an_audacity_track(tmp_path):
    lines = [
        "1,000000|1,500000|Ann: -12,5°",
        "\\|100,0|900,0",
        "0,1000|0,2000|30",
        "1,5|2,0|speech",
    ]
    track = "\n".join(lines).replace("|", "\t")
    same = "start,end,azimuth\n0.1,0.2,30\n1,1.5,-12.5\n1.5,2,\n"
    np.testing.assert_array_equal(labels(tmp_path, track), labels(tmp_path, same))
    in_radians = labels(tmp_path, "start (ms),end (ms),azimuth (rad)\n0,100,1\n")
    np.testing.assert_allclose(in_radians[2:4], [[1, 57.29578], [0, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,azimuth\n1,2,5\n0,1.25,", "lines 2 and 3: at 1.00 s.*unknown position"),
        ("start,end,azimuth\n0,1500,5", "lasts 2.00 s"),
        ("start,end,azimuth\n1,0.5,5", "end after it starts"),
        ("start (min),end (min),azimuth\n0,1,5", "in 'min'"),
        ("0.000000\t1.000000\tspeaker 2", "Name a label by its azimuth"),
        ("start,end,azimuth\n#DIV/0!,1,5\n1,2,5", "start is '#DIV/0!'"),
        ("about 0.1\t0.5\t5\n1.0\t2.0\t5", "start is 'about 0.1'"),
        ("0.000000\t1.000000\tSpeaker: 2", "Name a label by its azimuth"),
        ("0\t1\t20\n1\t1\t20", "no header"),
    ],
)
def test_bad_intervals(tmp_path, text, message):
    with pytest.raises(AsdlError, match=message):
        labels(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "units", "message"),
    [
        ("x,y\n0,0\n0,1", None, "states no unit"),
        ("x (mm),y (mm)\n0,0\n0,1", "m", "is in m and mm"),
        ("x,y\n0,0\n0,450", "m", "divide millimetres"),
        ("x,y,height\n0,0,1\n0,5,2", "cm", "numbers under 'height'"),
        ("radius,azimuth,z\n5,0,0\n5,90,0", "cm", "Give the columns x,y,z"),
        ("1,0,0\n2,0,5", "cm", "channel numbers"),
        ("mic,x,y\n1,0,0\n1,0,5", "cm", "number of its own"),
    ],
)
def test_bad_coordinates(tmp_path, text, units, message):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(AsdlError, match=message):
        read_geometry(tmp_path / "g.csv", units)


def test_lines_and_circles():
    np.testing.assert_allclose(line("3:20cm"), [[0, -0.1, 0], [0, 0, 0], [0, 0.1, 0]])
    np.testing.assert_allclose(circle("4:0,2m", 90)[:2], [[0, 0.1, 0], [-0.1, 0, 0]], atol=1e-9)
    with pytest.raises(AsdlError, match="with its unit"):
        line("4:0.3")


def test_a_folder_with_mono_files_and_odd_names(tmp_path):
    root = make_corpus(tmp_path / "raw").parent
    (root / "data_manifest.yaml").unlink()
    (root / "labels").mkdir()
    for old, new in (("r0", "=é 1"), ("r1", "Take.2")):
        shutil.move(root / f"{old}.wav", root / f"{new}.wav")
        shutil.move(root / f"{old}.csv", root / "labels" / f"{new.upper()}_labels.csv")
    audio = sf.read(root / "r2.wav")[0]
    (root / "r2.wav").unlink()
    for number, channel in zip((8, 9, 10, 11), audio.T, strict=True):
        sf.write(root / f"r2_ch{number}.flac", channel, RATE, "PCM_24")
    (root / "mics.csv").write_text("".join(f"{x},{y},{z}\n" for x, y, z in MICS))
    words = ("import", "folder", root, "--out", tmp_path / "m.yaml")
    geometry = ("--geometry", root / "mics.csv", "--units", "m")
    assert "--fps" in refused(*words, *geometry)
    assert "has 4 channels" in refused(*words, "--line", "3:1m")
    assert "Check fps" in refused(*words, *geometry, "--fps", 10)
    assert not list(tmp_path.glob("m.*"))
    run(*words, *geometry, "--fps", 30)
    manifest = read_manifest(tmp_path / "m.yaml")
    assert [r.id for r in manifest.recordings] == ["=é 1", "Take.2", "r2", "r3"]
    assert sorted(r.split for r in manifest.recordings) == ["test", "train", "train", "train"]
    assert manifest.recordings[2].audio == [f"raw/r2_ch{n}.flac" for n in (8, 9, 10, 11)]
    assert manifest.field_of_view == 180 and all(r.labels for r in manifest.recordings)
    extract(tmp_path / "m.yaml", tmp_path / "s.zarr")
    assert open_store(tmp_path / "s.zarr").labels("=é 1").shape == (75, 1, 3)


def test_named_splits_are_kept_and_linked_folders_are_followed(tmp_path):
    for name in (
        "raw/training/a",
        "raw/training/b",
        "far/c",
        "far/d",
        "raw/speech_1",
        "raw/speech_2",
    ):
        (path := tmp_path / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        sf.write(path, np.zeros((RATE, 1 if "_" in name else 2)), RATE)
        (tmp_path / f"{name.removesuffix('_1').removesuffix('_2')}.csv").write_text(
            "start,end,azimuth\n0,1,5"
        )
    (tmp_path / "raw/test").symlink_to(tmp_path / "far")
    (tmp_path / "raw/training/loop").symlink_to(tmp_path / "raw")
    run("import", "folder", tmp_path / "raw", "--array", "stereo:10cm", "--out", tmp_path)
    found = {r.id: r.split for r in read_manifest(tmp_path / "data_manifest.yaml").recordings}
    assert found == dict.fromkeys(["speech", "training/a", "training/b"], "train") | {
        "test/c": "test",
        "test/d": "test",
    }


TOY = '''
from pathlib import Path

from asdl.pipeline.corpus.manifest import Array, Recording, Rig
from asdl.pipeline.datasets.draft import Draft


def import_toy(
    root: Path, *, out: Path = Path("toy.yaml"), overwrite: bool = False, frame_rate: int = 30
) -> Path:
    """Import the toy data set.

    Parameters
    ----------
    frame_rate : int
        Label frames
        a second.
    """
    draft = Draft.at(out, overwrite=overwrite)
    rig = Rig(fps=frame_rate, field_of_view=55, array=Array(channels=4, aperture=0.45))
    takes = [
        Recording(id=path.stem, audio=[draft.name_of(path)], split="test")
        for path in sorted(root.glob("*.wav"))
    ]
    return draft.write(rig, takes, "# Toy.\\n")
'''


def test_a_new_importer_is_one_file_and_one_line(manifest, tmp_path, monkeypatch):
    (tmp_path / "toy_importer.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(IMPORTERS, "toy", "toy_importer:import_toy")
    monkeypatch.setattr(importing, "commands", type(importing.commands)())  # as at start-up
    assert "Import the toy data set." in run("import", "--help").output
    assert "Label frames a second." in run("import", "toy", "--help").output
    run("import", "toy", manifest.parent, "--out", tmp_path / "toy.yaml", "--frame-rate", 25)
    made = read_manifest(tmp_path / "toy.yaml")
    assert made.fps == 25 and len(made.recordings) == 4


def test_importing_a_folder_from_python(manifest, tmp_path):
    root, out = str(manifest.parent), str(tmp_path / "two.yaml")
    made = read_manifest(import_folder(root, out=out, array="stereo:10cm", channels=[4, 1], fps=30))
    assert made.array.picked == [4, 1] and all(r.labels for r in made.recordings)
    with pytest.raises(AsdlError, match="There is no folder"):
        import_folder(tmp_path / "absent", array="stereo:10cm")
