"""The names of plug-in kinds: they differ whenever the planes may, and only then."""

import os
import runpy
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import cache, partial, wraps

import numpy as np
import pytest

from asdl.features import FEATURES, AsdlError, Feature, Plane, Scaling, compute, plane_kind
from asdl.features.registry import FORMAT_1_KINDS, find_kind, present_kind


def name_of(function):
    return plane_kind(function, Scaling.WHOLE)


def applying(step):
    def applied(spectra, settings):
        return step(spectra)

    return applied


def power(exponent):
    def raised(x, settings=None):
        return x**exponent

    return raised


def scaled(x, settings=None, *, gain):
    return gain * x


def decorated(function):
    @wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


class Gain:
    def __init__(self, gain):
        self.gain, self.owner = gain, self

    def __call__(self, x, settings=None):
        return self.gain * x


@dataclass
class Options:
    step: object


def local_class(gain):
    class Local:
        def __call__(self, x, settings):
            return gain * x

    return Local()


PAIRS = {
    "lambdas on one line": lambda n: (lambda x, s: x.real, lambda x, s: x.imag)[n],
    "enclosed lambdas": lambda n: applying([lambda x: x + 1, lambda x: x - 1][n]),
    "nested lambdas": lambda n: (lambda a: lambda x, s: a * x, lambda a: lambda x, s: a + x)[n](2),
    "nested functions": lambda n: applying(power(n)),
    "partial": lambda n: partial(scaled, gain=n),
    "enclosed partial": lambda n: applying(partial(power(n))),
    "object": Gain,
    "enclosed object": lambda n: applying(Gain(n)),
    "method": lambda n: Gain(n).__call__,
    "dataclass": lambda n: applying(Options(power(n))),
    "local class": local_class,
    "decorator": lambda n: decorated(power(n)),
    "cache": lambda n: applying(cache(power(n))),
    "an array's method": lambda n: applying(np.full(3, n).dot),
}
DATA_PAIRS = {
    "number": power,
    "long array": lambda n: power(np.arange(10_000) == 5000 + n),
    "ufunc": lambda n: applying([np.sin, np.cos][n]),
    "library function": lambda n: applying([np.angle, np.real][n]),
}


@pytest.mark.parametrize("case", PAIRS | DATA_PAIRS)
def test_different_functions_have_different_names(case):
    make = (PAIRS | DATA_PAIRS)[case]
    first, again, second = name_of(make(0)), name_of(make(0)), name_of(make(1))
    assert first == again != second
    assert (first in FORMAT_1_KINDS.values()) == (case in DATA_PAIRS)  # else they shared one


def rise(spectra, settings):
    magnitude = np.abs(spectra[0][:, settings.linear_bins])
    return np.roll(magnitude, -3, axis=0) - np.roll(magnitude, 3, axis=0)


def test_a_kind_gets_the_context_that_it_declares(monkeypatch):
    kinds = [plane_kind(rise, Scaling.WHOLE, context=context) for context in (3, 200, 0)]
    assert len(set(kinds)) == 3 and kinds[2] == name_of(rise)
    planes = [Plane(kind, (0,)) for kind in ("power", *kinds[:2])]
    monkeypatch.setitem(FEATURES, "rise", Feature(lambda subset: planes, min_mics=1))
    audio = np.random.default_rng(0).standard_normal((1, 16000))
    power_db, near, far = compute(
        audio, feature="rise", sample_rate=16000, mics=[[0, 0, 0]], fps=30, field_of_view=55
    )
    magnitude = 10 ** (power_db / 20)
    np.testing.assert_allclose(near[3:-3], magnitude[6:] - magnitude[:-6], atol=1e-3)
    np.testing.assert_array_equal(near, far)


@pytest.mark.parametrize("context", [-1, 1.5, 257])
def test_a_context_out_of_range_is_refused(context):
    with pytest.raises(AsdlError, match=f"context is {context}"):
        plane_kind(rise, Scaling.WHOLE, context=context)


def test_one_function_may_be_scaled_in_two_ways():
    names = {scaling: plane_kind(power(2), scaling) for scaling in Scaling}
    assert all(find_kind(name).scaling is scaling for scaling, name in names.items())


PLAIN = """
from asdl.features import Scaling, plane_kind
import numpy as np
def make(gain, weights, words):
    def kind(x, settings, floor=1e-3):
        y = gain * weights * len(words)
        return y * x + floor
    return plane_kind(kind, Scaling.WHOLE)
NAME = make(np.float64(2), np.arange(3.0), {"a", "b", "c"})
"""


def name_in(source, path):
    path.write_text(source)
    return runpy.run_path(str(path))["NAME"]


def test_a_name_outlasts_annotations_comments_and_numpys_reprs(tmp_path):
    annotated = PLAIN.replace(
        "(x, settings, floor=1e-3):",
        '(x: np.ndarray, settings, floor: float = 1e-3) -> np.ndarray:\n        "Said."  # too',
    ).replace("y =", "y: float =")
    with np.printoptions(legacy="1.13"):
        assert name_in(annotated, tmp_path / "b.py") == "kind-fca9e80c"
    assert name_in(PLAIN.replace("+ floor", "- floor"), tmp_path / "c.py") != "kind-fca9e80c"


def test_a_name_is_the_same_in_every_process_and_release(tmp_path):
    (tmp_path / "a.py").write_text(PLAIN + "print(NAME, end='')")
    env = os.environ | {"PYTHONHASHSEED": "1"}
    said = subprocess.check_output([sys.executable, tmp_path / "a.py"], env=env, text=True)
    assert said == "kind-fca9e80c"


def test_a_kind_knows_its_name_in_format_1(tmp_path):
    name = name_in(PLAIN.replace('{"a", "b", "c"}', '"abc"'), tmp_path / "a.py")
    released = "kind-8fe8f7fc"
    assert present_kind(released) == name != released
    assert find_kind(released) is find_kind(name)
    assert present_kind("absent-00000000") == "absent-00000000"


@pytest.mark.parametrize("function", [eval("lambda x, s: x"), applying(threading.Lock())])
def test_what_cannot_be_identified_is_refused(function):
    with pytest.raises(AsdlError, match="cannot identify"):
        name_of(function)
