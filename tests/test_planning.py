"""The short cuts that keep planning and `asdl info` quick give what the long way gives."""

import numpy as np
import pytest
from corpora import NINE, extract, make_corpus, run

from asdl.features.errors import AsdlError
from asdl.features.mic_array import MicArray
from asdl.features.registry import FEATURES, planes_of
from asdl.features.settings import Settings
from asdl.pipeline import open_store
from asdl.pipeline.extraction.plan import least_bytes
from asdl.pipeline.store.held import features_in
from asdl.pipeline.store.wanted import Wanted, distinct_planes

LINE = [[0, 0.02 * mic, 0] for mic in range(20)]
SETTINGS = Settings.derive(MicArray.at(LINE), sample_rate=16000, fps=30, sector_deg=90)
SUBSETS = [*(tuple(range(count)) for count in range(2, 12)), (4, 2), (4, 2, 7), (4, 7), (0, 2)]
NAMES = [name for name in FEATURES if name != "foa-iv"]


@pytest.mark.parametrize("name", [name for name, found in FEATURES.items() if found.nested])
def test_a_nested_feature_gives_its_first_microphones_their_own_planes(name):
    planes, whole = FEATURES[name].planes, (5, 0, 3, 9, 1)
    for count in range(FEATURES[name].min_mics, len(whole)):
        own = {plane for plane in planes(whole) if set(plane.mics) <= set(whole[:count])}
        assert set(planes(whole[:count])) == own


@pytest.mark.parametrize("name", NAMES)
def test_distinct_planes_are_those_of_every_subset(name):
    every = {plane for subset in SUBSETS for plane in planes_of(name, subset, SETTINGS)}
    found = distinct_planes([name], SUBSETS, SETTINGS)
    assert len(found) == len(every) and set(found) == every


def test_a_subset_that_is_too_small_is_refused_among_larger_ones():
    with pytest.raises(AsdlError, match="gcc needs at least 2 microphones"):
        distinct_planes(["gcc"], [(0, 1, 2), (0,)], SETTINGS)


@pytest.mark.parametrize("seed", range(6))
def test_the_features_held_are_those_with_every_plane(seed):
    rng = np.random.default_rng(seed)
    every = distinct_planes(rng.choice(NAMES, 6, replace=False).tolist(), SUBSETS, SETTINGS)
    planes = {plane for plane in every if plane.kind == "beam" or rng.random() > 0.01 * seed}
    subsets = {str(subset): subset for subset in [(0,), *SUBSETS]}
    expected = {
        feature: [
            name
            for name, subset in subsets.items()
            if len(subset) >= found.min_mics and planes.issuperset(found.planes(subset))
        ]
        for feature, found in FEATURES.items()
    }
    held = features_in(planes, subsets)
    assert held and held == {feature: names for feature, names in expected.items() if names}


def test_info_lists_a_subset_that_was_given_by_its_channels(manifest, store):
    extract(manifest, store, "--mics", "2,4+1+3", "--snr", "clean")
    opened = open_store(store)
    assert opened.holdings("clean")["gcc-ref"] == ["2", "4+1+3"]
    assert "gcc-ref     --mics 2,4+1+3\n" in run("info", store).stdout

    planes = opened.requests[0].demands[0].planes
    wanted = Wanted(planes, ["gcc-ref"], ["clean"], {}, "")
    written = sum(path.stat().st_size for path in store.glob("recordings/*/*/planes/c.*"))
    assert least_bytes(opened.recipe, wanted, [r.samples for r in opened.recordings]) == written


def test_a_dry_run_of_more_microphones_than_it_times(tmp_path, store):
    manifest = make_corpus(tmp_path / "c", ["train"], 0.5, array={"mics": LINE})
    said = extract(manifest, store, "--mics", "2..20", "--dry-run", features=",".join(NINE)).output
    count = 20 + 2 * 20 + 190 + 2 * 19 + 19 * 15
    assert f"{count} distinct planes" in said and "of CPU time" in said and not store.exists()
