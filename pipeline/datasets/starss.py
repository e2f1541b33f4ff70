"""STARSS22 and STARSS23, as ambisonics or as the tetrahedral array."""

import re
from pathlib import Path
from typing import Literal

from asdl.features import geometry
from asdl.features.errors import AsdlError, check_choice
from asdl.pipeline.corpus.labelling import Events
from asdl.pipeline.corpus.manifest import Array, Recording, Rig
from asdl.pipeline.datasets.draft import Draft, existing_folder
from asdl.pipeline.io.yamlfile import validated

_TETRAHEDRON = 0.042 * geometry.direction([45, -45, 135, -135], [35, -35, -35, 35])
_SPLITS = {"3": "train", "4": "test"}


def starss_rig(form: str, events: Events) -> Rig:
    array = Array(format="foa") if form == "foa" else Array(mics=_TETRAHEDRON.round(6).tolist())
    tree = {"task": "seld", "fps": 10, "field_of_view": 360, "array": array, "events": events}
    return Rig.model_validate(tree)


def import_starss(
    root: str | Path,
    *,
    out: str | Path = "data_manifest.yaml",
    overwrite: bool = False,
    format: Literal["foa", "mic"] = "foa",
    classes: int = 13,
    overlap: int = 3,
) -> Path:
    """Import the development set of STARSS22 or STARSS23.

    Each room is a group, so that folds hold out whole rooms as the test set does.

    Parameters
    ----------
    root : str or pathlib.Path
        The folder that holds metadata_dev, and foa_dev or mic_dev.
    out : str or pathlib.Path
        The manifest to write, or a folder for it.
    overwrite : bool
        Replace that manifest if it exists.
    format : {"foa", "mic"}
        Which audio to use: first-order ambisonics, or the tetrahedral microphone array.
    classes : int
        How many classes of sound the labels have.
    overlap : int
        How many simultaneous events a network should learn.

    Returns
    -------
    pathlib.Path
        The manifest.

    Examples
    --------
    >>> import_starss("STARSS23", out="starss.yaml", format="mic")  # doctest: +SKIP
    PosixPath('starss.yaml')
    """
    check_choice("format", format, ("foa", "mic"))
    events = validated({"classes": classes, "overlap": overlap}, Events, "The options")
    root, draft = existing_folder(root), Draft.at(out, overwrite=overwrite)
    audio_folder = root / f"{format}_dev"
    labels = {path.stem: path for path in (root / "metadata_dev").rglob("fold*.csv")}
    recordings = []
    for path in sorted(audio_folder.rglob("fold*.wav"), key=lambda path: path.name):
        match = re.fullmatch(r"(fold([34])_room\d+)_mix\d+", path.stem)
        if not match:
            raise AsdlError(f"{path} is not named fold3_roomR_mixN or fold4_…. Move it away.")
        if path.stem not in labels:
            raise AsdlError(f"{path} has no {path.stem}.csv under {root / 'metadata_dev'}. Add it.")
        names = {"audio": draft.name_of(path), "labels": draft.name_of(labels.pop(path.stem))}
        entry = {"id": path.stem, "split": _SPLITS[match[2]], "group": match[1]}
        recordings.append(Recording.model_validate(entry | names))
    if not recordings:
        raise AsdlError(f"{root} has no {format}_dev with audio. Give the folder that holds it.")
    if labels:
        unused = min(labels.values())
        raise AsdlError(f"{unused} has no audio under {audio_folder}. Add it, or move this away.")
    return draft.write(
        starss_rig(format, events), recordings, "# STARSS, by `asdl import starss`.\n"
    )
