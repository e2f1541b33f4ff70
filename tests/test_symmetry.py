"""Augmentation must not teach a network what its array cannot hear."""

import numpy as np
import pytest

from asdl.features.mic_array import MicArray
from asdl.features.registry import planes_of
from asdl.features.settings import Settings
from asdl.features.symmetry import symmetries
from asdl.features.transform import DCASE_FRAMING

A = 0.05
FLAT = [[A, 0, 0], [0, A, 0], [-A, 0, 0], [0, -A, 0]]
X, Y, Z = np.eye(3)


def found(array, feature, subset=None):
    settings = Settings.derive(
        array, sample_rate=24000, fps=10, sector_deg=360, framing=DCASE_FRAMING
    )
    planes = planes_of(feature, subset or tuple(range(settings.array.channels)), settings)
    return symmetries(settings, planes)


@pytest.mark.parametrize("feature", ["mic-gcc", "mic-salsa", "logmel"])
@pytest.mark.parametrize(
    ("mics", "subset", "count", "unheard"),
    [
        (FLAT, None, 8, [Z]),
        ([[A, 0, 3e-4], [0, A, 0], [-A, 0, 0], [0, -A, -2e-4]], None, 8, [Z]),
        ([*FLAT, [0, 0, A], [0, 0, -A]], (0, 1, 2, 3), 8, [Z]),
        ([[0, A, A], [0, -A, A], [0, -A, -A], [0, A, -A]], None, 4, [X]),
        ([[0, -A, 0], [0, 0, 0], [0, A, 0]], None, 2, [X, Z]),
        ([[0, 0, -A], [0, 0, A]], None, 2, [X, Y]),
        ([[A, A, 0], [-A, -A, 0]], None, 2, [X - Y, Z]),
        ([[0, 0, 0], [0, A, 0], [0, 3 * A, 0]], None, 1, [X, Z]),
    ],
)
def test_labels_keep_what_the_array_cannot_hear(mics, subset, count, unheard, feature):
    some = found(MicArray.at(mics), feature, subset)
    assert len(some) == count
    for symmetry in some:
        np.testing.assert_allclose(unheard @ symmetry.matrix.T, unheard)


def test_one_microphone_has_no_symmetry():
    assert len(found(MicArray.at([[0, 0, 0]]), "logmel")) == 1


def test_ambisonic_powers_show_no_signs():
    some = found(MicArray.first_order_ambisonics(), "logmel")
    assert len(some) == 2 and not np.array_equal(some[0].mixing, some[1].mixing)
