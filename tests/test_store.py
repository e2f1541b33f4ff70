"""A store grows, moves, and tells of any damage."""

import json
import random
import re
import shutil

import numpy as np
import pytest
import soundfile as sf
from conftest import ROOT
from corpora import RATE, edit, extract, invoke, make_corpus, matches, refused, run, tree

from asdl.features import AsdlError
from asdl.models.loader import Clips
from asdl.pipeline import open_store
from asdl.pipeline.extraction.blocks import BlockWork
from asdl.pipeline.store.nodes import with_crc


def shard_times(store):
    return {path: path.stat().st_mtime_ns for path in matches(store, "recordings/*/*/planes/c.*.0")}


def flip(path, at=None):
    content = bytearray(path.read_bytes())
    content[random.Random(path.name).randrange(len(content)) if at is None else at] ^= 4
    path.write_bytes(content)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": flip,
    "flipped at the end": lambda path: flip(path, -8),
}
PIECES = [
    "recordings/r1/10dB-*/planes/c.0.0.0",
    "recordings/r1/10dB-*/sums/c.1.0.0.0",
    "recordings/r1/10dB-*/planes/zarr.json",
    "recordings/r1/labels/c.0.0.0",
    "recordings/r1/zarr.json",
    "requests/*/zarr.json",
    "catalog/zarr.json",
    "mics/c.0.0",
    "zarr.json",
]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("piece", PIECES)
def test_damage_is_caught_and_only_that_is_redone(reference, store, piece, damage):
    shutil.copytree(reference.store, store)
    [path] = store.glob(piece)
    DAMAGE[damage](path)
    with pytest.raises(AsdlError, match="asdl verify"):
        for feature in ("gcc-ref", "bf3"):
            list(Clips(open_store(store), ["r1"], feature=feature, snrs=["10"]))
    result = invoke("verify", "--store", store)
    assert result.exit_code == 1 and str(path) in result.output
    before = shard_times(store)
    run(*reference.words, "--store", store)
    assert tree(store) == reference.files
    assert len(shard_times(store).items() - before.items()) == (
        "dB" in piece and "json" not in piece
    )
    assert "is intact" in run("verify", store).output


@pytest.mark.parametrize(
    "folder", ["requests/*/", "recordings/r2", "recordings/r2/clean-*", "beams/4*"]
)
def test_a_lost_folder(reference, store, folder):
    shutil.copytree(reference.store, store)
    shutil.rmtree(next(store.glob(folder)))
    assert invoke("verify", store).exit_code == 1
    run(*reference.words, "--store", store)
    assert "is intact" in run("verify", store).output
    assert {
        k: v for k, v in tree(store).items() if not k.startswith("requests")
    }.items() < reference.files.items()


def test_growing_adds_only_new_planes(manifest, store, tmp_path):
    everything = manifest.read_text()
    edit(manifest, lambda m: m["recordings"].pop())
    extract(manifest, store, "--mics", 2)
    before = shard_times(store)
    manifest.write_text(everything)
    more = ("--mics", "2..4", "--snr", "clean,0")
    for path in (store, tmp_path / "at-once.zarr"):
        extract(manifest, path, *more, features="gcc,salsa-lite")
    assert before.items() < shard_times(store).items()
    grown, whole = open_store(store), open_store(tmp_path / "at-once.zarr")
    for name in ("r0", "r3"):
        planes = [plane for bank in grown.banks(name, "clean") for plane in bank.planes.names]
        assert sorted(planes) == sorted(whole.banks(name, "clean")[0].planes.names)
        for snr in ("clean", 0):
            np.testing.assert_array_equal(
                *(s.read(name, feature="gcc", snr=snr) for s in (grown, whole))
            )
    assert json.loads(run("info", store, "--json").stdout)["holds"]["0"]["gcc-ref"] == [
        "2",
        "3",
        "4",
    ]
    assert "gcc         --mics 2..4" in run("info", "--store", store).output


def test_labels_splits_and_moves_need_no_features(manifest, store, tmp_path):
    extract(manifest, store)
    manifest = shutil.copytree(manifest.parent, tmp_path / "moved") / manifest.name
    store = shutil.move(store, tmp_path / "moved.zarr")
    (manifest.parent / "r0.csv").write_text("frame,active,azimuth\n3,1,7\n")
    edit(manifest, lambda m: m["recordings"][1].update(split="test", labels=None))
    assert "nothing to do" in extract(manifest, store).output
    opened = open_store(store)
    assert opened.labels("r0")[3, 0, 1] == 7 and opened.labels("r1") is None
    assert opened.recordings[1].split == "test"


def test_changed_audio_is_refused_then_redone_alone(manifest, store):
    extract(manifest, store)
    old, before = open_store(store).read("r1", feature="gcc-ref"), tree(store)
    samples = sf.read(manifest.parent / "r1.wav")[0]
    samples[20_000, 0] += 0.25
    sf.write(manifest.parent / "r1.wav", samples, RATE, "PCM_24")
    assert "r1.wav has changed" in refused("extract", "--manifest", manifest, "--store", store)
    assert tree(store) == before
    times = shard_times(store)
    extract(manifest, store, "--overwrite")
    assert len(shard_times(store).items() - times.items()) == 1
    assert not np.array_equal(open_store(store).read("r1", feature="gcc-ref"), old)
    assert "is intact" in run("verify", store).output


def test_overwriting_other_settings_leaves_nothing_of_the_old(manifest, store, tmp_path):
    extract(manifest, store, features="bf3")
    for path in (store, tmp_path / "new.zarr"):
        extract(manifest, path, "--dtype", "float32", "--overwrite")
    assert tree(store) == tree(tmp_path / "new.zarr")


def test_an_abandoned_large_command_does_not_burden_a_small_one(manifest, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            BlockWork, "__call__", lambda _, context: (context.over.set(), context.check())
        )
        assert invoke("extract", "--manifest", manifest, "--store", store).exit_code == 130
    extract(manifest, store, features="logmel")
    assert max(path.stat().st_size for path in shard_times(store)) < 10**6
    assert open_store(store).read("r0", feature="logmel").shape == (4, 1200, 64)
    assert "--features all" in invoke("verify", store).output


def test_the_forecast(reference, store):
    said = run(*reference.words, "--store", store, "--dry-run").output
    assert not store.exists() and "of memory" in said
    size, count = re.search(r"([\d.]+) MB in (\d+) files", said).groups()
    facts = json.loads(run("info", reference.store, "--json").stdout)
    assert float(size) * 1e6 == pytest.approx(facts["bytes"], rel=0.03)
    assert int(count) == pytest.approx(facts["files"], abs=25)


def test_a_corpus_of_the_papers_size_needs_few_files(tmp_path, store):
    sf.write(tmp_path / "a.wav", np.zeros((21 * 48000, 16), np.int16), 48000)
    manifest = shutil.copy(ROOT / "data_manifest.yaml", tmp_path / "m.yaml")
    takes = [{"id": f"r{n}", "audio": "a.wav", "split": "train"} for n in range(60)]
    edit(manifest, lambda m: m.update(recordings=takes, band=[0, 24000]))
    said = extract(
        manifest, store, "--mics", "2..16", "--snr", "all", "--dry-run", features="all"
    ).output
    assert 1000 < int(re.search(r"in ([\d,]+) files", said)[1].replace(",", "")) < 20_000


def test_staging_copies_just_the_planes_asked_for(reference, store):
    run("stage", "--store", reference.store, "--out", store, "--mics", 2, "--snr", 10)
    assert "is intact" in run("verify", store).output
    both = [open_store(path) for path in (store, reference.store)]
    assert [bank.planes.names for bank in both[0].banks("r0", "10")] == [["logmel:1", "gcc:1,2"]]
    copy, original = (Clips(s, ["r0", "r1"], feature="gcc-ref", mics=2, snrs=["10"]) for s in both)
    for ours, theirs in zip(copy[9], original[9], strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_format_1_still_opens(tmp_path):
    kept = shutil.copytree(ROOT / "tests/format1", tmp_path / "kept")
    expected = json.loads((kept / "expected.json").read_text())
    assert "is intact" in run("verify", kept / "feats.zarr").output
    x = open_store(kept / "feats.zarr").read("r1", feature="gcc-ref", snr=10)
    assert x.sum(axis=(1, 2), dtype=float) == pytest.approx(expected["sums"])
    scores = json.loads(run("eval", "--run", kept / "run", "--json").stdout)
    for name in ("f1", "det_err", "distance_deg"):
        assert scores[name] == pytest.approx(expected["scores"][name], rel=1e-3)
    # Its audio can be made again, and is then recognised: the digests have not changed either.
    manifest = make_corpus(
        tmp_path / "corpus", ["train", "test"], 1, array={"mics": expected["mics"]}
    )
    run("stage", "--store", kept / "feats.zarr", "--out", tmp_path / "new.zarr")
    assert "nothing to do" in extract(manifest, tmp_path / "new.zarr", "--snr", 10).output
    again = run("eval", "--run", kept / "run", "--store", tmp_path / "new.zarr", "--json")
    assert json.loads(again.stdout)["f1"] == scores["f1"]


def test_format_2_still_opens(tmp_path):
    kept = shutil.copytree(ROOT / "tests/format2/feats.zarr", tmp_path / "feats.zarr")
    expected = json.loads((ROOT / "tests/format2/store.json").read_text())
    assert "is intact" in run("verify", kept).output
    x = open_store(kept).read("r1", feature="gcc-ref", snr=10)
    assert x.sum(axis=(1, 2), dtype=float) == pytest.approx(expected["sums"])
    manifest = make_corpus(
        tmp_path / "corpus", ["train", "test"], 1, array={"mics": expected["mics"]}
    )
    assert "nothing to do" in extract(manifest, kept, "--snr", 10).output


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/format*/*.zarr")), ids=lambda p: p.parent.name
)
def test_staging_with_no_options_copies_all_of_a_released_store(path, store):
    old = open_store(shutil.copytree(path, store.with_name("old.zarr")))
    run("stage", "--store", old.root, "--out", store)
    assert "is intact" in run("verify", store).output
    new = open_store(store)
    assert (new.recipe.format, new.requests) == (
        4 if old.recipe.format == 1 else old.recipe.format,
        old.requests,
    )
    assert old.recipe.format == 1 or tree(store) == tree(path)
    for snr in old.snrs:
        for feature, subsets in old.holdings(snr).items():
            choice = {"feature": feature, "mics": subsets[-1], "snr": snr}
            np.testing.assert_array_equal(new.read("r0", **choice), old.read("r0", **choice))


def test_what_staging_is_not_told_is_all_that_goes_with_the_rest(manifest, store, tmp_path):
    extract(manifest, store, "--mics", "2,3", "--snr", "10,0", features="bf3")
    extract(manifest, store, "--mics", 3, "--snr", 10, features="salsa-lite")
    copies = {
        (): {"10": "bf3 2,3; salsa-lite 2,3", "0": "bf3 2,3"},
        ("--snr", 0): {"0": "bf3 2,3"},
        ("--features", "bf3"): {"10": "bf3 2,3", "0": "bf3 2,3"},
        ("--features", "salsa-lite"): {"10": "salsa-lite 2,3"},
        ("--mics", 2): {"10": "bf3 2; salsa-lite 2", "0": "bf3 2"},
    }
    for number, (words, expected) in enumerate(copies.items()):
        out = tmp_path / f"{number}.zarr"
        run("stage", "--store", store, "--out", out, *words)
        run("verify", out)
        copy = open_store(out)
        held = {snr: sorted(copy.holdings(snr).items()) for snr in copy.snrs}
        assert {s: "; ".join(f"{f} {','.join(m)}" for f, m in held[s]) for s in held} == expected
    assert tree(tmp_path / "0.zarr") == tree(store)
    for words, said in (
        (("--snr", 20), "holds no 20"),
        (("--mics", 4), "Add it"),
        (("--features", "gcc"), "Add it"),
        (("--features", "salsa-lite", "--snr", "10,0"), "at SNR 0"),
    ):
        assert said in refused("stage", "--store", store, "--out", tmp_path / "no", *words)
    assert not (tmp_path / "no").exists()


def test_format_1_is_added_to_once_it_is_converted(tmp_path):
    kept = shutil.copytree(ROOT / "tests/format1/feats.zarr", tmp_path / "feats.zarr")
    before, mics = tree(kept), open_store(kept).settings.array.positions.tolist()
    manifest = make_corpus(tmp_path / "corpus", ["train", "test"], 1, array={"mics": mics})
    for more in ([], ["--overwrite"], ["--dry-run"]):
        said = refused("extract", "--manifest", manifest, "--store", kept, *more)
        assert tree(kept) == before
    run("stage", *said.split("asdl stage")[1].split())
    new = tmp_path / "feats-new.zarr"
    extract(manifest, new, "--snr", "10,0", features="gcc-ref,bf3")
    assert "is intact" in run("verify", new).output and "format 4," in run("info", new).output
    run("remove", kept, "--recording", "r0")
    assert "is intact" in run("verify", kept).output
    (kept / "catalog/zarr.json").write_text("{}")
    assert refused("verify", kept).rstrip().endswith("Extract to a new --store.")


def test_format_2_is_staged_repaired_and_extended(tmp_path):
    kept = shutil.copytree(ROOT / "tests/format2/feats.zarr", tmp_path / "feats.zarr")
    before, mics = tree(kept), open_store(kept).settings.array.positions.tolist()
    run("stage", "--store", kept, "--out", tmp_path / "staged.zarr", "--snr", 10)
    assert tree(tmp_path / "staged.zarr") == before | {
        name: digest
        for name, digest in tree(tmp_path / "staged.zarr").items()
        if name.startswith("requests")
    }
    old = open_store(kept).read("r1", feature="gcc-ref", snr=10)
    shutil.rmtree(kept / "recordings/r1")
    (kept / "zarr.json").unlink()
    manifest = make_corpus(tmp_path / "corpus", ["train", "test"], 1, array={"mics": mics})
    extract(manifest, kept, "--snr", "10,0", features="gcc-ref,bf3")
    assert "is intact" in run("verify", kept).output
    assert "format 2," in run("info", kept).output
    assert tree(kept)["zarr.json"] == before["zarr.json"]
    new = open_store(kept).read("r1", feature="gcc-ref", snr=10)
    np.testing.assert_allclose(new, old, rtol=2e-3, atol=1e-4)


def test_newer_formats_are_refused(manifest, tmp_path):
    kept = shutil.copytree(ROOT / "tests/format1", tmp_path / "kept")
    for path in (kept / "feats.zarr/zarr.json", kept / "run/settings.json"):
        path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    store = ("--store", kept / "feats.zarr")
    for words in (
        ("info", *store),
        ("extract", "--manifest", manifest, *store, "--overwrite"),
        ("eval", "--run", kept / "run"),
    ):
        assert re.search("format 99.*Upgrade asdl", refused(*words))


def test_a_subset_added_after_extraction_asks_to_extract_again(manifest, store, tmp_path):
    extract(manifest, store)
    edit(manifest, lambda m: m["array"].update(subsets={"wide": [1, 4]}))
    with pytest.raises(AsdlError, match="extract again with --mics wide"):
        open_store(store).read("r0", feature="gcc-ref", mics="wide")
    stage = ("stage", "--store", store, "--out", tmp_path / "copy", "--mics")
    assert "extract again" in refused(*stage, "wide")
    assert "extract again" not in refused(*stage, 5)
    extract(manifest, store, "--mics", "wide")
    assert len(open_store(store).read("r0", feature="gcc-ref", mics="wide")) == 2


def other_settings(manifest, store):
    extract(manifest, store, "--dtype", "float32", "--overwrite")


def other_audio(manifest, store):
    samples = sf.read(manifest.parent / "r1.wav")[0]
    sf.write(manifest.parent / "r1.wav", samples / 2, RATE, "PCM_24")
    extract(manifest, store, "--overwrite")


def deleted(manifest, store):
    shutil.rmtree(store)


@pytest.mark.parametrize("change", [other_settings, other_audio, deleted])
def test_a_store_changed_under_its_reader_is_not_called_damaged(manifest, store, change):
    extract(manifest, store)
    opened = open_store(store)
    stack = opened.stack("r1", feature="gcc-ref")
    change(manifest, store)
    readings = [
        lambda: stack.read(0, np.empty((4, 16, 64), np.float32)),
        lambda: opened.scaler([stack], opened.planes("gcc-ref")),
    ]
    if change is not other_audio:  # whose new features are simply found
        readings.append(lambda: opened.read("r1", feature="gcc-ref"))
    for reading in readings:
        with pytest.raises(AsdlError, match="was changed while it was being read") as caught:
            reading()
        assert "asdl verify" not in str(caught.value)


def test_labels_changed_under_a_reader_are_not_called_damaged(manifest, store):
    extract(manifest, store)
    opened = open_store(store)
    (manifest.parent / "r0.csv").write_text("frame,active,azimuth\n3,1,7\n")
    extract(manifest, store)
    with pytest.raises(AsdlError, match="'r0' now has other labels"):
        opened.labels("r0")


def test_verify_allows_for_the_rounding_of_beam_weights_and_no_more(manifest, store):
    extract(manifest, store, features="bf3")
    [path] = store.glob("beams/*/weights/c.0.0.0")
    weights = np.frombuffer(path.read_bytes()[:-4], np.float32)
    path.write_bytes(with_crc(np.nextafter(weights, np.float32(9)).tobytes()))
    assert "is intact" in run("verify", store).output
    path.write_bytes(with_crc((weights * np.float32(1.001)).tobytes()))
    assert "has been altered" in invoke("verify", store).output
