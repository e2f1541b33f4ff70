"""Labelled corpora from a simulated room. docs/simulation.md describes them."""
