import numpy as np
import pytest
import soundfile as sf
import twins
from corpora import NINE
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample, resample_poly

from asdl.features import AsdlError, compute
from asdl.features.band import spectrum_end_hz
from asdl.features.mic_array import MicArray
from asdl.features.sets import beams
from asdl.features.settings import Settings

MICS = np.array([[0, -0.225, 0], [0.02, -0.05, 0.1], [0, 0.1, 0], [0, 0.225, 0]])
PAIR = MICS[[0, 3]]  # right, then left


def features(audio, name, rate=48000, mics=MICS, fps=30, field_of_view=55, **more):
    return compute(
        audio,
        feature=name,
        sample_rate=rate,
        mics=mics,
        fps=fps,
        field_of_view=field_of_view,
        **more,
    )


def settings(rate=48000, mics=MICS, fps=30, field_of_view=55):
    return Settings.derive(MicArray.at(mics), sample_rate=rate, fps=fps, sector_deg=field_of_view)


def noise(channels, samples):
    return (0.1 * np.random.default_rng(0).standard_normal((channels, samples))).astype(np.float32)


@pytest.mark.parametrize("azimuth", [-25, -10, 10, 25])
def test_plane_wave_gives_lag_phase_and_beam(azimuth):
    audio = twins.plane_wave(PAIR, azimuth)
    later_m = -0.45 * np.sin(np.radians(azimuth))  # a source on the left reaches the left first
    lag = features(audio, "gcc-ref", mics=PAIR)[1].mean(axis=0).argmax() - 32
    assert lag == round(later_m / 343 * 48000)
    nipd = features(audio, "salsa-lite", mics=PAIR)[1, :, 3:8]
    assert np.median(nipd) == pytest.approx(later_m, abs=0.01)
    loudness = features(twins.plane_wave(MICS, azimuth), "bf15")[:, :, 30:].mean(axis=(1, 2))
    assert twins.LOOKS["bf15"][loudness.argmax()] == azimuth


def test_beams_are_distortionless():
    s, looks = settings(), [-45, 0, 20]
    for w, look in zip(beams.weights(s, (2, 0, 3), looks), looks, strict=True):
        lead = MICS[[2, 0, 3]] @ [np.cos(np.radians(look)), np.sin(np.radians(look)), 0] / 343
        response = (w.conj() * np.exp(2j * np.pi * np.outer(s.transform.frequencies_hz, lead))).sum(
            axis=1
        )
        np.testing.assert_allclose(response, 1, atol=1e-5)


@pytest.mark.parametrize("name", NINE)
@pytest.mark.parametrize(
    ("rate", "fps", "view", "width", "n_fft"),
    [(48000, 30, 55, 64, 512), (16000, 25, 55, 64, 512), (44100, 29.97, 360, 128, 1024)],
)
def test_equals_numpy_twin(name, rate, fps, view, width, n_fft):
    audio = noise(4, rate // 2 + 37)
    before = audio.copy()
    ours = features(audio, name, rate, fps=fps, field_of_view=view)
    assert ours.dtype == np.float32
    twins.assert_same(ours, twins.feature(name, audio, rate, MICS, fps, width, n_fft), 1e-4)
    np.testing.assert_array_equal(audio, before)


@pytest.mark.parametrize("name", ["gcc-ref", "salsa-lite", "logmel"])
def test_equals_the_authors_program(name, data):
    audio, rate = sf.read(data / "reference-features/input.flac")
    expected = np.load(data / "reference-features/expected.npz")[name]
    twins.assert_same(features(audio.T, name, rate)[:, 8:400], expected, 1e-3)


@pytest.mark.parametrize("samples", [1, 2, 100, 257, 1600, 1601])
def test_very_short_audio(samples):
    audio = noise(4, samples)
    expected = twins.feature("logmel", audio, 48000, MICS)
    np.testing.assert_allclose(features(audio, "logmel").clip(-50), expected.clip(-50), atol=0.01)


def test_digital_silence_has_no_peak_and_no_phase():
    for name in ("gcc", "salsa-lite"):
        out = features(np.zeros((4, 4800)), name)
        np.testing.assert_allclose(out[0], -100, atol=1e-4)
        assert not out[1:].any()


def test_band_limits_gcc():
    audio = noise(4, 9600)
    expected = twins.feature("gcc", audio, 48000, MICS, band=(300, 8000))
    twins.assert_same(features(audio, "gcc", band=(300, 8000)), expected, 1e-4)


@pytest.mark.parametrize(
    "upsample",
    [lambda x: resample_poly(x, 3, 1, axis=1), lambda x: resample(x, 3 * x.shape[1], axis=1)],
)
def test_upsampled_audio_keeps_its_lag(upsample):
    source = np.cumsum(noise(1, 16000)[0]) * 0.01
    audio = upsample(twins.plane_wave(PAIR, -20, 16000, source=source).astype(float))
    peaks = features(audio, "gcc-ref", mics=PAIR)[1].argmax(axis=1) - 32
    assert np.mean(np.abs(peaks - 21.5) <= 1) > 0.9
    assert 7000 < spectrum_end_hz(lambda a, b: audio[:, a:b], 48000, 48000) < 9000


@pytest.mark.parametrize("floor_db", [-45, -75])
def test_a_noise_floor_is_not_an_empty_band(floor_db):
    bursts = noise(2, 32000) * (np.arange(32000) % 8000 < 4000)
    audio = resample(bursts, 96000, axis=1) + noise(2, 96000) * 10 ** (floor_db / 20)
    assert spectrum_end_hz(lambda a, b: audio[:, a:b], 96000, 48000) == 24000


@given(
    st.sampled_from([8000, 16000, 22050, 44100, 48000, 96000]),
    st.sampled_from([10, 25, 29.97, 30, 59.94]),
    st.integers(0, 10**7),
)
def test_frames_never_drift(rate, fps, frame):
    s = settings(rate, fps=fps).transform
    assert abs(s.centres(frame, frame + 1)[0] - frame * rate / (16 * fps)) <= 0.5 + 1e-5
    assert s.linear_bins[-1] <= s.n_fft // 2


def test_width_follows_geometry_and_view():
    assert (settings().width, settings(field_of_view=180).width) == (64, 128)
    endfire = [[0, 0, 0], [0.45, 0, 0]]
    assert settings(mics=endfire).width == 128


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio": noise(4800, 4)}, "transposing"),
        ({"audio": np.full((4, 4800), np.nan)}, "NaN"),
        ({"audio": np.zeros((4, 4800), np.int16)}, "int16"),
        ({"mics": MICS * 1000}, "metres"),
        ({"mics": MICS[[0, 1, 2, 0]]}, "1 and 4"),
        ({"name": "mfcc"}, "gcc-ref"),
        ({"audio": noise(1, 4800), "mics": MICS[:1]}, "at least 2"),
        ({"band": (8000, 100)}, "band"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(AsdlError, match=message):
        features(**{"audio": noise(4, 4800), "name": "gcc"} | change)
