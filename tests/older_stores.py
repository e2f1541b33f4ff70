"""Stores as earlier releases wrote them."""

import shutil
from dataclasses import replace

import numpy as np
import soundfile as sf
from corpora import RATE, extract

from asdl.pipeline.corpus.labelling import Labels
from asdl.pipeline.corpus.manifest import read_manifest
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.store import writer
from asdl.pipeline.store.banks import banks_of, declared_banks
from asdl.pipeline.store.copying import copy_block
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import Recipe, Source
from asdl.pipeline.store.stack import Stack


def begin_with(manifest, store, **sizes):
    """Write only the root, whose width and window extraction then keeps."""
    rig = read_manifest(manifest)
    settings = rig.settings(RATE)
    settings = replace(settings, transform=replace(settings.transform, **sizes))
    writer.write(Recipe(settings, rig.task, rig.field_of_view).files(store))
    return store


def extract_format_1(manifest, out, *words):
    """Today's planes in format 1's layout, whose records count DC as signal."""
    new = out.with_suffix(".today")
    extract(manifest, new, *words)
    store = Store(new)
    recipe, declared = replace(store.recipe, format=1), declared_banks(store.requests)
    writer.write_catalog(out, replace(store.catalog, recipe=recipe))
    writer.add_requests(out, recipe, writer.Contents(), store.requests)
    for name in store.catalog.entries:
        source = Source.read(new, name)
        offsets = sf.read(manifest.parent / f"{name}.wav")[0].mean(axis=0)
        power = source.power + round(float(np.square(offsets).mean()), 6)
        writer.write_recording(
            out, recipe, replace(source, power=power), Labels(store.labels(name))
        )
        for bank in banks_of(new, store.recipe, source, declared):
            old, stack = (
                replace(bank, root=out, recipe=recipe),
                Stack.in_bank(bank, bank.planes.planes),
            )
            writer.write(old.files())
            for block in old.blocks:
                copy_block(stack, old, block, WorkContext(1))
    shutil.rmtree(new)
    return out
