"""What a store says about itself: its recipe, its recordings and the planes asked of it."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from asdl.features.errors import AsdlError, DamagedError
from asdl.features.planes import Plane, Subset
from asdl.features.settings import Settings
from asdl.pipeline.corpus.labelling import Events, Labelling, Labels, Views
from asdl.pipeline.corpus.labels.talker import TALKER, most_at_once, trimmed
from asdl.pipeline.corpus.selection import noise_and_level
from asdl.pipeline.store import nodes
from asdl.pipeline.store.measurements import StoredMeasurements
from asdl.pipeline.store.noises import Draw, read_draws
from asdl.pipeline.store.plain_settings import plain_settings, settings_from_plain
from asdl.pipeline.tasks import CORPUS_TASKS, CorpusTask

FORMAT = 4
ALL_FIELDS_FORMAT = 4  # the first whose labels keep elevation and names
_POWER_TOLERANCE = 0.023  # 0.1 dB
Planes = tuple[Plane, ...]
_ALWAYS_STATED, _STATED_IF_SET = ("dtype", "seed", "noise"), ("gain_error_db", "position_error_m")


@dataclass(frozen=True)
class Recipe:
    """All that the planes depend on, apart from the audio. A store has exactly one."""

    settings: Settings
    task: str
    field_of_view_deg: float
    dtype: str = "float16"
    seed: int = 0
    noise: str = "independent"
    gain_error_db: float = 0.0  # standard deviations, between microphones
    position_error_m: float = 0.0
    format: int = FORMAT

    def for_new_store(self) -> Self:
        """In the format that a new store has."""
        return replace(self, format=FORMAT)

    def to_plain(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _ALWAYS_STATED}
        own |= {name: getattr(self, name) for name in _STATED_IF_SET if getattr(self, name)}
        return plain_settings(self.settings, self.task, self.field_of_view_deg) | own

    @classmethod
    def from_record(cls, record: dict[str, Any], root: Path) -> Self:
        """From the root's record or the catalog's, which in format 1 states no format."""
        rest = dict(record["recipe"])
        own = {name: rest.pop(name) for name in (*_ALWAYS_STATED, *_STATED_IF_SET) if name in rest}
        settings = settings_from_plain(rest, partial(StoredMeasurements, root))
        return cls(*settings, **own, format=record.get("format", 1))

    @cached_property
    def digest(self) -> str:
        plain = self.to_plain()
        return nodes.digest(plain if self.format == 1 else [self.format, plain])

    def files(self, root: Path) -> nodes.Files:
        return nodes.group(root, {"format": self.format, "recipe": self.to_plain()})


def differences(old: dict[str, Any], new: dict[str, Any]) -> str:
    """In words, how two plain records differ."""
    changes = []
    for name in new | old:
        before, after = (record.get(name, "not set") for record in (old, new))
        if before == after:
            continue
        is_long = len(str(before)) > 40
        changes.append(f"{name} differ" if is_long else f"{name} was {before}, now {after}")
    return "; ".join(changes)


def is_store(root: Path) -> bool:
    """Whether the folder is one of ours, even with its root metadata damaged."""
    if nodes.intact_record(root) or nodes.intact_record(root / "catalog"):
        return True
    return all((root / name).is_dir() for name in ("catalog", "requests", "recordings"))


def check_format(root: Path) -> None:
    for folder in (root, root / "catalog"):
        try:
            found = nodes.read_document(folder / nodes.DOCUMENT)["attributes"]["asdl"]["format"]
        except (DamagedError, LookupError, TypeError):
            continue
        if isinstance(found, int) and found > FORMAT:
            raise AsdlError(
                f"{root} is a store of format {found}; this asdl reads up to {FORMAT}. "
                "Upgrade asdl."
            )
        return


def read_recipe(root: Path) -> Recipe:
    return Recipe.from_record(nodes.read_record(root), root)


def recording_folder(root: Path, name: str) -> Path:
    """A plain id is its own folder name. Any other gets a safe, distinct one."""
    slug = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:48].lstrip("_")
    return root / "recordings" / (name if slug == name else f"{slug or 'id'}.{nodes.digest(name)}")


@dataclass(frozen=True)
class Entry:
    """A recording, as the manifest last described it."""

    id: str
    samples: int
    split: str
    group: str
    labels: str | None  # their digest, leaving out who speaks
    talkers: int = 1  # the most that its labels have at once
    extra_fields: int = 0  # of those that `labels` covers, how many follow the basic ones
    names: tuple[str, ...] = ()  # of its talkers
    named_labels: str | None = None  # if there are names, the digest of every field

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return replace(cls(**plain), names=tuple(plain.get("names", ())))

    def with_labels(self, labels: Labels, task: CorpusTask) -> Self:
        nameless = trimmed(labels.values[..., :TALKER]) if labels.names else labels.values
        return replace(
            self,
            labels=nodes.digest(nameless.tobytes()),
            talkers=most_at_once(nameless),
            extra_fields=nameless.shape[-1] - task.basic_fields,
            names=labels.names,
            named_labels=nodes.digest(labels.values.tobytes()) if labels.names else None,
        )

    def to_plain(self) -> dict[str, Any]:
        """Defaults are left out, so a recording keeps its digest from format to format."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }


@dataclass(frozen=True)
class Catalog:
    recipe: Recipe
    entries: dict[str, Entry]
    subsets: dict[str, Subset]
    views: Views
    band_measured: bool
    events: Events

    @property
    def labelling(self) -> Labelling:
        return Labelling(self.recipe.task, self.recipe.field_of_view_deg, self.views, self.events)

    def files(self, root: Path) -> nodes.Files:
        record: dict[str, Any] = {
            "recipe": self.recipe.to_plain(),
            "band_measured": self.band_measured,
            "subsets": {name: [mic + 1 for mic in mics] for name, mics in self.subsets.items()},
            "views": self.views.model_dump(),
            "recordings": [entry.to_plain() for entry in self.entries.values()],
        }
        if self.recipe.format > 1:
            record["format"] = self.recipe.format
        record |= CORPUS_TASKS[self.recipe.task].stored_events(self.events)
        return nodes.group(root / "catalog", record)

    @classmethod
    def read(cls, root: Path) -> Self:
        record = nodes.read_record(root / "catalog")
        return cls(
            Recipe.from_record(record, root),
            {entry["id"]: Entry.from_plain(entry) for entry in record["recordings"]},
            {name: tuple(mic - 1 for mic in mics) for name, mics in record["subsets"].items()},
            Views.model_validate(record["views"]),
            record["band_measured"],
            Events.model_validate(record.get("events", {})),
        )


@dataclass(frozen=True)
class Source:
    """What a pass over a recording's audio found."""

    id: str
    samples: int
    digest: str  # of the decoded samples, so it survives copying and lossless conversion
    stamp: str  # while the files keep it, the pass need not be repeated; empty once converted
    power: float  # less each channel's DC, which format 1 includes
    noise_power: float | None  # of this recording's draw; measured once an SNR needs it
    draws: tuple[Draw, ...] = ()  # of the named noises

    def has_power_of(self, other: "Source") -> bool:
        """Whether the two would get the same level of noise."""
        return math.isclose(self.power, other.power, rel_tol=_POWER_TOLERANCE)

    def draw_of(self, noise: str) -> Draw | None:
        return next((draw for draw in self.draws if draw.noise == noise), None)

    def power_of(self, noise: str) -> float | None:
        """The power of a named noise; or, given no name, of the store's pink noise."""
        if not noise:
            return self.noise_power
        draw = self.draw_of(noise)
        return draw.power if draw else None

    def files(self, root: Path) -> nodes.Files:
        folder, record = recording_folder(root, self.id), dict(vars(self))
        del record["draws"]
        files = nodes.group(folder, record)
        for draw in self.draws:
            files |= draw.files(folder)
        return files

    @classmethod
    def read(cls, root: Path, name: str, entry: Entry | None = None) -> Self:
        """It must agree with the catalog's entry, if that is given."""
        folder = recording_folder(root, name)
        source = cls(**nodes.read_record(folder), draws=read_draws(folder))
        if source.id != name:
            raise nodes.damaged(folder / nodes.DOCUMENT, f"belongs to recording {source.id!r}")
        if entry and source.samples != entry.samples:
            raise nodes.damaged(folder, "is out of date")
        return source


def label_files(root: Path, recipe: Recipe, name: str, labels: Labels) -> nodes.Files:
    folder, task = recording_folder(root, name) / "labels", CORPUS_TASKS[recipe.task]
    values = labels.values
    side_by_side = values.reshape(*values.shape[:2], -1)
    about = {"fields": task.fields[: values.shape[-1]] * most_at_once(values)}
    if labels.names:
        about["names"] = labels.names
    return nodes.small_array(folder, side_by_side, ("frame", task.row, "field"), about)


@dataclass(frozen=True)
class Demand:
    """These planes are to exist, as one bank, for each of these recordings and SNRs."""

    planes: Planes
    snrs: tuple[str, ...]
    recordings: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """The banks that one command added. Written before the work, and never changed."""

    command: str
    versions: dict[str, str]
    demands: list[Demand]

    def files(self, root: Path, recipe: Recipe) -> nodes.Files:
        demands = [
            {"planes": [p.name for p in d.planes], "snrs": d.snrs, "recordings": d.recordings}
            for d in self.demands
        ]
        record = {"recipe": recipe.digest, "command": self.command, "versions": self.versions}
        folder = root / "requests" / nodes.digest(demands)
        return nodes.group(folder, record | {"demands": demands})

    @classmethod
    def read(cls, folder: Path, recipe: Recipe | None) -> Self:
        record = nodes.read_record(folder)
        if recipe is None or record["recipe"] != recipe.digest:
            raise nodes.damaged(folder, "was made with other settings")
        demands = [
            Demand(tuple(map(Plane.from_name, d["planes"])), (*d["snrs"],), (*d["recordings"],))
            for d in record["demands"]
        ]
        return cls(record["command"], record["versions"], demands)


def requested_planes(requests: Iterable[Request]) -> Iterator[Plane]:
    return (plane for request in requests for d in request.demands for plane in d.planes)


def requested_snrs(requests: Iterable[Request]) -> set[str]:
    return {snr for request in requests for demand in request.demands for snr in demand.snrs}


def requested_noises(requests: Iterable[Request]) -> set[str]:
    """The named ones."""
    return {noise_and_level(snr)[0] for snr in requested_snrs(requests)} - {""}


def subfolders(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.glob("*")) if path.is_dir())
