import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import twins
from corpora import MICS, extract, make_corpus, matches, refused, run
from scipy import stats

from asdl.features import compute
from asdl.features.mic_array import MicArray
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.srp import steering_of
from asdl.models.network import Shape
from asdl.models.networks.small import SMALL, SMALL_LATE
from asdl.models.study import comparisons, figures, sheets, statistics, trials, writing
from asdl.models.study.apertures import aperture_by_count, spans_mm
from asdl.models.study.plans import StudyPlan, read_plan, snr_in_path, sweeps_of
from asdl.models.study.results import Cell, Results, Row
from asdl.pipeline import open_store
from asdl.pipeline.corpus.labelling import Views
from asdl.pipeline.corpus.labels.talker import with_offsets
from asdl.pipeline.corpus.selection import find_subset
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


def rows(folder, name="results"):
    return list(csv.DictReader((folder / f"out/{name}.csv").read_text().splitlines()))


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
    mean = rows(tmp_path, "means")[0]
    assert float(mean["f1"]) == pytest.approx(np.mean([float(r["f1"]) for r in rows(tmp_path)]))
    assert mean["seeds"] == "2"
    assert float(mean["f1_low"]) <= float(mean["f1"]) <= float(mean["f1_high"])


def test_tuning_takes_the_rate_that_is_best_on_validation_data(cached, tmp_path):
    words = study(cached, tmp_path, "epochs: 1\nrates: [0.001, 0.01]")
    run(*words)
    for best in (0.01, 0.001):
        for folder in matches(tmp_path / "out/runs", "*-small-*"):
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
    table3, figure2, table4 = sweeps_of(read_plan("paper", 16, None), STUDIO.settings(48000))
    assert [len(sweep) for sweep in (table3, figure2, table4)] == [9, 60, 4]
    assert table4.mics == ["16", "4"] and len(table4.snrs) == len(table4.test_snrs) == 6


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("feature: gcc", "Did you mean 'features'"),
        ("features: gc", "no feature"),
        ("mics: 9", "no microphone subset"),
        ("mics: 1+5", "channels from 1 to 4"),
        ("mics: 2+2", "once each"),
        ("mics: [4, aperture-by-count]", "Give it alone"),
        ("{snr: [clean, 10], train_on: each, test_snr: 10}", "Leave out test_snr"),
    ],
)
def test_bad_plans(cached, tmp_path, plan, message):
    assert message in refused(*study(cached, tmp_path, plan))


def test_statistics_go_by_group():
    def counts(true):  # the second threshold is better pooled, though not for the last group
        other = [[[10, 100, 100]]] * (len(true) - 1) + [[[99, 100, 100]]]
        return np.concatenate([other, [[[t, 100, 100]] for t in true]], axis=1)[None]

    a, b = [90, 80, 85, 70], [70, 75, 60, 65]
    first, second = statistics.group_f1(counts(a)), statistics.group_f1(counts(b))
    np.testing.assert_allclose(first, np.array([a]) / 100)
    assert statistics.estimate(first).standard_error == pytest.approx(np.std(a, ddof=1) / 200)
    gain, test = statistics.estimate(first - second), stats.ttest_rel(first[0], second[0])
    assert gain.p == pytest.approx(test.pvalue)
    assert gain.interval == pytest.approx(tuple(test.confidence_interval()))
    assert statistics.estimate(first - first).p is None
    assert statistics.holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])


def test_seeds_are_not_more_groups():
    gaps = np.array([[0.02, 0.05, -0.01, 0.04]])
    assert statistics.estimate(gaps.repeat(3, axis=0)).p == pytest.approx(
        statistics.estimate(gaps).p
    )
    rng, found = np.random.default_rng(0), []
    for _ in range(1000):  # no true gain, and seeds that vary as much as groups
        values = rng.normal(size=(3, 1)) + rng.normal(size=8) + rng.normal(size=(3, 8))
        found.append(statistics.estimate(values))
    assert 0.02 < np.mean([gain.p < 0.05 for gain in found]) < 0.1
    assert all((gain.p < 0.05) == (np.prod(gain.interval) > 0) for gain in found)


RING = [[0.1 * np.cos(a), 0.1 * np.sin(a), 0] for a in np.arange(8) * np.pi / 4]


@pytest.mark.parametrize(
    ("positions", "counts"),
    [
        (
            STUDIO.settings(48000).array.positions,
            {20: [2], 70: [2, 4], 138: [2, 4, 8], 450: [2, 4, 8, 16]},
        ),
        ([[0, y / 100, 0] for y in range(6)], {10: [2], 30: [2, 4], 50: [2, 4, 6]}),
        (RING, {77: [2], 185: [2, 4], 200: [2, 4, 8]}),
        ([[0, 0, z] for z in (0, 0.1, 0.2)], {}),
    ],
)
def test_aperture_and_count_vary_apart(positions, counts):
    positions, found = np.array(positions, float), {}
    for subset in aperture_by_count(positions):
        spans = spans_mm(positions[list(subset)])
        assert spans[0].max() == spans.max()  # the reference is at one end
        found.setdefault(spans.max(), []).append(len(set(subset)))
    assert found == counts


def planted(cached, plan, f1):
    """Results for the studio, with two seeds and four groups whose F1 is near `f1(count, mm)`."""
    settings, rng, cells, subsets = STUDIO.settings(48000), np.random.default_rng(0), {}, {}
    [sweep] = sweeps_of(StudyPlan.model_validate(plan), settings)
    for c, snr in sweep.tests():
        subset = find_subset(c.mics, {"wide": (0, 10)}, settings)
        subsets[c.mics] = len(subset), int(spans_mm(settings.array.positions[list(subset)]).max())
        seeds = []
        for true in np.rint(1000 * f1(*subsets[c.mics]) + rng.normal(0, 3, (2, 4))):
            counts = {str(group): [[int(n), 1000, 1000]] for group, n in enumerate(true)}
            seeds.append(Row("done", scores={"f1": true.mean() / 1000, "ap": 1, "counts": counts}))
        cells[c, snr] = Cell(c.feature, c.mics, c.snrs, snr, "small", seeds)
    return Results(open_store(cached), "small", 2, [sweep], cells, {}, [], subsets), sweep


def joined(axes):
    """How many points each line of a figure joins."""
    lines = [container.lines[0] for container in axes.containers]
    return [len(line.get_xdata()) for line in lines if line.get_linestyle() != "None"]


def test_a_gain_from_aperture_is_not_credited_to_count(cached):
    plan = {"mics": "aperture-by-count"}
    results, sweep = planted(cached, plan, lambda count, mm: 0.1 * np.log2(mm))
    found = {effect.doubled: effect.gain for effect in comparisons.effects(results, sweep)}
    assert [gain.mean for gain in found.values()] == pytest.approx([0.1, 0, 0.1], abs=0.002)
    assert found["aperture over count"].p < 0.001 and found["count"].p > 0.05
    pairs = [
        (comparisons.shared_extent(results, c), c) for c in comparisons.of_subsets(results, sweep)
    ]
    assert len(pairs) == 45
    low, high = results.cell(sweep, "gcc-ref", "1+11", "clean").f1_interval
    assert 0.87 < low < 0.1 * np.log2(450) < high < 0.89
    assert [c.gain.mean > 0.07 for same, c in pairs if same == "count"] == [True] * 10
    assert [c.gain.mean < 0.01 for same, c in pairs if same == "aperture"] == [True] * 10
    left, right = figures.against_aperture_and_count(results, sweep, "clean").axes
    assert (joined(left), joined(right)) == ([4, 3, 2, 1], [1, 2, 3, 4])


def test_the_aperture_plan_needs_no_named_subsets(manifest, store, tmp_path, monkeypatch):
    monkeypatch.setattr(writing.figures, "figures_of", lambda *_: ())
    extract(manifest, store)
    plan = "{model: srp, mics: aperture-by-count}"
    words = study(store, tmp_path, plan)
    for line in refused(*words).splitlines()[1:]:
        run("extract", *shlex.split(line)[1:], "--manifest", manifest)
    run(*words)
    assert [(r["mics"], r["aperture_mm"], r["status"]) for r in rows(tmp_path)] == [
        ("3+4", "125", "done"),
        ("1+4", "450", "done"),
        ("1+2+3+4", "450", "done"),
    ]
    assert "doubling the aperture" in (tmp_path / "out/experiment1-effects.tex").read_text()


def test_lines_join_only_what_has_an_order(cached):
    plan = {"snr": "clean,10,fan:5,fan:0,cafe:5", "train_on": "each"}
    results, sweep = planted(cached, plan, lambda *_: 0.5)
    assert [(c.snrs, snr) for c, snr in sweep.tests()] == [((snr,), snr) for snr in sweep.snrs]
    assert joined(figures.against_snr(results, sweep).axes[0]) == [2, 1, 2]
    names = [row[0] for row in sheets.overview(results, sweep).rows]
    assert names == ["clean", "10 dB", "cafe 5 dB", "fan 5 dB", "fan 0 dB"]
    assert snr_in_path("fan:-5") == "fan_-5"
    for mics, lines in (("2..5", [4]), ("wide,1+2,3+9,1+2+3", []), ("3+9,3+6+9", [2])):
        results, sweep = planted(cached, {"mics": mics}, lambda *_: 0.5)
        assert joined(figures.against_microphones(results, sweep).axes[0]) == lines


def test_the_example_plans():
    plans = sorted((Path(__file__).parents[1] / "examples/plans").glob("*.yaml"))
    sweeps = [sweeps_of(read_plan(str(p), 16, None), STUDIO.settings(48000))[0] for p in plans]
    assert [len(sweep) for sweep in sweeps] == [20, 4, 12, 3]
    assert sweeps[2].snrs == ("clean", "fan:5", "sounds:5")


def test_small_late_differs_from_small_only_in_when_it_averages(cached):
    store = open_store(cached)
    shape = Shape(store.settings, store.planes("salsa-lite"), store.labelling)
    torch.manual_seed(0)
    early, late = SMALL.build(shape).eval(), SMALL_LATE.build(shape).eval()
    late.load_state_dict(early.state_dict())
    steady = torch.randn(1, shape.channels, 1, shape.width).repeat(1, 1, 64, 1)
    wrapping = steady.clone()
    wrapping[:, 1:] += 3 * (-1.0) ** torch.arange(64)[:, None]  # which averaging hides
    assert late(steady).shape == early(steady[:, :, :: SMALL.time_pool]).shape
    assert not torch.allclose(late(steady), late(wrapping), atol=1e-5)


@pytest.mark.parametrize("azimuth", [-179.6, -100, -20.3, 0, 61])
def test_srp_finds_a_plane_wave(azimuth):
    mics = [[0.1, 0, 0], [0, 0.1, 0], [-0.1, 0, 0], [0, -0.1, 0]]
    rig = {"sample_rate": 48000, "mics": mics, "fps": 30, "field_of_view": 360}
    settings, x = (
        Settings.derive(MicArray.at(mics), sample_rate=48000, fps=30, sector_deg=360),
        compute(twins.plane_wave(mics, azimuth), feature="gcc", **rig),
    )
    steering = steering_of(settings, planes_of("gcc", (0, 1, 2, 3), settings), 360)
    [found], [height] = steering.peak(steering.power(x.mean(axis=1, keepdims=True)))
    assert abs((found - azimuth + 180) % 360 - 180) < 0.2 and 0.85 < height < 1.02


def test_srp_stays_in_front_of_a_line():
    mics = [[0, y, 0] for y in np.linspace(-0.175, 0.175, 8)]
    settings = Settings.derive(MicArray.at(mics), sample_rate=16000, fps=30, sector_deg=180)
    azimuths = steering_of(settings, planes_of("gcc", tuple(range(8)), settings), 196).azimuths_deg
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
