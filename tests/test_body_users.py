"""SRP-PHAT, beams, noise, symmetries and `check` hear a body as it is."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
import yaml
from corpora import run
from scenes import BODIES, HEAD, RATE, RING, SPHERE, around, body_scene, voice

from asdl.features.bodies.measured import Measurements
from asdl.features.engine import Engine
from asdl.features.errors import AsdlError
from asdl.features.geometry import wrapped_deg
from asdl.features.mic_array import MicArray
from asdl.features.noise import pink_noise
from asdl.features.registry import planes_of
from asdl.features.sets import beams
from asdl.features.settings import Settings
from asdl.features.symmetry import symmetries
from asdl.models import evaluate
from asdl.models.inference.predictor import Predictor
from asdl.models.locating.beams import write_beam
from asdl.models.locating.faults import Source
from asdl.models.locating.health import Health
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.stream import Stream
from asdl.models.locating.tracks import Found, joined
from asdl.models.plots import rig
from asdl.pipeline import check
from asdl.pipeline.checks.correlations import Correlations, MicPairs
from asdl.pipeline.checks.directions import channel_faults, label_direction_faults
from asdl.pipeline.corpus.coordinates import circle
from asdl.pipeline.extraction.mixing import AddedNoise

EVERY_BODY = pytest.mark.parametrize("body", BODIES)
TURNS = [(0.4, 2, 70), (2.8, 4.4, -35), (5.2, 6.8, 15)]


def settings_of(array):
    return Settings.derive(array, sample_rate=RATE, fps=25, sector_deg=360)


def srp(array, *angles):
    """The frames of a clip in which one talker speaks."""
    audio, predictor = body_scene([(0.3, 1.7, *angles)], array, 2), Predictor.named(None, "srp")
    setup = predictor.for_audio(array, RATE, Path())
    [frames] = predictor.estimator(AudioSound(setup, 2 * RATE, lambda a, b: audio[:, a:b]), 1)
    assert frames.confidence[12:38].mean() > 0.6 > 6 * frames.confidence[:3].mean()
    return frames


@pytest.mark.parametrize("body", ["sphere", "measured", "ambisonics"])
@pytest.mark.parametrize(("azimuth", "elevation"), [(130, 0), (-20, 50), (70, -45)])
def test_srp_finds_steep_talkers_on_a_body(body, azimuth, elevation):
    frames = srp(BODIES[body], azimuth, elevation)
    assert np.abs(wrapped_deg(frames.azimuth_deg[12:38] - azimuth)).max() < 3
    assert np.abs(frames.elevation_deg[12:38] - elevation).max() < 3


def test_srp_finds_a_talker_beside_a_head_and_gives_no_elevation():
    frames = srp(HEAD, 60)
    assert np.abs(frames.azimuth_deg[12:38] - 60).max() < 2 and frames.elevation_deg is None


@pytest.mark.parametrize(("overhead", "elevation"), [(False, 40), (True, -40)])
def test_srp_gives_a_flat_array_the_side_that_its_talkers_are_on(overhead, elevation):
    frames = srp(replace(MicArray.at(RING), overhead=overhead), 100, elevation)
    assert np.abs(frames.elevation_deg[12:38] - elevation).max() < 3


@EVERY_BODY
def test_a_stored_beam_has_the_level_of_the_talker_it_looks_at(body):
    array, dry = BODIES[body], np.random.default_rng(0).standard_normal(RATE)
    settings, subset = settings_of(array), tuple(range(array.channels))

    def level_db(feature, audio):
        engine, audio = Engine(settings, planes_of(feature, subset, settings)), np.float32(audio)
        return engine.compute(lambda a, b: audio[:, a:b], RATE, 8, 88).mean(axis=1)[:, 5:55]

    away, at = level_db("bf@-60:60", around(dry, array, 60))
    gains_db = at - level_db("logmel", np.tile(dry, (array.channels, 1)))[0]
    assert gains_db.min() > -0.5 and gains_db.max() < 3.2 and (at - away).mean() > 2
    assert rig.beam_patterns(settings, subset, [60]).axes


@pytest.mark.parametrize("body", ["sphere", "measured", "ambisonics"])
def test_a_talkers_beam_looks_up_at_them(tmp_path, body):
    dry, setup = voice(1), Predictor.named(None, "srp").for_audio(BODIES[body], RATE, Path())
    audio, frames = np.float32(around(dry, BODIES[body], 40, 52)), np.arange(25)
    sound, path = AudioSound(setup, RATE, lambda a, b: audio[:, a:b]), tmp_path / "beam.wav"

    def error(elevation):
        ones = np.ones(25, int)
        found = Found(frames / 25, 40.0 * ones, ones, frames, ones, elevation=elevation * ones)
        with path.open("wb") as file:
            write_beam(file, path, sound, found, 1, Health())
        return (sf.read(path)[0] - dry).std()

    assert error(52.0) < min(0.15, 0.7 * error(np.nan))


@EVERY_BODY
def test_a_stream_withholds_nothing_of_a_healthy_body(body):
    array, predictor = BODIES[body], Predictor.named(None, None)
    setup, source = predictor.for_audio(array, RATE, Path()), Source(None, [1, 2, 3, 4])
    stream = Stream(predictor.estimator, setup, source, None)
    audio = body_scene([(0.3, 1.7, 90)], array, 2, noise=0 if array.ambisonic else 0.02)
    assert not len(joined([stream.push(audio), stream.close()]).unknown)


def test_beams_depend_on_neither_the_gain_nor_the_rate_of_measured_responses():
    array = BODIES["measured"]
    faint = MicArray.measured(Measurements(array.body.directions, array.body.impulses / 64, RATE))
    usual, other = (
        beams.weights(Settings.derive(a, sample_rate=48000, fps=25, sector_deg=360), (0, 1, 2), [9])
        for a in (array, faint)
    )
    assert np.allclose(usual[:, :70], other[:, :70], atol=1e-4) and not usual[:, 200:].any()


@EVERY_BODY
@pytest.mark.parametrize("field", ["diffuse", 60.0])
def test_noise_has_the_bodys_levels_and_coherence(body, field):
    settings, hz = settings_of(BODIES[body]), np.array([3000.0])
    spectra = np.fft.rfft(pink_noise(settings, 1, field)(0, 20 * RATE))[:, 59_000:61_000]
    heard, wanted = spectra @ spectra.conj().T, settings.array.model().diffuse_covariance(hz)[0]
    if field != "diffuse":
        way = settings.array.model().responses(np.array([[0.5, 0.75**0.5, 0]]), hz)[0]
        wanted = way @ way.conj().T
    assert np.allclose(heard / heard.trace(), wanted / wanted.trace(), atol=0.03)
    assert not AddedNoise(settings, 20 * RATE, 1, field).unmeasured_power


def test_a_measured_body_has_no_symmetries():
    measured = replace(BODIES["measured"], mics=SPHERE.mics)
    counts = [
        len(symmetries(s, planes_of("gcc", (0, 1, 2, 3), s)))
        for s in map(settings_of, (SPHERE, measured))
    ]
    assert counts == [2, 1]


def test_what_needs_spaced_microphones_says_so_of_ambisonics():
    with pytest.raises(AsdlError, match="ambisonic channels are at one point"):
        rig.views_of(BODIES["ambisonics"])


@EVERY_BODY
@pytest.mark.parametrize(
    ("sign", "turn", "kinds"), [(1, 0, []), (-1, 0, ["mirrored"]), (1, 20, ["angle-offset"])]
)
def test_check_compares_labels_with_a_body(body, sign, turn, kinds):
    array = BODIES[body]
    audio, pairs = body_scene(TURNS, array, 7), MicPairs(settings_of(array), (0, 1, 2, 3))
    pairs = replace(pairs, channels=pairs.channels[: array.channels])
    segments = [(start + 0.2 * n, azimuth) for start, _, azimuth in TURNS for n in range(7)]
    cross = [pairs.cross_spectra(lambda a, b: audio[:, a:b], int(s * RATE)) for s, _ in segments]
    labels_deg = sign * np.array(segments)[:, 1] + turn
    found, undone = channel_faults(Correlations.of(pairs, cross, labels_deg))
    assert [finding.kind for finding in found + label_direction_faults(undone)] == kinds


def corpus(folder, array, section, sign=1):
    sf.write(folder / "a.wav", body_scene(TURNS, array, 7).T, RATE, "FLOAT")
    rows = [f"{start},{end},{sign * azimuth}" for start, end, azimuth in TURNS]
    (folder / "a.csv").write_text("\n".join(["start,end,azimuth", *rows]))
    recordings = [{"id": "a", "audio": "a.wav", "labels": "a.csv", "split": "test"}]
    manifest = {"fps": 25, "field_of_view": 360, "array": section, "recordings": recordings}
    (folder / "m.yaml").write_text(yaml.safe_dump(manifest))
    return folder / "m.yaml"


@pytest.mark.parametrize(("overhead", "elevation"), [(False, 55), (True, -50)])
def test_check_has_no_quarrel_with_steep_talkers(tmp_path, overhead, elevation):
    array = MicArray.at(circle("6:20cm", 0)) if overhead else BODIES["sphere"]
    section = {"mics": array.positions.tolist()} | (
        {"overhead": True} if overhead else {"body": "sphere"}
    )
    manifest, turns = corpus(tmp_path, array, section), [(*turn, elevation) for turn in TURNS]
    sf.write(tmp_path / "a.wav", body_scene(turns, array, 7).T, RATE, "FLOAT")
    rows = ["start,end,azimuth,elevation", *(",".join(map(str, turn)) for turn in turns)]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert not check(manifest)["faults"]


def test_check_finds_mirrored_labels_of_ambisonic_talkers(tmp_path):
    [fault] = check(corpus(tmp_path, BODIES["ambisonics"], {"format": "foa"}, -1))["faults"]
    assert fault["kind"] == "mirrored" and "mics" not in fault["fix"]


@pytest.mark.parametrize(
    ("body", "section", "feature"),
    [
        ("ambisonics", {"format": "foa"}, "foa-iv"),
        ("sphere", {"mics": [list(mic) for mic in SPHERE.mics], "body": "sphere"}, "gcc"),
    ],
)
def test_a_corpus_on_a_body_is_checked_stored_and_located(tmp_path, body, section, feature):
    manifest, store = corpus(tmp_path, BODIES[body], section), tmp_path / "s.zarr"
    report = check(manifest)
    assert report["oriented"] and not report["faults"]
    words = ("--features", f"{feature},bf3", "--snr", "diffuse:20")
    run("extract", "--manifest", manifest, "--store", store, *words)
    assert evaluate(store=store, model="srp")["distance_deg"] < 3
