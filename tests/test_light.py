"""Finding talkers with only the light install's packages, and the graphs that allow it."""

import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import soundfile as sf
import torch
from conftest import ROOT
from scenes import RATE, RING, error_deg, scene

from asdl.features import AsdlError
from asdl.features.grid import Grid
from asdl.features.grid_steering import GridSteering
from asdl.features.mic_array import MicArray
from asdl.models import Locator
from asdl.models.inference.predictor import Predictor
from asdl.models.locating import registry
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.steered import runtime
from asdl.models.locating.steered.estimator import Steered
from asdl.models.networks.steered import graphs
from asdl.models.networks.steered.layers import History
from asdl.models.networks.steered.network import Evidence, SteeredNetwork
from asdl.models.networks.steered.steering import Steerer
from asdl.models.runs import torch_file
from asdl.pipeline.corpus.coordinates import line

LIGHT = (ROOT / "requirements-light.txt").read_text().splitlines()[1:]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
# Importing a name whose entry is None fails as if it were not installed.
ABSENT = [re.match(r"[\w-]+", name)[0].replace("-", "_") for name in set(FULL) - set(LIGHT)]
WITHOUT = f"import sys; sys.modules.update(dict.fromkeys({[*ABSENT, 'distributed']!r}))\n"
TUNED = ROOT / "tests/format2/steered"


def test_the_light_install_is_part_of_the_full_one():
    assert set(LIGHT) < set(FULL) and "torch" in ABSENT


def test_talkers_are_found_with_no_torch_and_training_says_how_to_get_it(tmp_path):
    sf.write(tmp_path / "a.wav", scene([(1, 3, 120)]).T, RATE)
    code = f"""
from click.testing import CliRunner
import soundfile
from asdl.cli.main import main
from asdl.models import Locator

def asdl(*words, **options):
    return CliRunner().invoke(main, words, catch_exceptions=False, **options).output

ring = "--circle", "4:65mm", "--out", "-"
for words in (["a.wav"], ["-"], ["a.wav", "--model", "srp"], ["a.wav", "--run", {str(TUNED)!r}]):
    table = asdl("predict", *words, *ring, input=open("a.wav", "rb").read())
    rows = table.splitlines()
    print(rows[len(rows) // 2].split(",")[-2])
asdl("predict", "a.wav", *ring, "--beams", "beams")
locator, audio = Locator({RING.tolist()}, {RATE}), soundfile.read("a.wav")[0].T
print(locator(audio).azimuth[50], locator.stream().push(audio).azimuth[50], sep="\\n")
print(asdl("train"), asdl("predict", "a.wav", "--run", {str(ROOT / "tests/format2/run")!r}), sep="")
"""
    done = subprocess.run([sys.executable, "-c", WITHOUT + code], cwd=tmp_path, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    *azimuths, train, crnn = done.stdout.decode().strip().splitlines()
    assert np.array(azimuths, float) == pytest.approx([120] * 6, abs=3)
    assert all("needs torch" in said and "./setup.sh" in said for said in (train, crnn))
    assert (tmp_path / "beams/a-talker1.wav").exists()


def by_torch(network, sound, head):
    """The whole recording at once, as training sees it: (azimuth, count) by step."""
    pieces = list(sound.spectra())
    grid = Grid.of(sound.setup.array_model)
    steering = GridSteering(grid, pieces[0].frequencies_hz)
    seen = steering.observer()(np.concatenate([piece.values for piece in pieces]))
    cues, votes, cross = (torch.from_numpy(x)[None] for x in (seen.cues, seen.votes, seen.cross))
    steerer = Steerer.of(steering)
    with torch.no_grad():
        masks, summary = network.masker(cues, steerer.layout, History())
        power = steerer.maps(cross, masks[:, :, :3], masks[:, :, 7:8])
        tally = steerer.tally(votes, masks[:, :, 3:7])
        evidence = Evidence(power[:, :, :, 0], power.amax(dim=3), tally, summary)
        logits = network.decide(evidence, steerer.bordered, History(), head == "offline")[-1]
    return [x[0].softmax(dim=1).numpy() for x in logits[:2]]


@pytest.mark.parametrize("head", ["live", "offline"])
@pytest.mark.parametrize(
    ("mics", "is_first"), [(RING, False), (line("3:20cm"), False), (RING, True)]
)
def test_the_shipped_graphs_are_the_torch_network_with_any_weights(mics, is_first, head):
    mics = np.array(sorted(np.asarray(mics).tolist()))  # its own order: rounding can move a vote
    torch.manual_seed(0)
    network = SteeredNetwork(is_first=is_first)
    estimator = Steered(torch_file.as_arrays(network.state_dict()))
    setup = Predictor.named(None, None).for_audio(MicArray.at(mics), RATE, "test")
    audio = scene([(1, 14, 40)], mics, seconds=14)
    sound = AudioSound(setup, audio.shape[1], lambda start, stop: audio[:, start:stop])
    live = map(estimator.live(setup, 1), sound.spectra())
    pieces = list(live if head == "live" else estimator(sound, 1))
    azimuth, count = by_torch(network, sound, head)
    assert len(pieces) > 2 and azimuth.std() > 1e-4
    ours = np.concatenate([piece.azimuth_map.probability for piece in pieces])
    np.testing.assert_allclose(ours, azimuth * (1 - count[:, :1]), rtol=2e-3, atol=1e-7)


@pytest.mark.filterwarnings("ignore")
def test_graphs_that_are_exported_anew_give_the_same_talker(tmp_path, monkeypatch):
    audio = scene([(1, 3, 40)])
    before = Locator(RING, RATE)(audio)
    graphs.export(tmp_path)
    monkeypatch.setattr(runtime, "FOLDER", tmp_path)
    np.testing.assert_allclose(Locator(RING, RATE)(audio).confidence, before.confidence, atol=1e-5)


@pytest.mark.parametrize("change", ["missing", "shape"])
def test_weights_of_another_network_are_refused(change):
    weights = runtime.shipped_weights()
    bias = weights.pop("masker.up.bias")
    if change == "shape":
        weights["masker.up.bias"] = bias[:-1]
    with pytest.raises(AsdlError, match="has changed since this run"):
        runtime.Runner(runtime.Graph("masks", weights))


def test_the_manuals_estimator_needs_one_file_and_one_line_and_is_monitored(monkeypatch):
    page = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    exec(re.search(r"## Add an estimator.*?```python\n(.*?)```", page, re.S)[1], defined := {})
    monkeypatch.setitem(registry.ESTIMATORS, "loudest", defined["Loudest"])
    audio = scene([(1, 3, 40)])
    audio[:2, 2 * RATE :] = 0
    found = Locator(RING, RATE, model="loudest")(audio)
    assert np.median(error_deg(found, 40, 1, 2)) < 4 and np.isnan(found.azimuth[55:]).all()


def test_a_checkpoint_reads_as_torch_reads_it():
    path = ROOT / "tests/format2/run/checkpoint.pt"
    ours, theirs = torch_file.read(path.read_bytes()), torch.load(path, weights_only=True)
    assert (
        ours["history"] == theirs["history"] and ours["weights"].keys() == theirs["weights"].keys()
    )
    for name, tensor in theirs["weights"].items():
        np.testing.assert_array_equal(ours["weights"][name], tensor.numpy(), strict=True)
