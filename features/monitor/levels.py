"""Faults that show with no geometry: channels that are dead, copies, or not ambisonic."""

import numpy as np

from asdl.features.arrays import Bools, Doubles, Floats
from asdl.features.cues import BINS
from asdl.features.monitor.onsets import Levels

DEAD_DB, _BACK_DB = 25, 20
_COPY = 0.12  # of the noise: two microphones differ by at least their own noise
_EXACT = 3e-5
_UNBALANCED_DB, _BALANCED_DB = 2.3, 1.5
_NEW_SOUND, _PAUSE_STEPS = 12.0, 4  # the weight of its onsets, in bins


def typical_power(powers: Doubles | Floats) -> Doubles:
    """The upper median over the last axis, of the channels that are not silent."""
    channels = powers.shape[-1]
    rows = np.sort(powers.astype(float)).reshape(-1, channels)
    middle = (channels + (rows > 0).argmax(axis=1)) // 2
    return np.asarray(rows[np.arange(len(rows)), middle].reshape(*powers.shape[:-1], 1))


def is_dead(powers: Doubles | Floats) -> Bools:
    """Which channels, on the last axis, are far quieter than is typical. In silence none is."""
    return np.asarray(powers < typical_power(powers) * 10 ** (-DEAD_DB / 10))


def dead_votes(levels: Levels, bins: int, *, of_loudest: bool = False) -> Doubles:
    """(step, channel), from the lowest bins. What is the same in every frame does not count."""
    powers = levels.varying[:, :, :bins].sum(axis=2)
    typical = powers.max(axis=1, keepdims=True) if of_loudest else typical_power(powers)
    is_back = powers > typical * 10 ** (-_BACK_DB / 10)
    return np.where(powers < typical * 10 ** (-DEAD_DB / 10), 0.5, -0.75 * is_back)


def balance_votes(levels: Levels, bins: slice) -> Doubles:
    """(step, 1), on whether the channels are not AmbiX, where Y, Z and X together equal W in power.

    That holds for one source and for echoes alike. FuMa's W is 3 dB down.
    """
    weights = levels.onsets[:, :, bins].sum(axis=1)
    rises = (levels.powers - levels.recent)[:, :, bins].clip(0)
    shares = (rises * (weights / (rises.sum(axis=1) + 1e-30))[:, None]).sum(axis=2) + 1e-6
    off_db = np.abs(10 * np.log10(shares[:, 1:].sum(axis=1) / shares[:, 0]))
    votes = np.where(off_db > _UNBALANCED_DB, 0.2, -0.4 * (off_db < _BALANCED_DB))
    return np.asarray(votes * (weights.sum(axis=1) > _NEW_SOUND / 2))[:, None]


class CopyDetector:
    """Two channels are copies if they carry one signal at any gain, their noise included."""

    def __init__(self, incoherence: Doubles) -> None:
        """`incoherence` is what a diffuse field would leave unshared between each two channels."""
        self._limits = (_COPY * incoherence).astype(np.float32)
        self._votes_for = 0.5 * (1 - np.eye(len(incoherence)))
        self._noise = np.zeros((len(incoherence), BINS), np.float32)  # as in the last pause
        self._quiet_steps = 0

    def __call__(self, levels: Levels) -> Doubles:
        """Votes (step, channel, channel)."""
        powers, parts = levels.powers, levels.whitened.reshape(*levels.powers.shape[:2], -1)
        products = parts @ parts.swapaxes(1, 2)
        sizes = np.sqrt(products.diagonal(axis1=1, axis2=2)) + 1e-15
        unshared = 1 - np.abs(products) / (sizes[:, :, None] * sizes[:, None])
        noise = (np.minimum(self._noises(levels), powers) / (powers + 1e-30)).sum(axis=2) / BINS
        limits = np.minimum(noise[:, :, None], noise[:, None]) * self._limits
        # A fan may be broadside to a pair, so only a new sound that is alike too counts.
        is_new = np.greater(levels.weights, _NEW_SOUND)[:, None, None]
        is_copy = unshared < np.maximum(limits * is_new, _EXACT)
        votes = np.where(is_copy, self._votes_for, -0.75 * (unshared > 2 * limits + _EXACT))
        return np.asarray(votes * powers.any(axis=(1, 2), keepdims=True))

    def _noises(self, levels: Levels) -> Floats:
        noises = np.empty_like(levels.powers)
        for step, weight in enumerate(levels.weights):
            self._quiet_steps = self._quiet_steps + 1 if weight < _NEW_SOUND / 2 else 0
            if self._quiet_steps >= _PAUSE_STEPS:
                self._noise = levels.powers[step]
            noises[step] = self._noise
        return noises
