"""What a store records of a named noise, and of each recording's draw of it."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asdl.features.noise import SoundField
from asdl.pipeline.store import nodes


@dataclass(frozen=True)
class Draw:
    """It has a group of its own, so that commands which add different noises can run at once."""

    noise: str
    digest: str  # of the noise
    split: str | None  # the recording's, if that chose the clips
    power: float

    def is_of(self, other: "Draw") -> bool:
        """Whether the two are the same signal, of which one may not have been measured."""
        return (self.digest, self.split) == (other.digest, other.split)

    def files(self, recording: Path) -> nodes.Files:
        return nodes.group(draw_folder(recording, self.noise), asdict(self))


def draw_folder(recording: Path, noise: str) -> Path:
    return recording / f"noise.{noise}"


def is_draw(folder: Path) -> bool:
    return folder.name.startswith("noise.")


def read_draws(recording: Path) -> tuple[Draw, ...]:
    """The intact ones. The banks of any other are missing, until extraction measures it again."""
    found = map(nodes.intact_record, filter(is_draw, sorted(recording.iterdir())))
    return tuple(Draw(**record) for record in found if record)


@dataclass(frozen=True)
class ClipRecord:
    path: str  # within the noise's folder
    stamp: str
    digest: str
    means: tuple[float, ...]
    power: float
    split: str | None = None  # None for a copy of another clip, which is not used


@dataclass(frozen=True)
class NoiseRecord:
    """For people to read, and to spare extraction another pass over the clips."""

    name: str
    field: SoundField
    content: str | None = None  # a digest of the clips' samples, rates and splits
    clips: tuple[ClipRecord, ...] = ()

    @cached_property
    def digest(self) -> str:
        return nodes.digest([self.field, self.content])


def noise_files(root: Path, noise: str, record: dict[str, Any]) -> nodes.Files:
    return nodes.group(root / "noises") | nodes.group(root / "noises" / noise, record)


def known_clips(root: Path, noise: str) -> dict[str, ClipRecord]:
    """By their stamps."""
    clips = nodes.intact_record(root / "noises" / noise).get("clips", ())
    return {clip["stamp"]: ClipRecord(**clip | {"means": tuple(clip["means"])}) for clip in clips}
