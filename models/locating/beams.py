"""Each talker's audio, through the super-directive beam that follows them."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from asdl.features.arrays import Doubles, Floats, Phasors
from asdl.features.errors import AsdlError
from asdl.features.sets import beams
from asdl.models.locating.health import Health
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.tracks import Found
from asdl.pipeline.messages import size_text

_WINDOW_S, _HOPS_AT_ONCE = 0.064, 128
_LOOK_STEPS_DEG, _SMOOTHING_FRAMES = (2, 4), 5  # of azimuth and of elevation


def looks_deg(found: Found, talker: int, times_s: Doubles) -> Doubles:
    """(time, [azimuth, elevation]): where the talker is, smoothed and carried through pauses.

    With no elevation it is level.
    """
    theirs = found.talker == talker
    unwrapped_deg = np.unwrap(found.azimuth[theirs], period=360)
    angles_deg = [unwrapped_deg, np.nan_to_num(found.elevation[theirs])]
    paths_deg = scipy.ndimage.gaussian_filter1d(angles_deg, _SMOOTHING_FRAMES)
    return np.column_stack([np.interp(times_s, found.time[theirs], path) for path in paths_deg])


def _mark(path: Path) -> str:
    """A beam's comment. It holds the name, so a beam that is renamed becomes the user's own."""
    return f"asdl beam {path.name}"


def is_beam(path: Path) -> bool:
    """Whether `write_beam` wrote this file, under this name."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            return bool(sound.comment == _mark(path))
    except (OSError, soundfile.LibsndfileError):
        return False


def write_beam(
    file: BinaryIO,
    path: Path,
    sound: AudioSound,
    found: Found,
    talker: int,
    health: Health,
) -> None:
    """A mono WAV of floats, at the recording's rate and level, and in step with it.

    `file` is to become `path`.
    """
    settings, subset, samples = sound.setup.settings, sound.setup.subset, sound.samples
    rate = settings.transform.sample_rate
    size = 1 << round(np.log2(_WINDOW_S * rate))
    fine, hop = replace(settings, transform=replace(settings.transform, n_fft=size)), size // 2
    # Squared, it sums to 1.
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)

    @lru_cache(maxsize=32)
    def weights(azimuth_deg: float, up_deg: float, gains: tuple[int, ...]) -> Phasors:
        used, all_weights = np.flatnonzero(gains), np.zeros((len(subset), hop + 1), np.complex64)
        some = beams.weights(fine, tuple(subset[n] for n in used), [azimuth_deg], up_deg)
        all_weights[used] = some[0].T.conj() * np.take(gains, used)[:, None]
        return all_weights

    def weights_at(frame: int) -> Phasors:
        return weights(*looks[frame], health.beam_gains(subset, frame * hop))

    def padded(start: int, stop: int) -> Floats:
        inside = sound.read(max(start, 0), min(stop, samples))[list(subset)]
        return np.pad(inside, ((0, 0), (max(-start, 0), max(stop - samples, 0))))

    frames = -(-samples // hop) + 1  # each is centred on a multiple of the hop
    steps = np.rint(looks_deg(found, talker, np.arange(frames) * hop / rate) / _LOOK_STEPS_DEG)
    looks = steps * _LOOK_STEPS_DEG + 0.0  # adding 0 turns -0 into 0
    form = "RF64" if 4 * samples > 2**31 else "WAV"
    try:
        # By descriptor, since soundfile prints the errors of a file object and raises others.
        with soundfile.SoundFile(
            file.fileno(), "w", rate, 1, "FLOAT", format=form, closefd=False
        ) as out:
            out.comment = _mark(path)
            for first in range(0, frames - 1, _HOPS_AT_ONCE):
                last = min(first + _HOPS_AT_ONCE, frames - 1)
                audio = padded((first - 1) * hop, (last + 1) * hop)
                spectra = scipy.fft.rfft(
                    sliding_window_view(audio, size, axis=1)[:, ::hop] * window
                )
                chosen = np.stack([weights_at(frame) for frame in range(first, last + 1)], axis=1)
                pieces = scipy.fft.irfft((spectra * chosen).sum(axis=0)) * window
                out.write((pieces[:-1, hop:] + pieces[1:, :hop]).ravel()[: samples - first * hop])
    except soundfile.LibsndfileError:
        raise AsdlError(
            f"{path} could not be written, and its disk may be full. Each talker's beam takes "
            f"{size_text(4 * samples)}. Free some space, or give another --beams."
        ) from None
