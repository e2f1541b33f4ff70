import numpy as np
import pytest

from asdl.features.kernels.moving import hear_moving


@pytest.mark.parametrize("steps", [1, 5, 40])
def test_a_moving_source_is_heard_as_numpy_would_interpolate_it(steps):
    rng, samples = np.random.default_rng(steps), np.arange(2000)
    signal = np.pad(rng.standard_normal(4 * 1500), 1)
    times, distances_m = 110.25 * np.arange(steps), rng.uniform(1, 2, steps)
    heard = np.full(len(samples), np.nan)
    hear_moving(signal, 4, times, distances_m, 64.3, 0.7, heard)

    distance_m = np.interp(samples, times, distances_m)
    emitted = (samples - 64.3 * distance_m) * 4 + 1
    expected = np.interp(emitted, np.arange(len(signal)), signal) * 0.7 / distance_m
    assert expected[0] == expected[-1] == 0
    np.testing.assert_allclose(heard, expected, atol=1e-9)
