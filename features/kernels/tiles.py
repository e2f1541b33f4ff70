"""From a tile, which has frames in its lanes, to rows of a (time, bin) plane."""

from asdl.features.arrays import Floats, Ints
from asdl.features.kernels.jit import inline
from asdl.features.kernels.simd import LANES, item, load, prefetch, spread, store, store_transposed

_CACHE_LINE = 16  # float32 elements


@inline
def prefetch_tile(plane: Floats, tile: int) -> None:
    """Called before a tile's values are computed, it saves waiting for memory to write them."""
    size = LANES * plane.shape[1]
    for at in range(tile * size, (tile + 1) * size, _CACHE_LINE):
        prefetch(plane, at)


@inline
def write_tile(values: Floats, plane: Floats, tile: int) -> None:
    """Copy values (bin, lane) to the tile's rows of the plane."""
    width = plane.shape[1]
    for first in range(0, width, LANES):
        store_transposed(plane, tile * LANES * width + first, values, first * LANES, width)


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
