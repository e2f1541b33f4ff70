from pathlib import Path

import pytest
from corpora import Reference, make_corpus, run, tree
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


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The words of a command, without --store; and the files that it writes with one worker."""
    folder = tmp_path_factory.mktemp("reference")
    manifest = make_corpus(folder / "corpus", ["train", "train", "test"], 9)
    words = [
        "extract",
        "--manifest",
        str(manifest),
        "--features",
        "gcc-ref,bf3",
        "--snr",
        "clean,10",
    ]
    run(*words, "--store", folder / "feats.zarr", "--workers", 1)
    return Reference(words, folder / "feats.zarr", tree(folder / "feats.zarr"))
