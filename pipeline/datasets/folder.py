"""Draft a manifest for a folder of audio and label files."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from asdl.features.errors import AsdlError
from asdl.features.geometry import distances_m, line_axis_deg
from asdl.features.mic_array import MicArray
from asdl.pipeline.corpus import coordinates
from asdl.pipeline.corpus.coordinates import Unit
from asdl.pipeline.corpus.labels.talker_files import (
    counts_frames,
    holds_predictions,
    recordings_labelled,
)
from asdl.pipeline.corpus.manifest import Recording, Rig
from asdl.pipeline.corpus.named_arrays import is_sofa
from asdl.pipeline.corpus.selection import comma_text, parse_channels
from asdl.pipeline.datasets.draft import Draft, existing_folder
from asdl.pipeline.datasets.takes import TakeFiles, find_takes, visible_files
from asdl.pipeline.io.yamlfile import validated
from asdl.pipeline.messages import counted, first_few, log
from asdl.pipeline.store.nodes import digest

_LABELS = (".csv", ".tsv", ".txt")
_SPLITS = {
    word: words[0]
    for words in (
        ("train", "training"),
        ("val", "valid", "validation"),
        ("test", "testing", "eval"),
    )
    for word in words
}
_LABEL_ENDING = re.compile(r"(\.wav|\.flac)?([\s._-](labels?|activespeaker))?$")
_HEADING = """\
# Drafted by `asdl import folder`. Check the splits, and give recordings of one scene one group.
# Metres; x forward, y left, z up; azimuth is positive to the left.
"""


def _label_files(
    root: Path, takes: dict[str, TakeFiles], recordings: list[Recording], ignored: Path | None
) -> dict[str, Path]:
    """A recording's labels share its name, or else name it in their rows."""
    if root.is_file():
        if named := recordings_labelled(root, recordings):
            return {recording.id: root for recording in named}
        raise AsdlError(
            f"{root} names none of the recordings, such as {recordings[0].id!r}. Give it a "
            "recording column, or give --labels a folder with a file for each."
        )
    paths = [p for p in visible_files(root, _LABELS) if not (ignored and p.samefile(ignored))]
    found = _files_by_name(root, takes, paths)
    own, shared = set(found.values()), dict[str, Path]()
    if len(found) < len(takes):
        shared = _files_by_rows([path for path in paths if path not in own], recordings, found)
    used = own.union(shared.values())
    if some := first_few([path.name for path in paths if path not in used]):
        log.info(
            f"Not used as labels, since no audio has the same name: {some}. To use a table of "
            "several recordings, give it as --labels."
        )
    return found | shared


def _files_by_rows(
    paths: list[Path], recordings: list[Recording], labelled: Container[str]
) -> dict[str, Path]:
    """Predictions that lie in the folder are not taken for the truth."""
    found: dict[str, Path] = {}
    for path in paths:
        named = []
        with suppress(AsdlError):  # a folder has other text files too
            if not holds_predictions(path):
                named = recordings_labelled(path, recordings)
        for name in (recording.id for recording in named if recording.id not in labelled):
            if found.setdefault(name, path) != path:
                raise AsdlError(
                    f"Both {found[name]} and {path} could label {name!r}. Move one away."
                )
    return found


def _files_by_name(root: Path, takes: dict[str, TakeFiles], paths: list[Path]) -> dict[str, Path]:
    """Among several of a recording's name, the one in the most similar folder."""
    by_stem, found = defaultdict(list), {}
    for path in paths:
        by_stem[_LABEL_ENDING.sub("", path.stem.lower())].append(path)
    neighbours = Counter(take.paths[0].parent for take in takes.values())
    for name, take in takes.items():
        folders, home = set(Path(name).parent.parts), take.paths[0].parent
        candidates = by_stem[Path(name).name.lower()]
        if not candidates and len(take.paths) > 1 and neighbours[home] == 1:
            candidates = by_stem[home.name.lower()]  # tracks in a folder of their own
        likeness = [len(folders & set(p.relative_to(root).parent.parts)) for p in candidates]
        best = [p for p, like in zip(candidates, likeness, strict=True) if like == max(likeness)]
        if len(best) > 1:
            raise AsdlError(f"Both {best[0]} and {best[1]} could label {name!r}. Move one away.")
        if best:
            found[name] = best[0]
    owners: dict[Path, str] = {}
    for name, path in found.items():
        if owners.setdefault(path, name) != name:
            raise AsdlError(f"{path} could label {owners[path]!r} or {name!r}. Rename one.")
    return found


def _splits(names: list[str], labelled: list[str]) -> dict[str, str]:
    """By a word in the path. The rest are drawn: a fifth test, unless some are named so."""
    words = {name: re.findall(r"[a-z]+", name.lower()) for name in names}
    named = {name: _SPLITS[w] for name in names for w in reversed(words[name]) if w in _SPLITS}
    drawn = sorted(set(labelled) - named.keys(), key=digest)
    chosen = []
    if "test" not in named.values() and len(drawn) > 1:
        chosen += ["test"] * max(round(len(drawn) / 5), 1)
    if "val" not in named.values():
        chosen += ["val"] * round(len(drawn) / 10)
    if chosen:
        log.info(
            f"The splits of {counted(len(drawn), 'recording')} were drawn at random. Check them."
        )
    chosen += ["train"] * len(drawn)
    return dict.fromkeys(names, "test") | dict(zip(drawn, chosen, strict=False)) | named


def _widest_field_of_view(array: MicArray) -> int:
    axis_deg = line_axis_deg(array.positions) if array.is_placed else None
    slack_deg = 10 if array.body else 1  # measured ears are never quite opposite
    if axis_deg is not None and abs(axis_deg - 90) > slack_deg:
        raise AsdlError(
            f"The microphones lie on a line at {axis_deg:.0f}°, and hear both its sides alike. "
            "Put the line along y, so that it faces x; or give --field-of-view."
        )
    field_of_view = 360 if axis_deg is None else 180
    log.info(f"The field of view is {field_of_view}°, all that this array can tell apart.")
    return field_of_view


def import_folder(
    root: str | Path,
    *,
    out: str | Path = "data_manifest.yaml",
    overwrite: bool = False,
    geometry: str | Path | None = None,
    units: Unit | None = None,
    line: str | None = None,
    circle: str | None = None,
    first_azimuth: float = 0.0,
    array: str | Path | None = None,
    body: Literal["sphere"] | None = None,
    overhead: bool = False,
    channels: str | Sequence[int] | None = None,
    track: int | None = None,
    labels: str | Path | None = None,
    fps: str | float | None = None,
    field_of_view: float | None = None,
    views: int = 1,
    width: float | None = None,
) -> Path:
    """Import a folder of your own audio and labels.

    Describe the array in one of four ways: by a geometry file, as a line, as a circle or by name.

    Parameters
    ----------
    root : str or pathlib.Path
        The folder of recordings: multichannel files, or numbered mono files.
    out : str or pathlib.Path
        The manifest to write, or a folder for it.
    overwrite : bool
        Replace that manifest if it exists.
    geometry : str or pathlib.Path, optional
        A table or .npy file of the microphones' x, y and z, with one row a microphone.
    units : {"m", "cm", "mm"}, optional
        The unit of those coordinates, unless the table's headings state it.
    line : str, optional
        An evenly spaced line, as COUNT:LENGTH, such as 8:35cm. Channels run from right to left.
        For two microphones, give the array stereo:14cm.
    circle : str, optional
        An evenly spaced circle, as COUNT:DIAMETER, such as 4:65mm. Channels run anticlockwise.
    first_azimuth : float
        The azimuth of the circle's channel 1, in degrees.
    array : str or pathlib.Path, optional
        A name from `asdl arrays`, such as respeaker-usb, stereo:14cm or ambix. Or a .sofa file of
        the array's measured responses.
    body : {"sphere"}, optional
        The microphones are in the surface of a rigid sphere.
    overhead : bool
        A flat array hangs above the talkers.
    channels : str or list of int, optional
        The audio's channels that are the microphones, counted from 1, such as 2..5 or 2,3,5. By
        default all of them.
    track : int, optional
        Which audio track of videos that have several, counted from 1.
    labels : str or pathlib.Path, optional
        The folder of label files, or one table with a recording column. By default the folder of
        the audio.
    fps : float or str, optional
        How many label frames there are a second. Labels in frames need it; otherwise it is 30.
    field_of_view : float, optional
        The angle in degrees, centred straight ahead, in which talkers are. By default 180 for a
        line, and otherwise 360.
    views : int
        How many cameras there are, for labels in pixels.
    width : float, optional
        The width of the cameras' images, for labels in pixels.

    Returns
    -------
    pathlib.Path
        The manifest.

    Examples
    --------
    >>> import numpy, soundfile
    >>> Path("takes").mkdir()
    >>> soundfile.write("takes/take1.wav", numpy.zeros((16000, 4)), 16000)
    >>> import_folder("takes", out="takes", circle="4:65mm").as_posix()
    'takes/data_manifest.yaml'
    """
    root = existing_folder(root)
    label_root = Path(labels) if labels else root
    if not label_root.exists():
        raise AsdlError(f"There is no folder or file {labels}. Check the path.")
    described = coordinates.described(
        geometry, units, line, circle, first_azimuth, array, body, overhead
    )
    if width and not field_of_view:
        raise AsdlError("Labels in pixels need the camera's --field-of-view.")
    draft, layout = Draft.at(out, overwrite=overwrite), described.array

    given = None if channels is None else parse_channels(comma_text(channels))
    described.check_channels(given)
    device = described.device
    takes = find_takes(
        root, layout, given or (device.mic_channels if device else described.channels), track
    )
    picks = [described.picked(take.paths[0], take.channels, given) for take in takes.values()]
    picked = next(filter(None, picks), None)
    if picked and not given:
        log.info(f"The microphones are channels {', '.join(map(str, picked))}, counting from 1.")
    if device:
        picked = given  # its name picks for each file, so they may be full recordings or not

    entries = {
        name: {"id": name, "audio": [*map(draft.name_of, take.paths)], "split": "test"}
        | {"track": track}
        for name, take in takes.items()
    }
    unlabelled = [validated(entries[name], Recording, takes[name].paths[0]) for name in takes]
    label_files = _label_files(label_root, takes, unlabelled, Path(geometry) if geometry else None)
    distinct = dict.fromkeys(label_files.values())
    if fps is None and (path := next(filter(counts_frames, distinct), None)):
        raise AsdlError(f"{path} counts in frames. Say how many there are a second: --fps 30.")
    if field_of_view is None:
        field_of_view = _widest_field_of_view(layout)
    if array:
        section: dict[str, Any] = {"name": str(array)}
    else:
        section = {"mics": layout.positions.tolist(), "body": body}
        mics, across_mm = (
            counted(layout.channels, "microphone"),
            1000 * distances_m(layout.positions).max(),
        )
        log.info(f"The array has {mics}, and is {across_mm:.0f} mm across.")
    tree = {
        "fps": 30 if fps is None else fps,
        "field_of_view": field_of_view,
        "array": section | {"overhead": overhead, "channels": picked},
        "views": {"count": views, "width": width},
    }
    splits = _splits(list(takes), list(label_files))
    recordings = []
    for name, take in takes.items():
        entry = entries[name] | {"split": splits[name]}
        if name in label_files:
            entry["labels"] = draft.name_of(label_files[name])
        recordings.append(validated(entry, Recording, take.paths[0]))
    rig = validated(tree, Rig, "The options")
    if array and is_sofa(array):
        beside_draft = rig.array.model_copy(update={"name": draft.name_of(Path(array))})
        rig = rig.model_copy(update={"array": beside_draft})
    return draft.write(rig, recordings, _HEADING)
