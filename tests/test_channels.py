"""Devices that write more channels than they have microphones."""

import numpy as np
import pytest
import soundfile as sf
from corpora import MICS, RATE, edit, extract, make_corpus, matches, refused, run

from asdl.features.errors import AsdlError
from asdl.pipeline import open_store
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.manifest import read_manifest


def widened(folder):
    """A corpus whose microphones are channels 2 to 5 of 6."""
    manifest = make_corpus(folder, ["train", "test"], 1)
    for path in matches(folder, "*.wav"):
        mics = sf.read(path)[0]
        sf.write(path, np.c_[mics.mean(axis=1), mics, 0 * mics[:, 0]], RATE, "PCM_24")
    return manifest


def pick(manifest, channels):
    edit(manifest, lambda m: m["array"].update(channels=channels))


def test_picked_channels_give_the_same_store_and_other_picks_are_noticed(tmp_path, store):
    extract(make_corpus(tmp_path / "four", ["train", "test"], 1), tmp_path / "four.zarr")
    manifest = widened(tmp_path / "six")
    words = ("extract", "--manifest", manifest, "--store", store, "--features", "gcc-ref")
    assert "channels: 2..5" in refused(*words)
    pick(manifest, "2..5")
    run(*words)
    found, expected = (
        open_store(path).read("r1", feature="gcc-ref") for path in (store, tmp_path / "four.zarr")
    )
    np.testing.assert_array_equal(found, expected)
    pick(manifest, [3, 2, 4, 5])
    assert "has changed" in refused(*words)
    edit(manifest, lambda m: m["recordings"][1].update(audio="r0.wav"))
    assert "Keep a file in one split" in refused(*words)


@pytest.mark.parametrize(
    ("array", "rows"),
    [
        ({"mics": MICS, "channels": [5, 2, 3, 4]}, [4, 1, 2, 3]),
        ({"mics": MICS, "channels": "1, 3..5"}, [0, 2, 3, 4]),
        ({"aperture": 0.45, "channels": ["2-4"]}, [1, 2, 3]),
        ({"aperture": 0.45, "channels": 6}, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_ways_to_pick(tmp_path, array, rows):
    manifest = widened(tmp_path)
    edit(manifest, lambda m: m.update(array=array))
    corpus = open_corpus(manifest)
    with corpus.audio["r0"].open() as read:
        np.testing.assert_array_equal(read(0, 99), sf.read(tmp_path / "r0.wav")[0][:99, rows].T)
    plain = corpus.manifest.without_picking().array
    assert (plain.picked, plain.count) == (None, len(rows))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ({"channels": 4}, "List the file's channel for each"),
        ({"channels": [2, 3, 4]}, "the array has 4"),
        ({"channels": [0, 1, 2, 3]}, "Count from 1"),
        ({"channels": [2, 2, 3, 4]}, "each channel once"),
        ({"channels": "4..7"}, "r0.wav.*channel 7 cannot"),
        ({"channels": "2..5", "subsets": {"ends": [2, 5]}}, "from 1 to 4"),
    ],
)
def test_bad_picks(tmp_path, array, message):
    manifest = widened(tmp_path)
    edit(manifest, lambda m: m["array"].update(array))
    with pytest.raises(AsdlError, match=message):
        open_corpus(manifest)


def importing(folder, channels, numbers, column="channel"):
    (folder / "raw").mkdir()
    sf.write(folder / "raw/a.wav", np.zeros((RATE, channels)), RATE)
    rows = [f"{n},{x},{y},{z}" for n, (x, y, z) in zip(numbers, MICS, strict=True)]
    (folder / "g.csv").write_text("\n".join([f"{column},x,y,z", *rows[::-1]]))
    geometry = ("--geometry", folder / "g.csv", "--units", "m")
    return ("import", "folder", folder / "raw", "--out", folder / "m.yaml", *geometry)


@pytest.mark.parametrize(
    ("channels", "numbers", "picked"),
    [(6, [2, 3, 4, 5], [2, 3, 4, 5]), (4, [0, 1, 2, 3], None), (4, [2, 3, 5, 9], None)],
)
def test_a_channel_column_picks_only_from_more_channels(tmp_path, channels, numbers, picked):
    run(*importing(tmp_path, channels, numbers))
    array = read_manifest(tmp_path / "m.yaml").array
    assert (array.mics, array.picked) == (MICS, picked)


@pytest.mark.parametrize(
    ("numbers", "column"),
    [([0, 1, 2, 3], "channel"), ([1, 2, 3, 4], "channel"), ([2, 3, 4, 5], "id")],
)
def test_an_unclear_column_needs_the_option(tmp_path, numbers, column):
    words = importing(tmp_path, 6, numbers, column)
    assert "--channels" in refused(*words)
    assert "lists 3 channels" in refused(*words, "--channels", "2,3,5")
    run(*words, "--channels", "2..5")
    assert read_manifest(tmp_path / "m.yaml").array.picked == [2, 3, 4, 5]


def test_picking_from_mono_files(tmp_path):
    for n in range(1, 5):
        sf.write(tmp_path / f"a_ch{n}.wav", np.full(RATE, n / 8), RATE)
    words = ("import", "folder", tmp_path, "--array", "stereo:10cm", "--channels", "4,2", "--out")
    run(*words, tmp_path / "m.yaml")
    with open_corpus(tmp_path / "m.yaml").audio["a"].open() as read:
        assert read(0, 1).tolist() == [[4 / 8], [2 / 8]]
    (tmp_path / "a_ch1.wav").rename(tmp_path / "a_ch0.wav")
    assert "number more of them from 1" in refused(*words, tmp_path / "n.yaml")
