"""However the work is divided or interrupted, it ends in the same store, byte for byte."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import forked
import psutil
import pytest
import torch
from corpora import ASDL, is_writing_a_shard, refused, run, tree, wait_for
from distributed import Client, LocalCluster

from asdl.models.runs.checkpoint import Checkpoint
from asdl.pipeline.execution.threads import allocated_cores
from asdl.pipeline.extraction.plan import share
from asdl.pipeline.store.shards import BLOCK_FRAMES, blocks_in


def test_several_workers(reference, store):
    run(*reference.words, "--store", store, "--workers", 3)
    assert tree(store) == reference.files


def test_parts_in_any_order_are_usable_only_once_all_have_ended(reference, store):
    for part in (5, 2, 6, 3, 4, 0, 2):
        run(*reference.words, "--store", store, "--part", f"{part}/7")
    assert "r0" in refused("train", "--store", store, "--out", store.parent / "run")
    run(*reference.words, "--store", store, "--part", "1/7")
    assert tree(store) == reference.files


@pytest.mark.parametrize(
    "parts", [[f"{n}/7" for n in range(7)], ["0/1"] * 3], ids=["parts", "twins"]
)
def test_commands_started_at_once(reference, tmp_path, parts):
    for trial in range(4):
        store = tmp_path / f"{trial}.zarr"
        started = [forked.start(*reference.words, "--store", store, "--part", p) for p in parts]
        assert [forked.status(process) for process in started] == [0] * len(parts)
        assert tree(store) == reference.files


def test_shares_are_balanced_and_cover_every_block_once():
    frames = {str(n): random.Random(n).randrange(1000, 60_000) for n in range(200)} | {
        "long": 10**6
    }
    shares = [share(frames, part, 7) for part in range(7)]
    blocks = [(name, block) for mine in shares for name in mine for block in mine[name]]
    assert sorted(blocks) == sorted((n, b) for n in frames for b in range(blocks_in(frames[n])))
    loads = [
        sum(min(BLOCK_FRAMES, frames[name] - b * BLOCK_FRAMES) for name in mine for b in mine[name])
        for mine in shares
    ]
    assert max(loads) - min(loads) <= 2 * BLOCK_FRAMES


def test_fifty_kills_at_random_moments(reference, store):
    words, rng, kills = [*reference.words, "--store", store], random.Random(0), 0
    assert forked.status(forked.start(*words)) == 0
    shutil.rmtree(store)
    began = time.monotonic()
    assert forked.status(forked.start(*words)) == 0
    whole = time.monotonic() - began
    while kills < 50:
        shutil.rmtree(store)
        for _ in range(rng.randint(1, 3)):
            process = forked.start(*words)
            time.sleep(rng.uniform(0, whole))
            process.kill()
            kills += forked.status(process) == -signal.SIGKILL
        run(*words)
        assert tree(store) == reference.files
        assert all(any(folder.iterdir()) for folder in store.rglob("*") if folder.is_dir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_cleanly_and_says_how_to_continue(reference, store, tmp_path, number):
    process = forked.start(*reference.words, "--store", store, "--workers", 1, log=tmp_path / "log")
    wait_for(lambda: is_writing_a_shard(store))
    os.kill(process.pid, number)
    assert forked.status(process) == 128 + number
    assert "same command again" in (tmp_path / "log").read_text()
    assert tree(store).items() < reference.files.items()
    run(*reference.words, "--store", store)
    assert tree(store) == reference.files


def test_a_failed_write(reference, store, tmp_path):
    process = forked.start(
        *reference.words, "--store", store, log=tmp_path / "log", file_limit=10**6
    )
    assert forked.status(process) == 1
    assert re.search(r"Error: .*c\.0\.0\.0: File too large", (tmp_path / "log").read_text())
    run(*reference.words, "--store", store)
    assert tree(store) == reference.files


def test_a_disk_that_fills_during_the_run(reference, tmp_path):
    disk, log = tmp_path / "disk", tmp_path / "log"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        store = disk / "feats.zarr"
        process = forked.start(*reference.words, "--store", store, "--workers", 1, log=log)
        wait_for(lambda: is_writing_a_shard(store))
        os.kill(process.pid, signal.SIGSTOP)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 10**6))
        os.kill(process.pid, signal.SIGCONT)
        assert forked.status(process) == 1
        assert "No space left" in log.read_text() and "Traceback" not in log.read_text()
        (disk / "filler").unlink()
        run(*reference.words, "--store", store)
        assert tree(store) == reference.files
    finally:
        subprocess.run(["umount", disk], check=True)


@mock.patch.dict(os.environ)  # a Dask nanny changes its parent's thread limits
def test_a_dask_cluster_that_loses_a_worker(reference, store):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        [pid] = client.run(os.getpid).values()
        process = forked.start(
            *reference.words, "--store", store, "--scheduler", cluster.scheduler_address
        )
        wait_for(lambda: is_writing_a_shard(store))
        os.kill(pid, signal.SIGKILL)
        assert forked.status(process) == 0
    assert tree(store) == reference.files


def test_by_default_nothing_listens(reference, store):
    process = forked.start(*reference.words, "--store", store, "--workers", 2)
    wait_for(lambda: is_writing_a_shard(store))
    os.kill(process.pid, signal.SIGSTOP)
    found = psutil.Process(process.pid)
    sockets, children = found.net_connections("inet"), found.children()
    process.kill()
    assert (sockets, children) == ([], [])


def test_workers_follow_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allocated_cores() == 1


def test_killed_training_and_folds_in_parts_end_in_the_same_weights(reference, tmp_path):
    words = [
        "train",
        "--store",
        reference.store,
        "--epochs",
        6,
        "--folds",
        2,
        "--device",
        "cpu",
        "--out",
    ]
    run(*words, tmp_path / "whole")
    process = subprocess.Popen([ASDL, *map(str, words), tmp_path / "cut", "--part", "0/2"])
    wait_for((tmp_path / "cut/checkpoint.pt").exists)
    process.kill()
    process.wait()
    assert "not finished" in refused("eval", "--run", tmp_path / "cut")
    assert "Continuing from epoch" in run(*words, tmp_path / "cut", "--part", "0/2").output
    assert not (tmp_path / "cut/scores.json").exists()
    run(*words, tmp_path / "cut", "--part", "1/2")
    assert tree(tmp_path / "cut")["scores.json"] == tree(tmp_path / "whole")["scores.json"]
    weights = [Checkpoint.load(tmp_path / n / "checkpoint.pt").weights for n in ("whole", "cut")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


COMPUTE = """
import numpy as np
from asdl.features import compute
rig = {"sample_rate": 48000, "mics": [[0, 0, 0]], "fps": 30, "field_of_view": 55}
x = compute(np.ones((1, 1600)), feature="magphase", **rig)
print(round(float(x[0, 0, 0])))
"""


def test_cold_starts_at_once_fill_one_cache_that_later_runs_only_read(tmp_path):
    def start(cache):
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_DEBUG_CACHE": "1"}
        return subprocess.Popen(
            [sys.executable, "-c", COMPUTE], env=env, stdout=subprocess.PIPE, text=True
        )

    said = [process.communicate()[0] for process in [start(tmp_path / "cache") for _ in range(8)]]
    assert all(text.endswith("48\n") for text in said)  # 20 log10(256)
    assert "".join(said).count("data saved") == 2  # each kernel is compiled once between them
    later = start(tmp_path / "cache").communicate()[0]
    assert later.count("data loaded") == 2 and "saved" not in later
    (tmp_path / "file").touch()
    assert start(tmp_path / "file" / "cannot-be-made").communicate()[0] == "48\n"
