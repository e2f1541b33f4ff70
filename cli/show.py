"""asdl show"""

from typing import Any

import click

from asdl.cli.common import (
    PATH,
    Command,
    array_options,
    talkers_option,
    track_option,
    variant_option,
)


@click.command(cls=Command)
@click.argument("pictures", nargs=-1, metavar="[features|map|tracks|array|beams]... [AUDIO|VIDEO]")
@click.option(
    "--out",
    type=PATH,
    default="pictures",
    help="A folder, or one .png, .pdf or .svg; or .mp4, .mov or .mkv for a marked VIDEO.",
)
@click.option(
    "--store", type=PATH, show_default="the run's, or feats.zarr", help="The feature store."
)
@click.option("--manifest", type=PATH, help="Enough for array and beams, before there is a store.")
@click.option("--run", type=PATH, help="Draw its predictions too.")
@click.option(
    "--recording",
    metavar="ID",
    show_default="the first test recording",
    help="The recording to draw.",
)
@click.option(
    "--feature",
    show_default="the run's or the store's best; bf3 for beams",
    help="The feature set to draw.",
)
@click.option("--mics", show_default="the largest subset", help="One subset, such as 16.")
@click.option("--snr", show_default="the cleanest", help="One SNR: clean, 10 or fan:5.")
@click.option(
    "--start", type=click.FloatRange(0, 1e9), default=0.0, help="Where to begin, in seconds."
)
@click.option(
    "--seconds", type=click.FloatRange(0, 600), default=30.0, help="How long a stretch to draw."
)
@array_options
@track_option
@variant_option
@talkers_option
@click.option(
    "--field-of-view",
    type=float,
    metavar="DEGREES",
    show_default="360 for ambisonics with a picture of 2 to 1",
    help="Of VIDEO, from its left edge to its right as it is played.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier marked video.")
def show(pictures: tuple[str, ...], **options: Any) -> None:
    """Draw features, the SRP-PHAT map or tracks, the array and its beams.

    Given an audio file, it draws where the shipped model, or --run, finds a talker. Given a
    video and --out marked.mp4, it marks each talker in the picture.
    """
    from asdl import models

    models.show(*pictures, **options)
