"""pyroomacoustics' estimators, run as its examples do, on half-second windows."""

import numpy as np
import pyroomacoustics as pra
from scipy.signal import ShortTimeFFT, get_window

from asdl.features.arrays import Doubles
from asdl.features.geometry import line_axis_deg, wrapped_deg

_WINDOW_S, _HOP_S, _BAND_HZ = 0.5, 0.2, [300.0, 7000.0]


def azimuths_deg(
    name: str, audio: Doubles, rate: int, mics: Doubles, fps: float, sources: int = 1
) -> Doubles:
    """(frame, source), each frame from the window whose middle is nearest."""
    size = 256 if rate <= 24000 else 1024
    spectra = ShortTimeFFT(get_window("hann", size), size // 2, rate).stft(audio, p0=0)
    grid_deg = np.arange(-90, 91) if line_axis_deg(mics) == 90 else np.arange(-180, 180)
    estimator = pra.doa.algorithms[name](
        mics.T, rate, size, num_src=sources, azimuth=np.radians(grid_deg)
    )
    seconds, per_s = audio.shape[1] / rate, 2 * rate / size
    middles_s = np.arange(_HOP_S / 2, seconds, _HOP_S)
    found = np.full((len(middles_s), sources), np.nan)
    for row, middle_s in zip(found, middles_s, strict=True):
        first, stop = (max(0, round((middle_s + side * _WINDOW_S / 2) * per_s)) for side in (-1, 1))
        estimator.locate_sources(spectra[..., first:stop], num_src=sources, freq_range=_BAND_HZ)
        row[: len(estimator.azimuth_recon)] = np.degrees(estimator.azimuth_recon)
    times_s = (np.arange(round(seconds * fps)) + 0.5) / fps
    return wrapped_deg(found[(times_s / _HOP_S).astype(int).clip(max=len(found) - 1)])
