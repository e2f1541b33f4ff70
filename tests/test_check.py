import json
import re

import numpy as np
import pytest
import soundfile as sf
import twins
import yaml
from corpora import edit, invoke, matches, run
from faults import FAULTS, plant, verdict
from scipy import signal

from asdl.features.geometry import direction
from asdl.pipeline import check
from asdl.pipeline.checks import checking
from asdl.pipeline.checks.correlations import Correlations
from asdl.pipeline.checks.recording import RecordingCheck
from asdl.pipeline.corpus.corpus import open_corpus

LINE = [[0, y, 0] for y in (-0.15, -0.08, -0.02, 0.03, 0.09, 0.15)]


@pytest.fixture(scope="module")
def faultless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faultless")
    rig = {"fps": 30, "field_of_view": 90, "array": {"mics": LINE}}
    (folder / "rig.yaml").write_text(yaml.safe_dump(rig))
    sizes = ("--train", 2, "--val", 0, "--test", 0, "--seconds", 8, "--sample-rate", 16000)
    run(
        "simulate",
        "--array",
        folder / "rig.yaml",
        "--out",
        folder / "c",
        "--distance",
        1,
        2,
        *sizes,
    )
    return open_corpus(folder / "c/data_manifest.yaml")


@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_corpus_with_no_fault_passes(faultless, tmp_path, count):
    manifest, _ = plant(faultless, None, count, np.random.default_rng(count), tmp_path)
    assert run("check", manifest).stdout == "No fault found in 2 recordings.\n"


@pytest.mark.parametrize("fault", FAULTS)
def test_each_planted_fault_is_named(faultless, tmp_path, fault):
    manifest, channels = plant(faultless, fault, 6, np.random.default_rng(1), tmp_path)
    result = invoke("check", "--manifest", manifest, "--json")
    faults = json.loads(result.stdout)["faults"]
    assert result.exit_code == 1 and verdict(faults, fault, channels) == "named"
    assert {found["kind"] for found in faults} <= {fault, "outside-view"}
    assert faults[0]["files"][0].endswith(".wav" if channels else ".csv")


def test_two_swapped_microphones_sound_like_mirrored_labels(faultless, tmp_path):
    manifest, _ = plant(faultless, "swapped", 2, np.random.default_rng(0), tmp_path)
    said = invoke("check", manifest).stdout
    assert "mirrored" in said and "channels 1 and 2 are swapped" in said


def test_a_swap_that_a_raised_source_would_explain_is_named(tmp_path):
    mics = [[0, y, 0] for y in (-0.145, -0.02, 0, 0.05, 0.0885, 0.145, 0.225)] + [[0, 0, 0.1]]
    rig = {"fps": 30, "field_of_view": 55, "array": {"mics": mics}}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    sizes = ("--train", 2, "--val", 0, "--test", 0, "--seconds", 8, "--sample-rate", 16000)
    place = ("--array", tmp_path / "rig.yaml", "--out", tmp_path / "c", "--distance", 0.6, 1)
    run("simulate", *place, *sizes)
    for path in matches(tmp_path / "c", "**/*.wav"):
        audio, rate = sf.read(path)
        sf.write(path, audio[:, [7, 1, 2, 3, 4, 5, 6, 0]], rate, "PCM_24")
    faults = check(tmp_path / "c/data_manifest.yaml", with_band=False)["faults"]
    assert verdict(faults, "swapped", {1, 8}) == "named"


def bursts(folder, mics, azimuths, order=slice(None), turn=0, hiss=1e-3, **keys):
    """A 48 kHz recording of noise below 6 kHz, from each azimuth in turn. Returns its manifest."""
    rng, parts, rows = np.random.default_rng(0), [], ["start,end,azimuth"]
    for n, azimuth in enumerate(azimuths):
        source = signal.resample(0.1 * rng.standard_normal(7200), 28800)
        parts += [np.zeros((len(mics), 19200)), twins.plane_wave(mics, azimuth, source=source)]
        rows.append(f"{n + 0.4},{n + 1},{azimuth + turn}")
    audio = np.concatenate(parts, axis=1)[order]
    sf.write(folder / "a.wav", audio.T + hiss * rng.standard_normal(audio.T.shape), 48000)
    (folder / "a.csv").write_text("\n".join(rows))
    take = {"id": "a", "audio": "a.wav", "labels": "a.csv", "split": "train"}
    array = {"mics": np.round(mics, 3).tolist()}
    tree = {"fps": 30, "field_of_view": 360, "array": array, "recordings": [take]}
    (folder / "m.yaml").write_text(yaml.safe_dump(tree | keys))
    return folder / "m.yaml"


def ring(count):
    return 0.06 * direction(45 + np.arange(count) * 360 / count)


@pytest.mark.parametrize(
    ("mics", "order"),
    [
        (ring(4), [3, 4, 1, 2]),
        (ring(4), [2, 3, 4, 1]),
        (ring(4), [4, 3, 2, 1]),
        (ring(6) + np.array([0.02, 0, 0.1]), [6, 1, 2, 3, 4, 5]),
        (np.r_[ring(6), [[0, 0, 0]]], [1, 6, 5, 4, 3, 2, 7]),
        (np.outer([-2, -1, 0, 1, 2], [0, 0.05, 0]), [5, 4, 3, 2, 1]),
    ],
)
def test_a_channel_order_that_sounds_like_wrong_labels_is_given(tmp_path, mics, order):
    rows = np.array(order) - 1
    manifest = bursts(tmp_path, mics, [-70, -25, 15, 40, 65], rows)
    [fault] = check(manifest, with_band=False)["faults"]
    assert re.search(r"in the order (.*)", fault["evidence"])[1] == ",".join(map(str, order))
    assert fault["fix"].startswith("First tap each microphone")
    edit(manifest, lambda m: m["array"].update(mics=mics[rows].tolist()))
    assert not check(manifest, with_band=False)["faults"]


def test_a_turn_that_is_no_symmetry_blames_only_the_labels(tmp_path):
    manifest = bursts(tmp_path, ring(4), [-70, -25, 15, 40, 65], turn=40)
    [fault] = check(manifest, with_band=False)["faults"]
    assert fault["kind"] == "angle-offset" and "order" not in fault["evidence"]


def test_the_band_is_tried_on_all_that_offset_cameras_see(tmp_path):
    views = {"count": 2, "width": 1920, "offsets": [-25, 25]}
    pair = [[0, -0.225, 0], [0, 0.225, 0]]
    manifest = bursts(tmp_path, pair, [45, -48, 50], hiss=0.01, field_of_view=55, views=views)
    assert check(manifest)["band"]["error_deg"][1] < 1


@pytest.mark.parametrize("factor", [0.1, 10])
def test_coordinates_in_the_wrong_unit_are_one_fault(faultless, tmp_path, factor):
    manifest, _ = plant(faultless, None, 4, np.random.default_rng(0), tmp_path)
    edit(
        manifest, lambda m: m["array"].update(mics=(factor * np.array(m["array"]["mics"])).tolist())
    )
    [fault] = check(manifest, with_band=False)["faults"]
    assert fault["kind"] == "scale" and f"by {1 / factor:g}:" in fault["fix"]


def test_recordings_are_pooled_alike_however_few_spectra_they_kept(faultless, monkeypatch):
    pooled, of = [], Correlations.of
    monkeypatch.setattr(Correlations, "of", lambda *given: pooled.append(given[1]) or of(*given))
    check(faultless.path, with_band=False)
    from_memory = pooled[-1]
    monkeypatch.setattr(
        checking,
        "RecordingCheck",
        lambda *given, kept_segments: RecordingCheck(*given, kept_segments=3),
    )
    check(faultless.path, with_band=False)
    assert len(from_memory) > 32 and np.array_equal(pooled[-1], from_memory)


def test_labels_in_radians(faultless, tmp_path):
    manifest, _ = plant(faultless, None, 4, np.random.default_rng(0), tmp_path)
    rows = np.genfromtxt(tmp_path / "0.csv", delimiter=",", skip_header=1) * [1, 1, np.pi / 180]
    np.savetxt(tmp_path / "0.csv", rows, "%.4g", ",", header="frame,active,azimuth", comments="")
    [fault] = check(manifest, with_band=False)["faults"]
    assert (fault["kind"], fault["files"]) == ("radians", ["0.csv"])


@pytest.mark.parametrize("samples", [30, 45, 55, 70, 90, 1600])
def test_a_late_channel_in_one_file(faultless, tmp_path, samples):
    manifest, _ = plant(faultless, None, 6, np.random.default_rng(0), tmp_path)
    audio, rate = sf.read(tmp_path / "1.wav")
    audio[:, 4] = np.roll(audio[:, 4], samples)
    sf.write(tmp_path / "1.wav", audio, rate)
    [fault] = check(manifest, with_band=False)["faults"]
    assert (fault["kind"], fault["channels"], fault["files"]) == ("delayed", (5,), ["1.wav"])
    assert float(fault["evidence"].split()[3]) == pytest.approx(samples / 16, abs=0.2)
    assert "manifest" not in fault["fix"]


def test_a_band_is_proposed_where_the_top_is_sensor_noise(faultless, tmp_path):
    manifest, _ = plant(faultless, None, 4, np.random.default_rng(0), tmp_path)
    for path in matches(tmp_path, "*.wav"):
        audio = signal.resample(sf.read(path)[0], 8 * 48000)
        noise = np.random.default_rng(0).standard_normal(audio.shape)
        sf.write(path, audio + 0.03 * audio.std() * noise, 48000)
    report = check(manifest)
    assert not report["faults"] and 6000 <= report["band"]["band"][1] <= 8500
    assert report["band"]["peak"][1] > 1.3 * report["band"]["peak"][0]


def test_airas_third_channel_is_noticed_and_the_respeaker_is_sound(data, tmp_path):
    (tmp_path / "l.csv").write_text("start,end,azimuth\n0,31,-60\n")
    take = {"id": "a", "audio": str(data / "aira/clean-1source.flac"), "labels": "l.csv"}
    mics = [[0, 0, 0], [0, 0.18, 0], [-0.866 * 0.18, 0.09, 0]]
    tree = {"fps": 30, "field_of_view": 360, "array": {"mics": mics}}
    (tmp_path / "m.yaml").write_text(
        yaml.safe_dump(tree | {"recordings": [take | {"split": "test"}]})
    )
    [fault] = check(tmp_path / "m.yaml", with_band=False)["faults"]
    assert (fault["kind"], fault["channels"]) == ("delayed", (3,))
    array = ("--array", "respeaker-usb")
    run("import", "folder", data / "respeaker", *array, "--out", tmp_path / "r.yaml")
    report = check(tmp_path / "r.yaml")
    assert not report["faults"] and not report["not_compared"] and not report["oriented"]
