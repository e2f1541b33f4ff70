"""From a manifest to a store, and back out of it."""

from asdl.pipeline.store.reader import Store, open_store

__all__ = ["Store", "open_store"]
