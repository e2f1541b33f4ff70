"""The steered network's cues and steering, against physics and against their NumPy twins."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import twins

from asdl.features.grid import Grid
from asdl.features.grid_steering import GridSteering
from asdl.features.mic_array import MicArray
from asdl.models.networks.steered.steering import Steerer

HZ = 93.75 * np.arange(64)
CLOUD = np.random.default_rng(0).uniform(-0.15, 0.15, (11, 3))  # too many to use all pairs
ARRAYS = {
    "pair": np.array([[0, -0.05, 0], [0, 0.05, 0]]),
    "ring": 0.0325 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]),
    "cloud": CLOUD - CLOUD.mean(axis=0),
}
CUES = ["level", "over floor", "over mean", "onset", "in time", "in frequency", "steady", "beam"]


@pytest.fixture(params=ARRAYS)
def mics(request):
    return ARRAYS[request.param]


def gaussian(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j]


def arriving(mics, azimuth):
    """(mic, bin): the phases of a talker 2.5 m away."""
    talker = 2.5 * np.array([np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0])
    return np.exp(-2j * np.pi * np.outer(np.linalg.norm(talker - mics, axis=1), HZ) / twins.C)


def spectra(mics, frames=480):
    """(frame, mic, bin): a fan, a talker and hiss, in levels that reach every limit of the cues.

    They last for three of the floor's stretches, and have digital silence and an empty bin.
    """
    rng = np.random.default_rng(0)
    x = gaussian(rng, frames, 1, 64) * arriving(mics, -70) + gaussian(rng, frames, len(mics), 64)
    speaks = np.arange(frames)[:, None, None] % 100 > 70
    x += 5 * speaks * gaussian(rng, frames, 1, 64) * arriving(mics, 40)
    x *= np.geomspace(1, 0.05, 64) * np.geomspace(1, 10, frames)[:, None, None]
    x[200:204] *= 1e-3
    x[440, :, 9] *= 1e3
    x[:2] = x[120:125] = x[..., 0] = 0
    return x.astype(np.complex64).astype(complex)


def parts(values):
    """As the kernels have them: (…, real or imaginary, bin)."""
    return np.stack([values.real, values.imag], axis=-2).astype(np.float32)


def observed(grid, x, cuts=()):
    """The cues, votes and complex cross-spectra, with the frames given in pieces."""
    observer = GridSteering(grid, HZ).observer()
    found = [observer(parts(x[a:b])) for a, b in pairwise([0, *cuts, len(x)])]
    cues, votes, cross = (
        np.concatenate([getattr(some, name) for some in found])
        for name in ("cues", "votes", "cross")
    )
    return cues, votes.astype(int), cross[:, :, 0] + 1j * cross[:, :, 1]


def assert_like_twin(ours, theirs):
    (cues, votes, cross), (twin_cues, beams, twin_cross) = ours, theirs
    for n, name in enumerate(CUES):
        np.testing.assert_allclose(cues[..., n], twin_cues[..., n], atol=2e-4, err_msg=name)
    voted = np.take_along_axis(beams, votes[..., None], axis=2)[..., 0]
    np.testing.assert_allclose(voted, beams.max(axis=2), atol=1e-5)  # rounding may break a tie
    np.testing.assert_allclose(cross, twin_cross, atol=1e-5)


def test_a_lone_talker_gets_the_votes_and_the_peak_of_the_map(mics):
    grid = Grid.of(MicArray.at(mics).model())
    place = np.abs(grid.azimuths_deg - 36).argmin()
    source = gaussian(np.random.default_rng(0), 8, 1, 64)
    cues, votes, cross = observed(grid, source * arriving(mics, grid.azimuths_deg[place]))
    assert (votes[:, 4:16] == place).all()
    wholly_coherent = np.broadcast_to(1.5, (7, 64, 3))
    np.testing.assert_allclose(cues[1:, :, [4, 6, 7]], wholly_coherent, atol=1e-3)
    ones = np.ones((1, 8, 1, 64))
    power = maps(grid, HZ, cross[None], ones, 0 * ones)[0, :, 0, 0]
    assert (power.argmax(axis=1) == place).all()
    assert power.max() == pytest.approx(4, rel=0.04)


@pytest.mark.parametrize("gain", [1, 2.0**-20])
def test_cues_votes_and_cross_spectra_equal_their_twins(mics, gain):
    grid, x = Grid.of(MicArray.at(mics).model()), spectra(mics)
    if len(mics) == 2:  # whose steady phases amplify rounding as time goes on
        x = x[:40]
    expected = twins.cues(x, grid.delays_s[0], grid.pairs, HZ)
    assert_like_twin(observed(grid, gain * x), expected)


def test_cues_are_the_same_in_any_pieces(mics):
    grid, x = Grid.of(MicArray.at(mics).model()), spectra(mics)
    for cut, whole in zip(observed(grid, x, [4, 12, 124, 156]), observed(grid, x), strict=True):
        np.testing.assert_array_equal(cut, whole)


def test_a_dead_microphone_leaves_the_cues_of_the_others():
    mics = ARRAYS["ring"]
    grid, x = Grid.of(MicArray.at(mics).model()), spectra(mics)
    x[:, 3] = 0
    is_live = grid.pairs.max(axis=1) < 3
    cues, beams, cross = twins.cues(x[:, :3], grid.delays_s[0, :, :3], grid.pairs[is_live], HZ)
    ours = observed(grid, x)
    assert not ours[2][:, ~is_live].any()
    # Half of the pairs are left, so each counts twice. The empty bin and the quiet frames lie near
    # a regulariser which the dead microphone lowers.
    for mine, expected in ((ours[0], cues), (ours[2][:, is_live], 2 * cross)):
        np.testing.assert_allclose(mine[:200], expected[:200], atol=0.01)
    assert np.mean(ours[1][:200] == beams[:200].argmax(axis=2)) > 0.99


def tensor(values):
    return torch.tensor(values, dtype=torch.float32)


def maps(grid, frequencies, cross, masks, echoes):
    """As prediction steers, once training's form of it has agreed."""
    steering, inputs = (
        GridSteering(grid, frequencies),
        list(map(tensor, (parts(cross), masks, echoes))),
    )
    ours = np.array(
        [steering.maps(*clip) for clip in zip(*map(np.ascontiguousarray, inputs), strict=True)]
    )
    np.testing.assert_allclose(Steerer.of(steering).maps(*inputs), ours, atol=1e-5)
    return ours


def random_bins(grid):
    """Cross-spectra, masks and echoes of 2 clips of 12 frames, with 3 masks."""
    rng = np.random.default_rng(0)
    cross = np.sign(gaussian(rng, 2, 12, len(grid.pairs), 64))
    return cross, rng.random((2, 12, 3, 64)), rng.random((2, 12, 1, 64))


# Steering interpolates between lags, which errs by the square of the frequency. At a tenth of the
# real frequencies it is nearly exact.
@pytest.mark.parametrize(("frequencies", "tolerance"), [(HZ, 0.04), (HZ / 10, 4e-4)])
def test_maps_equal_their_twins(mics, frequencies, tolerance):
    grid = Grid.of(MicArray.at(mics).model())
    bins = random_bins(grid)
    expected = twins.steered_maps(*bins, mics, grid.delays_s, grid.pairs, frequencies)
    ours = maps(grid, frequencies, *bins)
    assert ours.shape == expected.shape
    assert np.linalg.norm(ours - expected) < tolerance * np.linalg.norm(expected)


def test_a_diffuse_field_that_is_taken_for_echoes_leaves_no_map(mics):
    grid, ones = Grid.of(MicArray.at(mics).model()), np.ones((1, 4, 1, 64))
    cross = ones * twins.diffuse_coherence(mics, grid.pairs, HZ)
    assert maps(grid, HZ, cross, ones, 0 * ones).max() > 0.2
    np.testing.assert_allclose(maps(grid, HZ, cross, ones, ones), 0, atol=1e-5)


def test_the_gradients_of_a_map_equal_its_twins(mics):
    grid, rng = Grid.of(MicArray.at(mics).model()), np.random.default_rng(1)
    cross, *inputs = random_bins(grid)
    learnt = [tensor(values).requires_grad_() for values in inputs]
    power = Steerer.of(GridSteering(grid, HZ / 100)).maps(tensor(parts(cross)), *learnt)
    weights = rng.standard_normal(power.shape)
    power.backward(tensor(weights))

    def loss(masks, echoes):
        rig = mics, grid.delays_s, grid.pairs, HZ / 100
        return (weights * twins.steered_maps(cross, masks, echoes, *rig)).sum()

    for n, values in enumerate(learnt):  # a map is linear in each, so a step of any size will do
        step, moved = rng.standard_normal(values.shape), list(inputs)
        moved[n] = inputs[n] + step
        expected = loss(*moved) - loss(*inputs)
        assert (values.grad.numpy() * step).sum() == pytest.approx(expected, rel=1e-3)


def test_the_layout_gives_each_bins_frequency_and_diffuse_coherence_and_the_count(mics):
    grid = Grid.of(MicArray.at(mics).model())
    coherence = (twins.diffuse_coherence(mics, grid.pairs, HZ) ** 2).mean(axis=0)
    expected = np.column_stack([HZ / 6000, coherence, np.full(64, 2 / len(mics))])
    np.testing.assert_allclose(GridSteering(grid, HZ).layout, 2 * expected - 1, atol=1e-6)
