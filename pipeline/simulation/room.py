"""The room engine: a shoebox's image sources, and what the microphones hear of them.

The method is Allen and Berkley's, with walls that reflect all frequencies alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal
from scipy.spatial.distance import cdist

from asdl.features.array_model import ArrayModel
from asdl.features.arrays import Doubles, Floats, Ints
from asdl.features.bodies.ambisonics import Ambisonics
from asdl.features.kernels.moving import hear_moving

FILTER_DELAY = 8  # samples: half of the windowed sinc that makes a fractional delay
_POWERS = 14  # of the polynomials that give its taps, to within 1e-12
PATH_STEP_S = 0.005  # a path gives the source's position this often
_BODY_S = 0.008  # holds a body's impulse responses, a quarter of it before the sound arrives
_OVERSAMPLING = 4  # makes linear interpolation of a moving delay nearly flat up to Nyquist


def image_cells(lowest_order: int, highest_order: int) -> Ints:
    """(image, xyz): how many rooms away each image lies, which is how often it was reflected."""
    away = np.abs(np.arange(-highest_order, highest_order + 1))
    orders = away[:, None, None] + away[:, None] + away
    return np.argwhere((lowest_order <= orders) & (orders <= highest_order)) - highest_order


@dataclass(frozen=True)
class Room:
    """Sources and images are in metres from the array's origin, along the room's axes."""

    size_m: Doubles
    origin_m: Doubles  # the array's, from a corner
    reflection: Doubles  # the amplitude that each pair of walls keeps
    mics: Doubles
    rate: int
    speed: float
    yaw_deg: float = 0.0  # of the array in the room
    housing_m: float = 0.0  # a housing bends each direction's paths by up to this
    body: ArrayModel | None = None  # through which the images are heard, if not in free field

    def images(self, source: Doubles, cells: Ints) -> tuple[Doubles, Doubles]:
        """The images (..., xyz) of a source in those cells, and the amplitude of each."""
        source = self.origin_m + source
        inside = np.where(cells % 2 == 1, self.size_m - source, source)
        gains = (self.reflection ** np.abs(cells)).prod(axis=-1)
        return cells * self.size_m + inside - self.origin_m, gains

    def responses(self, images: Doubles, gains: Doubles, skipped_m: float = 0.0) -> Doubles:
        """Each microphone's impulse response (mic, sample) to some image sources.

        Sample `FILTER_DELAY` is when the sound has travelled `skipped_m`.
        """
        cos, sin = np.cos(np.radians(self.yaw_deg)), np.sin(np.radians(self.yaw_deg))
        images = images @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
        ranges_m = np.linalg.norm(images, axis=1)
        directions, paths_m = images / ranges_m[:, None], cdist(self.mics, images)
        if isinstance(self.body, Ambisonics):  # whose gains are the same at all frequencies
            gains = gains * self.body.responses(directions, np.zeros(1))[0].real
        elif self.body:
            delays = (ranges_m - skipped_m) * self.rate / self.speed
            return _round_body(self.body, self.rate, directions, delays, gains / ranges_m)
        gains = gains / paths_m
        if self.housing_m:
            x, y, z = directions.T
            numbers = np.arange(1, len(self.mics) + 1)[:, None]
            paths_m += self.housing_m * np.sin(numbers * (x + 2 * y + 3 * z))
        return _impulses((paths_m - skipped_m) * self.rate / self.speed, gains)

    def add_moving(self, wet: Floats, dry: Doubles, path: Doubles, cells: Ints) -> None:
        """Add to `wet` (mic, sample) the images of a source on a path (step, xyz).

        The delays follow it sample by sample, as bare omnidirectional microphones hear them.
        """
        oversampled = np.pad(signal.resample_poly(dry, _OVERSAMPLING, 1), 1).astype(float)
        steps, per_m = np.arange(len(path)) * PATH_STEP_S * self.rate, self.rate / self.speed
        heard = np.empty(min(wet.shape[1], len(dry) + int(3 * self.size_m.max() * per_m)))
        for image, gain in zip(*self.images(path, cells[:, None]), strict=True):
            for channel, paths_m in zip(wet, cdist(self.mics, image), strict=True):
                hear_moving(oversampled, _OVERSAMPLING, steps, paths_m, per_m, gain.item(), heard)
                channel[: len(heard)] += heard


def _fit_delay_filter() -> Doubles:
    """(tap, power): each tap of a Hann-windowed sinc, as a polynomial in the delay's fraction."""
    fractions = (np.polynomial.chebyshev.chebpts1(_POWERS) + 1) / 2
    offsets = np.arange(1 - FILTER_DELAY, 1 + FILTER_DELAY) - fractions[:, None]
    taps = np.sinc(offsets) * np.cos(np.pi / 2 * offsets / FILTER_DELAY) ** 2
    return np.linalg.solve(np.vander(fractions, increasing=True), taps).T


_DELAY_FILTER = _fit_delay_filter()


def _impulses(delays: Doubles, gains: Doubles) -> Doubles:
    """(mic, sample): the sum of impulses (mic, image) at delays that need not be whole samples.

    This is Farrow's structure: sum each power of the fractions first, and then filter once.
    """
    length = int(delays.max()) + 1
    responses = np.zeros((len(delays), length + 2 * FILTER_DELAY))
    sums = np.empty((_POWERS, length))
    for response, delay, weights in zip(responses, delays, gains, strict=True):
        whole = delay.astype(int)
        fractions = delay - whole
        for power in range(_POWERS):
            sums[power] = np.bincount(whole, weights, length)
            weights = weights * fractions
        for tap, values in enumerate(_DELAY_FILTER @ sums, start=1):
            response[tap : tap + length] += values
    return responses


def _round_body(
    body: ArrayModel, rate: int, directions: Doubles, delays: Doubles, gains: Doubles
) -> Doubles:
    """(mic, sample): the sum of a body's responses to plane waves, at delays in samples."""
    early = round(_BODY_S * rate / 4)
    cycles, (whole, fractions) = np.fft.rfftfreq(4 * early), np.divmod(delays, 1)
    fade = np.sin(np.pi / 2 * np.minimum(20 * (0.5 - cycles), 1)) ** 2  # in the top tenth
    shifts = np.exp(-2j * np.pi * cycles[:, None] * (early + fractions)) * gains * fade[:, None]
    pulses = np.fft.irfft((body.responses(directions, cycles * rate) * shifts[:, None]).T)
    responses = np.zeros((pulses.shape[1], int(whole.max()) + 4 * early + FILTER_DELAY))
    for start, pulse in zip(whole.astype(int) + FILTER_DELAY, pulses, strict=True):
        responses[:, start : start + 4 * early] += pulse
    return responses[:, early:]


def convolved(dry: Floats, responses: Floats) -> Floats:
    return np.asarray(signal.oaconvolve(dry[None], responses, axes=1), np.float32)
