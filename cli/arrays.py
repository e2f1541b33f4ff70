"""asdl arrays"""

import click

from asdl import pipeline
from asdl.cli.common import Command, json_option, print_json


@click.command(cls=Command)
@json_option
def arrays(as_json: bool) -> None:
    """List the arrays that --array knows by name.

    With --json, each has its coordinates and their source too.
    """
    listed = pipeline.list_arrays()
    if as_json:
        print_json(listed)
        return
    width = max(len(array["name"]) for array in listed) + 2
    for array in listed:
        first, *_, last = array["mic_channels"]
        channels = f"{array['channels']} channels"
        if len(array["mic_channels"]) < array["channels"]:
            channels += f", microphones in {first}..{last}"
        click.echo(f"{array['name']:{width}}{array['title']}: {channels}")
        click.echo(f"{'':{width}}  0° is {array['zero']}")
    click.echo("\nstereo takes any spacing. Draw an array with: asdl show array --array NAME")
