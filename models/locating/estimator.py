"""What every way of finding talkers has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.features.mic_array import MicArray
from asdl.models.locating.faults import Source
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound, Sound, Spectra

Weights = Mapping[str, Floats]


@dataclass(frozen=True)
class AzimuthMap:
    azimuths_deg: Doubles
    probability: Floats  # (frame, azimuth): that a talker is there


@dataclass(frozen=True)
class Frames:
    """An estimator's answers for some label frames in a row."""

    azimuth_deg: Doubles  # (frame, candidate), the likeliest first
    confidence: Doubles  # the same shape: that someone speaks from there
    azimuth_map: AzimuthMap | None = None
    by_view: Floats | None = None  # as `Cameras.in_views`, if each view has an answer of its own
    elevation_deg: Doubles | None = None  # (frame, candidate); None if it cannot be told

    def __len__(self) -> int:
        return len(self.confidence)

    @property
    def elevation_or_nan_deg(self) -> Doubles:
        if self.elevation_deg is None:
            return np.full(self.azimuth_deg.shape, np.nan)
        return self.elevation_deg


class Estimator(ABC):
    """It holds nothing of a recording, so one serves any number of them."""

    features: tuple[str, ...] = ()  # the stored feature sets that it can use, the cheapest last
    finds_several = False  # talkers at once
    any_array = True  # if not, it has learnt one array, and that array's wiring

    def __init__(self, weights: Weights | None = None) -> None:
        """`weights` are those of a run, if it is of one."""
        self.weights = weights

    @abstractmethod
    def __call__(self, sound: Sound, talkers: int) -> Iterator[Frames]:
        """Every label frame of a whole recording in order, with up to so many candidates."""

    def features_for(self, array: MicArray) -> tuple[str, ...]:
        return self.features

    def suited(self, setup: Setup) -> Setup:
        """With only the microphones that it can use. It refuses an array that it cannot."""
        return setup

    def tuned(self, sound: AudioSound, source: Source) -> Setup:
        """The setup as it suits this audio, which it may refuse."""
        return sound.setup

    def live(self, setup: Setup, talkers: int) -> Callable[[Spectra], Frames]:
        """A function of a stream's next spectra, which gives the frames that they complete."""
        raise AsdlError(
            "That model needs whole recordings. For live audio, use the shipped model or a run of "
            "steered."
        )

    def outputs(self, sound: Sound) -> Iterator[Floats]:
        """In the form of its task's targets, and then any elevation. This is what is scored."""
        for frames in self(sound, 1):
            elevation_deg = None if frames.elevation_deg is None else frames.elevation_deg[:, 0]
            yield sound.setup.cameras.in_views(
                frames.azimuth_deg[:, 0], frames.confidence[:, 0], elevation_deg
            )
