"""Stores as earlier releases began them."""

from dataclasses import replace

from corpora import RATE

from asdl.pipeline.manifest import read_manifest
from asdl.pipeline.store import writer
from asdl.pipeline.store.records import Recipe


def begin_format_1(manifest, store, **sizes):
    """Write only the root, whose format, width and window extraction then keeps."""
    settings = replace(read_manifest(manifest).settings(RATE), **sizes)
    writer.write(Recipe(settings, format=1).files(store))
    return store
