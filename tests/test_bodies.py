"""The bodies' responses, against physics and against a measured sphere."""

import h5py
import numpy as np
import pytest
from scenes import BODIES, HEAD, SPHERE

from asdl.features.geometry import direction, even_directions
from asdl.features.mic_array import MicArray

LEFT = direction([90])


def likeness(one, other):
    """(frequency, direction): 1 if responses differ only by a factor common to the microphones."""
    sizes = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return np.abs((one * other.conj()).sum(axis=1)) / sizes


def test_a_sphere_delays_low_sound_one_and_a_half_times_as_much_as_free_air():
    left, right = HEAD.model().responses(LEFT, np.array([20.0]))[0, :, 0]
    assert np.angle(left / right) / (2 * np.pi * 20) == pytest.approx(1.5 * 0.175 / 343, rel=0.01)
    assert abs(left) == pytest.approx(1, abs=0.01)


def test_a_sphere_doubles_the_pressure_of_high_sound_that_faces_it():
    left, right = HEAD.model().responses(LEFT, np.array([20_000.0]))[0, :, 0]
    assert 20 * np.log10(abs(left)) == pytest.approx(6, abs=0.2) and abs(right) < 1


def test_high_sound_creeps_round_a_head_as_woodworth_has_it():
    left_s, right_s = HEAD.model().arrivals_s(direction(60))
    assert right_s - left_s == pytest.approx(0.0875 / 343 * (np.pi / 3 + np.sin(np.pi / 3)))


@pytest.mark.parametrize("body", BODIES)
def test_a_diffuse_field_is_the_mean_over_all_directions(body):
    model, hz = BODIES[body].model(), np.array([200.0, 1500, 4000])
    heard = model.responses(even_directions(1500), hz)
    assert np.allclose(heard @ heard.conj().mT / 1500, model.diffuse_covariance(hz), atol=0.03)


def test_the_sphere_is_like_a_real_eigenmike(data):
    with h5py.File(data / "bodies/eigenmike.sofa") as sofa:
        impulses, rate = sofa["Data.IR"][::7], sofa["Data.SamplingRate"][0]
        ways = direction(*sofa["SourcePosition"][::7, :2].T)
        mics = sofa["ReceiverPosition"][:].reshape(-1, 3)
    hz = np.array([1000.0, 2000, 4000, 6000])
    real = (impulses @ np.exp(-2j * np.pi * np.outer(np.arange(impulses.shape[2]), hz) / rate)).T
    sphere, free = (
        likeness(real, MicArray.at(mics, body=body).model().responses(ways, hz)).mean(axis=1)
        for body in ("sphere", None)
    )
    assert sphere.min() > 0.95 and (1 - sphere < (1 - free) / 2).all()


def test_measured_responses_are_blended_between_their_directions():
    ways, hz = direction([3, 77, -151], [11, -38, 52]), np.array([500.0, 2000, 6000])
    measured, true = (array.model().responses(ways, hz) for array in (BODIES["measured"], SPHERE))
    assert likeness(measured, true).min() > 0.995
    assert np.allclose(np.abs(measured), np.abs(true), atol=0.1)


def test_ambisonic_gains_are_sn3d_in_acn_order():
    ways = direction([0, 90, 0, 180], [0, 0, 90, 30])
    gains = BODIES["ambisonics"].model().responses(ways, np.array([1000.0]))[0].T
    assert np.allclose(gains, [[1, 0, 0, 1], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0.5, -(0.75**0.5)]])
