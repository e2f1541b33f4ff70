"""Against a real Slurm. tests/slurm.sh starts one and runs these."""

import json
import os
import subprocess

import psutil
import pytest
import yaml
from conftest import ROOT
from corpora import ASDL, is_writing_a_shard, run, tree, wait_for

pytestmark = pytest.mark.slurm


def sbatch(folder, *words):
    done = subprocess.run(["sbatch", "--wait", "--cpus-per-task=1", "--mem=1G", *words], cwd=folder)
    assert done.returncode == 0, "".join(log.read_text() for log in folder.glob("slurm-*.out"))


def test_the_shipped_scripts(reference, store, tmp_path):
    sbatch(tmp_path, ROOT / "examples/extract.sbatch", *reference.words[1:], "--store", store)
    assert tree(store) == reference.files
    sbatch(
        tmp_path, ROOT / "examples/train.sbatch", store, "bf3", "4", "10", "run", "--epochs", "1"
    )
    scores = json.loads(run("eval", "--run", tmp_path / "run", "--store", store, "--json").stdout)
    assert (scores["feature"], scores["snr"]) == ("bf3", "10")


def configured(folder, **more):
    slurm = {"cores": 1, "memory": "1.5GB", "interface": "lo"} | more
    (folder / "jobqueue.yaml").write_text(yaml.safe_dump({"jobqueue": {"slurm": slurm}}))
    return os.environ | {"DASK_CONFIG": str(folder / "jobqueue.yaml")}


def jobs():
    return subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()


def test_jobqueue_uses_tls_and_replaces_a_cancelled_job(reference, store, tmp_path):
    words = [ASDL, *reference.words, "--store", store, "--jobqueue", "slurm", "--workers", "1"]
    process = subprocess.Popen(words, env=configured(tmp_path), cwd=tmp_path)
    try:
        wait_for(lambda: is_writing_a_shard(store))
        [job] = jobs()
        subprocess.run(["scancel", "--full", "--signal=STOP", job], check=True)
        listening = [
            c.laddr.ip
            for c in psutil.net_connections("tcp")
            if c.status == "LISTEN" and c.pid and "slurm" not in psutil.Process(c.pid).name()
        ]
        assert listening and all(ip.startswith("127.") for ip in listening)
        [keys] = tmp_path.glob(".asdl-keys-*")
        assert keys.stat().st_mode & 0o077 == 0
        subprocess.run(["scancel", "--signal=KILL", job], check=True)
        assert process.wait(90) == 0
    finally:
        process.terminate()
    assert tree(store) == reference.files
    assert "tls://127." in "".join(log.read_text() for log in tmp_path.glob("slurm-*.out"))
    assert not keys.exists()
    wait_for(lambda: not jobs())


def test_a_refused_job_is_one_message(reference, store, tmp_path):
    words = [ASDL, *reference.words, "--store", store, "--jobqueue", "slurm"]
    env = configured(tmp_path, queue="nowhere")
    done = subprocess.run(words, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=20)
    assert done.returncode == 1
    assert "partition" in done.stderr and "Traceback" not in done.stderr
