"""Talkers' labels as an array.

It is float32 (frame, view, field), with NaN for whatever is not known. It keeps positions in the
file's own unit. Labels in azimuth hold for every view, and have one row a frame.

Only a recording in which talkers overlap is (frame, view, talker, field). A frame's talkers take
its first slots, the same in each view, and the other slots are silent. So a slot is not a person:
the field `talker` says who is in it, as an index into the recording's names.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.pipeline.corpus.labelling import Labels, Views

FIELDS = ("active", "azimuth_deg", "x_px", "elevation_deg", "talker")
ACTIVE, AZIMUTH, X, ELEVATION, TALKER = range(5)
BASIC_FIELDS = 3  # every label array has these; it may lack the later ones, which are then unknown
MAX_FRAMES = 10**7  # times views, where there is no audio to bound the labels


def most_at_once(labels: Floats) -> int:
    """The count of slots for talkers."""
    return labels.shape[2] if labels.ndim == 4 else 1


def trimmed(labels: Floats) -> Floats:
    """The labels without those of their last fields that say nothing."""
    while labels.shape[-1] > BASIC_FIELDS and np.isnan(labels[..., -1]).all():
        labels = labels[..., :-1]
    return labels


def with_names(labels: Floats, names: Sequence[str]) -> Labels:
    """From labels with every field. Only the names of those who speak are kept."""
    talker = labels[..., TALKER]
    is_named = ~np.isnan(talker)
    speaking, talker[is_named] = np.unique(talker[is_named], return_inverse=True)
    return Labels(trimmed(labels), tuple(names[int(n)] for n in speaking))


def end_to_end(labels: Floats) -> Floats:
    """(frame and talker, view, field), for work in which time plays no part."""
    return _views_last(labels).reshape(-1, labels.shape[1], labels.shape[-1])


def _views_last(labels: Floats) -> Floats:
    """(frame, any talker, view, field)"""
    return np.moveaxis(labels, 1, -2)


def targets(labels: Floats, views: Views, field_of_view_deg: float) -> Doubles:
    """(frame, view, any talker, [position from 0 to 1, active]), with NaN for what is not known."""
    active, azimuth, x = np.moveaxis(_views_last(labels)[..., :BASIC_FIELDS].astype(float), -1, 0)
    position = geometry.image_position(azimuth, field_of_view_deg, views.axes_deg)
    if views.width is not None:
        position[np.abs(position - 0.5) > 0.5] = np.nan  # heard, but outside this camera's image
        position = np.where(np.isnan(x), position, x / views.width)
    wanted = np.stack([position, np.broadcast_to(active, position.shape)], axis=-1)
    return np.moveaxis(wanted, -2, 1)


def with_elevations(targets: Doubles, labels: Floats) -> Doubles:
    """The labels' `targets`, with the elevation in degrees as a third field."""
    elevation_deg = np.broadcast_to(elevations_deg(labels)[:, None], targets.shape[:-1])
    return np.concatenate([targets, elevation_deg[..., None]], axis=-1)


def with_offsets(views: Views, labels: Iterable[Floats], field_of_view_deg: float) -> Views:
    """The views, with any missing offsets estimated from where they place one talker at once.

    It is the least-squares fit whose mean is zero.
    """
    if views.offsets is not None or views.width is None or views.count == 1:
        return views
    pixels = [end_to_end(some)[..., X] for some in labels if some.shape[1] == views.count]
    rough = _rough_offsets_deg(pixels, views.count, field_of_view_deg / views.width)
    normal, right = np.zeros((views.count, views.count)), np.zeros(views.count)
    for x in pixels:
        seen = ~np.isnan(x)
        angles = np.nan_to_num(x.astype(float)) / views.width * field_of_view_deg
        # Whole turns bring each view's angle next to that of the first view that sees the talker.
        aligned = angles - rough
        first = np.take_along_axis(aligned, seen.argmax(axis=1, keepdims=True), axis=1)
        angles -= 360 * np.round((aligned - first) / 360) * seen
        share = seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        normal += np.diag(seen.sum(axis=0)) - share.T @ seen
        right += (angles - share * angles.sum(axis=1, keepdims=True)).sum(axis=0)
    offsets = np.linalg.lstsq(normal, right, rcond=1e-9)[0]
    return views.model_copy(update={"offsets": offsets.round(4).tolist()})


def _rough_offsets_deg(pixels: list[Floats], count: int, deg_per_px: float) -> Doubles:
    """Chain the views by the circular mean of their differences, best-supported pair first."""
    pairs = np.zeros((count, count), complex)
    for x in pixels:
        phasors = np.nan_to_num(np.exp(1j * np.radians(x.astype(float) * deg_per_px)))
        pairs += phasors.conj().T @ phasors
    offsets, placed = np.zeros(count), np.arange(count) == 0
    while not placed.all():
        support = np.where(np.outer(placed, ~placed), np.abs(pairs), -1)
        old, new = divmod(int(support.argmax()), count)
        offsets[new] = offsets[old] + np.angle(pairs[old, new], deg=True)
        placed[new] = True
    return offsets


def azimuths_deg(labels: Floats, views: Views, field_of_view_deg: float) -> Doubles:
    """(frame, any talker), in the array's frame: the circular mean of the views that know it."""
    if views.width is None or np.isnan(labels[..., X]).all():
        return labels[:, 0, ..., AZIMUTH].astype(float)
    position = _views_last(labels)[..., X] / views.width
    each = geometry.azimuth_of(position, field_of_view_deg, views.axes_deg)
    resultant = np.nansum(np.exp(1j * np.radians(each)), axis=-1)
    mean = geometry.wrapped_deg(np.angle(resultant, deg=True))
    return np.where(np.isnan(each).all(axis=-1), np.nan, mean)


def elevations_deg(labels: Floats) -> Doubles:
    """(frame, any talker), upwards: the mean of the views that know it, or NaN."""
    if labels.shape[-1] <= ELEVATION:
        return np.full(labels[:, 0, ..., ACTIVE].shape, np.nan)
    each = labels[..., ELEVATION].astype(float)
    views = (~np.isnan(each)).sum(axis=1)
    return np.asarray(np.nansum(each, axis=1) / np.where(views, views, np.nan))


def counts(labels: Floats) -> Doubles:
    """How many speak in each frame; NaN if it is unlabelled."""
    active = np.fmax.reduce(labels[..., ACTIVE], axis=1)
    return np.asarray(active.reshape(len(labels), -1).sum(axis=1), float)


def lacks_silence(labels: Floats) -> bool:
    """Whether some frames are unlabelled and none is silent, as a face detector leaves them."""
    speaking = counts(labels)
    return bool(np.isnan(speaking).any() and not (speaking == 0).any())


def counts_and_azimuths(labels: Floats, views: Views, field_of_view_deg: float) -> Doubles:
    """(frame, [how many speak, each one's azimuth]), with NaN for what is not known or absent."""
    return np.column_stack([counts(labels), azimuths_deg(labels, views, field_of_view_deg)])
