"""A study's plan, and the conditions that it asks for on one store."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from asdl.features.errors import AsdlError
from asdl.features.registry import PAPER_FEATURES
from asdl.features.settings import Settings
from asdl.pipeline.corpus.manifest import Name
from asdl.pipeline.corpus.selection import CLEAN, parse_features, parse_mics, parse_snrs
from asdl.pipeline.io.yamlfile import Number, OneOrMore, Section, read_yaml

MAX_CONDITIONS = 5000
Words = Annotated[list[str], OneOrMore, Field(min_length=1)]


class Experiment(Section):
    """Every combination of its features and subsets."""

    name: Name | None = None
    features: Words = Field(default_factory=lambda: ["gcc-ref"])
    mics: Words | None = None
    snr: Words = Field(default_factory=lambda: [CLEAN])
    test_snr: Words | None = None


class StudyPlan(Experiment):
    """One experiment; or several, for which its own values are the defaults."""

    experiments: list[Experiment] = Field(default_factory=list, max_length=100)
    model: str | None = None
    tolerance: str | None = None
    epochs: int | None = Field(default=None, ge=1)
    seeds: int = Field(default=1, ge=1, le=100)
    rates: Annotated[list[Annotated[Number, Field(gt=0, le=1)]], OneOrMore] | None = None


def read_plan(name: str, channels: int, counts: str | None) -> StudyPlan:
    """A built-in plan or a file. `counts` replaces the microphone counts of figure2."""
    table3 = {
        "name": "Table 3",
        "features": "logmel,magphase,bf3,bf7,bf15,gcc-ref,gcc,salsa-ipd,salsa-lite",
    }
    figure2 = {
        "name": "Figure 2",
        "features": "gcc,gcc-ref,salsa-ipd,salsa-lite",
        "mics": counts or f"2..{max(channels, 2)}",
    }
    table4 = {
        "name": "Table 4",
        "features": "gcc-ref,salsa-lite",
        "mics": f"{channels},{min(channels, 4)}",
        "snr": "all",
    }
    built_in = {"table3": [table3], "figure2": [figure2], "table4": [table4]}
    built_in["paper"] = [table3, figure2, table4]
    if counts and figure2 not in built_in.get(name.lower(), ()):
        raise AsdlError(f"--mics {counts} is for the plans figure2 and paper. Leave it out.")
    if name.lower() in built_in:
        return StudyPlan.model_validate({"experiments": built_in[name.lower()]})
    if not Path(name).is_file():
        raise AsdlError(f"There is no plan {name!r}. Give {', '.join(built_in)} or a YAML file.")
    return read_yaml(Path(name), StudyPlan)


@dataclass(frozen=True)
class Condition:
    """What one model is trained on."""

    feature: str
    mics: str
    snrs: tuple[str, ...]


@dataclass(frozen=True)
class Grid:
    """An experiment with its words parsed."""

    name: str
    features: list[str]
    mics: list[str]
    snrs: tuple[str, ...]
    test_snrs: list[str]

    def __iter__(self) -> Iterator[Condition]:
        return (Condition(f, m, self.snrs) for f, m in product(self.features, self.mics))


def grids_of(plan: StudyPlan, settings: Settings) -> list[Grid]:
    grids = []
    for number, own in enumerate(plan.experiments or [plan], 1):
        given: dict[str, Any] = vars(plan) | own.model_dump(exclude_unset=True)
        snrs = parse_snrs(",".join(given["snr"]))
        grids.append(
            Grid(
                own.name or f"Experiment {number}",
                parse_features(",".join(given["features"]), list(PAPER_FEATURES)),
                parse_mics(",".join(given["mics"] or [str(settings.array.channels)])),
                tuple(snrs),
                parse_snrs(",".join(given["test_snr"] or snrs)),
            )
        )
    if len({grid.name for grid in grids}) < len(grids):
        raise AsdlError("Two experiments have one name. Give each its own.")
    if (count := sum(len(g.features) * len(g.mics) for g in grids)) > MAX_CONDITIONS:
        raise AsdlError(f"It asks for {count} conditions. Split it: the limit is {MAX_CONDITIONS}.")
    return grids
