"""asdl import"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from asdl.cli.common import HELP, PATH, Command

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_geometry_option = click.option("--geometry", type=PATH, help="CSV of x, y, z: one row a channel.")
_units_option = click.option(
    "--units",
    type=click.Choice(["m", "cm", "mm"], case_sensitive=False),
    help="Of --geometry, unless its headings state them.",
)


@click.group("import", context_settings=HELP)
def importing() -> None:
    """Write a manifest for data as it comes."""


def _importer(function: Callable[..., Any]) -> click.Command:
    for decorate in (
        click.option("--overwrite", is_flag=True, help="Replace that manifest."),
        click.option("--out", type=PATH, default="data_manifest.yaml", help="Or a folder for it."),
        click.argument("root", type=_FOLDER),
    ):
        function = decorate(function)
    return importing.command(cls=Command)(function)


@_importer
@click.option("--train-labels", type=PATH, show_default="the development_*.csv under ROOT")
@click.option("--test-labels", type=PATH, show_default="the GT folder under ROOT")
@_geometry_option
@_units_option
def tragictalkers(
    root: Path,
    out: Path,
    overwrite: bool,
    train_labels: Path | None,
    test_labels: Path | None,
    geometry: Path | None,
    units: str | None,
) -> None:
    """TragicTalkers, with its authors' labels."""
    from asdl.pipeline.importers.coordinates import read_coordinates
    from asdl.pipeline.importers.draft import Draft
    from asdl.pipeline.importers.tragictalkers import import_data_set

    positions = read_coordinates(geometry, units) if geometry else None
    import_data_set(root, Draft.at(out, overwrite=overwrite), train_labels, test_labels, positions)
