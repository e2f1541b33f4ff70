"""STARSS22, STARSS23 and DCASE's synthetic set, as ambisonics or as the tetrahedral array."""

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
_SPLITS = {"1": "train", "2": "train", "3": "train", "4": "test"}


def starss_rig(form: str, events: Events) -> Rig:
    array = Array(format="foa") if form == "foa" else Array(mics=_TETRAHEDRON.round(6).tolist())
    tree = {"task": "seld", "fps": 10, "field_of_view": 360, "array": array, "events": events}
    return Rig.model_validate(tree)


def _files_by_name(root: Path, kind: str, suffix: str) -> dict[str, Path]:
    """STARSS has folders such as foa_dev. The synthetic set has foa, in a folder of its own."""
    paths = list((root / f"{kind}_dev").rglob(f"fold*{suffix}"))
    for folder in (root / kind, *root.glob(f"*/{kind}")):
        paths += folder.rglob(f"fold[12]_*{suffix}")
    found: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: (path.name, path)):
        if not (other := found.setdefault(path.stem, path)).samefile(path):
            raise AsdlError(f"{other} and {path} have one name. Keep one.")
    return found


def import_starss(
    root: str | Path,
    *,
    out: str | Path = "data_manifest.yaml",
    overwrite: bool = False,
    format: Literal["foa", "mic"] = "foa",
    classes: int = 13,
    overlap: int = 3,
) -> Path:
    """Import the development set of STARSS22 or STARSS23, DCASE's synthetic set, or both.

    Folds 1 and 2 (synthetic) and fold 3 train, and fold 4 tests.
    Each room is a group, so that folds hold out whole rooms as the test set does.

    Parameters
    ----------
    root : str or pathlib.Path
        The folder that holds metadata_dev, and foa_dev or mic_dev. The synthetic set's metadata,
        and foa or mic, may be there or in a folder within it.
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
    audio, labels = _files_by_name(root, format, ".wav"), _files_by_name(root, "metadata", ".csv")
    if not audio and (root / "stereo_dev").is_dir():
        raise AsdlError(f"{root} is the stereo set of DCASE 2025. Give STARSS22 or STARSS23.")
    recordings = []
    for path in audio.values():
        match = re.fullmatch(r"(fold([1-4])_room\d+)_mix\d+", path.stem)
        if not match:
            raise AsdlError(f"{path} is not named foldF_roomR_mixN, with F 1 to 4. Move it away.")
        if path.stem not in labels:
            raise AsdlError(
                f"{path} has no {path.stem}.csv under {root}, in metadata_dev or metadata. Add it."
            )
        names = {"audio": draft.name_of(path), "labels": draft.name_of(labels.pop(path.stem))}
        entry = {"id": path.stem, "split": _SPLITS[match[2]], "group": match[1]}
        recordings.append(Recording.model_validate(entry | names))
    if not recordings:
        raise AsdlError(f"{root} has no {format}_dev with audio. Give the folder that holds it.")
    if labels:
        unused = min(labels.values())
        raise AsdlError(f"{unused} has no {format} audio under {root}. Add it, or move this away.")
    return draft.write(
        starss_rig(format, events), recordings, "# STARSS, by `asdl import starss`.\n"
    )
