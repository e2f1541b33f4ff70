"""The manifest: an array, its cameras and its recordings. See docs/reference/manifest.md."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from asdl.features.errors import AsdlError
from asdl.features.geometry import MAX_APERTURE_M, MAX_MICS
from asdl.features.mic_array import SPEED_OF_SOUND, MicArray
from asdl.features.planes import Subset
from asdl.features.settings import DIAGONAL_LOADING, Settings
from asdl.pipeline.corpus.labelling import Events, Labelling, Views
from asdl.pipeline.corpus.named_arrays import array_of, device_of, is_sofa
from asdl.pipeline.corpus.noises import Noise, Snrs, by_lower_case_name, check_known
from asdl.pipeline.corpus.selection import CLEAN, parse_channels, parse_snrs
from asdl.pipeline.corpus.transform_section import TransformSection
from asdl.pipeline.io import files
from asdl.pipeline.io.text import plain_number
from asdl.pipeline.io.yamlfile import Lowered, Number, OneOrMore, Section, read_yaml

MAX_RECORDINGS = 200_000
_ARRAY_FORMS = ({"mics"}, {"mics", "body"}, {"aperture"}, {"format"}, {"name"})


def _fraction(value: Any) -> Fraction:
    try:
        over, _, under = plain_number(str(value)).partition("/")
        return Fraction(float(over) / float(under or 1)).limit_denominator(10**4)
    except (ValueError, ArithmeticError):
        raise ValueError("give a number, such as 30, 29.97 or 30000/1001") from None


def _fps_text(fps: Fraction) -> float | str:
    return float(fps) if 1000 % fps.denominator == 0 else str(fps)


def _three(row: list[float]) -> list[float]:
    if len(row) != 3:
        raise ValueError("give three numbers, [x, y, z], with decimal points and not commas")
    return row


def _count_or_channels(value: Any) -> int | list[int]:
    if isinstance(value, list | tuple):
        return parse_channels(",".join(map(str, value)))
    if not re.fullmatch(r"\s*\d+(\.0*)?\s*", str(value)):
        return parse_channels(str(value))
    if not 1 <= float(value) <= MAX_MICS:
        raise ValueError(f"give a count from 1 to {MAX_MICS}, or channels such as 2..5")
    return int(float(value))


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise ValueError("remove the line break, tab or other control character")
    return text


Name = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_one_line)]
Split = Literal["train", "val", "test"]


class Array(Section):
    """Give `mics`; `channels` and `aperture` if their places are unknown; `name`; or `format`.

    With any of these, a list as `channels` picks the array's channels from those of the files.
    """

    format: Annotated[Literal["foa"], Lowered] | None = None
    name: Name | None = None  # once it is read from a manifest, a SOFA file's whole path
    mics: list[Annotated[list[Number], AfterValidator(_three)]] | None = None
    body: Annotated[Literal["sphere"], Lowered] | None = None
    overhead: bool = False
    channels: Annotated[int | list[int], BeforeValidator(_count_or_channels)] | None = None
    aperture: Annotated[Number, Field(gt=0, le=MAX_APERTURE_M)] | None = None
    subsets: dict[str, Annotated[list[int], OneOrMore]] = Field(default_factory=dict)

    @field_validator("name")
    @classmethod
    def _beside_manifest(cls, name: str, info: ValidationInfo) -> str:
        if not is_sofa(name):
            return name.strip().lower()
        return str(beside(info.context, name)) if isinstance(info.context, Path) else name

    @model_validator(mode="after")
    def _check(self) -> Self:
        form = self.model_fields_set - {"subsets", "channels", "overhead"}
        if form not in _ARRAY_FORMS or (self.aperture and not self.channels):
            raise ValueError(
                "give mics, one [x, y, z] a channel, and any body; channels and aperture; "
                "name; or format"
            )
        if self.overhead and self.aperture:
            raise ValueError("overhead needs the microphones' places. Give mics, or leave it out.")
        count = self.count
        if self.channels and not self.aperture and len(self.picked or ()) != count:
            raise ValueError(
                f"channels is {self.channels}, and the array has {count}. List the file's "
                "channel for each, as in [2, 3, 4, 5] or 2..5; or leave channels out."
            )
        for name, channels in self.subsets.items():
            valid = set(channels) & set(range(1, count + 1))
            if not channels or len(valid) < len(channels):
                raise ValueError(
                    f"subset {name} is {channels}. List channels from 1 to {count}, "
                    "each at most once."
                )
            if name.isdecimal() and int(name) != len(channels):
                raise ValueError(
                    f"subset {name} lists {len(channels)} channels. List {name}, or name it by "
                    "a word."
                )
        return self

    @property
    def count(self) -> int:
        return self.layout(SPEED_OF_SOUND).channels

    @property
    def picked(self) -> list[int] | None:
        """The files' channels that are the array's, from 1. None is all of them."""
        return self.channels if isinstance(self.channels, list) else None

    def picked_among(self, path: Path, count: int) -> list[int] | None:
        """As `picked`, for a file of `count` channels. A device knows its own."""
        device = device_of(self.name)
        return device.picked(path, count) if device and not self.picked else self.picked

    def layout(self, speed_of_sound: float) -> MicArray:
        if self.aperture:
            count = self.channels if isinstance(self.channels, int) else len(self.picked or ())
            return MicArray.unplaced(count, self.aperture, speed_of_sound)
        name = "ambix" if self.format else self.name
        return array_of(self.mics, name, self.body, self.overhead, speed_of_sound)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """As for `Rig`."""
        unused = [("name", None), ("body", None), ("overhead", False)]
        return (field for field in super().__repr_args__() if field not in unused)

    @property
    def named_subsets(self) -> dict[str, Subset]:
        return {name: tuple(c - 1 for c in channels) for name, channels in self.subsets.items()}


class Recording(Section):
    id: Name
    audio: Annotated[list[Name], OneOrMore, Field(min_length=1)]
    track: Annotated[int, Field(ge=1)] | None = None  # of a video that has several
    labels: Name | None = None
    videos: Annotated[list[Name], OneOrMore] | None = None  # in a detector's labels, one a view
    voice: Name | None = None  # a file of voice activity, to go with a detector's labels
    split: Annotated[Split, Lowered]
    group: Name | None = None

    @property
    def group_name(self) -> str:
        return self.group or self.id


class Rig(Section):
    """A manifest that need not list recordings yet."""

    task: Annotated[Literal["speaker", "seld"], Lowered] = "speaker"
    fps: Annotated[Fraction, PlainValidator(_fraction), PlainSerializer(_fps_text)]
    field_of_view: Number
    speed_of_sound: Number = SPEED_OF_SOUND
    diagonal_loading: Number = DIAGONAL_LOADING
    snr: Snrs = Field(default_factory=lambda: [CLEAN])
    noises: Annotated[dict[str, Noise], BeforeValidator(by_lower_case_name)] = Field(
        default_factory=dict
    )
    band: tuple[Number, Number] | None = None
    transform: TransformSection = TransformSection()
    array: Array
    views: Views = Views()
    events: Events = Events()
    recordings: list[Recording] = Field(default_factory=list)

    @field_validator("snr")
    @classmethod
    def _snr_names(cls, snrs: list[str]) -> list[str]:
        return parse_snrs(",".join(snrs))

    @model_validator(mode="after")
    def _suits_task(self) -> Self:
        if self.task == "seld" and not (
            self.fps == 10 and self.field_of_view == 360 and self.views == Views()
        ):
            raise ValueError("task seld takes fps: 10 and field_of_view: 360, and no views")
        if self.task != "seld" and self.events != Events():
            raise ValueError("events is for `task: seld`. Add that, or remove events.")
        return self

    @model_validator(mode="after")
    def _names_its_noises(self) -> Self:
        check_known(self.snr, self.noises)
        return self

    def away_from(self, manifest: Path) -> Self:
        """The rig of that file, for writing in another folder."""
        noises = dict(self.noises)
        for name, noise in self.noises.items():
            if noise.audio:
                noises[name] = noise.model_copy(
                    update={"audio": str(beside(manifest, noise.audio))}
                )
        return self.model_copy(update={"noises": noises})

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """Unused sections are left out, since simulated corpora are known by a digest of this."""
        unused = [("noises", {}), ("transform", TransformSection())]
        return (field for field in super().__repr_args__() if field not in unused)

    def without_picking(self) -> Self:
        """The rig for files that hold only the array's own channels, and ambisonics as AmbiX."""
        channels = self.array.count if self.array.aperture else None
        name = "ambix" if self.layout.fuma else self.array.name
        array = self.array.model_copy(update={"channels": channels, "name": name})
        return self.model_copy(update={"array": array})

    @property
    def layout(self) -> MicArray:
        return self.array.layout(self.speed_of_sound)

    @property
    def labelling(self) -> Labelling:
        return Labelling(self.task, self.field_of_view, self.views, self.events)

    def settings(self, sample_rate: int, band: tuple[float, float] | None = None) -> Settings:
        """The feature settings for audio at this rate. The manifest's own band comes first."""
        return Settings.derive(
            self.layout,
            sample_rate=sample_rate,
            fps=self.fps,
            sector_deg=self.field_of_view,
            framing=self.transform.framing(self.task),
            width=self.transform.width,
            band=self.band or band,
            diagonal_loading=self.diagonal_loading,
        )


class Manifest(Rig):
    recordings: list[Recording] = Field(min_length=1, max_length=MAX_RECORDINGS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        name, count = Counter(recording.id for recording in self.recordings).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} recordings have the id {name!r}. Give each its own.")
        first: dict[str, Recording] = {}
        for recording in self.recordings:
            other = first.setdefault(recording.group_name, recording)
            if other.split != recording.split:
                raise ValueError(
                    f"group {recording.group_name!r} is in {other.split} ({other.id}) and in "
                    f"{recording.split} ({recording.id}). Keep a group in one split."
                )
        return self


def read_manifest(path: Path) -> Manifest:
    if not path.is_file():
        raise AsdlError(f"There is no manifest at {path}. Name one with --manifest.")
    return read_yaml(path, Manifest)


def beside(manifest: Path, name: str) -> Path:
    """The file that a manifest names. A backslash separates folders, unless a file has it."""
    folder = manifest.absolute().parent
    if "\\" in name and not (folder / name).exists():
        name = name.replace("\\", "/")
    return folder / Path(name).expanduser()


def write_manifest(path: Path, rig: Rig, recordings: Sequence[Recording], heading: str) -> None:
    """`heading` is comment lines for the top of the file."""
    tree = rig.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"recordings"})
    tree["recordings"] = [
        r.model_dump(exclude_none=True) | {"audio": r.audio if len(r.audio) > 1 else r.audio[0]}
        for r in recordings
    ]
    text = yaml.safe_dump(
        tree, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )
    files.ensure(path, (heading + text).encode())
