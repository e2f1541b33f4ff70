"""Sphinx settings. `./docs.sh` builds the manual."""

import re
from importlib import metadata

project = "asdl"
release = metadata.version("asdl-pipeline")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
myst_heading_anchors = 3  # the same anchors as on GitHub
smartquotes_action = "De"  # dashes and ellipses; quotes in docstrings stay as Python's

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types, with shapes and units
default_role = "literal"  # docstrings write code in single backticks
napoleon_use_ivar = True
napoleon_use_param = False  # it would link the words of a shape to members of the same name
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"asdl {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]


def tidy_docstring(app, what, name, obj, options, lines):
    if what == "module":
        lines.clear()  # the API page has its own introductions
    if what == "property" and lines:
        # napoleon takes whatever precedes a colon for the type
        lines[0] = lines[0].replace(": ", " -- ")


def tidy_help(app, context, lines):
    """Set options as code, so that they keep both hyphens, and each default on one line."""
    context.show_default = True  # sphinx-click ignores the commands' context_settings
    text = "\n".join(line for line in lines if "Sentinel.UNSET" not in line)  # click's "no default"
    text = re.sub(r""":default: ``(['"]?)(.*)\1``""", r"Default: \2.", text)
    text = text.replace("', '", ", ")  # a default of several values
    text = re.sub(r":options: (.*)", r"Choices: \1.", text)
    lines[:] = [
        line if line.startswith(".. ") else re.sub(r"(?<![\w`])(--\w[\w-]*)", r"``\1``", line)
        for line in text.split("\n")
    ]


def setup(app):
    app.connect("autodoc-process-docstring", tidy_docstring, priority=400)  # before napoleon
    app.connect("sphinx-click-process-description", tidy_help)
    app.connect("sphinx-click-process-options", tidy_help)
