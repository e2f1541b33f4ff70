"""The noises that a manifest names, and their clips."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from asdl.features.errors import AsdlError
from asdl.features.noise import DIFFUSE, SOUND_FIELDS
from asdl.pipeline.corpus.esc import esc_name
from asdl.pipeline.corpus.selection import NOISE_NAME, noise_and_level
from asdl.pipeline.io.audio import sound_files
from asdl.pipeline.io.yamlfile import Number, OneOrMore, Section

MAX_CLIPS = 100_000
SPLITS = ("train", "val", "test")
_TEST_SHARE, _VAL_SHARE = 0.2, 0.1


class Noise(Section):
    """Pink noise from an azimuth; or the clips in a folder, which may come from one."""

    azimuth_deg: Annotated[Number, Field(ge=-360, le=360)] | None = Field(None, alias="from")
    audio: str | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _has_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise ValueError("give its keys, as in {from: -25} or {audio: noise/cafe}")
        return given

    @field_validator("azimuth_deg", mode="before")
    @classmethod
    def _in_degrees(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return None if given.lower() == DIFFUSE else given.removesuffix("°")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.azimuth_deg is None and self.audio is None:
            raise ValueError("give `from`, an azimuth; or `audio`, a folder of clips; or both")
        return self


def _rejoined(snr: Any) -> Any:
    """YAML takes `fan: 5`, with its space, for a mapping."""
    return ",".join(f"{noise}:{db}" for noise, db in snr.items()) if isinstance(snr, dict) else snr


Snrs = Annotated[list[Annotated[str, BeforeValidator(_rejoined)]], OneOrMore]


def by_lower_case_name(noises: Any) -> Any:
    if not isinstance(noises, dict):
        return noises
    named = {}
    for key, noise in noises.items():
        name = str(key).strip().lower()
        if not NOISE_NAME.fullmatch(name):
            raise ValueError(
                f"{key!r} cannot name a noise. Give a letter, then up to 31 letters, digits, - or _"
            )
        if name in named or name in SOUND_FIELDS:
            raise ValueError(f"the name {name!r} is taken. Give this noise another")
        named[name] = noise
    return named


def check_known(snrs: Iterable[str], noises: dict[str, Noise]) -> None:
    known = [*noises, *SOUND_FIELDS]
    for snr in snrs:
        name, _ = noise_and_level(snr)
        if name and name not in known:
            raise AsdlError(
                f"The SNR {snr} is of a noise that the manifest does not name. Use "
                f"{', '.join(known)}; or add it under `noises`, as in `{name}: {{from: -25}}`."
            )


def clip_paths(folder: Path) -> list[Path]:
    paths = sound_files(folder)
    if not 2 <= len(paths) <= MAX_CLIPS:
        found = f"holds {len(paths)}" if folder.is_dir() else "is not a folder of"
        raise AsdlError(
            f"{folder} {found} clips. Give a folder with 2 to {MAX_CLIPS:,} WAV, FLAC, Ogg or MP3 "
            "files, since training and test recordings never share one. Cut a long file in parts."
        )
    return paths


def split_clips(folder: Path, digests: dict[str, str]) -> dict[str, str]:
    """The split of each distinct clip: by its subfolder, or else by the order of the digests."""
    stated = {name: Path(name).parts[0].lower() for name in digests}
    if not set(stated.values()) & set(SPLITS):
        distinct = {digests[name]: name for name in digests}
        return _shared_out(folder, [distinct[digest] for digest in sorted(distinct)])
    first: dict[str, str] = {}
    for name, split in stated.items():
        if split not in SPLITS:
            raise AsdlError(
                f"{folder} has a subfolder for a split, but {name} is in none. Move it into train, "
                "val or test."
            )
        other = first.setdefault(digests[name], name)
        if stated[other] != split:
            raise AsdlError(f"{folder}: {other} and {name} are the same sound. Keep one.")
    return {name: stated[name] for name in first.values()}


def _shared_out(folder: Path, names: list[str]) -> dict[str, str]:
    """Clips whose names say that they were cut from one recording stay together."""
    source_of = {name: esc_name(Path(name)) or name for name in names}
    sources = list(dict.fromkeys(source_of.values()))
    if len(sources) < 2:
        raise AsdlError(f"{folder} holds only copies or parts of {names[0]}. Add another clip.")
    test = max(1, round(_TEST_SHARE * len(sources)))
    val = min(max(1, round(_VAL_SHARE * len(sources))), len(sources) - test - 1)
    splits = ["test"] * test + ["val"] * val + ["train"] * (len(sources) - test - val)
    split_of = dict(zip(sources, splits, strict=True))
    return {name: split_of[source] for name, source in source_of.items()}
