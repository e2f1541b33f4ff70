"""What a varied corpus is to be, and what each of its recordings draws from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError, check_range
from asdl.pipeline.io.text import plain_number
from asdl.pipeline.simulation.scenario import Scenario
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Diffuse, Shoebox
from asdl.pipeline.simulation.varied.measured import MeasuredRoom
from asdl.pipeline.simulation.voices import Voice

_RT60_S, _DRY_RT60_S, _SHARE_DRY = (0.15, 1.05), (0.01, 0.15), 0.15
QUIET, NOISES = "quiet", ("fan", "diffuse", "sounds", "babble", "hum", "pink")


@dataclass(frozen=True)
class Noise:
    kind: str
    snr_db: float = np.inf

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `quiet` or `fan:5`."""
        name = plain_number(text).lower()
        if name == QUIET:
            return cls(QUIET)
        unknown = AsdlError(
            f"--noise is {text!r}. Give {QUIET}, or one of {', '.join(NOISES)} with its SNR in dB, "
            "as in fan:5."
        )
        kind, _, number = name.partition(":")
        if kind not in NOISES:
            raise unknown
        try:
            snr_db = float(number.removesuffix("db"))
        except ValueError:
            raise unknown from None
        check_range("The SNR of --noise", snr_db, -20, 40)
        return cls(kind, snr_db)


@dataclass(frozen=True)
class Meeting:
    talkers: int
    overlap: float  # the share of the time with speech in which two speak


@dataclass(frozen=True)
class VariedScenario(Scenario):
    sounds: Path | None = None
    responses: Path | None = None
    rt60_varies: bool = True
    distance: tuple[float, float] = (0.5, 5.0)
    noise: Noise | None = None  # if not, a random mixture
    meeting: Meeting | None = None  # if not, up to four people who never overlap


@dataclass(frozen=True)
class SplitContext:
    """The array and rooms of a corpus, with the voices and sounds of one split."""

    scenario: VariedScenario
    mics: Doubles
    voices: list[Voice]
    sounds: list[Path]
    rooms: list[MeasuredRoom]
    diffuse: Diffuse
    sources_deg: tuple[float, float]  # as `ArrayModel` has it

    @property
    def samples(self) -> int:
        return round(self.scenario.seconds * self.scenario.sample_rate)

    @property
    def frames(self) -> int:
        return int(self.samples * self.scenario.rig.fps / self.scenario.sample_rate)

    @property
    def widest_deg(self) -> float:
        """How far from the front a talker may be: not behind an array that cannot tell."""
        widest_deg = 90 if geometry.line_axis_deg(self.mics) == 90 else 180
        return max(self.scenario.rig.field_of_view / 2, widest_deg)

    def draw_room(self, rng: Generator) -> Acoustics:
        if self.rooms:
            return self.rooms[rng.integers(len(self.rooms))]
        scenario = self.scenario
        rt60_s = scenario.rt60
        if scenario.rt60_varies:
            span_s = _DRY_RT60_S if rng.random() < _SHARE_DRY else _RT60_S
            rt60_s = np.exp(rng.uniform(*np.log(span_s)))
        rate, speed = scenario.sample_rate, scenario.rig.speed_of_sound
        return Shoebox(
            self.mics, rate, speed, self.diffuse, rt60_s, scenario.distance, rng, self.sources_deg
        )

    def draw_levels(self, rng: Generator) -> tuple[Floats, float]:
        """Each microphone's gain, as (mic, 1), and the recording's peak."""
        gains_db = rng.normal(0, rng.uniform(0, 1.5), (len(self.mics), 1))
        return (10 ** (gains_db / 20)).astype(np.float32), 10 ** (rng.uniform(-40, -1) / 20)
