"""Manifests for data as it comes: one module a data set, and a line for it in `registry`."""
