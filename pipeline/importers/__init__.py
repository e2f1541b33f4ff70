"""Manifests for data as it comes. docs/import.md describes each importer."""
