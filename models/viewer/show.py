"""Settle which pictures, or which video, are asked for."""

import os
from collections.abc import Sequence
from pathlib import Path

from asdl.features.errors import AsdlError, check_range
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import in_files
from asdl.pipeline.messages import log

PICTURES = ("features", "map", "tracks", "array", "beams")
_VIDEOS, _SECONDS = (".mp4", ".mov", ".mkv"), 30.0


def show(
    *pictures: str | os.PathLike[str],
    out: str | os.PathLike[str] = "pictures",
    store: str | os.PathLike[str] | None = None,
    manifest: str | os.PathLike[str] | None = None,
    run: str | os.PathLike[str] | None = None,
    recording: str | None = None,
    feature: str | None = None,
    mics: int | str | None = None,
    snr: str | float | None = None,
    start: float = 0.0,
    seconds: float = _SECONDS,
    geometry: str | os.PathLike[str] | None = None,
    units: str | None = None,
    line: str | None = None,
    circle: str | None = None,
    first_azimuth: float = 0.0,
    array: str | os.PathLike[str] | None = None,
    body: str | None = None,
    overhead: bool = False,
    channels: Sequence[int] | None = None,
    track: int | None = None,
    model: str | None = None,
    talkers: int | None = None,
    field_of_view: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Draw a recording's features and directions, the array and its beams; or mark a video.

    Parameters
    ----------
    *pictures : {"features", "map", "tracks", "array", "beams"} or path
        By default all that can be drawn. An audio file in their place gives its map.
    out : path
        A folder, or one .png, .pdf or .svg file. For a video, .mp4, .mov or .mkv gives the whole
        of it again, with its talkers marked.
    store : Store or path, optional
        By default the run's, or feats.zarr.
    manifest : path, optional
        Enough for "array" and "beams", before there is a store.
    run : path, optional
        Draw its predictions too.
    recording : str, optional
        An id. By default the first test recording.
    feature : str, optional
    mics : int or str, optional
    snr : str or float, optional
        These three are by default the run's, or the best that the store has.
    start, seconds : float
        The stretch to draw, in seconds.
    geometry, units, line, circle, first_azimuth, array, body, overhead : optional
    channels, track, model, talkers : optional
        For an audio file, or "array" alone, as `predict` takes them.
        A marked video has up to 2 `talkers` by default.
    field_of_view : float, optional
        Of a video to mark: the degrees from its left edge to its right, or 360 if it is
        equirectangular. That is the default for ambisonics with a picture of 2 to 1.
    overwrite : bool
        Replace an earlier marked video. Pictures are always replaced.

    Returns
    -------
    list of pathlib.Path
        The files written.

    Examples
    --------
    >>> [path.name for path in show("map", run="runs/mine")]
    ['map.png']
    """
    check_range("start", start, 0, 1e9)
    check_range("seconds", seconds, 0, 600)
    names = [str(name) for name in pictures if name in PICTURES]
    paths = [Path(name) for name in pictures if name not in PICTURES]
    for path in paths:
        if not path.suffix and not path.exists():
            known = ", ".join(PICTURES)
            raise AsdlError(f"There is no picture {str(path)!r}. Give {known}, or an audio file.")
    described = geometry, units, line, circle, first_azimuth, array, body, overhead
    marks_video = Path(out).suffix.lower() in _VIDEOS
    if marks_video and (not paths or names or start or seconds != _SECONDS):
        raise AsdlError(
            f"{out} is for the whole of one video. Name that, and no picture or stretch."
        )
    if field_of_view is not None and not marks_video:
        raise AsdlError("--field-of-view is for marking a video. Add --out marked.mp4.")
    if paths:
        if len(paths) > 1 or set(names) - {"map"} or store or manifest:
            raise AsdlError(
                "An audio file has only a map. Give one file, and no store or manifest."
            )
        predictor = Predictor.named(run, model, "cpu")
        layout = predictor.array(*described)
        [take] = in_files(predictor, paths, layout, channels, track)
    if marks_video:
        from asdl.models.viewer.video import mark_video

        mark_video(
            predictor, paths[0], take, field_of_view, talkers, Path(out), overwrite=overwrite
        )
        log.info(f"Wrote {out}")
        return [Path(out)]

    # A video needs none of these, which take a third of a second.
    from asdl.models.plots import rig
    from asdl.models.runs.run import Run
    from asdl.models.viewer.audio import audio_map
    from asdl.models.viewer.stills import save_picture, save_pictures
    from asdl.models.viewer.stores import Scene

    if paths:
        figure = audio_map(predictor, paths[0], take, start, seconds, talkers)
        return [save_picture(figure, Path(out), "map")]
    if names == ["array"] and any(described) and not (store or manifest or run or channels):
        layout = Predictor.named(None, None).array(*described)
        assert layout
        return [save_picture(rig.bare_array(layout), Path(out), "array")]
    if any(described) or channels or track or model or talkers:
        raise AsdlError(
            "The array's options, --model and --talkers are for an audio file. Name one."
        )
    scene = Scene(
        store,
        Path(manifest) if manifest else None,
        Run.open(Path(run)) if run else None,
        recording,
        feature,
        None if mics is None else str(mics),
        snr,
        start,
        seconds,
    )
    return save_pictures(scene, names, Path(out))
