"""Small SOFA files of microphones in free space, whose delays are known."""

import h5py
import numpy as np

from asdl.features.geometry import angles_deg, even_directions

CLOUD = np.array([[0.05, 0, 0], [-0.02, 0.06, 0], [-0.03, -0.04, 0.02], [0, -0.02, -0.05]])
WAYS = even_directions(120)
SPHERICAL = {"Type": "spherical", "Units": "degree, degree, metre"}
CARTESIAN = {"Type": "cartesian", "Units": "metre"}


def lags(ways=WAYS, mics=CLOUD, rate=16000):
    return -ways @ mics.T / 343 * rate


def pulses(at, length=128):
    times = np.arange(length) - at[..., None]
    return np.sinc(0.9 * times) * np.exp(-np.square(times / 6))


def spherical(ways=WAYS, distance=1.5):
    return np.column_stack([*angles_deg(ways), np.broadcast_to(distance, len(ways))])


def write_sofa(path, mics=CLOUD, **changes):
    """Data_IR stands for Data.IR. A value may come with its attributes, and None leaves it out."""
    variables = {
        "Data_IR": pulses(40 + lags(mics=mics)),
        "Data_SamplingRate": [16000.0],
        "Data_Delay": np.zeros((1, len(mics))),
        "SourcePosition": (spherical(), SPHERICAL),
        "ReceiverPosition": (-mics, CARTESIAN),  # wrong, as in some real files
    }
    with h5py.File(path, "w") as file:
        file.attrs["DataType"] = np.bytes_(changes.pop("DataType", "FIR"))
        for name, value in (variables | changes).items():
            value, attributes = value if isinstance(value, tuple) else (value, {})
            if value is not None:
                file[name.replace("_", ".")] = value
            for key, text in attributes.items():
                file[name].attrs[key] = np.bytes_(text)
    return path
