"""The comparison that the tests of the features rest on."""

import numpy as np
import pytest
from twins import assert_same


@pytest.fixture
def planes():
    return np.random.default_rng(0).standard_normal((3, 400, 64))


def test_rounding_passes(planes):
    assert_same(planes.astype(np.float32), planes, 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e6])
@pytest.mark.parametrize("where", [np.s_[:], np.s_[2, 399], np.s_[1, :, 63], np.s_[1, 7, 9]])
def test_garbage_fails_however_little_there_is(planes, where, value):
    spoilt = planes.copy()
    spoilt[where] = value
    for pair in ((spoilt, planes), (planes, spoilt)):
        with pytest.raises(AssertionError):
            assert_same(*pair)


def test_a_slight_error_everywhere_fails_and_so_does_nothing_at_all(planes):
    for pair in ((planes + 0.01, planes), (planes[:0], planes[:0]), (planes * np.nan,) * 2):
        with pytest.raises(AssertionError):
            assert_same(*pair)


@pytest.mark.parametrize("half_period", [np.pi, 0.5, 1.83 / np.arange(64).clip(1)])
def test_a_phase_may_change_its_sign_only_where_it_wraps(half_period):
    phases = np.random.default_rng(0).uniform(-1, 1, (1, 400, 64)) * half_period
    phases[0, 0], phases[0, 1] = half_period, half_period / 2
    other = phases.copy()
    other[0, 0] *= -1
    assert_same(other, phases)
    other[0, 1] *= -1
    with pytest.raises(AssertionError):
        assert_same(other, phases)
