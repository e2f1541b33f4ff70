"""Stores as earlier releases began them."""

from dataclasses import replace

from corpora import RATE

from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.store import writer
from asdl.pipeline.store.records import Recipe


def begin_format_1(manifest, store, **sizes):
    """Write only the root, whose format, width and window extraction then keeps."""
    rig = read_manifest(manifest)
    settings = rig.settings(RATE)
    settings = replace(settings, transform=replace(settings.transform, **sizes))
    writer.write(Recipe(settings, rig.task, rig.field_of_view, format=1).files(store))
    return store
