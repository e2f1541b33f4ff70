"""One feature set as the HDF5 files that the code of the paper's authors reads."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from asdl.features.errors import AsdlError
from asdl.models.evaluation import labelled
from asdl.models.loader import Clip, Clips
from asdl.pipeline import files
from asdl.pipeline.labels.tragictalkers import camera_name
from asdl.pipeline.progress import progress, say
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.scaling import Scaler
from asdl.pipeline.text import counted, size_text

SCALER = "feature_scaler.h5"
Examples = list[tuple[Clip, list[int]]]  # clips, each with its views


def _examples(clips: Clips) -> Examples:
    """The format cannot mark a frame as unlabelled, so it gets only wholly labelled clips."""
    found = []
    for clip in clips.clips:
        active = clips.targets[clip.recording][clip.first : clip.first + clips.length, :, 1]
        views = np.flatnonzero((~np.isnan(active)).sum(axis=0) == clips.length).tolist()
        found += [(clip, views)] if views else []
    return found


def _write(file: Any, clips: Clips, examples: Examples, views: int) -> None:
    count = sum(len(some) for _, some in examples)
    features = file.create_dataset("features", (count, *clips.shape), "f4")
    wanted, cameras, names = [], [], list[str]()
    with progress("Exporting", count) as advance:
        for clip, some in examples:
            x, y = (part[0].numpy() for part in clips.batch([clip]))
            for view in some:
                features[len(names)] = x
                wanted.append(y[:, view])
                cameras.append(view)
                names.append(camera_name(clip.recording, view))
            advance(len(some))
    position, active = np.moveaxis(np.array(wanted), -1, 0)
    file["cams"] = np.eye(views, dtype=np.float32)[cameras, None]
    file["target_coords"] = np.nan_to_num(position)
    file["pseudo_labels"] = (~np.isnan(position)).astype(np.float32)
    file["speech_activity"] = active
    file.create_dataset("sequence", data=names, dtype=h5py.string_dtype())


def export(
    store: Store,
    out: Path,
    *,
    feature: str,
    mics: str | None,
    snr: str,
    splits: Sequence[str],
    overwrite: bool,
) -> None:
    """Features are not normalised. The scaler is that of the training recordings."""
    store.require_speaker("This layout")
    planes = store.planes(feature, mics)
    raw, learn = Scaler.identity(len(planes), store.settings.width), labelled(store, "train")
    if not learn:
        raise AsdlError(f"{store.root} has no labelled train recordings to normalise by. Add some.")
    scaler = Clips(store, learn, feature=feature, mics=mics, snrs=[snr]).scaler
    jobs, size = {}, 0
    for split in splits:
        names = labelled(store, split)
        clips = Clips(store, names, feature=feature, mics=mics, snrs=[snr], scaler=raw)
        if examples := _examples(clips):
            jobs[out / f"{split}.h5"] = clips, examples
            size += 4 * int(np.prod(clips.shape)) * sum(len(views) for _, views in examples)
        if left := len(clips) - len(examples):
            say(f"{split}: left out {counted(left, 'clip')} with unlabelled frames.")
    if not jobs:
        raise AsdlError(
            f"{store.root} has no wholly labelled clip in {', '.join(splits)}. Add some."
        )
    for path in (*jobs, out / SCALER):
        files.check_free(path, overwrite=overwrite)
    for path in {out / f"{split}.h5" for split in ("train", "val", "test")} - jobs.keys():
        if path.exists():
            raise AsdlError(f"{path} would no longer match {SCALER}. Export that split too.")
    files.check_room(out, size, "Free some, choose another --out, or export one --split.")
    say(f"To write in {out}: {size_text(size)}. This format repeats the features for each view.")
    out.mkdir(parents=True, exist_ok=True)
    for path, (clips, examples) in jobs.items():
        with files.replacing(path) as target, h5py.File(target, "w") as file:
            _write(file, clips, examples, store.catalog.views.count)
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file["mean"], file["std"] = scaler.mean[:, None], 1 / scaler.gain[:, None]
    files.ensure(out / SCALER, buffer.getvalue())
    say(f"Wrote {', '.join(path.name for path in jobs)} and {SCALER}.")
