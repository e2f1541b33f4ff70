"""The shipped model's elevations, bodies and crowds, and the simulator's bodies."""

import numpy as np
import pytest
import soundfile as sf
import torch
import yaml
from conftest import ROOT
from scenes import RATE, RING, during, error_deg, heard, scene, voice
from scipy.spatial.transform import Rotation

from asdl.features.cues import BIN_HZ, BINS
from asdl.features.elevation import ElevationSteering
from asdl.features.geometry import direction, wrapped_deg
from asdl.features.grid import Grid
from asdl.features.grid_steering import GridSteering
from asdl.features.mic_array import MicArray
from asdl.models import Locator
from asdl.models.locating.steered.phrases import ConfidenceCeiling
from asdl.models.locating.tracks import joined
from asdl.models.networks.steered.probes import Probes
from asdl.models.networks.steered.steering import Steerer
from asdl.pipeline import simulate
from asdl.pipeline.corpus.coordinates import circle, line
from asdl.pipeline.simulation.sounds import CLASSES, dry_sound
from asdl.pipeline.simulation.voices import random_excerpt, recorded_voices

TETRAHEDRON = 0.042 * direction([45, -45, 135, -135], [35, -35, -35, 35])
UPRIGHT = np.array([[0, -0.1, 0], [0, 0, 0], [0, 0.1, 0], [0, -0.03, 0.1], [0, 0.05, 0.1]])
HZ = BIN_HZ * np.arange(BINS)
BODIES = {
    "sphere": (MicArray.at(TETRAHEDRON, body="sphere"), {"mics": TETRAHEDRON, "body": "sphere"}),
    "head": (MicArray.head(), {"array": "head"}),
    "ambix": (MicArray.first_order_ambisonics(), {"array": "ambix"}),
}


def through(array, azimuth, elevation):
    """A talker from 1 to 3 s."""
    dry = np.pad(voice(2), RATE)
    hz = np.fft.rfftfreq(len(dry), 1 / RATE)
    responses = array.model().responses(direction([azimuth], elevation), hz)[..., 0].T
    wet = np.fft.irfft(np.fft.rfft(dry) * responses)
    return 0.05 * (wet + 0.02 * np.random.default_rng(0).standard_normal(wet.shape))


@pytest.mark.parametrize(
    ("mics", "options", "elevation", "expected"),
    [
        (TETRAHEDRON, {}, -30, -30),
        (UPRIGHT, {}, 15, 15),
        (RING, {}, 45, 45),
        (RING, {}, -45, 45),
        (RING, {"overhead": True}, -45, -45),
    ],
)
def test_elevation_is_found_in_files_and_streams(mics, options, elevation, expected):
    audio, locator = scene([(1, 3, 30)], mics, elevation=elevation), Locator(mics, RATE, **options)
    stream = locator.stream()
    for found in (locator(audio), joined([stream.push(audio), stream.close()])):
        assert np.abs(found.elevation - expected)[during(found, 1, 3)].mean() < 4
        assert np.isfinite(found.elevation).all()


def test_a_line_gives_no_elevation():
    mics = line("4:20cm")
    assert np.isnan(Locator(mics, RATE)(scene([(1, 3, 30)], mics)).elevation).all()


@pytest.mark.parametrize(("tilt", "tells"), [(3, True), (10, False), (90, True)])
def test_a_tilted_ring_gives_the_upper_side_and_an_elevation_only_if_it_is_plain(tilt, tells):
    mics = Rotation.from_euler("y", tilt, degrees=True).apply(circle("6:20cm", 0))
    found = Locator(mics, RATE)(scene([(1, 3, 60)], mics, elevation=30))
    assert error_deg(found, 60).mean() < 3
    elevation = np.median(found.elevation[during(found, 1, 3)])
    assert elevation == pytest.approx(30 if tells else np.nan, abs=4, nan_ok=True)


def test_two_at_once_keep_their_own_elevations():
    mics = circle("6:10cm", 0)
    audio = scene([(1, 3, 0)], mics, elevation=25)
    audio[:, RATE : 3 * RATE] += 0.05 * heard(voice(2, 1), mics, 120, elevation=55)
    found = Locator(mics, RATE, talkers=2)(audio)
    for azimuth, elevation in ((0, 25), (120, 55)):
        theirs = np.abs(found.azimuth - azimuth) < 10
        assert theirs.sum() > 35 and np.median(found.elevation[theirs]) == pytest.approx(
            elevation, abs=5
        )


@pytest.mark.parametrize(
    ("name", "azimuth", "elevation"), [("sphere", 110, -40), ("ambix", -70, 30), ("head", 60, 0)]
)
def test_a_talker_is_found_on_a_body(name, azimuth, elevation):
    array, options = BODIES[name]
    found = Locator(sample_rate=RATE, **options)(through(array, azimuth, elevation))
    speech = during(found, 1, 3)
    assert error_deg(found, azimuth).mean() < 3 and np.mean(found.confidence[speech] >= 0.5) > 0.9
    if name == "head":
        assert np.isnan(found.elevation).all()
    else:
        assert np.abs(found.elevation - elevation)[speech].mean() < 3


def test_a_short_line_in_free_space_is_not_pushed_outwards():
    mics = line("2:8cm")
    assert error_deg(Locator(mics, RATE)(scene([(1, 3, 55)], mics)), 55).mean() < 3


def test_four_talkers_at_once_are_found():
    mics, azimuths = circle("7:10cm", 0), (-150, -60, 20, 110)
    found = Locator(mics, RATE, talkers=4)(scene([(0.5, 3.5, a) for a in azimuths], mics))
    near = np.abs(wrapped_deg(found.azimuth[:, None] - azimuths)) < 10
    found_shares = near.sum(axis=0) / 75
    assert found_shares.min() > 0.25 and found_shares.mean() > 0.65
    assert near.any(axis=1).mean() > 0.95


@pytest.mark.parametrize("kind", ["music", "musical instrument"])
def test_a_tune_is_not_speech(kind):
    dry = dry_sound(list(CLASSES).index(kind), 4, RATE, np.random.default_rng(123))
    found = Locator(RING, RATE)(scene([]) + 0.05 * heard(dry, RING, 40))
    assert np.mean(found.confidence >= 0.5) < 0.05


def test_a_lukewarm_sound_is_speech_only_near_a_sure_moment():
    speech, ceiling = np.full(200, 0.9), ConfidenceCeiling()
    speech[90] = 0.98
    allowed = np.concatenate([ceiling(speech[:100]), ceiling(speech[100:])]) >= 0.5
    assert np.flatnonzero(allowed).tolist() == list(range(65, 116))


def test_a_run_fine_tuned_by_the_last_release_gives_what_it_gave_there():
    locator = Locator.from_run(
        ROOT / "tests/format2/steered", mics=RING, sample_rate=RATE, talkers=2
    )
    found = locator(scene([(1, 3, 40), (2, 3.8, -100)]))
    assert len(found) == 35 and found.confidence.sum() == pytest.approx(33.312, abs=0.002)
    assert found.azimuth[::20] == pytest.approx([37.40, 39.91], abs=0.01)


def seen_on(name, azimuth, elevation):
    """The steering for a body, and what it observes of four frames of a plane wave."""
    model = BODIES[name][0].model()
    steering = GridSteering(Grid.of(model), HZ)
    wave = np.tile(model.responses(direction([azimuth], elevation), HZ)[..., 0].T, (4, 1, 1))
    return steering, steering.observer()(np.stack([wave.real, wave.imag], 2).astype("f4", "C"))


@pytest.mark.parametrize("name", BODIES)
def test_steering_by_components_is_the_plain_sum_in_numpy_and_in_torch(name):
    steering, seen = seen_on(name, 36, 0)
    grid, masks = steering.grid, np.random.default_rng(0).random((4, 3, BINS), np.float32)
    table = grid.cross_responses(grid.directions, HZ)
    plain = np.einsum("rdpb,fprb,fmb->md", table, seen.cross, masks)
    maps = steering.maps(seen.cross, masks, 0 * masks[:, :1])
    np.testing.assert_allclose(maps.reshape(3, -1), plain, atol=0.02)
    given = (torch.from_numpy(x)[None] for x in (seen.cross, masks, 0 * masks[:, :1]))
    np.testing.assert_allclose(Steerer.of(steering).maps(*given)[0], maps, atol=1e-4)
    unaliased = seen.votes[:, 1:9].astype(int)
    assert np.abs(grid.azimuths_deg[unaliased] - 36).max() <= grid.step_deg / 2


def test_training_probes_the_elevation_that_prediction_finds():
    steering, seen = seen_on("sphere", 36, 24)
    upright, rng = ElevationSteering(steering.grid, HZ), np.random.default_rng(0)
    probes = Probes.draw(upright, [seen], [np.array([[[36.0, 24]]])], rng)
    masks = torch.tensor([1.0, 0])[:, None].expand(1, 4, 2, BINS)
    power = probes.power(torch.from_numpy(seen.cross[None]), masks)[0, 0]
    assert (
        upright.elevations_deg[power.argmax()]
        == upright.elevations_deg[probes.wanted[0, 0].argmax()]
        == 24
    )
    assert power.max() == pytest.approx(4, rel=0.01)  # a perfect match in each frame
    assert Probes.draw(upright, [seen], [np.array([[[36.0, np.nan]]])], rng) is None


def rig_file(folder, mics, **keys):
    rig = {"fps": 25, "field_of_view": 360, "array": {"mics": mics.tolist(), **keys}}
    (folder / "rig.yaml").write_text(yaml.safe_dump(rig))
    return folder / "rig.yaml"


def test_simulated_talkers_are_below_an_array_overhead(tmp_path):
    options = {"train": 8, "val": 0, "test": 0, "seconds": 2, "sample_rate": 8000, "rt60": 0.05}
    simulate(tmp_path / "c", array=rig_file(tmp_path, RING, overhead=True), **options)
    tables = [np.genfromtxt(p, delimiter=",", names=True) for p in tmp_path.glob("c/labels/*")]
    assert np.nanmax(np.concatenate([table["elevation"] for table in tables])) < -5


@pytest.mark.parametrize("name", ["sphere", "ambix"])
def test_a_simulated_body_hears_its_talker_from_the_labelled_direction(tmp_path, name):
    array = rig_file(tmp_path, TETRAHEDRON, body="sphere") if name == "sphere" else name
    options = {"train": 1, "val": 0, "test": 0, "seconds": 4, "sample_rate": RATE, "rt60": 0.15}
    simulate(tmp_path / "c", array=array, talkers=1, noise="quiet", **options)
    labels = np.genfromtxt(tmp_path / "c/labels/train01.csv", delimiter=",", names=True)
    true = direction(np.nanmean(labels["azimuth"]), np.nanmean(labels["elevation"]))
    # Matched to the whole recording's spectrum, with no network.
    spectrum = np.fft.rfft(sf.read(tmp_path / "c/audio/train01.wav")[0], axis=0)[1200:24000:40]
    ways = direction(np.arange(-180, 180, 4)[:, None], np.arange(-60, 61, 4)).reshape(-1, 3)
    responses = BODIES[name][0].model().responses(ways, np.arange(1200, 24000, 40) / 4)
    spectrum /= np.linalg.norm(spectrum, axis=1, keepdims=True)
    match = np.abs(spectrum.conj()[:, None] @ responses)[:, 0] / np.linalg.norm(responses, axis=1)
    assert ways[np.square(match).sum(axis=0).argmax()] @ true > np.cos(np.radians(8))


def test_speech_may_be_ogg_and_a_pause_is_never_a_phrase(tmp_path):
    for talker in "ab":
        (tmp_path / talker).mkdir()
        sf.write(tmp_path / talker / "1.ogg", np.pad(0.1 * voice(1), 2 * RATE), RATE)
    rng, [first, _] = np.random.default_rng(0), recorded_voices(tmp_path)
    assert min(random_excerpt(first.clips, 1, rng)[0].std() for _ in range(20)) < 0.001
    assert min(first.phrase(1, RATE, rng).std() for _ in range(20)) > 0.01
