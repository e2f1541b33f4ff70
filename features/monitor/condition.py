"""From the monitor's flags to what is wrong, what repairs it, and whether directions are left."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Bools, Doubles, Floats
from asdl.features.grid import tells_azimuth_like, tells_elevation_like

OF_WHOLE_ARRAY = ("coincident", "slipped", "geometry", "unbalanced")


@dataclass(frozen=True)
class Fault:
    """`kind` is "dead", "duplicated", "inverted", "unsynchronised" or "drifting", with channels
    counted from 0; or one of `OF_WHOLE_ARRAY`."""

    kind: str
    channels: tuple[int, ...] = ()


@dataclass(frozen=True)
class Condition:
    faults: tuple[Fault, ...]
    gains: tuple[int, ...]  # that repair each channel: 1, -1, or 0 to leave it out
    is_usable: bool  # whether the repaired channels give directions
    loses_elevation: bool = False  # whether those are azimuths only, where the array told more

    @property
    def factors(self) -> Floats:
        """What to multiply each channel by. Audio that is unusable becomes silence."""
        return np.array(self.gains, np.float32) * self.is_usable


def diagnosed(flags: Mapping[str, Bools], positions: Doubles | None) -> Condition:
    """With no positions, nothing is known of directions and the audio counts as usable."""
    dead = flags["dead"] | (flags["detached"] & flags["deaf"])
    twins = flags["copied"].reshape(len(dead), -1) & ~dead & ~dead[:, None]
    is_twin = np.asarray(twins.any(axis=1))
    # A twin that is in its place is the original. If all are, a source may be broadside to them.
    copies = is_twin & ~flags["in_place"]
    if is_twin.any() and not copies.any() and _tells_azimuth(dead | is_twin, positions):
        copies = is_twin
    drifting = flags["drifting"] & ~dead
    unsynchronised = (flags["detached"] | flags["misplaced"]) & ~dead & ~is_twin & ~drifting
    left_out = dead | copies | drifting | unsynchronised
    inverted = flags["inverted"] & ~left_out

    faults = [Fault("dead", _indices(dead))] if dead.any() else []
    groups = {_indices(twins[copy] | (np.arange(len(dead)) == copy)) for copy in _indices(is_twin)}
    faults += [Fault("duplicated", group) for group in sorted(groups)]
    by_kind = {"drifting": drifting, "unsynchronised": unsynchronised, "inverted": inverted}
    faults += [Fault(kind, _indices(some)) for kind, some in by_kind.items() if some.any()]
    whole = [kind for kind in OF_WHOLE_ARRAY if flags[kind][0]]
    if whole and not (drifting.any() or len(groups) > 1 or copies[~dead].all()):
        faults.append(Fault(whole[0]))

    out_of_step = drifting | unsynchronised
    # A device puts its processed signal first or last. If that was picked, the rest are misplaced.
    is_shifted = out_of_step[0] or out_of_step[-1]
    is_usable = not whole and not is_shifted and out_of_step.sum() < (~left_out).sum()
    is_usable = is_usable and _tells_azimuth(left_out, positions)
    gains = np.where(left_out, 0, np.where(inverted, -1, 1))
    loses_elevation = False
    if is_usable and positions is not None and left_out.any():
        loses_elevation = not tells_elevation_like(positions[~left_out], positions)
    return Condition(tuple(faults), tuple(gains.tolist()), bool(is_usable), loses_elevation)


def _tells_azimuth(left_out: Bools, positions: Doubles | None) -> bool:
    if positions is None or not left_out.any():
        return True
    return tells_azimuth_like(positions[~left_out], positions)


def _indices(flags: Bools) -> tuple[int, ...]:
    return tuple(np.flatnonzero(flags).tolist())
