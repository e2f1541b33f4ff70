"""No two commands that use one store at once harm it, and a killed one holds nobody up."""

import errno
import logging
import os
import pickle
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import forked
import numpy as np
import pytest
import soundfile as sf
from corpora import RATE, edit, is_writing_a_shard, make_corpus, refused, run, tree, wait_for

from asdl.features import AsdlError
from asdl.pipeline import extract, open_store, remove, stage, verify
from asdl.pipeline.execution.threads import WorkContext, Workers
from asdl.pipeline.extraction.blocks import BlockWork
from asdl.pipeline.store import locks, verification
from asdl.pipeline.store.banks import Bank

FEATURES = "gcc-ref,bf3,bf7,magphase"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    manifest = make_corpus(folder / "corpus", ["train", "test"], 1)
    extract(manifest, folder / "feats.zarr", features=FEATURES, snr="clean,10")
    other = Path(shutil.copy(manifest, manifest.with_name("other.yaml")))
    edit(other, lambda m: m["recordings"][0].update(labels="r1.csv"))
    return manifest, other, folder / "feats.zarr"


@pytest.fixture
def full(made, store):
    return shutil.copytree(made[2], store)


COMMANDS = {
    "extract": lambda made, s: extract(made[0], s, features="salsa-lite", snr="clean,10"),
    "extract more": lambda made, s: extract(made[0], s, features="gcc", snr=0),
    "other labels": lambda made, s: extract(made[1], s, features="bf15", snr="clean"),
    "overwrite": lambda made, s: extract(
        made[0], s, features=FEATURES, snr="clean,10", dtype="float32", overwrite=True
    ),
    "remove": lambda made, s: remove(s, features="magphase"),
    "remove more": lambda made, s: remove(s, features="bf3"),
    "stage in": lambda made, s: stage(made[2], out=s, features="bf7", snr=10),
    "stage out": lambda made, s: stage(s, out=s.with_suffix(".copy")),
    "verify": lambda made, s: verify(s),
}
TAKE_TURNS = [
    ("remove", "remove more"),
    ("remove", "extract"),
    ("remove", "overwrite"),
    ("remove", "stage in"),
    ("remove", "stage out"),
    ("remove", "verify"),
    ("extract", "remove"),
    ("extract", "overwrite"),
    ("extract", "other labels"),
    ("extract", "stage in"),
    ("overwrite", "extract"),
    ("overwrite", "remove"),
    ("overwrite", "verify"),
    ("overwrite", "stage out"),
    ("stage in", "remove"),
    ("stage in", "overwrite"),
    ("stage out", "remove"),
    ("stage out", "overwrite"),
    ("verify", "remove"),
    ("verify", "overwrite"),
]
RUN_TOGETHER = [
    ("extract", "extract"),
    ("extract", "extract more"),
    ("extract", "stage out"),
    ("stage out", "extract"),
    ("stage out", "verify"),
    ("verify", "extract"),
]


def overlapping(first, second, monkeypatch, caplog):
    """Start `second` when `first` is about to do its blocks. Returns whether it had to wait."""
    paused, go_on, work = Event(), Event(), Workers.run

    def pausing(self, title, items):
        if items and not title.startswith(("Checking", "Measuring")) and not paused.is_set():
            paused.set()
            go_on.wait(60)
        return work(self, title, items)

    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(Workers, "run", pausing)
        try:
            one = pool.submit(first)
            assert paused.wait(60)
            two = pool.submit(second)
            wait_for(lambda: two.done() or "Waiting for process" in caplog.text)
            waited = not two.done()
        finally:
            go_on.set()
        one.result(), two.result()
    return waited


@pytest.mark.parametrize(("first", "second"), TAKE_TURNS + RUN_TOGETHER)
def test_two_commands_at_once_give_what_they_give_in_turn(
    made, full, tmp_path, monkeypatch, caplog, first, second
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    in_turn = shutil.copytree(full, tmp_path / "in-turn.zarr")
    for name in (first, second):
        COMMANDS[name](made, in_turn)
    waited = overlapping(
        lambda: COMMANDS[first](made, full),
        lambda: COMMANDS[second](made, full),
        monkeypatch,
        caplog,
    )
    assert tree(full) == tree(in_turn) and verify(full).problems == []
    assert waited == ((first, second) in TAKE_TURNS)


def test_removals_in_processes_of_their_own(made, tmp_path):
    for trial in range(3):
        store = shutil.copytree(made[2], tmp_path / str(trial))
        names = ("magphase", "bf3", "bf7")
        started = [forked.start("remove", store, "--features", name) for name in names]
        assert [forked.status(process) for process in started] == [0, 0, 0]
        assert verify(store).problems == [] and not set(names) & {*open_store(store).holdings("10")}
        kept, before = (open_store(s).read("r1", feature="gcc-ref") for s in (store, made[2]))
        np.testing.assert_array_equal(kept, before)


class InterruptedWait(Exception):
    """A command was about to wait for its turn."""


@pytest.fixture
def no_waiting(monkeypatch):
    def refuse(message):
        raise InterruptedWait(message)

    monkeypatch.setattr(logging.getLogger("asdl"), "warning", refuse)


def test_a_suspended_command_keeps_its_lock_and_a_killed_one_does_not(reference, store, no_waiting):
    process = forked.start(*reference.words, "--store", store, "--workers", 1)
    try:
        wait_for(lambda: is_writing_a_shard(store))
        os.kill(process.pid, signal.SIGSTOP)
        [lock] = store.glob("lock.*")
        os.utime(lock, (0, 0))
        with pytest.raises(InterruptedWait, match=f"process {process.pid} on"):
            remove(store, snr=10)
    finally:
        process.kill()
    forked.status(process)
    os.utime(lock)
    remove(store, snr=10)
    assert open_store(store).snrs == ["clean"] and not lock.exists()


def lock_from_another_node(store, access, age_s):
    path = store / f"lock.{access}.node7.4242.0123456789ab"
    path.touch()
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def test_a_lock_from_another_node_counts_until_it_lapses(full, no_waiting):
    lock_from_another_node(full, "add-0123", locks.LEASE_S - 30)
    with pytest.raises(InterruptedWait, match="process 4242 on node7"):
        remove(full, snr=10)
    lock = lock_from_another_node(full, "add-0123", locks.LEASE_S + 1)
    verify(full)
    assert lock.exists()  # it was in nobody's way, and its job may only be suspended
    remove(full, snr=10)
    assert not lock.exists()


def test_locks_hold_and_are_renewed_where_there_is_no_flock(full, monkeypatch, no_waiting):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(locks, "_RENEWAL_S", 0.01)
    with locks.locked(full, locks.READ) as lock:
        os.utime(lock.path, (0, 0))
        wait_for(lambda: lock.path.stat().st_mtime > 0)
        with pytest.raises(InterruptedWait):
            remove(full, snr=10)
    remove(full, snr=10)


def test_a_removal_that_was_taken_for_dead_deletes_no_more(made, full, monkeypatch):
    work = Workers.run

    def after_a_long_suspension(self, title, items):
        for lock in full.glob("lock.*"):
            lock.unlink()
        return work(self, title, items)

    monkeypatch.setattr(Workers, "run", after_a_long_suspension)
    with pytest.raises(AsdlError, match="lost its lock"):
        remove(full, features="bf3", snr=10)
    assert tree(full).items() > tree(made[2]).items()


def test_a_read_only_store_is_verified_and_staged(made, full, tmp_path, monkeypatch):
    lock_from_another_node(full, locks.EXCLUSIVE, 10**6)
    before = tree(full)

    def unless_writing(method, is_writing=lambda *_, **__: True):
        def guarded(path, *args, **kwargs):
            if full in path.parents and is_writing(*args, **kwargs):
                raise OSError(errno.EROFS, "Read-only file system")
            return method(path, *args, **kwargs)

        return guarded

    monkeypatch.setattr(Path, "open", unless_writing(Path.open, lambda mode="r", **_: "x" in mode))
    monkeypatch.setattr(Path, "unlink", unless_writing(Path.unlink))
    assert "is intact" in run("verify", full).output
    assert "gcc-ref" in stage(full, out=tmp_path / "copy").holdings("clean")
    assert tree(full) == before


def test_verify_does_not_mark_a_block_that_arrives_while_it_looks(made, full, monkeypatch):
    [shard] = full.glob("recordings/r0/clean-*/planes/c.0.0.0")
    aside, read = shard.rename(full.with_name("aside")), verification.checked_chunks

    def then_extracted(stack, *args):
        try:
            yield from read(stack, *args)
        finally:
            if stack.runs[0][0].shard_path(0) == shard:
                aside.rename(shard)

    monkeypatch.setattr(verification, "checked_chunks", then_extracted)
    assert len(verify(full).problems) == 1
    assert tree(full) == tree(made[2])


def test_a_worker_that_outlives_its_command_revives_nothing(made, full, monkeypatch):
    """Dask's workers go on with their tasks when the command that sent them is killed."""
    sent = []
    with monkeypatch.context() as patch:
        patch.setattr(BlockWork, "__call__", lambda item, _: sent.append(pickle.dumps(item)))
        extract(made[0], full, features="gcc-ref", snr=0)
    sums_path, has_removed = Bank.sums_path, []

    def removed_after_the_shard(bank, block):
        if bank.shard_path(block).exists() and not has_removed:
            has_removed.append(True)
            remove(full, snr=0)
        return sums_path(bank, block)

    monkeypatch.setattr(Bank, "sums_path", removed_after_the_shard)
    for item in sent:
        with pytest.raises(FileNotFoundError):
            WorkContext(1).run(pickle.loads(item))
    assert has_removed and tree(full) == tree(made[2])


def test_a_store_opens_at_every_step_of_an_extraction(made, full, monkeypatch):
    move, counts = Path.replace, set()

    def opening_first(path, target):
        counts.add(len(open_store(full).requests))
        return move(path, target)

    monkeypatch.setattr(Path, "replace", opening_first)
    extract(made[0], full, features="gcc", snr=0)
    assert counts == {1, 2}


def test_staging_into_itself_or_over_other_audio_is_refused(made, full, tmp_path):
    assert "is the store to copy from" in refused("stage", "--store", full, "--out", full)
    corpus = shutil.copytree(made[0].parent, tmp_path / "corpus")
    sf.write(corpus / "r1.wav", sf.read(corpus / "r1.wav")[0] / 2, RATE, "PCM_24")
    other = extract(corpus / made[0].name, tmp_path / "other.zarr", features="gcc-ref", snr="clean")
    assert "other audio or noise for 'r1'" in refused("stage", "--store", other.root, "--out", full)
    assert tree(full) == tree(made[2])
