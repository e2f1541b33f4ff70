"""asdl info, asdl verify, asdl stage and asdl remove"""

import shlex
from pathlib import Path
from typing import Any

import click

from asdl import pipeline
from asdl.cli.common import PATH, Command, argument_or_option, json_option, print_json, store_option
from asdl.pipeline.messages import counted

_store_argument = click.argument("path", type=PATH, required=False, metavar="[STORE]")


@click.command(cls=Command)
@_store_argument
@store_option
@json_option
def info(path: Path | None, store: Path, as_json: bool) -> None:
    """Show what a store holds, its size and what made it."""
    from asdl.pipeline.store.summary import summarise, summary_text

    summary = summarise(pipeline.open_store(argument_or_option(path, "store", store)))
    if as_json:
        print_json(summary)
    else:
        click.echo(summary_text(summary))


@click.command(cls=Command)
@_store_argument
@store_option
@json_option
def verify(path: Path | None, store: Path, as_json: bool) -> None:
    """Find missing or damaged data in a store.

    It reads the whole store, and prints the commands that would repair it.
    """
    store = argument_or_option(path, "store", store)
    found = pipeline.verify(store)
    if as_json:
        print_json(vars(found))
    elif found.problems:
        click.echo("\n".join(found.problems))
    else:
        click.echo(f"{store} is intact: {counted(found.blocks, 'block')}.")
    if found.problems:
        again = "".join(f"\n  {line} --store {shlex.quote(str(store))}" for line in found.commands)
        raise click.ClickException(
            f"{store} has {counted(len(found.problems), 'problem')}. {found.remedy}{again}"
        )


@click.command(cls=Command, resumes=True)
@store_option
@click.option("--out", type=PATH, required=True, help="The folder for the new store.")
@click.option(
    "--features",
    show_default="all that it holds",
    help="The feature sets to copy, such as gcc,bf7.",
)
@click.option(
    "--mics",
    show_default="all that it holds",
    help="The microphone subsets to copy, each by its count or name, such as 4,8,wide.",
)
@click.option(
    "--snr", show_default="all that it holds", help="The noise levels to copy, such as clean,10."
)
@click.option(
    "--dtype",
    type=click.Choice(["uint8", "float16", "float32"]),
    show_default="the store's",
    help="Convert the values to a smaller type. uint8 takes about half the space of float16.",
)
def stage(**options: Any) -> None:
    """Copy a store or part of it, such as to a node's own disk.

    This also converts a store of format 1 to today's format.
    """
    pipeline.stage(**options)


@click.command(cls=Command, resumes=True)
@_store_argument
@store_option
@click.option("--features", default="", help="The feature sets to delete, such as gcc,bf15.")
@click.option("--snr", default="", help="The SNRs to delete, such as 0,fan:5.")
@click.option(
    "--noises", default="", help="The named noises to delete at every level, such as fan."
)
@click.option(
    "--recording",
    "recordings",
    metavar="ID",
    multiple=True,
    help="A recording to delete. Give this once for each.",
)
@click.option("--unlisted", is_flag=True, help="Delete the recordings that have left the manifest.")
@click.option("--dry-run", is_flag=True, help="Delete nothing, and say how much it would free.")
def remove(path: Path | None, store: Path, **options: Any) -> None:
    """Delete features, noises or recordings from a store.

    Each thing that is named goes from the whole store.
    """
    pipeline.remove(argument_or_option(path, "store", store), **options)
