"""The cache of compiled kernels, and processors of other kinds."""

import os
import subprocess
import sys
from pathlib import Path

import filelock
import numba
import numpy as np
import pytest

from asdl.features import compute
from asdl.features.kernels import jit
from asdl.features.kernels.packing import pack, unpack
from asdl.features.kernels.simd import LANES


def double(values):
    values[0] *= 2


@pytest.fixture
def compile_once(tmp_path, monkeypatch):
    """A function that loads a kernel as a new process would, and says if it came from the cache."""
    monkeypatch.setattr(jit, "_cache_folder", lambda: tmp_path / "cache")

    def compile_once():
        compiled = jit._compile(double, "void(f8[::1])")
        compiled(values := np.ones(1))
        assert values[0] == 2
        return bool(compiled.stats.cache_hits)

    return compile_once


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda c: b"", lambda c: c[: len(c) // 2], flipped])
def test_a_damaged_cache_heals(compile_once, tmp_path, damage):
    assert [compile_once(), compile_once()] == [False, True]
    for path in tmp_path.rglob("*"):
        if path.is_file() and path.suffix != ".lock":
            path.write_bytes(damage(path.read_bytes()))
    assert [compile_once(), compile_once()] == [False, True]


def test_a_lock_that_is_never_released_is_waited_for_once(compile_once, tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/test_kernels.double.lock").write_text("1\nanother-node\n")
    locks = []

    def soft_lock(*args, **kwargs):  # what filelock uses where flock is missing
        locks.append(filelock.SoftFileLock(*args, **kwargs))
        return locks[-1]

    monkeypatch.setattr(jit, "FileLock", soft_lock)
    monkeypatch.setattr(jit, "_LOCK_TIMEOUT_S", 0.05)
    assert [compile_once(), compile_once()] == [False, True]
    [lock] = locks
    assert Path(lock.lock_file).read_text() == "1\nanother-node\n"


def test_a_cache_that_cannot_be_written_is_done_without(compile_once, tmp_path):
    (tmp_path / "cache").touch()
    before = numba.config.CACHE_DIR
    assert [compile_once(), compile_once()] == [False, False]
    assert before == numba.config.CACHE_DIR


def conversions():
    """Every float16, the ties between them, their float32 neighbours and random bits; narrowed."""
    every = np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        exact = every.view(np.float16).astype(np.float32)
        ties = (exact + np.roll(exact, -1)) / 2
    ties[0x7BFF], ties[0xFBFF] = 65520, -65520  # where overflow begins
    bits = np.concatenate([exact, ties]).view(np.uint32)
    random = np.random.default_rng(0).integers(2**32, size=2**18, dtype=np.uint32)
    floats = np.concatenate([bits - 1, bits, bits + 1, random]).view(np.float32)
    narrowed = np.empty((1, 2 * len(floats)), np.uint8)
    pack(floats.reshape(1, -1, 16), narrowed, 0, 2, np.zeros((1, 2, 16)))
    widened, ones = np.empty((1, 2**12, 16), np.float32), np.ones((1, 16), np.float32)
    unpack(every.view(np.uint8)[None], 0, 2, 1, 0 * ones, ones, widened)
    return {
        "floats": floats,
        "narrowed": narrowed.view(np.float16).ravel(),
        "exact": exact,
        "widened": widened.ravel(),
    }


def test_float16_has_the_same_bits_without_f16c(tmp_path):
    program = "import sys, numpy, test_kernels as t; numpy.savez(sys.argv[1], **t.conversions())"
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, tmp_path / "out.npz"], env=env, check=True)
    generic = dict(np.load(tmp_path / "out.npz"))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(generic["narrowed"], generic["floats"].astype(np.float16))
        np.testing.assert_array_equal(generic["widened"], generic["exact"])
    for name, native in conversions().items():
        assert generic[name].tobytes() == native.tobytes()


def planes_and_sums():
    """With 48 bins, which are an odd count of 16-lane vectors. benchmarks/lanes.py has the rest."""
    audio = np.random.default_rng(0).standard_normal((2, 4000))
    rig = {"sample_rate": 16000, "mics": [[0, -0.1, 0], [0, 0.1, 0]], "field_of_view": 55}
    planes = compute(audio, feature="magphase", fps=30, width=48, window=1024, **rig)
    stored, sums = np.empty((4, 2 * planes[0].size), np.uint8), np.zeros((4, 2, 48))
    pack(planes, stored, 0, 2, sums)
    unpack(stored, 0, 2, 1, planes[:, 0].copy(), planes[:, 1].copy(), read := planes.copy())
    return {"planes": planes, "sums": sums, "read": read}


def test_bits_are_the_same_with_the_other_count_of_lanes(tmp_path):
    program = (
        "import sys, numpy, test_kernels as t; "
        "numpy.savez(sys.argv[1], lanes=t.LANES, cache=str(t.jit._cache_folder()), "
        "**t.planes_and_sums())"
    )
    lanes = 8 if LANES == 16 else 16
    env = os.environ | {"ASDL_LANES": str(lanes), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, tmp_path / "out.npz"], env=env, check=True)
    other = np.load(tmp_path / "out.npz")
    assert other["lanes"] == lanes and other["cache"] != str(jit._cache_folder())
    for name, ours in planes_and_sums().items():
        assert other[name].tobytes() == ours.tobytes()
