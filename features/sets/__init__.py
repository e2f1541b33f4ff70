"""The feature sets, a file each. `features/registry.py` names them."""
