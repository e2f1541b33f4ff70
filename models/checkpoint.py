"""A trained network with all that is needed to use it, in a file that cannot run code."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.features.registry import custom_kinds, planes_of, present_kind
from asdl.features.settings import Settings
from asdl.models.cropping import Cropped
from asdl.models.network import Model, Network, Shape, memory_format
from asdl.models.registry import find_model
from asdl.models.srp import SRP_OF_FORMAT_1
from asdl.models.tasks import Task, task_in, task_of
from asdl.pipeline.files import replacing
from asdl.pipeline.manifest import Events, Views
from asdl.pipeline.selection import find_subset
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import differences
from asdl.pipeline.store.scaling import Scaler

FORMAT = 2


def check_format(path: Path, found: Any) -> None:
    if found not in range(1, FORMAT + 1):
        raise AsdlError(
            f"{path} has run format {found}; this asdl reads up to {FORMAT}. Upgrade asdl."
        )


@dataclass
class Checkpoint:
    model_name: str
    feature: str
    mics: str  # the subset's name
    subset: Subset
    settings: Settings
    views: Views
    scaler: Scaler
    events: Events = field(default_factory=Events)
    custom_kinds: list[str] = field(default_factory=list)
    format: int = FORMAT
    run: str | None = None  # the digest of its run's settings; format 1 has none
    decibel_channels: list[int] = field(default_factory=list)  # which lose the recording's gain
    crop: int | None = None  # the label frames that the network sees at once, if not a clip
    weights: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    optimiser: dict[str, Any] = field(default_factory=dict)  # emptied when training ends

    @property
    def model(self) -> Model:
        if self.format == 1 and self.model_name == "srp":
            return SRP_OF_FORMAT_1
        return find_model(self.model_name)

    @property
    def task(self) -> Task:
        return task_of(self.settings, self.views, self.events)

    @property
    def shape(self) -> Shape:
        planes = planes_of(self.feature, self.subset, self.settings)
        learnt = sorted(map(present_kind, self.custom_kinds))
        if custom_kinds(planes) != learnt or len(planes) != len(self.scaler.mean):
            raise AsdlError(
                f"The code of {self.feature} has changed since this run learnt from it. Install "
                "the earlier version, or extract and train again."
            )
        return Shape(self.settings, planes, self.views, self.events)

    def check_store(self, store: Store) -> None:
        self.check_suits(task_in(store), store.catalog.subsets, store.root)

    def check_suits(self, task: Task, subsets: Mapping[str, Subset], source: Path) -> None:
        """Refuse a store or manifest of another array, or of other settings."""
        trained, given = (
            one.settings.to_plain()
            | {"classes": one.events.classes}
            | {"views": one.views.count, "image width": one.views.width}
            for one in (self.task, task)
        )
        if trained == given:
            trained["subset"] = [mic + 1 for mic in self.subset]
            given["subset"] = [mic + 1 for mic in find_subset(self.mics, subsets, task.settings)]
            if task.views.offsets and not np.allclose(
                task.views.offsets, self.views.axes_deg, atol=1
            ):
                trained["offsets"], given["offsets"] = self.views.axes_deg, task.views.offsets
        if trained != given:
            raise AsdlError(
                f"The run was trained with other settings than {source} has: "
                f"{differences(trained, given)}. Use the same array and settings, or train again."
            )

    def network(self, device: torch.device) -> Network:
        """With these weights, if there are any yet."""
        network = self.model.build(self.shape)
        if self.crop:
            network = Cropped(network, self.crop, self.task.clip_length)
        if self.weights:
            try:
                network.load_state_dict(self.weights)
            except RuntimeError:
                raise AsdlError(
                    f"The model {self.model_name} has changed since this run. Install the earlier "
                    "version, or train again with --overwrite."
                ) from None
        return network.to(device=device, memory_format=memory_format(device))  # type: ignore[no-any-return, call-overload]

    def save(self, path: Path) -> None:
        plain = {
            "subset": [mic + 1 for mic in self.subset],
            "settings": self.settings.to_plain(),
            "views": self.views.model_dump(),
            "events": self.events.model_dump(),
            "scaler": {name: torch.from_numpy(part) for name, part in vars(self.scaler).items()},
        }
        buffer = io.BytesIO()  # so that a full disk is an OSError, and not torch's own
        torch.save(vars(self) | plain, buffer)
        with replacing(path) as file:
            file.write(buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> Self:
        content = io.BytesIO(path.read_bytes())
        try:
            with zipfile.ZipFile(content) as archive:
                if archive.testzip():  # torch writes checksums but does not read them
                    raise zipfile.BadZipFile
            content.seek(0)
            saved = torch.load(content, map_location="cpu", weights_only=True)
            check_format(path, saved["format"])
            rich = {
                "subset": tuple(mic - 1 for mic in saved["subset"]),
                "settings": Settings.from_plain(saved["settings"]),
                "views": Views.model_validate(saved["views"]),
                "events": Events.model_validate(saved.get("events", {})),
                "scaler": Scaler(**{name: part.numpy() for name, part in saved["scaler"].items()}),
            }
            return cls(**saved | rich)
        except AsdlError:
            raise
        except Exception:  # damage to a zip's directory can raise nearly any kind
            raise AsdlError(
                f"{path} is damaged, or is not an asdl checkpoint. Train again with --overwrite."
            ) from None
