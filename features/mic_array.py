"""A microphone array: where its channels listen from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from asdl.features import geometry
from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles
from asdl.features.bodies.ambisonics import Ambisonics
from asdl.features.bodies.measured import Measured, Measurements
from asdl.features.bodies.sphere import HEAD_RADIUS_M, Sphere
from asdl.features.errors import AsdlError, check_choice, check_range

SPEED_OF_SOUND = 343.0
SPHERE = "sphere"


@dataclass(frozen=True)
class MicArray:
    """Make one with `at`, `head`, `measured`, `unplaced` or `first_order_ambisonics`."""

    mics: tuple[tuple[float, ...], ...]  # [x, y, z] in metres; empty where that is not known
    speed_of_sound: float = SPEED_OF_SOUND
    ambisonic: bool = False
    # The widest span of an array without coordinates. It only sets the width, so no store keeps it.
    aperture_m: float = field(default=0.0, compare=False)
    body: str | Measurements | None = None  # `SPHERE`, or measured responses; None in free field
    overhead: bool = False  # whether it hangs above the talkers, which a flat array cannot hear
    fuma: bool = False  # whether its ambisonics comes as FuMa, to be made AmbiX on the way in

    def __post_init__(self) -> None:
        check_range("speed_of_sound", self.speed_of_sound, 100, 10_000)
        if isinstance(self.body, str):
            check_choice("body", self.body, [SPHERE])
            self.model()  # the microphones may lie on no sphere

    @classmethod
    def at(
        cls,
        positions: ArrayLike,
        speed_of_sound: float = SPEED_OF_SOUND,
        body: str | Measurements | None = None,
    ) -> Self:
        rows = (geometry.checked_positions(positions) + 0.0).tolist()  # adding 0 turns -0 into 0
        return cls(tuple(map(tuple, rows)), float(speed_of_sound), body=body)

    @classmethod
    def head(cls, speed_of_sound: float = SPEED_OF_SOUND) -> Self:
        """The left ear, and then the right."""
        return cls.at([[0, HEAD_RADIUS_M, 0], [0, -HEAD_RADIUS_M, 0]], speed_of_sound, SPHERE)

    @classmethod
    def measured(cls, measurements: Measurements, speed_of_sound: float = SPEED_OF_SOUND) -> Self:
        return cls.at(measurements.positions(speed_of_sound).round(5), speed_of_sound, measurements)

    @classmethod
    def unplaced(
        cls, channels: int, aperture_m: float, speed_of_sound: float = SPEED_OF_SOUND
    ) -> Self:
        """Microphones without coordinates, taken to face forward like the paper's."""
        return cls(((),) * channels, float(speed_of_sound), aperture_m=aperture_m)

    @classmethod
    def first_order_ambisonics(
        cls, speed_of_sound: float = SPEED_OF_SOUND, *, fuma: bool = False
    ) -> Self:
        """In ACN order with SN3D gains: W, Y, Z, X."""
        return cls(((),) * 4, float(speed_of_sound), ambisonic=True, fuma=fuma)

    @property
    def channels(self) -> int:
        return len(self.mics)

    @property
    def is_placed(self) -> bool:
        return bool(self.mics[0])

    @property
    def has_model(self) -> bool:
        """Whether it is known how it hears a direction."""
        return self.is_placed or self.ambisonic

    def require_model(self, purpose: str) -> None:
        if not self.ambisonic:
            self.require_positions(purpose)

    def require_positions(self, purpose: str) -> None:
        if self.ambisonic:
            raise AsdlError(
                f"{purpose} needs microphones that are apart, and ambisonic channels are at one "
                "point. Give the capsules' own signals, with their coordinates."
            )
        if not self.is_placed:
            raise AsdlError(
                f"{purpose} needs the microphones' coordinates, and the manifest has none. Give "
                "them as `mics`, under `array`."
            )

    @property
    def positions(self) -> Doubles:
        """(microphone, xyz) in metres."""
        self.require_positions("This")
        return np.array(self.mics)

    def model(self, subset: Sequence[int] | None = None) -> ArrayModel:
        """How some of its channels hear, or all of them."""
        model: ArrayModel
        if self.ambisonic:
            model = Ambisonics.ambix(self.speed_of_sound)
        elif isinstance(self.body, Measurements):
            model = Measured.of(self.body, self.positions, self.speed_of_sound)
        elif self.body == SPHERE:
            model = Sphere.through(self.positions, self.speed_of_sound)
        else:
            model = ArrayModel(self.positions, self.speed_of_sound)
        model = replace(model, overhead=self.overhead)
        return model if subset is None else model.only(subset)

    def max_delay_s(self, sector_deg: float) -> float:
        """The largest delay between two microphones, for any azimuth in a sector centred on x."""
        if self.is_placed:
            return self.model().max_delay_s(sector_deg)
        path_m = self.aperture_m * math.sin(math.radians(min(sector_deg, 180) / 2))
        return path_m / self.speed_of_sound

    def delays_s(self, azimuths_deg: ArrayLike) -> Doubles:
        """The largest delay between two microphones, for each azimuth that is not NaN."""
        azimuths = np.asarray(azimuths_deg, np.float64)
        azimuths = azimuths[~np.isnan(azimuths)]
        if self.is_placed:
            return np.asarray(np.ptp(self.model().arrivals_s(geometry.direction(azimuths)), axis=1))
        return self.aperture_m * np.abs(np.sin(np.radians(azimuths))) / self.speed_of_sound
