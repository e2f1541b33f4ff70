"""An estimator's elevation, in what is found, written, scored and drawn."""

import csv
import json

import numpy as np
import pytest
import soundfile as sf
from corpora import RATE, extract, make_corpus, refused, run
from scenes import scene

from asdl.features import AsdlError
from asdl.models import Locator, evaluate, score
from asdl.models.locating.estimator import Frames
from asdl.models.locating.registry import ESTIMATORS
from asdl.models.locating.steered.estimator import Steered
from asdl.models.locating.tracks import joined, rows_of, with_unknown_rows
from asdl.models.locating.turns import turns
from asdl.models.plots import saving
from asdl.pipeline.corpus.coordinates import circle
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.labels.talker_files import recording_labels
from asdl.pipeline.corpus.manifest import read_manifest

NAN = np.nan
RING = circle("4:8cm", 0)


def shipped_model_answers(monkeypatch, elevation_deg):
    """Whatever it hears: a talker at an azimuth of 10° and this elevation, which may be None."""

    def answers(count):
        ones = np.ones((count, 1))
        up_deg = None if elevation_deg is None else elevation_deg * ones
        return Frames(10 * ones, 0.9 * ones, elevation_deg=up_deg)

    class Fixed(Steered):
        def __call__(self, sound, talkers):
            yield from map(answers, (5, sound.frames - 5))

        def live(self, setup, talkers):
            real = super().live(setup, talkers)
            return lambda spectra: answers(len(real(spectra)))

    monkeypatch.setitem(ESTIMATORS, "steered", Fixed)


@pytest.fixture
def raised(tmp_path):
    """A corpus whose one talker is at an azimuth of 10° and an elevation of 30°."""
    manifest = make_corpus(tmp_path / "corpus", ["test"], 2)
    (manifest.parent / "r0.csv").write_text("start,end,azimuth,elevation\n0,2,10,30\n")
    return manifest


@pytest.mark.parametrize("talkers", [None, 2])
@pytest.mark.parametrize(("given", "expected"), [(25, 25), (None, NAN)])
def test_recordings_and_streams_have_elevation(monkeypatch, talkers, given, expected):
    shipped_model_answers(monkeypatch, given)
    locator, audio = Locator(RING, RATE, talkers=talkers), scene([(0, 1, 10)], RING, 1)
    stream = locator.stream()
    pieces = [stream.push(block) for block in np.split(audio, 20, axis=1)]
    for found in (locator(audio), joined([*pieces, stream.close()])):
        assert len(found) > 10
        np.testing.assert_array_equal(found.elevation, np.full(len(found), expected))


def test_each_talker_keeps_their_own_elevation_and_unknown_frames_have_none():
    azimuth, elevation = np.tile([30.0, -60], (20, 1)), np.tile([40.0, -10], (20, 1))
    elevation[:10, 0] = 20
    azimuth[5:], elevation[5:] = azimuth[5:, ::-1].copy(), elevation[5:, ::-1].copy()
    frames = Frames(azimuth, np.ones((20, 2)), elevation_deg=elevation)
    is_unknown = np.arange(20) >= 18
    tracker = rows_of(25, 2, live=False)
    found = joined([tracker.push(frames, is_unknown), tracker.close()])
    assert set(found.elevation[found.azimuth == -60]) == {-10}
    assert np.isnan(with_unknown_rows(found, 25).elevation).tolist() == [False] * 36 + [True] * 2
    means = {turn.talker: turn.elevation_deg for turn in turns(found, 25)}
    np.testing.assert_allclose(sorted([means[1], means[2]]), [-10, (10 * 20 + 8 * 40) / 18])
    single = rows_of(25, None, live=False).push(frames, is_unknown)
    np.testing.assert_array_equal(single.elevation, [20] * 5 + [-10] * 13 + [NAN] * 2)


@pytest.mark.parametrize(("given", "cell"), [(-12.5, "-12.500"), (None, "")])
def test_files_have_elevation_last_and_read_back(monkeypatch, raised, tmp_path, given, cell):
    shipped_model_answers(monkeypatch, given)
    for name, words in (("a.csv", []), ("b.csv", ["--talkers", 2]), ("c.txt", [])):
        run("predict", "--manifest", raised, "--out", tmp_path / name, *words)
        if name.endswith(".csv"):
            header, *rows = csv.reader((tmp_path / name).read_text().splitlines())
            assert header[-2:] == ["talker" if words else "azimuth", "elevation"]
            assert {(len(row), row[-1]) for row in rows} == {(len(header), cell)}
        rig = read_manifest(raised)
        recording = rig.recordings[0].model_copy(update={"labels": str(tmp_path / name)})
        labels = recording_labels(raised, rig, recording, 60).values
        np.testing.assert_allclose(talker.elevations_deg(labels), np.full(60, given or NAN))
        np.testing.assert_allclose(labels[:, 0, talker.AZIMUTH], 10, atol=1e-3)


def test_scores_on_the_sphere_go_by_great_circle_angle():
    # Over the pole, 2° apart; 10° too high; a talker with no elevation; an answer with none.
    truth = {"true_azimuth": [0, 50, 20, 20], "active": [1] * 4}
    plane = score([180, 50, 20, 20], [1] * 4, **truth)
    sphere = score(
        [180, 50, 20, 20],
        [1] * 4,
        **truth,
        elevation=[89, 10, 5, NAN],
        true_elevation=[89, 0, NAN, 0],
    )
    assert {name: sphere[name] for name in plane} == plane and "elevation" not in str(plane).lower()
    assert sphere["sphere_f1_at_half"] == pytest.approx(1 / 3)
    assert sphere["sphere_distance_deg"] == pytest.approx(6)
    assert sphere["elevation_error_deg"] == pytest.approx(5)
    assert "Elevation error    5.00°" in str(sphere)
    for one_side in ("elevation", "true_elevation"):
        assert score([180, 50, 20, 20], [1] * 4, **truth, **{one_side: [0] * 4}) == plane


def test_talkers_at_one_azimuth_are_matched_by_elevation():
    both = [[1, 1]]
    scores = score([[5, 5]], both, [[5, 5]], both, elevation=[[41, 0]], true_elevation=[[1, 40]])
    assert (scores["sphere_f1"], scores["elevation_error_deg"]) == (1, 1)


@pytest.mark.parametrize(("elevation", "words"), [([0, 0], "shape"), ([91], "-90 to 90")])
def test_bad_elevations_are_not_scored(elevation, words):
    with pytest.raises(AsdlError, match=words):
        score([0], [1], [0], [1], elevation=elevation, true_elevation=[0])


def test_a_store_and_a_file_get_the_same_scores(monkeypatch, raised, store, tmp_path):
    shipped_model_answers(monkeypatch, 26)
    extract(raised, store, features="magphase")
    out, words = tmp_path / "p.csv", ["--truth", raised, "--json"]
    run("predict", "--manifest", raised, "--out", out)
    from_file = json.loads(run("eval", "--predictions", out, *words).stdout)
    for scores in (evaluate(store=store), from_file):
        assert (scores["f1"], scores["sphere_f1"]) == (1, 0)
        assert scores["elevation_error_deg"] == pytest.approx(4)
    assert evaluate(store=store, tolerance=4.1)["sphere_f1"] == 1
    out.write_text(out.read_text().replace("26.000", "126"))
    assert "-90 to 90" in refused("eval", "--predictions", out, *words)


@pytest.mark.parametrize("given", [26, None])
def test_maps_draw_the_elevations_that_there_are(monkeypatch, raised, store, tmp_path, given):
    shipped_model_answers(monkeypatch, given)
    figures = []
    monkeypatch.setattr(saving.Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def drawn(*words):
        run("show", *words, "--out", tmp_path / "map.png")
        panels = [axes for axes in figures[-1].axes if "Elevation" in axes.get_ylabel()]
        return [set(line.get_ydata()) for axes in panels for line in axes.lines]

    sf.write(tmp_path / "a.wav", scene([(0, 1, 10)], RING, 1).T, RATE)
    assert drawn(tmp_path / "a.wav", "--circle", "4:8cm") == ([{26}] if given else [])
    extract(raised, store, features="gcc-ref")
    assert drawn("map", "--store", store) == [{30}]
