"""Draw a talker's mark on the planes of a YUV 4:2:0 picture."""

from collections.abc import Sequence
from functools import lru_cache

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from asdl.features.arrays import Floats
from asdl.models.plots.colours import talker_colour
from asdl.models.viewer.lens import Sighting

Plane = NDArray[np.uint8]
_SIZE = 0.16  # of the picture's shorter side
_DRAWN_PX = 512  # a stamp is drawn this large, and shrunk
_STAGGER = (-2, 0, 1, -1, 2)  # in marks, by talker, so that arrows at one side hide no others
_ARROW_STEP_DEG, _DOWN_DEG = 15, -90


def planes_of(frame: av.VideoFrame) -> list[Plane]:
    """Views of its memory."""
    return [
        np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def draw(
    planes: Sequence[Plane], talker: int, seen: Sighting, *, has_elevation: bool, wraps: bool
) -> None:
    """A ring round the talker; an arrow to one out of view; or arrows over and under a column."""
    height, width = planes[0].shape
    half = 2 * max(round(_SIZE * min(height, width) / 4), 4)
    x, y = seen.right * width, seen.down * height
    if seen.outside_deg is not None:
        arrow_deg = _ARROW_STEP_DEG * round(seen.outside_deg / _ARROW_STEP_DEG)
        y += 2 * half * _STAGGER[talker % len(_STAGGER)] * (0 < seen.down < 1)
        x, y = np.clip((x, y), half, (width - half, height - half))
        marks: list[tuple[float, int | None]] = [(y, arrow_deg)]
    elif has_elevation:
        marks = [(y, None)]
    else:
        marks = [(half, _DOWN_DEG), (height - half, -_DOWN_DEG)]
    for middle_y, pointing_deg in marks:
        for middle_x in (x - width, x, x + width) if wraps else (x,):
            corner = round((middle_y - half) / 2), round((middle_x - half) / 2)
            stamp = _stamp(talker, 2 * half, pointing_deg)
            for plane, (colour, opacity), scale in zip(planes, stamp, (2, 1, 1), strict=True):
                _blend(plane, colour, opacity, scale * corner[0], scale * corner[1])


def _blend(plane: Plane, colour: Plane, opacity: Floats, top: int, left: int) -> None:
    there = plane[
        max(top, 0) : max(top + len(colour), 0), max(left, 0) : max(left + len(colour), 0)
    ]
    rows, columns = (
        slice(max(-start, 0), max(-start, 0) + count)
        for start, count in zip((top, left), there.shape, strict=True)
    )
    share = opacity[rows, columns]
    there[:] = there * (1 - share) + colour[rows, columns] * share + 0.5


@lru_cache(maxsize=64)
def _stamp(talker: int, size: int, arrow_deg: int | None) -> list[tuple[Plane, Floats]]:
    """Each plane of a numbered ring or arrow, with its opacity."""
    image, colour = Image.new("RGBA", (_DRAWN_PX, _DRAWN_PX)), talker_colour(talker)
    pen, middle = ImageDraw.Draw(image), _DRAWN_PX // 2
    number_y = middle
    if arrow_deg is None:
        pen.circle((middle, middle), 212, outline="white", width=42)
        pen.circle((middle, middle), 205, outline=colour, width=28)
        pen.circle((middle, number_y := 80), 78, fill=colour)
    else:
        pen.regular_polygon((middle, middle, 250), 3, (arrow_deg - 90) % 360, colour, "white", 12)
    font = ImageFont.load_default(125)
    pen.text((middle, number_y), str(talker), "white", font, "mm", stroke_width=2)
    rgba = np.array(image.resize((size, size)))
    frame = av.VideoFrame.from_ndarray(rgba, format="rgba").reformat(format="yuv420p")
    opacity = rgba[..., 3] / np.float32(255)
    opacities = opacity, opacity[::2, ::2], opacity[::2, ::2]
    return [(plane.copy(), share) for plane, share in zip(planes_of(frame), opacities, strict=True)]
