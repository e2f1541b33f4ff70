"""The monitor's kernels against plain NumPy, and its pushes of any size."""

import tracemalloc

import numpy as np
import pytest
from scenes import RATE, RING, scene

from asdl.features.array_model import ArrayModel
from asdl.features.cues import BIN_HZ, BINS
from asdl.features.mic_array import MicArray
from asdl.features.monitor.drift import _trend
from asdl.features.monitor.evidence import Change, Evidence
from asdl.features.monitor.links import _link
from asdl.features.monitor.monitor import Monitor
from asdl.features.monitor.onsets import FRAMES, LAGS_S, BurstFinder, OnsetDetector
from asdl.features.monitor.places import Place, Places, Sighting
from asdl.features.monitor.wavefront import _values
from asdl.features.spectra import AudioSpectra
from asdl.pipeline.corpus.coordinates import circle

HZ = BIN_HZ * np.arange(BINS)


def swelling(steps, channels):
    """Spectra of noise whose level jumps about, by up to 40 dB."""
    rng = np.random.default_rng(0)
    levels = np.repeat(100 ** rng.uniform(-1, 0, steps * 2), FRAMES // 2).astype(np.float32)
    noise = rng.standard_normal((steps * FRAMES, channels, 2, BINS), np.float32)
    return noise * levels[:, None, None, None]


def plain_evidence(votes, steps):
    sums, flags = np.zeros(votes.shape[1]), np.zeros(votes.shape[1], bool)
    healthy_until, recovering_from = np.zeros((2, votes.shape[1]), int)
    flags_after, changes = [], []
    for some, step in zip(votes, steps, strict=True):
        recovering_from[(some < 0) & (recovering_from < 0)] = step
        recovering_from[some > 0] = -1
        sums = np.clip(sums + some, 0, 2.5)
        for index in np.flatnonzero(np.where(flags, sums == 0, sums >= 1)):
            flags[index] = not flags[index]
            dated = healthy_until if flags[index] else recovering_from
            if not flags[index]:
                healthy_until[index] = step + 1
            changes.append(Change(dated[index], index, flags[index]))
        healthy_until[(some < -0.15) & (sums == 0)] = step + 1
        flags_after.append(flags.copy())
    return np.array(flags_after), changes


@pytest.mark.parametrize("at_once", [1, 300])
def test_evidence_is_a_clipped_cumulative_sum(at_once):
    rng = np.random.default_rng(0)
    votes = rng.choice([-0.75, -0.3, -0.1, 0, 0.15, 0.4, 0.5], (300, 5))
    steps, evidence = np.cumsum(rng.integers(1, 4, 300)), Evidence(5)
    parts = [slice(first, first + at_once) for first in range(0, 300, at_once)]
    flags = np.concatenate([evidence.add(votes[part], steps[part]) for part in parts])
    expected, changes = plain_evidence(votes, steps)
    np.testing.assert_array_equal(flags, expected)
    assert evidence.changes == changes and len(changes) > 20


def test_evidence_refuses_votes_for_other_flags():
    with pytest.raises(ValueError, match="shape"):
        Evidence(4).add(np.zeros((1, 5)), np.arange(1))


@pytest.mark.parametrize("gain", [1e-7, 1, 1e7])
def test_bursts_are_means_over_their_onsets(gain):
    spectra, pairs = swelling(40, 4) * np.float32(gain), np.array([[0, 1], [0, 3], [2, 3]])
    levels = OnsetDetector(4)(spectra, 0)
    bursts = BurstFinder(pairs, HZ, 300)(levels, 0)
    values = (spectra[:, :, 0] + 1j * spectra[:, :, 1]).reshape(40, FRAMES, 4, BINS)
    units = values / np.abs(values)
    assert len(bursts.steps) > 5 and np.diff(bursts.steps).max() > 1
    for row, (before, last) in enumerate(zip([-1, *bursts.steps], bursts.steps, strict=False)):
        steps = [step for step in range(before + 1, last + 1) if levels.weights[step] >= 2]
        onsets = levels.onsets[steps] / levels.onsets[steps].sum()
        cross = units[steps][:, :, pairs[:, 0]] * units[steps][:, :, pairs[:, 1]].conj()
        cross = np.einsum("sfb,sfpb->pb", onsets, cross)
        powers, rises = levels.powers[steps], levels.powers[steps] / levels.recent[steps]
        expected = {
            "weights": onsets.sum(axis=(0, 1)),
            "cross": np.stack([cross.real, cross.imag], axis=1),
            "gcc": (cross @ np.exp(-2j * np.pi * HZ[:, None] * LAGS_S)).real,
            "chance": 1.5 * np.sqrt(np.square(onsets).sum() / 2),
            "levels_db": np.einsum("sfb,scb->c", onsets, 10 * np.log10(powers)),
            "rises_db": np.einsum("sfb,scb->c", onsets, 10 * np.log10(rises)),
        }
        for name, value in expected.items():
            np.testing.assert_allclose(getattr(bursts, name)[row], value, 1e-5, 1e-6, err_msg=name)


def test_history_does_not_depend_on_the_size_of_a_push():
    audio = scene([(0.5, 2.5, 130), (3, 5.5, 130)], seconds=6).astype(np.float32)
    audio[2, 3 * RATE :] *= -1
    source = AudioSpectra(MicArray.at(RING), (0, 1, 2, 3), RATE, 100)
    source.add(audio)
    spectra, histories = source.take(source.ready), []
    for frames in (FRAMES, 7 * FRAMES, len(spectra)):
        monitor = Monitor(4, ArrayModel(RING, 343), source.frequencies_hz, 100)
        for first in range(0, len(spectra), frames):
            monitor.push(spectra[first : first + frames])
        histories.append(monitor.history())
    assert histories[0] == histories[1] == histories[2]
    assert [condition.gains for condition in histories[0].values()] == [(1, 1, 1, 1), (1, 1, -1, 1)]


def test_a_push_of_many_channels_takes_little_memory():
    monitor, spectra = (
        Monitor(256, ArrayModel(circle("256:80cm", 0), 343), HZ, 100),
        swelling(24, 256),
    )
    monitor.push(spectra[:FRAMES])  # loads the kernels
    tracemalloc.start()
    monitor.push(spectra[FRAMES:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert monitor.steps == 24 and peak < 50e6


def plain_onsets(spectra):
    """Powers, their recent least, and onsets."""
    by_frame = np.square(spectra).sum(axis=2)
    powers = by_frame.reshape(-1, FRAMES, *by_frame.shape[1:]).mean(axis=1)
    heard = np.where(powers > 0, powers, np.inf)
    recent = np.array([heard[max(n - 7, 0) : n + 1].min(axis=0) for n in range(len(heard))])
    earlier = np.concatenate([0 * by_frame[:2], by_frame[:-2]])
    rises = np.array([by_frame, earlier]) / np.repeat(recent, FRAMES, axis=0)
    now, earlier = np.maximum(rises.mean(axis=2), rises.max(axis=2) / 3)
    now = np.maximum(now, 6)
    return powers, recent, np.maximum(1 - 1.5 * earlier / now, 0.3) * (1 - 6 / now)


def test_onsets_are_rises_over_the_recent_least():
    spectra, detect = swelling(30, 5), OnsetDetector(5)
    spectra[80:, 3], spectra[:, 4] = 0, spectra[0, 4]
    found = detect(spectra[: 7 * FRAMES], 0), detect(spectra[7 * FRAMES :], 7)
    for name, expected in zip(("powers", "recent", "onsets"), plain_onsets(spectra), strict=True):
        values = np.concatenate([getattr(levels, name) for levels in found])
        np.testing.assert_allclose(values.reshape(expected.shape), expected, 1e-4, 1e-6)
    varying = spectra.reshape(30, FRAMES, 5, 2, BINS).var(axis=1).sum(axis=2)
    np.testing.assert_allclose(found[1].varying, varying[7:], 1e-4, 1e-6)


def test_links_compare_possible_lags_with_the_rest():
    rng, (a, b) = np.random.default_rng(0), np.triu_indices(4, 1)
    gcc = rng.standard_normal((200, 6, len(LAGS_S))) * rng.uniform(0, 0.2, (200, 6, 1))
    gcc, chance = gcc.astype(np.float32), rng.uniform(0.01, 0.2, (200, 1)).astype(np.float32)
    diffuse, (live, is_steady) = rng.random((200, 6)), rng.random((2, 200, 4)) < [[[0.9]], [[0.1]]]
    impossible, is_close = rng.integers(20, 110, 6), np.arange(6) > 0
    links = np.zeros((3, 200, 4, 4), np.float32)
    pairs = np.column_stack([a, b, impossible, is_close])
    _link(gcc, chance[:, 0], diffuse, pairs, live, is_steady, links)
    possible = gcc * (np.abs(np.arange(-120, 121)) <= 120 - impossible[:, None])
    near, far = np.abs(possible).max(axis=2), np.abs(gcc - possible).max(axis=2)
    both, significant, least = live[:, a] & live[:, b], 3.5 * chance, 0.1 + 0.4 * diffuse
    joined = both & ((near > significant) & (near > 0.95 * far) | ~is_close)
    is_weak = (near < least) & (significant < 1.5 * least) | is_steady[:, a] | is_steady[:, b]
    apart = both & ~joined & (is_weak | (far > np.maximum(1.25 * near, significant)))
    lead = possible.max(axis=2) + possible.min(axis=2)
    signs = np.sign(lead) * (np.abs(lead) > np.maximum(0.15, chance)) * joined * is_close
    np.testing.assert_array_equal(links[:, :, a, b], [joined, signs, apart])
    assert signs.min() < 0 < signs.max() and apart.any()


def test_the_gcc_is_interpolated_by_a_parabola():
    rng, (a, b) = np.random.default_rng(0), np.triu_indices(4, 1)
    heights, arrivals_s = rng.random((3, 6)), rng.uniform(-4e-3, 4e-3, (5, 3, 4))
    gcc = (heights[..., None] - (200 * LAGS_S - 0.3) ** 2).astype(np.float32)
    lags_s = np.clip(arrivals_s[..., b] - arrivals_s[..., a], LAGS_S[1], LAGS_S[-2])
    np.testing.assert_allclose(
        _values(gcc, arrivals_s), heights - (200 * lags_s - 0.3) ** 2, 0, 1e-6
    )
    assert np.isfinite(_values(gcc, np.nan * arrivals_s)).all()  # no read out of bounds


@pytest.mark.parametrize("shift", range(4))
def test_ripples_are_matched_through_shifted_channels(shift):
    rng, (a, b) = np.random.default_rng(0), np.triu_indices(4, 1)
    ripples = rng.uniform(0.01, 0.1, (2, 7, BINS)).astype(np.float32)
    known, seen = (Sighting(0, 0, [0.0] * 4, ripple) for ripple in ripples)
    square = np.zeros((2, 4, 4, BINS))
    square[:, a, b], square[:, b, a] = ripples[:, :6], -ripples[:, :6]
    own = square[0] / (known.ripple[6] + known.ripple[6].mean() / 2)
    heard = np.roll(square[1], (-shift, -shift), (0, 1))
    variance = ((heard**2 + 0.01 * seen.ripple[6] ** 2) * (own**2 + 0.01)).sum()
    found = Place(known)._match(seen, Places(RING, HZ)._pairs[shift])
    assert found == pytest.approx((heard * own).sum() / np.sqrt(4 * variance), abs=1e-4)


def test_a_trend_is_weighted_least_squares_with_a_mean_for_each_place():
    rng = np.random.default_rng(0)
    places, weights, times_s = rng.choice([0, 2, 5], 50), rng.uniform(1, 9, 50), np.arange(50) / 8
    arrivals_s = 1e-5 * (rng.standard_normal((50, 3)) + np.outer(times_s + places, [1, 0, -2]))
    trend = _trend(np.column_stack([places, weights, times_s, arrivals_s]), places)
    weights /= weights.sum()
    design = np.column_stack([times_s, places[:, None] == [0, 2, 5]])
    covariance = np.linalg.inv(design.T * weights @ design)
    lines = covariance @ design.T * weights @ arrivals_s
    residuals_s = arrivals_s - design @ lines
    scatter = (weights @ residuals_s**2).mean() + 1e-13
    pair_weights = 1 / (1 / weights[1:] + 1 / weights[:-1])
    jitter = (pair_weights @ np.diff(residuals_s, axis=0) ** 2).mean() + 1e-13
    error, span_s = np.sqrt([3 * scatter * covariance[0, 0] / 46, 12 / covariance[0, 0]])
    found = [*trend.rates, trend.error, trend.roughness, trend.span_s]
    np.testing.assert_allclose(found, [*lines[0], error, jitter / scatter, span_s], 1e-6)


def test_a_fault_that_returns_is_dated_after_it_was_cleared():
    evidence, votes = Evidence(1), np.array([[0.5]] * 2 + [[-0.1]] * 12 + [[0.5]] * 2)
    evidence.add(votes, np.arange(len(votes)))
    raised, cleared, again = evidence.changes
    assert again.is_raised and raised.step < cleared.step < again.step
