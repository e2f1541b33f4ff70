"""From a tile, which has frames in its lanes, to rows of a (time, bin) plane."""

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.jit import inline
from asdl.features.kernels.maths import decibels
from asdl.features.kernels.simd import LANES, item, load, spread, store, transpose


@inline
def write_tile(values: Floats, plane: Floats, tile: int) -> None:
    """Copy values (bin, lane) to the tile's eight rows of the plane."""
    width = plane.shape[1]
    for first in range(0, width, LANES):
        at = first * LANES
        rows = transpose(
            load(values, at),
            load(values, at + LANES),
            load(values, at + 2 * LANES),
            load(values, at + 3 * LANES),
            load(values, at + 4 * LANES),
            load(values, at + 5 * LANES),
            load(values, at + 6 * LANES),
            load(values, at + 7 * LANES),
        )
        for lane in range(LANES):
            store(plane, (tile * LANES + lane) * width + first, rows[lane])


@inline
def mel_bands(powers: Floats, edges: Ints, slopes: Floats, values: Floats) -> None:
    """Values (band, lane) from powers (bin, lane), given `mel.banded`'s tables.

    A bin lies on the falling side of one triangle and the rising side of the next, so one pass
    over the bins makes every band: 2 products a bin, where a matrix product takes 64.
    """
    risen = spread(0.0)
    for edge in range(len(edges) - 1):
        falling, rising = risen, spread(0.0)
        for k in range(item(edges, edge), item(edges, edge + 1)):
            x = load(powers, k * LANES)
            rising += x * item(slopes, 2 * k)
            falling += x * item(slopes, 2 * k + 1)
        if edge:
            store(values, (edge - 1) * LANES, falling)
        risen = rising


@inline
def log_mel(powers: Floats, edges: Ints, slopes: Floats, values: Floats) -> None:
    mel_bands(powers, edges, slopes, values)
    for band in range(len(edges) - 2):
        store(values, band * LANES, decibels(load(values, band * LANES)))
