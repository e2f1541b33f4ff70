"""The importers. Each line here becomes the command `asdl import NAME`.

An importer is a function `(root, *, out, overwrite, ...)` that writes a manifest with `Draft` and
returns its path. Its keyword arguments become the command's options: their types come from the
annotations, and their help from the Parameters of its NumPy-style docstring.
"""

IMPORTERS = {
    "folder": "asdl.pipeline.datasets.folder:import_folder",
    "starss": "asdl.pipeline.datasets.starss:import_starss",
    "tragictalkers": "asdl.pipeline.datasets.tragictalkers:import_tragictalkers",
}
