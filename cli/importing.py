"""asdl import"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from asdl.cli.common import HELP, PATH, Command, channels_option

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_geometry_option = click.option(
    "--geometry", type=PATH, help="A table or .npy file of x, y, z: one row a microphone."
)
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
@_geometry_option
@_units_option
@click.option("--line", metavar="COUNT:LENGTH", help="Such as 8:35cm, from right to left.")
@click.option("--circle", metavar="COUNT:DIAMETER", help="Such as 4:65mm, anticlockwise.")
@click.option("--first-azimuth", type=float, default=0.0, help="Of the circle's channel 1.")
@channels_option
@click.option("--labels", type=_FOLDER, show_default="ROOT", help="Where the label files are.")
@click.option("--fps", show_default="30, for labels in seconds", help="Label frames a second.")
@click.option("--field-of-view", type=float, show_default="180 for a line, otherwise 360")
@click.option("--views", type=int, default=1, help="Cameras, for labels in pixels.")
@click.option("--width", type=float, help="Of their images, in pixels.")
def folder(
    root: Path,
    out: Path,
    overwrite: bool,
    geometry: Path | None,
    units: str | None,
    line: str | None,
    circle: str | None,
    first_azimuth: float,
    **options: Any,
) -> None:
    """A folder of your own audio and labels."""
    from asdl.pipeline.importers import coordinates
    from asdl.pipeline.importers.draft import Draft
    from asdl.pipeline.importers.folder import import_folder

    if sum(map(bool, (geometry, line, circle))) != 1:
        raise click.UsageError("Describe the array with one of --geometry, --line and --circle.")
    if options["width"] and not options["field_of_view"]:
        raise click.UsageError("Labels in pixels need the camera's --field-of-view.")
    if geometry:
        array = coordinates.read_geometry(geometry, units)
    elif line:
        array = coordinates.Geometry(coordinates.line(line))
    else:
        array = coordinates.Geometry(coordinates.circle(str(circle), first_azimuth))
    draft = Draft.at(out, overwrite=overwrite)
    import_folder(root, draft, array, geometry_file=geometry, **options)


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


@_importer
@click.option(
    "--format", "form", type=click.Choice(["foa", "mic"], case_sensitive=False), default="foa"
)
@click.option("--classes", type=click.IntRange(1, 1000), default=13)
@click.option("--overlap", type=click.IntRange(1, 16), default=3, help="Events to learn at once.")
def starss(root: Path, out: Path, overwrite: bool, form: str, classes: int, overlap: int) -> None:
    """The development set of STARSS22 or STARSS23."""
    from asdl.pipeline.importers.draft import Draft
    from asdl.pipeline.importers.starss import import_data_set
    from asdl.pipeline.manifest import Events

    events = Events(classes=classes, overlap=overlap)
    import_data_set(root, Draft.at(out, overwrite=overwrite), form, events)
