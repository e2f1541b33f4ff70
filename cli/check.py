"""asdl check"""

from pathlib import Path

import click

from asdl.cli.common import PATH, Command, json_option, manifest_option, print_json


@click.command(cls=Command)
@click.argument("path", type=PATH, required=False, metavar="[MANIFEST]")
@manifest_option
@json_option
def check(path: Path | None, manifest: Path, as_json: bool) -> None:
    """Hold audio, geometry and labels against one another."""
    from asdl.pipeline.checking import running
    from asdl.pipeline.text import counted
    from asdl.pipeline.workers import Workers, allocated_cores

    report = running.check(path or manifest, Workers(allocated_cores()))
    if as_json:
        print_json(report)
    else:
        click.echo(running.describe(report))
    if report["faults"]:
        faults = counted(len(report["faults"]), "fault")
        raise click.ClickException(
            f"{path or manifest} has {faults}. Mend the first, and check again."
        )
