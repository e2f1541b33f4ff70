"""SOFA files in each of their forms give the array that was measured."""

import sys

import h5py
import numpy as np
import pytest
from sofas import CARTESIAN, CLOUD, SPHERICAL, WAYS, lags, pulses, spherical, write_sofa

from asdl.features import AsdlError
from asdl.features.geometry import direction, even_directions, line_axis_deg
from asdl.pipeline.corpus.named_arrays import array_of
from asdl.pipeline.io.sofa import read_sofa

HZ = np.array([300.0, 1000, 2000, 4000])
IR = pulses(40 + lags())
ON_ITS_SIDE = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0.0]])  # its view, its left and its top
TURNS = np.linspace(0, 360, len(WAYS), endpoint=False)
TURNED = np.einsum("mij,mj->mi", np.stack(
    [direction(TURNS), direction(TURNS + 90), direction(TURNS, 90)], axis=2), WAYS)  # fmt: skip
FIXED = np.array([[0, 3, 7.5, 1]])
FORMS = {
    "plain": {},
    "no delay": {"Data_Delay": None},
    "a delay for each": {"Data_IR": pulses(np.full((120, 4), 40)), "Data_Delay": 20 + lags()},
    "one row of delays": {"Data_IR": pulses(40 + lags() - FIXED), "Data_Delay": FIXED},
    "cartesian": {"SourcePosition": (2 * WAYS, CARTESIAN)},
    "radians": {
        "SourcePosition": (
            spherical() * [np.pi / 180, np.pi / 180, 100],
            {"Type": "Spherical", "Units": "radians radians centimeters"},
        )
    },
    "a listener elsewhere, on its side": {
        "SourcePosition": (2 * WAYS @ ON_ITS_SIDE + [3, 1, 2], CARTESIAN),
        "ListenerPosition": ([[3000, 1000, 2000]], {"Type": "cartesian", "Units": "millimetre"}),
        "ListenerView": ([[90, 0, 1]], SPHERICAL),
        "ListenerUp": [[0, 0, 1]],
    },
    "a listener that turns": {
        "SourcePosition": (TURNED, CARTESIAN),
        "ListenerView": (direction(TURNS), CARTESIAN),
    },
    "several distances": {
        "SourcePosition": (
            np.concatenate([spherical(distance=d) for d in (0.2, 9, 1.5)]),
            SPHERICAL,
        ),
        "Data_IR": np.concatenate([IR[::-1], IR[::-1], IR]),
    },
    "96 kHz": {
        "Data_IR": pulses(200 + lags(rate=96000), 512),
        "Data_SamplingRate": np.full(120, 96000),
    },
    "in a room, and quiet": {
        "Data_IR": 1e-6 * (pulses(300 + lags(), 900) + 1.5 * pulses(400 - lags(), 900))
    },
    "one emitter": {"Data_IR": IR[..., None], "DataType": "FIR-E"},
    "a missing measurement": {"Data_IR": IR * (np.arange(120) != 7)[:, None, None]},
}


def phase_errors_deg(ours, true):
    """Of (frequency, mic, direction), against the first microphone's."""
    return np.abs(np.angle(ours[:, 1:] / ours[:, :1] * true[:, :1] / true[:, 1:], deg=True))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_true_array(tmp_path, form):
    array = array_of(None, write_sofa(tmp_path / "a.sofa", **FORMS[form]))
    np.testing.assert_allclose(array.positions, CLOUD - CLOUD.mean(axis=0), atol=2e-3)
    between = even_directions(37)
    ours = array.model().responses(between, HZ)
    assert phase_errors_deg(ours, array_of(CLOUD, None).model().responses(between, HZ)).max() < 2
    np.testing.assert_allclose(np.abs(ours), 1, atol=0.05)
    assert array.body.impulses.shape[2] < 0.0065 * array.body.sample_rate


def test_dense_directions_are_thinned_evenly(tmp_path):
    ways = even_directions(6000)
    changes = {"Data_IR": pulses(20 + lags(ways), 40), "SourcePosition": (ways, CARTESIAN)}
    kept = read_sofa(write_sofa(tmp_path / "a.sofa", **changes)).directions
    assert len(kept) <= 2000 and (ways[::7] @ kept.T).max(axis=1).min() > np.cos(np.radians(5))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"DataType": "TF"}, "DataType is 'TF'"),
        ({"Data_IR": None}, "has no Data.IR"),
        ({"Data_IR": np.stack([IR, IR], axis=3)}, "one emitter"),
        ({"Data_IR": IR[:, :1]}, "count of receivers is 1"),
        ({"Data_IR": IR * np.nan}, "Data.IR has NaN"),
        ({"Data_IR": IR * 0}, "has a response number 0"),
        ({"Data_IR": IR.astype(complex)}, "no real numbers"),
        ({"Data_IR": IR[:, [0, 0, 0, 0]]}, "spaced microphones"),
        ({"Data_SamplingRate": [0]}, "Data.SamplingRate is 0"),
        ({"Data_SamplingRate": 16000 + np.arange(120)}, "differ in sample rate"),
        ({"Data_Delay": np.zeros((3, 4))}, r"Data.Delay has the shape \(3, 4\)"),
        ({"Data_Delay": [[0, 0, 0, 1e12]]}, "limit is 29 ms"),
        ({"SourcePosition": ([[0, 0, 1]], SPHERICAL)}, "has a response number 1"),
        ({"SourcePosition": (spherical(distance=0), SPHERICAL)}, "at the listener"),
        ({"SourcePosition": (WAYS, {"Type": "cartesian", "Units": "feet"})}, "in 'feet'"),
        ({"ListenerView": ([[0, 0, 1]], CARTESIAN)}, "parallel"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(AsdlError, match=f"a.sofa: .*{message}"):
        array_of(None, write_sofa(tmp_path / "a.sofa", **changes))


def test_a_missing_or_damaged_file_is_refused(tmp_path):
    with pytest.raises(AsdlError, match="no SOFA file"):
        read_sofa(path := tmp_path / "a.sofa")
    whole = write_sofa(path).read_bytes()
    for content in (b"", b"x,y,z", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(AsdlError, match="damaged, or is not a SOFA file"):
            read_sofa(path)


@pytest.mark.parametrize("how", ["link", "soft link", "virtual", "external", "plug-in", "vast"])
def test_only_the_files_own_plain_values_are_read(tmp_path, how):
    other, path = write_sofa(tmp_path / "b.sofa"), write_sofa(tmp_path / "a.sofa", Data_IR=None)
    message = "refers to data elsewhere"
    with h5py.File(path, "a") as file:
        if how == "link":
            file["Data.IR"] = h5py.ExternalLink(other, "Data.IR")
        elif how == "soft link":
            file["b"], file["Data.IR"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/b/Data.IR")
        elif how == "virtual":
            layout = h5py.VirtualLayout(IR.shape, float)
            layout[:] = h5py.VirtualSource(other, "Data.IR", IR.shape)
            file.create_virtual_dataset("Data.IR", layout)
        elif how == "external":
            file.create_dataset("Data.IR", data=IR, external=tmp_path / "raw")
        elif how == "plug-in":
            file.create_dataset("Data.IR", data=IR, compression="lzf")
            message = "unusual compression"
        else:
            file.create_dataset("Data.IR", (120, 4, 10**9), float, chunks=(1, 1, 100))
            message = "limit is 250,000,000"
    with pytest.raises(AsdlError, match=message):
        read_sofa(path)


def test_the_light_install_says_what_to_add(tmp_path, monkeypatch):
    path = write_sofa(tmp_path / "a.sofa")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(AsdlError, match="pip install h5py"):
        read_sofa(path)


@pytest.mark.parametrize("name", ["kemar", "listen-1002", "eigenmike"])
def test_real_files_keep_their_phases_and_give_sensible_places(data, name):
    array = array_of(None, path := data / "bodies" / f"{name}.sofa")
    with h5py.File(path) as file:
        impulses, [rate] = file["Data.IR"][()], file["Data.SamplingRate"]
        ways, stated = direction(*file["SourcePosition"][:, :2].T), file["ReceiverPosition"][()]
    true = impulses @ np.exp(-2j * np.pi * np.outer(np.arange(impulses.shape[2]) / rate, HZ))
    errors_deg = phase_errors_deg(array.model().responses(ways, HZ), true.T)
    assert np.median(errors_deg, axis=(1, 2)).max() < 6
    if name == "eigenmike":
        np.testing.assert_allclose(array.positions, 1.23 * stated, atol=0.005)
    else:  # the left ear is first, though one file places it on the right
        assert line_axis_deg(array.positions) == pytest.approx(90, abs=4)
        assert array.positions[:, 1] == pytest.approx([0.11, -0.11], abs=0.015)
