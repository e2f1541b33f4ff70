from pathlib import Path

import pytest
from corpora import make_corpus
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the outside recordings are not at {folder}")
    return folder


@pytest.fixture
def manifest(tmp_path):
    return make_corpus(tmp_path / "corpus")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "feats.zarr"
