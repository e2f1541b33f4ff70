"""Imports run one way, and light jobs stay light."""

import ast
import subprocess
import sys
import tomllib

import pytest
from conftest import ROOT
from corpora import matches

# A name may import only from those before it.
ORDERS = {
    "": "features pipeline models cli",
    "pipeline": "messages io execution corpus tasks store extraction datasets checks simulation",
    "models": "locating levels network plots tasks holdings stored loader networks runs inference "
    "selection training study viewer hdf5",
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", ORDERS)
def test_imports_run_one_way(package):
    order, folder = ORDERS[package].split(), ROOT / package
    prefix = f"asdl.{package}." if package else "asdl."
    if package:
        assert {path.stem for path in folder.glob("[a-z]*") if path.stem != "py"} == set(order)
    for rank, name in enumerate(order):
        paths = [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")]
        assert paths, f"{folder} has no {name}"
        for path in paths:
            own = [n.removeprefix(prefix) for n in imported_by(path) if n.startswith(prefix)]
            above = {n.split(".")[0] for n in own} - set(order[: rank + 1])
            assert not above, f"{path} imports {above}"


@pytest.mark.parametrize(
    ("statement", "heavy"),
    [
        ("from asdl.models.loader import Clips", "matplotlib dask distributed"),
        ("from asdl.models import score, score_files, srp_map", "torch matplotlib dask"),
        ("from asdl.pipeline import open_store", "torch matplotlib dask"),
        ("from asdl.models import show", "torch dask scipy.optimize"),
        ("from asdl.models import predict", "av torch matplotlib scipy.optimize scipy.ndimage"),
        ("from asdl.models import Locator", "torch dask pydantic asdl.pipeline.store"),
        ("from asdl.models import evaluate", "torch matplotlib dask"),
        ("from asdl.pipeline import check", "av torch matplotlib scipy.signal"),
        ("from asdl.pipeline import simulate", "torch pyroomacoustics"),
        ("import asdl.cli.main", "numpy"),
    ],
)
def test_a_light_job_imports_nothing_heavy(statement, heavy):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(heavy.split()) & set(loaded)


def test_no_part_of_the_locating_package_imports_torch_dask_or_the_store():
    parts = [
        path.relative_to(ROOT).with_suffix("").parts
        for path in matches(ROOT, "models/locating/**/[a-z]*.py")
    ]
    code = (
        "".join(f"import asdl.{'.'.join(part)}; " for part in parts)
        + "import sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "dask", "distributed", "asdl.pipeline.store"} & set(loaded)


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path for top in ORDERS[""].split() for path in (ROOT / top).rglob("__init__.py")]
    assert set(listed) == {".".join(("asdl", *p.parent.relative_to(ROOT).parts)) for p in found}
