"""CoLoC's geometry, on plane waves."""

import numpy as np
import pytest
import torch
from scenes import SPHERE

from asdl.features import compute
from asdl.features.errors import AsdlError
from asdl.features.geometry import direction, separation_deg
from asdl.features.registry import planes_of
from asdl.models.network import Shape
from asdl.models.networks.coloc.model import COLOCS, PlainColoc
from asdl.models.networks.coloc.search import Coloc
from asdl.models.networks.coloc.steering import steering_for
from asdl.pipeline.corpus.manifest import Rig
from asdl.pipeline.store.scaling import Scaler

RATE = 24000
CLOUD = np.random.default_rng(0).uniform(-0.05, 0.05, (11, 3)).round(3)


def shape_of(array, feature, subset=None, scaler=None):
    rig = Rig.model_validate({"task": "seld", "fps": 10, "field_of_view": 360, "array": array})
    settings = rig.settings(RATE)
    planes = planes_of(feature, subset or tuple(range(settings.array.channels)), settings)
    return Shape(settings, planes, rig.labelling, scaler)


def plane_wave(mics, way):
    spectrum = np.fft.rfft(np.random.default_rng(1).normal(0, 0.1, RATE // 2))
    if isinstance(mics, str):
        return np.fft.irfft(spectrum * np.array([1, way[1], way[2], way[0]])[:, None])
    hz = np.fft.rfftfreq(RATE // 2, 1 / RATE)
    return np.fft.irfft(spectrum * np.exp(2j * np.pi * hz * (mics @ way / 343)[:, None]))


@pytest.mark.parametrize(
    ("feature", "subset"),
    [
        ("foa-iv", (0, 1, 2, 3)),
        ("mic-gcc", (4, 0, 7, 2, 5)),
        ("mic-gcc", tuple(range(11))),
        ("gcc-ref", (4, 0, 7, 2, 5)),
        ("mic-salsa", (4, 0, 7, 2, 5)),
        ("salsa-lite", tuple(range(11))),
    ],
)
def test_bins_vote_for_their_source_and_fit_it(feature, subset):
    way, is_foa = direction(-130, 25), feature == "foa-iv"
    mics = "foa" if is_foa else CLOUD[list(subset)]
    rig = {"sample_rate": RATE, "mics": mics, "fps": 10, "field_of_view": 360, "task": "seld"}
    x = compute(plane_wave(mics, way), feature=feature, **rig)
    scaler = Scaler(*np.random.default_rng(2).uniform(0.5, 2, (2, len(x), 64)).astype("f4"))
    array = {"format": "foa"} if is_foa else {"mics": CLOUD.tolist()}
    steering = steering_for(shape_of(array, feature, subset, scaler))
    bins = steering(torch.from_numpy(scaler(x))[None])
    voted = steering.directions[bins.votes[1].flatten()].numpy()
    assert np.median(separation_deg(voted, way[None])) < 7
    both = torch.tensor(np.array([way, -way]), dtype=torch.float32).expand(1, 5, 2, 3)
    toward, away = steering.fit(bins, both).flatten(0, 2).median(dim=0).values
    assert toward == pytest.approx(1, abs=0.06) and away < 0.3


@pytest.mark.parametrize(
    ("array", "feature"),
    [({"channels": 4, "aperture": 0.1}, "mic-gcc"), ({"mics": CLOUD[:4].tolist()}, "logmel")],
)
def test_without_geometry_it_is_the_plain_network(array, feature):
    assert isinstance(COLOCS["coloc"].build(shape_of(array, feature)), PlainColoc)


@pytest.mark.parametrize("name", ["coloc", "coloc-plain"])
def test_every_weight_learns_even_with_silence_and_unlabelled_frames(name):
    torch.manual_seed(0)
    shape = shape_of({"mics": CLOUD[:4].tolist()}, "mic-gcc")
    network, features = COLOCS[name].build(shape), torch.randn(4, shape.channels, 50, 64) / 8
    targets = torch.zeros(4, 10, 3, 4)
    targets[..., 3] = 13
    targets[:, 2:6, :2] = torch.tensor([[0.0, 1, 0, 4], [1, 0, 0, 4]])
    features[0], targets[:, 8:] = 0, torch.nan
    for _ in range(3):
        network.loss(features, targets).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())


def test_a_source_keeps_its_class_and_does_not_take_another_s():
    tracks = torch.eye(3)[:2].expand(1, 9, 2, 3)
    logits = torch.zeros(1, 9, 2, 14)
    logits[0, :, 0, 3], logits[0, :, 1, 5] = 5, 9
    logits[0, 4, 0, 5], logits[0, 7, 0, 13] = 7, 9
    search = Coloc(shape_of({"format": "foa"}, "foa-iv"))
    kinds = search.agreed(logits, tracks, torch.ones(1, 9, 2, dtype=torch.bool)).argmax(dim=-1)
    assert kinds[0].T.tolist() == [[3, 3, 3, 3, 3, 3, 3, 13, 3], [5] * 9]


def test_a_body_is_not_steered_as_a_free_field():
    array = {"mics": SPHERE.positions.tolist(), "body": "sphere"}
    with pytest.raises(AsdlError, match="Train coloc-plain"):
        steering_for(shape_of(array, "mic-gcc"))
