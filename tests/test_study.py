import csv
import json
import shlex

import numpy as np
import pytest
import twins
from corpora import MICS, extract, make_corpus, refused, run
from scipy import stats

from asdl.features import compute
from asdl.features.mic_array import MicArray
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import Steering
from asdl.models.study import statistics, trials
from asdl.models.study.plans import grids_of, read_plan
from asdl.pipeline import open_store
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels.talker import with_offsets
from asdl.pipeline.simulation.studio import STUDIO

ODD = "=<b>_50%"
PLAN = f"""
epochs: 1
features: [gcc-ref, salsa-lite]
experiments:
  - {{name: "R&D <i>", mics: [4, "{ODD}"]}}
  - {{name: noise, features: gcc-ref, test_snr: [clean, 10]}}
"""


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    array = {"mics": MICS, "subsets": {ODD: [4, 1]}}
    manifest = make_corpus(folder / "c", ["train", "val", "test", "test", "test"], array=array)
    words = ("--mics", f"4,{ODD}", "--snr", "clean,10")
    extract(manifest, folder / "s.zarr", *words, features="gcc-ref,salsa-lite")
    return folder / "s.zarr"


def study(cached, folder, plan):
    (folder / "plan.yaml").write_text(plan)
    return "study", "--store", cached, "--plan", folder / "plan.yaml", "--out", folder / "out"


def rows(folder):
    return list(csv.DictReader((folder / "out/results.csv").read_text().splitlines()))


def test_parts_make_one_study_and_text_stays_text(cached, tmp_path):
    words, out = study(cached, tmp_path, PLAN), tmp_path / "out"
    run(*words, "--part", "1/2")
    assert {row["status"] for row in rows(tmp_path)} == {"done", "pending"}
    assert run(*words, "--part", "0/2").output.count("Training on") == 2
    found = rows(tmp_path)
    assert [(r["feature"], r["mics"], r["snr"], r["status"], r["model"]) for r in found] == [
        ("gcc-ref", "4", "clean", "done", "small"),
        ("gcc-ref", "4", "10", "done", "small"),
        ("gcc-ref", f"'{ODD}", "clean", "done", "small"),
        ("salsa-lite", "4", "clean", "done", "small"),
        ("salsa-lite", f"'{ODD}", "clean", "done", "small"),
    ]
    scores = json.loads(run("eval", "--run", out / found[1]["run"], "--snr", 10, "--json").stdout)
    assert float(found[1]["det_err"]) == scores["det_err"] and float(found[1]["ap"]) == scores["ap"]
    page, latex = (out / "report.html").read_text(), (out / "rdi.tex").read_text()
    assert "<i>" not in page and "<b>" not in page and "R&amp;D &lt;i&gt;" in page
    assert "SRP-PHAT" in page and page.count('src="data:image/png') == page.count("src=") == 4
    assert r"R\&D" in latex and r"=\textless{}b\textgreater{}\_50\%" in latex
    assert (out / "rdi-microphones.pdf").read_bytes().startswith(b"%PDF")
    assert "Epoch" not in run(*words, "--tolerance", 30).output
    assert all(
        float(new["f1"]) > float(old["f1"]) for old, new in zip(found, rows(tmp_path), strict=True)
    )
    assert "F1 at 30°" in (out / "report.html").read_text()
    assert "is a study of the model small" in refused(*words, "--model", "paper")


def test_a_failed_run_shows_as_failed_and_is_tried_again(cached, tmp_path, monkeypatch):
    words, real = study(cached, tmp_path, "epochs: 1\nseeds: 2"), trials.train_run
    with monkeypatch.context() as patch:
        patch.setattr(trials, "train_run", lambda *given: 1 / 0 if given[1].seed else real(*given))
        assert "Some runs failed" in refused(*words)
    assert [(r["status"], r["f1"] == "") for r in rows(tmp_path)] == [
        ("done", False),
        ("failed", True),
    ]
    assert "ZeroDivisionError" in (tmp_path / "out/report.html").read_text()
    assert "failed" in (tmp_path / "out/experiment1.tex").read_text()
    assert run(*words).output.count("Training on") == 1
    assert [r["status"] for r in rows(tmp_path)] == ["done", "done"]


def test_tuning_takes_the_rate_that_is_best_on_validation_data(cached, tmp_path):
    words = study(cached, tmp_path, "epochs: 1\nrates: [0.001, 0.01]")
    run(*words)
    for best in (0.01, 0.001):
        for folder in (tmp_path / "out/runs").glob("*-small-*"):
            rate = json.loads((folder / "settings.json").read_text())["spec"]["rate"]
            scores = json.loads((folder / "scores.json").read_text())
            scores["val"]["f1"], scores["test"]["clean"]["f1"] = float(rate == best), rate != best
            (folder / "scores.json").write_text(json.dumps(scores))
        assert "Training on" not in run(*words).output
        assert [float(row["rate"]) for row in rows(tmp_path)] == [best]


def test_the_commands_that_it_prints_supply_what_is_lacking(manifest, store, tmp_path):
    extract(manifest, store)
    words = ("study", "--plan", "paper", "--store", store, "--out", tmp_path / "out", "--dry-run")
    for line in refused(*words).splitlines()[1:]:
        run("extract", *shlex.split(line)[1:], "--manifest", manifest)
    assert "19 runs" in run(*words).output


def test_the_papers_plan():
    table3, figure2, table4 = grids_of(read_plan("paper", 16, None), STUDIO.settings(48000))
    assert [len(list(grid)) for grid in (table3, figure2, table4)] == [9, 60, 4]
    assert table4.mics == ["16", "4"] and len(table4.snrs) == len(table4.test_snrs) == 6


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("feature: gcc", "Did you mean 'features'"),
        ("features: gc", "no feature"),
        ("mics: 9", "no microphone subset"),
    ],
)
def test_bad_plans(cached, tmp_path, plan, message):
    assert message in refused(*study(cached, tmp_path, plan))


def test_statistics_go_by_group():
    def counts(true):  # the second threshold is better pooled, though not for the last group
        other = [[[10, 100, 100]]] * (len(true) - 1) + [[[99, 100, 100]]]
        return np.concatenate([other, [[[t, 100, 100]] for t in true]], axis=1)[None]

    a, b = [90, 80, 85, 70], [70, 75, 60, 65]
    np.testing.assert_allclose(statistics.group_f1(counts(a)), np.array(a) / 100)
    assert statistics.standard_error(counts(a)) == pytest.approx(np.std(a, ddof=1) / 200)
    assert statistics.paired_p(counts(a), counts(b)) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert statistics.paired_p(counts(a), counts(a)) is None
    low, high = statistics.interval(statistics.resampled_f1(counts(a)))
    assert 0.7 < low < np.mean(a) / 100 < high < 0.9
    assert statistics.holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])


@pytest.mark.parametrize("azimuth", [-179.6, -100, -20.3, 0, 61])
def test_srp_finds_a_plane_wave(azimuth):
    mics = [[0.1, 0, 0], [0, 0.1, 0], [-0.1, 0, 0], [0, -0.1, 0]]
    rig = {"sample_rate": 48000, "mics": mics, "fps": 30, "field_of_view": 360}
    settings, x = (
        Settings.derive(MicArray.at(mics), sample_rate=48000, fps=30, sector_deg=360),
        compute(twins.plane_wave(mics, azimuth), feature="gcc", **rig),
    )
    steering = Steering(settings, planes_of("gcc", (0, 1, 2, 3), settings), 360)
    [found], [height] = steering.peak(steering.power(x.mean(axis=1, keepdims=True)))
    assert abs((found - azimuth + 180) % 360 - 180) < 0.2 and 0.85 < height < 1.02


def test_srp_stays_in_front_of_a_line():
    mics = [[0, y, 0] for y in np.linspace(-0.175, 0.175, 8)]
    settings = Settings.derive(MicArray.at(mics), sample_rate=16000, fps=30, sector_deg=180)
    azimuths = Steering(settings, planes_of("gcc", tuple(range(8)), settings), 196).azimuths_deg
    assert (azimuths[0], azimuths[-1]) == (-90, 90)


def test_srp_is_a_model_that_needs_no_training(tmp_path):
    views = {"count": 2, "offsets": [-3, 3]}
    extract(make_corpus(tmp_path / "c", ["test"], 6, views=views), tmp_path / "s.zarr")
    words = ("train", "--store", tmp_path / "s.zarr", "--model", "srp", "--out", tmp_path / "run")
    run(*words)
    scores = json.loads(run("eval", "--run", tmp_path / "run", "--json").stdout)
    assert scores["model"] == "srp" and scores["f1"] > 0.85 and scores["det_err"] < 0.05
    assert "gcc or gcc-ref" in refused(*words, "--feature", "logmel")
    assert open_store(tmp_path / "s.zarr").views([]).offsets == [-3, 3]


def test_offsets_are_estimated_from_pixels_with_gaps():
    rng, offsets = np.random.default_rng(0), np.array([-4.0, 1.0, 3.0])
    labels = np.full((200, 3, 3), np.nan, np.float32)
    labels[..., 2] = 1000 * (0.5 - (np.linspace(-20, 20, 200)[:, None] - offsets) / 55)
    labels[:100, 0], labels[150:, 2], labels[rng.random((200, 3)) < 0.2] = np.nan, np.nan, np.nan
    found = with_offsets(Views(count=3, width=1000), [labels], 55)
    np.testing.assert_allclose(found.offsets, offsets, atol=1e-3)
