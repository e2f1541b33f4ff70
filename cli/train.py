"""asdl train"""

from typing import Any

import click

from asdl.cli.common import (
    PATH,
    Command,
    device_option,
    model_option,
    part_option,
    tolerance_option,
)


@click.command(cls=Command, resumes=True)
@click.option(
    "--store",
    type=PATH,
    multiple=True,
    default=["feats.zarr"],
    help="The feature store. For the model steered, give it several times to learn from several.",
)
@click.option(
    "--feature",
    show_default="gcc-ref, or the best that the store has",
    help="The feature set to learn from.",
)
@click.option("--mics", show_default="the largest in the store", help="One subset, such as 16.")
@click.option(
    "--snr",
    show_default="the cleanest",
    help="The SNRs to train on together, such as clean,10 or all.",
)
@model_option
@click.option(
    "--from",
    "start",
    metavar="RUN",
    show_default="the shipped weights for steered, otherwise scratch",
    help="Start from the weights of this earlier run, or from scratch.",
)
@click.option(
    "--epochs",
    type=click.IntRange(1),
    show_default="the model's",
    help="Passes over the training clips.",
)
@click.option(
    "--rate",
    type=click.FloatRange(0, 1, min_open=True),
    show_default="the model's",
    help="Learning rate.",
)
@click.option(
    "--crop",
    type=click.IntRange(2),
    metavar="FRAMES",
    show_default="a whole clip",
    help="Show the network only this many label frames at once, so that steps are cheaper.",
)
@click.option(
    "--folds",
    type=click.IntRange(0),
    default=0,
    help="First cross-validate by group, in this many folds.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32),
    default=0,
    help="Fixes the first weights and the order of clips.",
)
@tolerance_option
@device_option
@click.option(
    "--workers",
    type=click.IntRange(0, 256),
    show_default="up to 8 on CUDA, otherwise 0",
    help="Processes that read the store ahead of training.",
)
@click.option("--out", type=PATH, show_default="a folder in runs/", help="The run's folder.")
@part_option
@click.option("--overwrite", is_flag=True, help="Replace the run in that folder.")
def train(**options: Any) -> None:
    """Train a network from a store, and score it."""
    from asdl import models

    run = models.train(**options)
    if "cross_validation" in run.scores:
        click.echo(f"Cross-validation:\n{run.scores['cross_validation']}")
    for snr, scores in run.scores.get("test", {}).items():
        click.echo(f"Test scores at SNR {snr}:\n{scores}")
    if "test" not in run.scores and "val" in run.scores:
        click.echo(f"Validation scores:\n{run.scores['val']}")
    click.echo(f"The run is in {run.folder}")
