"""asdl check"""

from pathlib import Path

import click

from asdl.cli.common import (
    PATH,
    Command,
    argument_or_option,
    json_option,
    manifest_option,
    print_json,
)


@click.command(cls=Command)
@click.argument("path", type=PATH, required=False, metavar="[MANIFEST]")
@manifest_option
@json_option
def check(path: Path | None, manifest: Path, as_json: bool) -> None:
    """Find wiring, geometry and label errors."""
    from asdl.pipeline.checking import running
    from asdl.pipeline.text import counted
    from asdl.pipeline.workers import Workers, allocated_cores

    manifest = argument_or_option(path, "manifest", manifest)
    report = running.check(manifest, Workers(allocated_cores()))
    if as_json:
        print_json(report)
    else:
        click.echo(running.describe(report))
    if report["faults"]:
        faults = counted(len(report["faults"]), "fault")
        raise click.ClickException(f"{manifest} has {faults}. Fix the first, and check again.")
