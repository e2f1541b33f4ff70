"""Importing this loads the kernels, so that `forked` processes reach their work at once."""

import tempfile
from pathlib import Path

from corpora import extract, make_corpus

with tempfile.TemporaryDirectory() as _folder:
    _manifest = make_corpus(Path(_folder), ["train"], 1)
    extract(_manifest, Path(_folder) / "s", "--snr", 10, features="gcc-ref,bf3")
