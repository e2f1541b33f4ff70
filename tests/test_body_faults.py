"""The monitor of channels on bodies: their shade and their detours are no faults."""

import numpy as np
import pytest
from scenes import BODIES, HEAD, RATE, RING, around, body_scene, error_deg, scene

from asdl.features.mic_array import MicArray
from asdl.features.monitor.condition import Fault
from asdl.features.monitor.stretches import monitored
from asdl.models import Locator

FOA = MicArray.first_order_ambisonics()


def faults(array, audio):
    channels = tuple(range(array.channels))
    found = monitored(array, channels, RATE, lambda a, b: audio[:, a:b], audio.shape[1])
    return {fault for stretch in found for fault in stretch.condition.faults}


@pytest.mark.parametrize("body", BODIES)
def test_a_healthy_body_is_not_accused(body):
    turns = [(0.5, 2.5, 90), (3, 5, 0), (5.5, 7.5, -140)]
    assert not faults(BODIES[body], body_scene(turns, BODIES[body], 8))


def test_a_hum_beside_a_head_has_longer_delays_than_any_housing_gives():
    hiss = np.random.default_rng(0).standard_normal(4 * RATE)
    low = np.fft.irfft(np.fft.rfft(hiss) * (np.arange(2 * RATE + 1) < 4 * 900))
    audio = around(low * (np.arange(4 * RATE) % 8000 > 4000), HEAD, 90)
    audio += 1e-2 * np.random.default_rng(1).standard_normal(audio.shape)
    assert not faults(HEAD, np.float32(audio))


def test_an_ear_in_deep_shade_is_not_dead():
    rng = np.random.default_rng(0)
    hiss = np.fft.irfft(np.fft.rfft(rng.standard_normal(RATE)) * (np.arange(RATE // 2 + 1) > 4000))
    audio = np.float32([[1], [0.03]] * hiss + 1e-3 * rng.standard_normal((2, RATE)))
    assert Fault("dead", (1,)) in faults(MicArray.at(HEAD.mics), audio)
    assert not faults(HEAD, audio)


@pytest.mark.parametrize("body", ["sphere", "measured"])
@pytest.mark.parametrize(("gain", "kind"), [(0, "dead"), (-1, "inverted"), (None, "duplicated")])
def test_faults_are_found_on_a_body(body, gain, kind):
    audio = body_scene([(0.5, 3.5, 70)], BODIES[body])
    audio[2] = audio[1] if gain is None else gain * audio[2]
    assert any(f.kind == kind and 2 in f.channels for f in faults(BODIES[body], audio))


@pytest.mark.parametrize(
    ("channels", "gains"),
    [
        ([0, 3, 1, 2], [2**-0.5, 1, 1, 1]),
        ([0, 0, 0, 0], [1, 1, 1, 1]),
        ([0, 1, 2, 3], [1, 0, 0, 0]),
    ],
    ids=["fuma", "mono", "w-alone"],
)
def test_audio_that_is_not_ambix_gives_no_direction(channels, gains):
    audio = body_scene([(0.5, 3.5, 50, 20)], FOA)[channels] * np.float32(gains)[:, None]
    assert faults(FOA, audio) == {Fault("unbalanced")}
    assert np.isnan(Locator(array="ambix", sample_rate=RATE)(audio).azimuth).all()


def test_a_dead_channel_that_leaves_a_flat_array_takes_the_elevation_away(caplog):
    mics = np.vstack([RING, [0, 0, 0.06]])
    audio, locator = scene([(0.5, 3.5, 70)], mics, elevation=-30), Locator(mics, RATE)
    assert np.median(locator(audio).elevation) == pytest.approx(-30, abs=5)
    audio[4] = 0
    for found in (locator(audio), locator.stream().push(audio)):
        assert error_deg(found, 70).max() < 5 and np.isnan(found.elevation[25:]).all()
    assert "the rest give no elevation" in caplog.text


def test_of_ambisonics_only_w_can_be_dead():
    audio = body_scene([(0.5, 3.5, 0)], FOA, noise=0)  # Y and Z are silent, and X is W
    assert not faults(FOA, audio)
    audio[0] = 0
    assert faults(FOA, audio) == {Fault("dead", (0,))}
