"""STARSS22 and STARSS23, as ambisonics or as the tetrahedral array."""

import re
from pathlib import Path

from asdl.features import geometry
from asdl.features.errors import AsdlError
from asdl.pipeline.importers.draft import Draft
from asdl.pipeline.manifest import Array, Events, Recording, Rig

_TETRAHEDRON = 0.042 * geometry.direction([45, -45, 135, -135], [35, -35, -35, 35])
_SPLITS = {"3": "train", "4": "test"}


def rig_of(form: str, events: Events) -> Rig:
    array = Array(format="foa") if form == "foa" else Array(mics=_TETRAHEDRON.round(6).tolist())
    tree = {"task": "seld", "fps": 10, "field_of_view": 360, "array": array, "events": events}
    return Rig.model_validate(tree)


def import_data_set(root: Path, draft: Draft, form: str, events: Events) -> None:
    """A room is a group, so that folds hold out whole rooms as the test set does."""
    labels = {path.stem: path for path in (root / "metadata_dev").rglob("fold*.csv")}
    recordings = []
    for path in sorted((root / f"{form}_dev").rglob("fold*.wav"), key=lambda path: path.name):
        match = re.fullmatch(r"(fold([34])_room\d+)_mix\d+", path.stem)
        if not match:
            raise AsdlError(f"{path} is not named fold3_roomR_mixN or fold4_…. Move it away.")
        if path.stem not in labels:
            raise AsdlError(f"{path} has no {path.stem}.csv under {root / 'metadata_dev'}. Add it.")
        names = {"audio": draft.name_of(path), "labels": draft.name_of(labels.pop(path.stem))}
        entry = {"id": path.stem, "split": _SPLITS[match[2]], "group": match[1]}
        recordings.append(Recording.model_validate(entry | names))
    if not recordings:
        raise AsdlError(f"{root} has no {form}_dev with audio. Give the folder that holds it.")
    for path in labels.values():
        raise AsdlError(
            f"{path} has no audio under {root / f'{form}_dev'}. Add it, or move this away."
        )
    draft.write(rig_of(form, events), recordings, "# STARSS, by `asdl import starss`.\n", {})
