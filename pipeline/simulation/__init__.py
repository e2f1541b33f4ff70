"""Labelled corpora from a simulated room. docs/how-to/simulate.md describes them."""
