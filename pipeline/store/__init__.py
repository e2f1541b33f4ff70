"""The Zarr store. docs/reference/store.md describes the format."""
