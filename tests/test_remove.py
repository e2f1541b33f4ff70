import errno
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from corpora import edit, extract, invoke, make_corpus, matches, refused, run, tree

from asdl.pipeline import open_store, remove, stage, verify
from asdl.pipeline.execution.threads import Workers

KEPT = ("gcc-ref", "salsa-lite")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    manifest = make_corpus(folder / "corpus", ["train", "test"], 1, noises={"fan": {"from": 9}})
    words = ("--mics", "2,4", "--snr", "clean,fan:5,fan:0")
    extract(manifest, folder / "feats.zarr", *words, features="gcc-ref,bf3,magphase")
    extract(manifest, folder / "feats.zarr", *words, features="salsa-lite")
    return manifest, folder / "feats.zarr"


@pytest.fixture
def full(original, store):
    return shutil.copytree(original[1], store)


def assert_kept(store, original):
    now, before = open_store(store), open_store(original[1])
    for feature in KEPT:
        np.testing.assert_array_equal(
            now.read("r0", feature=feature), before.read("r0", feature=feature)
        )


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("c.*"))


def test_a_feature_goes_and_the_planes_that_others_need_stay(full, original):
    files, before = tree(full), size(full)
    freed = remove(full, features="magphase,bf3", dry_run=True)
    assert tree(full) == files
    assert "shared with salsa-lite stay" in run("remove", full, "--features", "magphase,bf3").output
    assert before - size(full) == pytest.approx(freed, rel=0.05) and freed > before / 2
    assert not {"magphase", "bf3"} & open_store(full).holdings("fan:5").keys()
    assert [path.name for path in (full / "beams").iterdir()] == ["zarr.json"]
    assert_kept(full, original)
    files = tree(full)
    for shard in matches(full, "recordings/r0/*/planes/c.*"):
        shard.unlink()
    for command in refused("verify", full).splitlines()[1:]:
        run("extract", "--manifest", original[0], *shlex.split(command)[1:])
    assert tree(full) == files


def test_noises_and_recordings_go_and_can_come_back(full, original):
    run("remove", full, "--snr", "fan:0")
    assert open_store(full).snrs == ["clean", "fan:5"]
    run("remove", full, "--noises", "Fan", "--recording", "r1")
    assert "is intact" in run("verify", full).output
    assert not [name for name in tree(full) if "fan" in name or "r1" in name]
    assert_kept(full, original)
    extract(original[0], full, "--snr", "fan:5")
    back, before = (
        open_store(s).read("r1", feature="gcc-ref", snr="fan:5") for s in (full, original[1])
    )
    np.testing.assert_array_equal(back, before)


def test_unlisted_recordings(manifest, store):
    extract(manifest, store)
    edit(manifest, lambda tree: tree["recordings"].pop(1))
    extract(manifest, store)
    assert remove(store, unlisted=True) > 0 and not (store / "recordings/r1").exists()
    assert "is intact" in run("verify", store).output


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ((), "Say what to remove"),
        (("--snr", "10"), "holds no 10"),
        (("--noises", "cafe"), "holds no cafe"),
        (("--recording", "r9"), "has no recording 'r9'"),
        (("--snr", "clean", "--noises", "fan"), "would leave nothing"),
    ],
)
def test_refusals_change_nothing(full, original, words, problem):
    assert problem in refused("remove", full, *words) and tree(full) == tree(original[1])


@contextmanager
def stopped_at(last):
    """Stops a command at one of its renames. Gives a list, which is empty if it ran to its end."""
    steps, stops = count(), []

    def stopping(move):
        def moved(path, target):
            if next(steps) >= last:
                raise KeyboardInterrupt
            return move(path, target)

        return moved

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(Path, name, stopping(getattr(Path, name)))
        try:
            yield stops
        except KeyboardInterrupt:
            stops.append(last)


def removed(original, store, **unwanted):
    remove(shutil.copytree(original[1], store), **unwanted)
    return tree(store)


UNWANTED = {"features": "magphase,bf3", "snr": "fan:0", "recordings": "r1"}


def test_a_stop_at_any_step_loses_nothing_and_is_finished_by_the_same_call(
    original, tmp_path, monkeypatch
):
    whole = removed(original, tmp_path / "whole", **UNWANTED)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    for last in count(0, 3):
        store = shutil.copytree(original[1], tmp_path / str(last))
        with stopped_at(last) as stops:
            remove(store, **UNWANTED)
        if not stops:
            break
        assert_kept(store, original)
        advice = invoke("verify", store)
        assert advice.exit_code == 1 and "extract" not in advice.output.replace(str(store), "")
        remove(store, **UNWANTED)
        assert tree(store) == whole, last
    assert last > 20


@pytest.fixture
def stopped(full):
    with stopped_at(14) as stops:
        remove(full, **UNWANTED)
    assert stops
    return full


def test_verify_gives_the_command_that_finishes_a_removal(stopped, original, tmp_path):
    [command] = refused("verify", stopped).splitlines()[1:]
    assert "asdl remove --features bf3,magphase --snr fan:0 --recording r1" in command
    run(*shlex.split(command)[1:])
    assert tree(stopped) == removed(original, tmp_path / "whole", **UNWANTED)


def test_another_removal_finishes_a_stopped_one(stopped, original, tmp_path):
    assert "holds no cafe" in refused("remove", stopped, "--noises", "cafe")
    run("remove", stopped, "--features", "salsa-lite")
    assert verify(stopped).problems == []
    held = open_store(stopped).holdings("clean")
    assert "gcc-ref" in held and not {"magphase", "bf3", "salsa-lite"} & held.keys()


def test_an_extraction_finishes_a_stopped_removal_and_keeps_what_it_adds(stopped, original):
    assert "First finishing" in extract(original[0], stopped, features="bf3").output
    run("verify", stopped)
    now, before = open_store(stopped), open_store(original[1])
    assert "magphase" not in now.holdings("clean") and "fan:0" not in now.snrs
    np.testing.assert_array_equal(now.read("r1", feature="bf3"), before.read("r1", feature="bf3"))


def test_staging_into_a_store_finishes_its_stopped_removal(full, original):
    with stopped_at(8):
        remove(full, features="bf3")
    stage(original[1], out=full, features="bf3", mics=2)
    assert verify(full).problems == [] and open_store(full).holdings("clean")["bf3"] == ["2"]


def test_a_removal_that_was_stopped_without_a_note(full):
    (full / "removed.partial").mkdir()  # as 0.2.0 leaves it
    said = invoke("verify", full).output
    assert "was stopped" in said and "asdl-extract" not in said
    run("remove", full, "--snr", "fan:0")
    run("verify", full)


def test_damage_after_a_stop_does_not_block_its_own_repair(stopped, original):
    (stopped / "catalog/zarr.json").write_text("{}")
    assert "asdl-extract" in refused("verify", stopped)
    assert "must be run again" in extract(original[0], stopped).output
    assert_kept(stopped, original)


def test_a_damaged_block_does_not_stop_a_removal(full, original):
    for shard in full.glob("recordings/r1/clean-*/planes/c.0.0.0"):
        content = shard.read_bytes()
        shard.write_bytes(bytes(len(content) // 2) + content[len(content) // 2 :])
    assert "is left out" in run("remove", full, "--features", "bf3").output
    for command in refused("verify", full).splitlines()[1:]:
        assert "bf3" not in command
        run("extract", "--manifest", original[0], *shlex.split(command)[1:])
    run("verify", full)


def used(store):
    return sum(p.stat().st_blocks * 512 for p in store.rglob("*") if p.is_file())


@contextmanager
def no_free_bytes(store, error=errno.ENOSPC):
    """Refuses each file that would make the store take more of the disk than it does now."""
    most = used(store)

    def fsync(descriptor):
        while True:
            with suppress(FileNotFoundError):  # another thread's file went while they were added up
                is_full = used(store) > most
                break
        if is_full:
            raise OSError(error, os.strerror(error))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        yield


KINDS = [{"snr": "fan:0"}, {"noises": "fan"}, {"recordings": "r1"}, {"features": "bf3"}, UNWANTED]


@pytest.mark.parametrize("error", [errno.ENOSPC, errno.EDQUOT])
@pytest.mark.parametrize("unwanted", KINDS, ids="+".join)
def test_a_full_disk_is_freed(full, original, tmp_path, unwanted, error):
    with no_free_bytes(full, error):
        remove(full, **unwanted)
    assert tree(full) == removed(original, tmp_path / "roomy", **unwanted)


def test_a_removal_of_shared_planes_alone_writes_nothing(full, original):
    with no_free_bytes(full):
        assert remove(full, features="salsa-ipd") == 0
    assert tree(full) == tree(original[1]) and verify(full).problems == []


def test_a_stop_on_a_full_disk_loses_nothing(original, tmp_path, monkeypatch):
    """With one thread. Several can leave a state that is refused until some space is freed."""
    alone = Workers(1, threads_per_core=1)
    monkeypatch.setattr("asdl.pipeline.store.shrinking.Workers", lambda *_, **__: alone)
    whole = removed(original, tmp_path / "roomy", features="bf3")
    for last in range(1, 40, 6):
        store = shutil.copytree(original[1], tmp_path / str(last))
        with no_free_bytes(store):
            with stopped_at(last) as stops:
                remove(store, features="bf3")
            assert stops and verify(store).commands == ["asdl remove --features bf3"]
            remove(store)
        assert tree(store) == whole, last


def test_a_copy_made_of_hard_links_is_not_harmed_for_room(full, original, tmp_path):
    copy = shutil.copytree(full, tmp_path / "copy", copy_function=os.link)
    with no_free_bytes(full):
        assert "also name an SNR" in refused("remove", full, "--features", "bf3")
        assert_kept(full, original)
        run("remove", full, "--features", "bf3", "--snr", "fan:0")
    run("verify", full)
    assert tree(copy) == tree(original[1])


@pytest.mark.parametrize("lacking", ["bytes", "files"])
def test_a_real_disk_that_is_full(original, tmp_path, lacking):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=20m,nr_inodes=400", "tmpfs", disk]
    if subprocess.run(mount).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        store = shutil.copytree(original[1], disk / "feats.zarr")
        with pytest.raises(OSError, match="No space"):
            for number in count():
                (disk / str(number)).write_bytes(bytes(10**6 if lacking == "bytes" else 0))
        run("verify", store)
        unwanted = {"features": "bf3"} if lacking == "bytes" else UNWANTED
        assert remove(store, **unwanted) == remove(original[1], **unwanted, dry_run=True)
        assert tree(store) == removed(original, tmp_path / "roomy", **unwanted)
    finally:
        subprocess.run(["umount", disk], check=True)
