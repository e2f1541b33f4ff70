"""asdl info, asdl verify and asdl stage"""

import shlex
from pathlib import Path

import click

from asdl.cli.common import PATH, Command, argument_or_option, json_option, print_json, store_option

_store_argument = click.argument("path", type=PATH, required=False, metavar="[STORE]")


@click.command(cls=Command)
@_store_argument
@store_option
@json_option
def info(path: Path | None, store: Path, as_json: bool) -> None:
    """Show what a store holds, its size and what made it."""
    from asdl.pipeline import open_store
    from asdl.pipeline.store import summary

    found = summary.summarise(open_store(argument_or_option(path, "store", store)))
    if as_json:
        print_json(found)
    else:
        click.echo(summary.describe(found))


@click.command(cls=Command)
@_store_argument
@store_option
@json_option
def verify(path: Path | None, store: Path, as_json: bool) -> None:
    """Read a whole store and name whatever is missing or damaged."""
    from asdl.pipeline.store import verification
    from asdl.pipeline.text import counted
    from asdl.pipeline.workers import Workers, allocated_cores

    store = argument_or_option(path, "store", store)
    found = verification.verify(store, Workers(allocated_cores()))
    if as_json:
        print_json(vars(found))
    else:
        click.echo(
            "\n".join(found.problems) or f"{store} is sound: {counted(found.blocks, 'block')}."
        )
    if found.problems:
        again = "".join(f"\n  {line} --store {shlex.quote(str(store))}" for line in found.commands)
        raise click.ClickException(
            f"{store} has {counted(len(found.problems), 'problem')}. Run its extraction again, "
            f"with the same --manifest, to redo just those pieces.{again}"
        )


@click.command(cls=Command, resumes=True)
@store_option
@click.option("--out", type=PATH, required=True, help="The new store.")
@click.option("--features", default="gcc-ref", help="As for asdl-extract.")
@click.option("--mics", show_default="the whole array", help="As for asdl-extract.")
@click.option("--snr", default="clean", help="As for asdl-extract.")
def stage(store: Path, out: Path, features: str, mics: str | None, snr: str) -> None:
    """Copy part of a store, such as to a node's own disk."""
    from asdl.pipeline import open_store
    from asdl.pipeline.plan import Wanted
    from asdl.pipeline.store import staging
    from asdl.pipeline.text import size_text
    from asdl.pipeline.workers import Workers, allocated_cores

    source = open_store(store)
    wanted = Wanted.parse(features, mics, snr, source.catalog.subsets, source.settings)
    copied = staging.stage(
        source, out, wanted.planes, wanted.snrs, wanted.command, Workers(allocated_cores())
    )
    click.echo(f"Copied {size_text(copied)} to {out}.", err=True)
