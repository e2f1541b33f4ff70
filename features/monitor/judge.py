"""Votes on the faults that need the geometry, for a few microphones whose wiring is in order."""

import numpy as np

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Bools, Doubles
from asdl.features.monitor.drift import DriftDetector
from asdl.features.monitor.onsets import Bursts
from asdl.features.monitor.places import Places, Sighting
from asdl.features.monitor.wavefront import Fit, Wavefronts

_BAD, _POOR, _GOOD, _EXACT = 0.28, 0.18, 0.11, 0.015  # misfits
_LEAST_SHARPNESS = 0.25
_DULL = 0.7  # the diffuse coherence of a burst that is too low in pitch to clear a fault
_ENOUGH_TO_BLAME_ONE = 6  # microphones
_LEVEL_DIFFERENCE_DB, _NEW_SOUND_DB = 2.5, 9.0
_BODY_STRETCH = 1.25  # round a body, delays are from 1 to 1.5 times those of open microphones

Votes = dict[str, Doubles]  # by the name of the flag: (burst,), or (burst, mic)


class Judge:
    def __init__(
        self, model: ArrayModel, frequencies_hz: Doubles, step_s: float, has_all_channels: bool
    ) -> None:
        positions = model.positions
        size = 1 if model.is_free_field else _BODY_STRETCH
        self._wavefronts = Wavefronts(size * positions, model.speed_of_sound)
        self._places = Places(positions, frequencies_hz)
        self._drift = DriftDetector(len(positions), model.crossings_s.max())
        self._step_s, self._frequencies_hz = step_s, frequencies_hz
        # A slip of a line, or of only some channels, is no shift of these: it shows as a misfit.
        is_line = geometry.line_axis_deg(positions) is not None
        self._hears_slips = geometry.is_ring(positions) or (has_all_channels and not is_line)
        diffuse = model.diffuse_coherence(frequencies_hz)
        self._diffuse = diffuse[:, *np.triu_indices(len(positions), 1)].mean(axis=1)

    def __call__(self, bursts: Bursts, twins: Bools) -> Votes:
        """`twins` is (burst, mic): whether it carries the same signal as another."""
        fit, diffuse = self._wavefronts(bursts.gcc, bursts.chance), bursts.weights @ self._diffuse
        is_clear = fit.is_clear & ~twins.all(axis=1)
        is_sharp = is_clear & (diffuse < _DULL)
        # Lag 0 on every pair is a source overhead, or channels from one point. If upright, it is
        # also a source ahead, which reaches all at one level.
        is_coincident = is_sharp & (fit.at_lag_zero > 0.97) & (fit.agreement > 0.4 + 0.6 * diffuse)
        if not self._wavefronts.least_stretch:
            apart_db = np.minimum(np.ptp(bursts.levels_db, axis=1), np.ptp(bursts.rises_db, axis=1))
            is_coincident &= apart_db > _LEVEL_DIFFERENCE_DB
        votes = {"coincident": _votes(is_coincident, 0.4, is_sharp & (fit.at_lag_zero < 0.85), 0.5)}
        votes |= self._place_votes(fit, diffuse, is_clear, is_sharp, twins)
        is_new_sound = bursts.rises_db.mean(axis=1) > _NEW_SOUND_DB  # and not a flutter of a fan
        return votes | self._change_votes(bursts, fit, is_clear & is_new_sound & ~twins.any(axis=1))

    def _change_votes(self, bursts: Bursts, fit: Fit, is_clear: Bools) -> Votes:
        slipped, drifting = np.zeros(len(is_clear)), np.zeros(fit.arrivals_s.shape)
        ripples = self._places.ripples(bursts.cross, bursts.weights, fit.arrivals_s)
        precisions = bursts.weights @ self._frequencies_hz**2 * fit.agreement**2
        for row in is_clear.nonzero()[0].tolist():
            step, arrivals_s = int(bursts.steps[row]), fit.arrivals_s[row].tolist()
            seen = Sighting(step, int(bursts.phrases[row]), arrivals_s, ripples[row])
            place, slipped[row] = self._places.hear(seen)
            time_s, name = step * self._step_s, place.first.step
            drifting[row] = self._drift.hear(time_s, name, precisions[row], arrivals_s)
        return {"slipped": slipped * self._hears_slips, "drifting": drifting}

    def _place_votes(
        self, fit: Fit, diffuse: Doubles, is_clear: Bools, is_sharp: Bools, twins: Bools
    ) -> Votes:
        """Whether the geometry is wrong, or only one channel's place; and which twin is true."""
        # Misfits are shares of what sound from all sides at once would lose.
        scale = np.maximum(1 - diffuse, _LEAST_SHARPNESS)
        of_all, without = (1 - fit.of_all) / scale, (1 - fit.without) / scale[:, None]
        has_twins = twins.any(axis=1, keepdims=True)
        may_blame = np.where(has_twins, twins, twins.shape[1] >= _ENOUGH_TO_BLAME_ONE)
        least = np.minimum(of_all, np.where(may_blame, without, np.inf).min(axis=1))
        strength = np.minimum(3 * (least - _POOR), 0.6)
        is_poor = (is_clear & (of_all > _POOR))[:, None]
        blamed = is_poor & may_blame & (without < _GOOD)
        cleared = blamed.any(axis=1, keepdims=True) & (without > _POOR)
        # Twins are both in place only for a source that is truly broadside to them.
        is_exact = is_sharp & (of_all < _EXACT) & self._wavefronts.is_overdetermined
        is_true = twins & (cleared | is_exact[:, None])
        is_false = ~twins | (is_clear & (of_all > 3 * _EXACT))[:, None]
        cleared |= (is_sharp & (of_all < _GOOD))[:, None]
        return {
            "geometry": _votes(
                is_clear & (least > _BAD), strength, is_sharp & (least < _GOOD), 0.3
            ),
            "misplaced": _votes(blamed & ~has_twins, 0.4, cleared, 0.3),
            "in_place": _votes(is_true, 0.35, is_false, 0.4),
        }


def _votes(is_for: Bools, vote_for: Doubles | float, is_against: Bools, against: float) -> Doubles:
    return np.where(is_for, vote_for, -against * is_against)
