import numpy as np
import pytest
from scipy import signal

from asdl.features.mic_array import MicArray
from asdl.features.noise import PinkNoise
from asdl.features.settings import Settings

SETTINGS = Settings.derive(
    MicArray.at([[0, 0, 0], [0, 0.1, 0]]), sample_rate=16000, fps=30, sector_deg=55
)


def noise(seed=0, name="take", diffuse=False):
    return PinkNoise(SETTINGS, seed, name, diffuse=diffuse)


@pytest.mark.parametrize("diffuse", [False, True])
def test_is_pink_with_the_right_coherence(diffuse):
    x = noise(diffuse=diffuse).read(0, 16000 * 60)
    assert np.mean(x**2) == pytest.approx(1, rel=0.03)
    f, power = signal.welch(x[0], 16000, nperseg=4096)
    assert np.polyfit(np.log(f[10:-10]), np.log(power[10:-10]), 1)[0] == pytest.approx(-1, abs=0.02)
    assert power[f < 10].max() < 0.01 * power.max()
    f, cross = signal.csd(*x, 16000, nperseg=256)
    coherence = cross.real / signal.welch(x[0], 16000, nperseg=256)[1]
    np.testing.assert_allclose(
        coherence[3:-1], np.sinc(2 * f[3:-1] * 0.1 / 343) * diffuse, atol=0.05
    )


def test_any_stretch_is_the_same_draw():
    whole, pieces = noise().read(0, 50_000), noise()
    for start, stop in [(40_000, 50_000), (0, 1), (12_000, 15_000), (14_335, 30_000)]:
        np.testing.assert_array_equal(pieces.read(start, stop), whole[:, start:stop])
    for other in (noise(seed=1), noise(name="take2")):
        assert abs(np.corrcoef(other.read(0, 50_000)[0], whole[0])[0, 1]) < 0.15
