import numpy as np
import pytest
from scipy import signal

from asdl.features.mic_array import MicArray
from asdl.features.noise import pink_noise, spatialised
from asdl.features.segments import seed_key
from asdl.features.settings import Settings
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.extraction.mixing import AddedNoise
from asdl.pipeline.extraction.survey import noise_powers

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


def test_the_draw_is_the_one_that_stores_already_hold():
    size, fade = 16384, 2048
    hz = np.arange(size // 2) * 16000 / size
    power = (hz >= 20) / hz.clip(20)
    rise = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade)
    window = np.concatenate([rise, np.ones(size - 2 * fade), rise[::-1]])
    chain = np.zeros((2, 3 * size))
    for number in range(3):
        turns = np.random.default_rng([7, number]).random((2, size // 2), np.float32)
        spectrum = size * np.sqrt(power / (2 * power.sum())) * np.exp(2j * np.pi * turns)
        chain[:, number * (size - fade) :][:, :size] += window * np.fft.irfft(spectrum, size)
    found = pink_noise(SETTINGS, 7, "independent")(0, 40_000)
    np.testing.assert_allclose(found, chain[:, fade:][:, :40_000], atol=1e-5)


@pytest.mark.parametrize("field", ["independent", "diffuse", 30.0])
@pytest.mark.parametrize(("samples", "within_db"), [(1601, 1e-5), (160_003, 0.005)])
def test_the_measured_power_is_that_of_the_draw(field, samples, within_db):
    noises = [AddedNoise(SETTINGS, samples, key, field) for key in range(6)]
    true = [np.mean(noise.reader()(0, samples) ** 2, dtype=float) for noise in noises]
    errors_db = 10 * np.log10(np.divide(noise_powers(noises, Workers(1)), true))
    assert np.abs(errors_db).max() < within_db


def test_seed_and_name_each_change_the_draw():
    usual = pink("independent")(0, 50_000)[0]
    for other in (pink("independent", seed=1), pink("independent", name="take2")):
        assert abs(np.corrcoef(other(0, 50_000)[0], usual)[0, 1]) < 0.15
