import numpy as np
import pytest

from asdl.features import AsdlError
from asdl.features.geometry import image_position
from asdl.models.tasks.speaker.metrics import Image, Outcome, score_outcomes

IMAGE = Image(100, 1000)  # a position of 0.01 is 1° and 10 px
NAN = np.nan


def outcome(rows, image=IMAGE):
    """Rows of predicted position, confidence, true position, activity."""
    table = np.array(rows, float)
    return Outcome.of(table[:, :2], table[:, 2:], image)


def test_a_case_worked_by_hand():
    rows = [
        [0.51, 0.9, 0.5, 1],  # true
        [0.55, 0.8, 0.5, 1],  # detected, 5° out
        [0.50, 0.7, NAN, 0],  # false alarm
        [0.50, 0.3, 0.5, 1],  # true at a low threshold
        [0.50, 0.1, NAN, 0],
        [0.50, 0.2, NAN, 1],  # unknown place: counts for detection only
        [0.50, 0.9, NAN, NAN],  # unlabelled
    ]
    found = score_outcomes([outcome(rows)], 2, IMAGE)
    assert found["f1"] == pytest.approx(2 * 2 / (4 + 3))
    assert found["f1_at_half"] == pytest.approx(2 * 1 / (3 + 3))
    assert found["ap"] == pytest.approx(1 / 3 * 1 + 1 / 3 * 0.5)
    assert found["det_err"] == pytest.approx(3 / 6)
    assert (found["distance_deg"], found["distance_px"]) == pytest.approx((3, 30))
    assert found["det_err_se"] is None


def test_recordings_are_averaged_not_pooled():
    found = score_outcomes(
        [outcome([[0.51, 1, 0.5, 1]] * 9), outcome([[0.53, 1, 0.5, 1]])], 2, IMAGE
    )
    assert (found["distance_deg"], found["distance_deg_se"]) == pytest.approx((2, 1))
    assert found["f1"] == pytest.approx(0.9)


def test_undefined_is_none():
    assert score_outcomes([outcome([[0.5, 0.1, 0.5, 1]])], 2, IMAGE)["distance_deg"] is None
    assert score_outcomes([outcome([[0.5, 0.1, NAN, 0]])], 2, IMAGE)["f1"] is None


def test_errors_wrap_round_the_circle():
    circle = Image(360)
    found = score_outcomes([outcome([[0.999, 1, 0.001, 1]], circle)], 2, circle)
    assert (found["f1"], found["distance_deg"]) == pytest.approx((1, 0.72))


def test_tolerances():
    assert [IMAGE.tolerance_deg(text) for text in ("2", "2,5°", "89 PX")] == pytest.approx(
        [2, 2.5, 8.9]
    )
    with pytest.raises(AsdlError, match="no image width"):
        Image(55).tolerance_deg("89px")


def test_an_error_of_exactly_the_tolerance_is_within_it():
    image, x, azimuth = Image(55, 2448), np.arange(2359), np.arange(-27, 26)
    for true, guess, tolerance in (
        (x / 2448, (x + 89) / 2448, "89px"),
        (image_position(azimuth, 55), image_position(azimuth + 2, 55), "2"),
    ):
        pair = (np.stack([place, np.ones_like(place)], axis=1) for place in (guess, true))
        assert Outcome.of(*pair, image).counts(image.tolerance_deg(tolerance))[0, 0] == len(true)
