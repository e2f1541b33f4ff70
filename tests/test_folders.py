"""Folders as recorders and operating systems leave them."""

import numpy as np
import pytest
import soundfile as sf
from corpora import RATE, refused, run

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.io.files import is_ours
from asdl.pipeline.simulation.output import is_made


def record(folder, names, channels=1):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sf.write(folder / name, np.zeros((RATE, channels)), RATE)


def imported(folder, mics):
    array = ("--array", "stereo:10cm") if mics == 2 else ("--line", f"{mics}:10cm")
    run("import", "folder", folder, *array, "--out", folder)
    return {r.id: r for r in read_manifest(folder / "data_manifest.yaml").recordings}


@pytest.mark.parametrize("mics", [2, 4])
@pytest.mark.parametrize("mix", ["LR", "TrLR", "Mix"])
def test_a_zoom_card(tmp_path, mics, mix):
    tracks = [f"ZOOM0001_Tr{n + 1}.WAV" for n in range(mics)]
    record(tmp_path, tracks)
    record(tmp_path, [f"ZOOM0001_{mix}.WAV", "$RECYCLE.BIN/old.wav"], 2)
    (tmp_path / "._ZOOM0001_Tr1.WAV").write_bytes(b"\0\5\26\7")
    (tmp_path / "ZOOM0001.csv").write_text("start,end,azimuth\n0,1,5")
    found = {name: (r.audio, r.labels) for name, r in imported(tmp_path, mics).items()}
    assert found == {"ZOOM0001": (tracks, "ZOOM0001.csv")}


@pytest.mark.parametrize(
    "takes",
    [
        {"210304_1412": ["01-210304_1412.wav", "02-210304_1412.wav"]},
        {"210304_1412": ["01-Right-210304_1412.wav", "02-Left-210304_1412.wav"]},
        {f"210304_{t}": [f"0{n}-210304_{t}.wav" for n in (1, 2)] for t in (1412, 1413)},
        {f"0{t}": [f"0{t}-{n}.wav" for n in (1, 2)] for t in (1, 2)},
        {f"0{t}-210304": [f"0{t}-210304_ch{n}.wav" for n in (1, 2)] for t in (1, 2)},
        {"mix": ["mix_1.wav", "mix_2.wav"]},
    ],
)
def test_tracks_are_grouped_by_their_first_or_last_number(tmp_path, takes):
    for tracks in takes.values():
        record(tmp_path, tracks)
    assert {name: r.audio for name, r in imported(tmp_path, 2).items()} == takes


def test_tracks_that_group_both_ways_are_refused(tmp_path):
    record(tmp_path, [f"0{a}-210304_{b}.wav" for a in (1, 2) for b in (1, 2)])
    words = ("import", "folder", tmp_path, "--array", "stereo:10cm", "--out", tmp_path)
    assert "the first number or the last" in refused(*words)


def test_tracks_take_the_labels_named_for_their_folder(tmp_path):
    record(tmp_path, [f"scene/0{n}-210304_1412.wav" for n in (1, 2)])
    (tmp_path / "scene.csv").write_text("start,end,azimuth\n0,1,5")
    assert imported(tmp_path, 2)["scene/210304_1412"].labels == "scene.csv"


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "Desktop.ini", "._notes"])
def test_litter_leaves_a_folder_empty(tmp_path, name):
    (tmp_path / name).touch()
    assert not is_ours(tmp_path, "settings.json", "run")
    assert not is_made(tmp_path, "# heading")
    (tmp_path / ".notes").touch()
    with pytest.raises(AsdlError, match="not a run"):
        is_ours(tmp_path, "settings.json", "run")
    with pytest.raises(AsdlError, match="something else"):
        is_made(tmp_path, "# heading")
