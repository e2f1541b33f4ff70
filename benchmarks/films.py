"""Simulated videos of talkers: figures on a grid, whose heads a ray tracer places."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from asdl.features.geometry import direction

FPS = 25
_HEAD_GREY = 75


def picture(size: tuple[int, int], view_deg: float, talkers_deg: list[tuple[float, float]]):
    """Grey RGB. Each pixel is coloured by the direction that it looks in."""
    width, height = size
    left, up = np.meshgrid(width / 2 - np.arange(width) - 0.5, height / 2 - np.arange(height) - 0.5)
    if view_deg == 360:
        rays = direction(left * 360 / width, up * 180 / height)
    else:
        rays = np.stack([0 * up + width / 2 / np.tan(np.radians(view_deg / 2)), left, up], axis=-1)
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    grey = np.where(rays[..., 2] < -0.25, 120, 205) + 30 * rays[..., 2]
    for azimuth_deg, elevation_deg in talkers_deg:
        for below_deg, radius_deg, shade in (
            (16, 6, 60),
            (12, 6, 60),
            (8.5, 5.5, 60),
            (0, 2.6, _HEAD_GREY),
        ):
            middle = direction(azimuth_deg, elevation_deg - below_deg)
            grey[rays @ middle > np.cos(np.radians(radius_deg))] = shade
    return grey.astype(np.uint8)[..., None].repeat(3, axis=2)


def middle(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / 2


def head_px(size: tuple[int, int], view_deg: float, place_deg: tuple[float, float]):
    return middle(picture(size, view_deg, [place_deg])[..., 0] == _HEAD_GREY)


def played(path: Path, second: float):
    """The picture that a player shows then, and which of its pixels have colour."""
    with av.open(path) as video:
        frame = list(video.decode(video=0))[round(second * FPS)]
    rgb = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90).astype(int)
    return rgb, np.ptp(rgb, axis=2) > 60


def write(
    path: Path, audio, rate: int, image, *, rotation: int = 0, start_s: int = 0, grain: int = 0
) -> Path:
    """A still, or with `grain` one that shimmers. A player turns it by `rotation` into `image`."""
    stored, rng = np.rot90(image, -rotation // 90), np.random.default_rng(0)
    stills = [stored + rng.integers(0, grain + 1, (*stored.shape[:2], 1), np.uint8) for _ in "abc"]
    stills = [av.VideoFrame.from_ndarray(x, "rgb24").reformat(format="yuv420p") for x in stills]
    layout = {2: "stereo", 4: "4.0"}[len(audio)]
    with av.open(path, "w") as film:
        video = film.add_stream("libx264", FPS, {"preset": "ultrafast"})
        video.codec_context.height, video.codec_context.width = stored.shape[:2]
        video.set_display_rotation(rotation)
        sound = film.add_stream("pcm_s16le", rate, layout=layout)
        for number in range(audio.shape[1] * FPS // rate):
            frame = stills[number % len(stills)]
            frame.pts, frame.time_base = number + start_s * FPS, Fraction(1, FPS)
            film.mux(video.encode(frame))
            samples = audio[:, number * rate // FPS : (number + 1) * rate // FPS]
            block = av.AudioFrame.from_ndarray(
                (32767 * samples.T.reshape(1, -1)).astype(np.int16), "s16", layout
            )
            block.sample_rate, block.pts = rate, frame.pts * rate // FPS
            film.mux(sound.encode(block))
        film.mux([*video.encode(), *sound.encode()])
    return path
