"""A signal heard from a distance that changes, for the simulator.

NumPy makes a dozen passes over the samples for each microphone and reflection, and this makes one.
"""

from asdl.features.arrays import Doubles
from asdl.features.kernels.jit import kernel


@kernel("f8[::1], i8, f8[::1], f8[::1], f8, f8, f8[::1]")
def hear_moving(
    signal: Doubles,
    oversampling: int,
    times: Doubles,
    distances_m: Doubles,
    samples_per_m: float,
    gain: float,
    out: Doubles,
) -> None:
    """`signal` is oversampled, with a zero at each end. `times` rise from 0, in samples of `out`.

    Both the distance and the signal are interpolated linearly.
    """
    last, sample = len(signal) - 1, 0
    for step in range(len(times)):
        slope, end = 0.0, float(len(out))
        if step + 1 < len(times):
            slope = (distances_m[step + 1] - distances_m[step]) / (times[step + 1] - times[step])
            end = min(end, times[step + 1])
        while sample < end:
            distance_m = slope * (sample - times[step]) + distances_m[step]
            emitted = (sample - distance_m * samples_per_m) * oversampling + 1
            if 0 < emitted < last:
                whole = int(emitted)
                value = signal[whole] + (signal[whole + 1] - signal[whole]) * (emitted - whole)
                out[sample] = value * gain / distance_m
            else:
                out[sample] = 0
            sample += 1
