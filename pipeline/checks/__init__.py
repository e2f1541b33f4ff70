"""Find wiring, geometry and label errors. docs/how-to/check.md gives the method."""
