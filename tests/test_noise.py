import numpy as np
import pytest
from scipy import signal

from asdl.features.mic_array import MicArray
from asdl.features.noise import pink_noise, spatialised
from asdl.features.segments import seed_key
from asdl.features.settings import Settings

SETTINGS = Settings.derive(
    MicArray.at([[0, 0, 0], [0, 0.1, 0]]), sample_rate=16000, fps=30, sector_deg=55
)


WHITE = np.random.default_rng(0).standard_normal((1, 16000 * 60), np.float32)


def pink(field, seed=0, name="take"):
    return pink_noise(SETTINGS, seed_key(seed, name), field)


def from_mono(field):
    return spatialised(lambda start, stop: WHITE[:, start:stop], WHITE.size, SETTINGS, 0, field)


@pytest.mark.parametrize("field", ["independent", "diffuse", 30.0])
def test_is_pink(field):
    x = pink(field)(0, 16000 * 60)
    assert np.mean(x**2) == pytest.approx(1, rel=0.03)
    f, power = signal.welch(x[0], 16000, nperseg=4096)
    assert np.polyfit(np.log(f[10:-10]), np.log(power[10:-10]), 1)[0] == pytest.approx(-1, abs=0.02)
    assert power[f < 10].max() < 0.01 * power.max()


@pytest.mark.parametrize(
    ("noise", "field", "within"),
    [
        (pink, "independent", 0.07),
        (pink, "diffuse", 0.07),
        (pink, 30.0, 0.05),
        (from_mono, "diffuse", 0.13),
        (from_mono, 30.0, 0.01),
    ],
)
def test_has_the_coherence_of_its_field(noise, field, within):
    x = noise(field)(0, 16000 * 60)
    f, cross = signal.csd(*x, 16000, nperseg=256)
    coherence = cross / np.sqrt(signal.welch(x, 16000, nperseg=256)[1].prod(axis=0))
    cycles = f * 0.1 / 343
    expected = {
        "independent": 0 * f,
        "diffuse": np.sinc(2 * cycles),
        30.0: np.exp(1j * np.pi * cycles),  # the second microphone, on the left, hears it first
    }
    np.testing.assert_allclose(coherence[3:-2], expected[field][3:-2], atol=within)


@pytest.mark.parametrize("noise", [pink, from_mono])
@pytest.mark.parametrize("field", ["diffuse", -60.0])
def test_any_stretch_is_the_same_draw(noise, field):
    whole, read = noise(field)(0, 50_000), noise(field)
    for start, stop in [(40_000, 50_000), (0, 1), (12_000, 15_000), (14_335, 30_000)]:
        np.testing.assert_array_equal(read(start, stop), whole[:, start:stop])


def test_seed_and_name_each_change_the_draw():
    usual = pink("independent")(0, 50_000)[0]
    for other in (pink("independent", seed=1), pink("independent", name="take2")):
        assert abs(np.corrcoef(other(0, 50_000)[0], usual)[0, 1]) < 0.15
