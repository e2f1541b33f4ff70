"""The built-in networks, a file each with its recipe. `registry.py` names them."""
