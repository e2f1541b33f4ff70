import pickle
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import soundfile as sf
import twins
import xarray
import yaml
import zarr
from corpora import MICS, NINE, RATE, edit, extract, make_corpus, refused, tree
from scipy.signal import resample_poly

from asdl import pipeline
from asdl.features import AsdlError, compute
from asdl.pipeline import open_store
from asdl.pipeline.extraction.mixing import AddedNoise

SUBSETS = {"3": [3, 1, 4], "wide": [4, 1]}


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Every feature of a recording that spans two blocks and ends within a chunk."""
    folder = tmp_path_factory.mktemp("grid")
    manifest = make_corpus(folder, ["train"], 8.57, array={"mics": MICS, "subsets": SUBSETS})
    words = ("--mics", "2..4,wide", "--snr", "clean,10", "--dtype", "float32")
    extract(manifest, folder / "s.zarr", *words, features="all")
    return open_store(folder / "s.zarr"), sf.read(folder / "r0.wav", dtype="float32")[0].T


def alone(audio, feature, channels=(0, 1, 2, 3)):
    mics = np.array(MICS)[list(channels)]
    return compute(
        audio[list(channels)],
        feature=feature,
        sample_rate=RATE,
        mics=mics,
        fps=30,
        field_of_view=55,
    )


@pytest.mark.parametrize("feature", NINE)
@pytest.mark.parametrize(
    ("mics", "channels"), [(2, [0, 1]), (3, [2, 0, 3]), ("wide", [3, 0]), (4, range(4))]
)
def test_blockwise_subset_equals_the_whole_computed_alone(grid, feature, mics, channels):
    store, audio = grid
    stored = store.read("r0", feature=feature, mics=mics, snr="clean")
    np.testing.assert_array_equal(stored, alone(audio, feature, channels))


def test_noise_is_one_draw_at_the_stated_snr(grid):
    store, audio = grid
    noise = AddedNoise.usual(store.recipe, "r0", audio.shape[1]).reader()(0, audio.shape[1])
    noise *= np.sqrt(np.mean(audio**2) / np.mean(noise**2) / 10)
    for feature in ("gcc-ref", "bf3"):
        twins.assert_same(
            store.read("r0", feature=feature, snr=10), alone(audio + noise, feature), 1e-4
        )


def test_snr_measured_from_the_stored_spectra(tmp_path, store):
    manifest = make_corpus(tmp_path / "c", ["train"], 8, array={"mics": MICS})
    for_snr = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(64_000) / 8000)[:, None] * [1, 1, 2, 0.5]
    sf.write(tmp_path / "c/r0.wav", for_snr, 8000, "FLOAT")
    extract(manifest, store, "--snr", "clean,20,0", "--dtype", "float32", features="magphase")
    opened = open_store(store)

    def spectra(snr):
        db, phase = np.split(opened.read("r0", feature="magphase", snr=snr).astype(float), 2)
        return 10 ** (db / 20) * np.exp(1j * phase)

    drawn = AddedNoise.usual(opened.recipe, "r0", 64_000).reader()(0, 64_000)
    noise = twins.stft(drawn, 8000, 30, 512)
    unit = np.mean(np.abs(noise[..., opened.settings.linear_bins]) ** 2)
    unit /= np.mean(drawn**2)
    for snr in (20, 0):
        added = np.mean(np.abs(spectra(snr) - spectra("clean")) ** 2) / unit
        assert 10 * np.log10(np.mean(for_snr**2) / added) == pytest.approx(snr, abs=0.1)


def test_zarr_and_xarray_open_it(grid):
    store, _ = grid
    with warnings.catch_warnings(action="error"):
        members = dict(zarr.open_group(store.root, mode="r").members(max_depth=None))
    assert all(m.metadata.dimension_names for m in members.values() if isinstance(m, zarr.Array))
    np.testing.assert_array_equal(members["mics"][:], MICS)
    np.testing.assert_array_equal(members["recordings/r0/labels"][:], store.labels("r0"))
    assert sum(name.endswith("/weights") for name in members) == 4
    [name] = [n for n in members if n.startswith("recordings/r0/clean-") and n.count("/") == 2]
    bank = xarray.open_zarr(store.root, group=name, consolidated=False)
    names = bank.planes.attrs["planes"]
    assert len(names) == len(set(names))
    plane = bank.planes[names.index("gcc:1,2")].values
    np.testing.assert_array_equal(plane, store.read("r0", feature="gcc-ref", mics=2)[1])
    sums = bank.sums[:, names.index("gcc:1,2")].sum("block").values
    np.testing.assert_allclose(sums, [plane.sum(0), (plane**2).sum(0)], rtol=1e-3, atol=1e-3)


def test_float16_is_correctly_rounded_and_needs_no_corpus(manifest, store):
    extract(manifest, store)
    audio = sf.read(manifest.parent / "r0.wav")[0].T
    shutil.rmtree(manifest.parent)
    opened = pickle.loads(pickle.dumps(open_store(store)))
    expected = alone(audio, "gcc-ref").astype(np.float16)
    np.testing.assert_array_equal(opened.read("r0", feature="gcc-ref", mics=4), expected)
    with pytest.raises(AsdlError, match="asdl-extract --features bf3 --mics 4 --snr clean"):
        opened.read("r0", feature="bf3")


@pytest.mark.parametrize("form", ["FLAC", "RF64", "mono"])
def test_other_containers_give_the_same_features(manifest, store, form):
    samples, folder = sf.read(manifest.parent / "r0.wav", dtype="int32")[0], manifest.parent
    names = [f"m{n}.wav" for n in range(4)] if form == "mono" else ["other.audio"]
    for name, part in zip(names, np.split(samples, len(names), axis=1), strict=True):
        sf.write(folder / name, part, RATE, "PCM_24", format="WAV" if form == "mono" else form)
    edit(manifest, lambda m: m["recordings"][1].update(audio=names))
    extract(manifest, store)
    first, second = (open_store(store).read(name, feature="gcc-ref") for name in ("r0", "r1"))
    np.testing.assert_array_equal(first, second)


def test_one_microphone(tmp_path, store):
    manifest = make_corpus(tmp_path / "c", ["train"], array={"mics": [[0, 0, 0]]})
    extract(manifest, store, features="logmel,magphase")
    assert open_store(store).read("r0", feature="magphase").shape == (2, 1200, 64)


def test_a_new_store_measures_the_band_and_holds_later_audio_to_it(manifest, store, tmp_path):
    source = np.cumsum(np.random.default_rng(0).standard_normal(40_000)) * 1e-3
    slow = twins.plane_wave(MICS, -20, RATE, source=source)
    for n in range(4):
        wave = twins.plane_wave(MICS, 0, 48000, 2.5, seed=n)
        sf.write(manifest.parent / f"r{n}.wav", wave.T, 48000, "FLOAT")
    extract(manifest, store)
    sf.write(manifest.parent / "up.wav", resample_poly(slow, 3, 1, axis=1).T, 48000, "FLOAT")
    edit(
        manifest, lambda m: m["recordings"].append({"id": "up", "audio": "up.wav", "split": "test"})
    )
    assert "up.wav is empty above" in refused("extract", "--manifest", manifest, "--store", store)
    assert "is empty above" in extract(manifest, tmp_path / "new.zarr").output
    new = open_store(tmp_path / "new.zarr")
    assert 7000 < new.settings.transform.band_hz[1] < 9000
    peaks = new.read("up", feature="gcc-ref")[3].argmax(axis=1) - 32
    assert np.mean(np.abs(peaks - 21.5) <= 1) > 0.9


def test_awkward_ids_stay_inside_the_store(tmp_path, store):
    ids = ["../../out", "a/b", "Take 1", "take 1", "zarr.json", "é", "=1+1", "007", ".."]
    manifest = make_corpus(tmp_path / "c", ["train"] * len(ids), 1)
    edit(manifest, lambda m: [r.update(id=i) for r, i in zip(m["recordings"], ids, strict=True)])
    extract(manifest, store, features="logmel")
    assert {path.name for path in tmp_path.iterdir()} == {"c", "feats.zarr"}
    assert len({open_store(store).read(name, feature="logmel").tobytes() for name in ids}) == len(
        ids
    )


def test_never_overwrites_unasked(manifest, store):
    extract(manifest, store)
    before = tree(store)
    assert "nothing to do" in extract(manifest, store).output
    edit(manifest, lambda m: m.update(speed_of_sound=340))
    assert "343.0, now 340.0" in refused("extract", "--manifest", manifest, "--store", store)
    assert tree(store) == before
    words = ("extract", "--manifest", manifest, "--store", manifest.parent, "--overwrite")
    assert "not an asdl store" in refused(*words)


def test_refuses_what_the_disk_cannot_hold(manifest, store, monkeypatch):
    usage = shutil.disk_usage(manifest)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "1.0 kB free" in refused("extract", "--manifest", manifest, "--store", store)
    assert not store.exists()


def test_extraction_never_imports_torch(manifest, store):
    code = (
        "import sys; from asdl.cli.extract import extract; "
        "extract(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    words = ["--manifest", manifest, "--store", store, "--features", "logmel"]
    subprocess.run([sys.executable, "-c", code, *words], check=True)
    assert open_store(store).snrs == ["clean"]


def aira(d):
    return [[0, 0, 0], [0, d, 0], [-0.866 * d, d / 2, 0]]


RESPEAKER = (0.02285 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])).tolist()


@pytest.mark.parametrize(
    ("name", "mics", "azimuth", "others"),
    [
        ("aira/clean-1source.flac", aira(0.18), -60, [1]),  # its third channel is faulty
        ("aira/noisy-1source.flac", aira(0.21), 0, [1]),
        *(
            (f"respeaker/{d}cm-take{n}.wav", RESPEAKER, 180, [1, 2, 3])
            for d in (50, 150)
            for n in (1, 2)
        ),
    ],
)
def test_real_recordings_peak_at_their_labelled_direction(
    data, tmp_path, store, name, mics, azimuth, others
):
    recordings = [{"id": "real", "audio": str(data / name), "split": "test"}]
    keys = {"fps": 30, "field_of_view": 360, "array": {"mics": mics}, "recordings": recordings}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(keys))
    extract(tmp_path / "m.yaml", store)
    opened = open_store(store)
    x, settings = opened.read("real", feature="gcc-ref"), opened.settings
    loud = x[0].mean(axis=1) > np.quantile(x[0].mean(axis=1), 0.8)
    lead = np.array(mics) @ [np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0]
    for other in others:
        lag = x[other, loud].mean(axis=0).argmax() - settings.width // 2
        expected = (lead[0] - lead[other]) / 343 * settings.transform.sample_rate
        assert lag == pytest.approx(expected, abs=settings.transform.sample_rate / 20_000)  # 50 µs


def test_python_values_give_the_commands_store(manifest, store, tmp_path):
    words = ("--mics", "2,3,4", "--snr", "clean,10", "--seed", 3)
    extract(manifest, store, *words, features="gcc-ref,logmel")
    choices = {"features": ["gcc-ref", "logmel"], "mics": range(2, 5), "snr": ("clean", 10.0)}
    made = pipeline.extract(str(manifest), str(tmp_path / "py.zarr"), seed=np.int64(3), **choices)
    assert made.snrs == ["clean", "10"] and tree(made.root) == tree(store)
    copy = pipeline.stage(str(store), out=str(tmp_path / "copy.zarr"), mics=2, snr=10)
    np.testing.assert_array_equal(
        *(s.read("r1", feature="gcc-ref", mics=2, snr=10) for s in (copy, made))
    )
    assert pipeline.verify(copy.root).problems == []


def test_an_snr_of_0_is_not_taken_for_none(manifest, store):
    assert pipeline.extract(manifest, store, features="logmel", snr=0).snrs == ["0"]


@pytest.mark.parametrize(
    "bad",
    [{"dtype": "int8"}, {"noise": "white"}, {"seed": -1}, {"workers": 0}, {"part": (2, 2)}],
    ids=str,
)
def test_bad_arguments_are_named_before_anything_is_written(manifest, store, bad):
    [name] = bad
    with pytest.raises(AsdlError, match=f"^{name} is "):
        pipeline.extract(manifest, store, **bad)
    assert not store.exists()


def test_extraction_lists_the_subsets_chosen(manifest, store):
    edit(manifest, lambda m: m["array"].update(subsets={"2": [1, 4], "wide": [4, 1]}))
    said = extract(manifest, store, "--mics", "2,3,wide", "--dry-run").output
    assert (
        "3 microphone subsets:\n"
        "  --mics 2 is channels 1, 4\n"
        "  --mics 3 is channels 1, 2, 3\n"
        "  --mics wide is channels 4, 1\n"
    ) in said


def test_reading_a_store_imports_nothing_heavy(reference):
    code = (
        "import sys; from asdl.pipeline import open_store; "
        "open_store(sys.argv[1]).read('r0', feature='gcc-ref'); "
        "assert not {'dask', 'matplotlib', 'torch', 'zarr'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, reference.store], check=True)
