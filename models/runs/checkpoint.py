"""A trained network with all that is needed to use it, in a file that cannot run code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from asdl.features.arrays import Floats
from asdl.features.bodies.measured import Measurements
from asdl.features.errors import AsdlError
from asdl.features.planes import Plane, Subset
from asdl.features.registry import planes_of
from asdl.features.sets import eigenvector
from asdl.features.settings import Settings
from asdl.models.locating.setup import Cameras, Setup
from asdl.models.runs import torch_file
from asdl.models.tasks.registry import task_of
from asdl.models.tasks.task import Task
from asdl.pipeline.corpus.labelling import Events, Labelling, Views
from asdl.pipeline.store.plain_settings import plain_settings, settings_from_plain
from asdl.pipeline.store.scaling import Scaler

FORMAT = 3


def check_format(path: Path, found: Any) -> None:
    if found not in range(1, FORMAT + 1):
        raise AsdlError(
            f"{path} has run format {found}; this asdl reads up to {FORMAT}. Upgrade asdl."
        )


def cameras_of(labelling: Labelling) -> Cameras:
    views = labelling.views
    axes_deg = tuple(views.axes_deg)
    return Cameras(labelling.field_of_view_deg, axes_deg, views.width, labelling.sector_deg)


@dataclass
class Checkpoint:
    model_name: str
    feature: str
    mics: str  # the subset's name
    subset: Subset
    settings: Settings
    labelling: Labelling
    scaler: Scaler
    custom_kinds: list[str] = field(default_factory=list)
    format: int = FORMAT
    run: str | None = None  # the digest of its run's settings; format 1 has none
    decibel_channels: list[int] = field(default_factory=list)  # which lose the recording's gain
    crop: int | None = None  # the label frames that the network sees at once, if not a clip
    weights: dict[str, Floats] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    optimiser: dict[str, Any] = field(default_factory=dict)  # emptied when training ends
    last_weights: dict[str, Any] = field(default_factory=dict)  # to resume from, if not `weights`
    kept_epoch: int | None = None  # the epoch of `weights`, if it was chosen on val
    stopped_early: bool = False
    extended_at: int = 0  # the epochs that it had when it was last extended
    revision: int = 0  # of the model's network

    def is_finished(self, epochs: int) -> bool:
        return self.stopped_early or len(self.history) >= epochs

    @property
    def task(self) -> Task:
        return task_of(self.settings, self.labelling)

    @property
    def planes(self) -> list[Plane]:
        """With the kind of full SALSA that it learnt."""
        planes = planes_of(self.feature, self.subset, self.settings)
        if eigenvector.KIND in self.custom_kinds:
            return planes
        return eigenvector.with_kind(planes, eigenvector.EARLIER_KIND)

    @property
    def setup(self) -> Setup:
        return Setup(
            self.settings, self.subset, self.mics, self.feature, cameras_of(self.labelling)
        )

    def save(self, path: Path) -> None:
        view_deg = self.labelling.field_of_view_deg
        plain: dict[str, Any] = {
            "subset": [mic + 1 for mic in self.subset],
            "settings": plain_settings(self.settings, self.task.name, view_deg),
            "views": self.labelling.views.model_dump(),
            "events": self.labelling.events.model_dump(),
            "scaler": vars(self.scaler),
        }
        if isinstance(body := self.settings.array.body, Measurements):
            plain["measurements"] = [body.directions, body.impulses, body.sample_rate]
        rest = {name: value for name, value in vars(self).items() if name != "labelling"}
        torch_file.write(path, rest | plain)

    @classmethod
    def load(cls, path: Path) -> Self:
        content = path.read_bytes()
        try:
            saved = torch_file.read(content)
            check_format(path, saved["format"])
            settings, task, field_of_view_deg = settings_from_plain(
                saved["settings"], lambda _: Measurements(*saved.pop("measurements"))
            )
            views = Views.model_validate(saved.pop("views"))
            events = Events.model_validate(saved.pop("events", {}))
            rich = {
                "subset": tuple(mic - 1 for mic in saved["subset"]),
                "settings": settings,
                "labelling": Labelling(task, field_of_view_deg, views, events),
                "scaler": Scaler(**saved["scaler"]),
            }
            return cls(**saved | rich)
        except AsdlError:
            raise
        except Exception:  # damage to a zip's directory can raise nearly any kind
            raise AsdlError(
                f"{path} is damaged, or is not an asdl checkpoint. Train again with --overwrite."
            ) from None
