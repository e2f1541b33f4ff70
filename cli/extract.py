"""asdl extract"""

from typing import Any

import click

from asdl import pipeline
from asdl.cli.common import Command, manifest_option, part_option, store_option


@click.command(cls=Command, resumes=True)
@manifest_option
@store_option
@click.option(
    "--features",
    default="all",
    help="The feature sets to compute, with commas between: logmel, magphase, gcc-ref, gcc, "
    "salsa-ipd, salsa-lite, bf3, bf7, bf15, or all of these. salsa is full SALSA, and "
    "bf@0:90:180 is beams at those azimuths. The task seld uses foa-iv, mic-gcc and mic-salsa.",
)
@click.option(
    "--mics",
    show_default="the whole array",
    help="The microphone subsets, each by its count or its name in the manifest, such as 2..16 "
    "or 4,8,wide. These are not channel numbers: 4,8 is one subset of 4 and one of 8.",
)
@click.option(
    "--snr",
    show_default="the manifest's",
    help="The signal-to-noise ratios in dB at which to add pink noise, such as clean,10. "
    "all is clean,40,30,20,10,0. diffuse:10 is a diffuse field, and fan:5 the manifest's noise "
    "named fan.",
)
@click.option(
    "--seed", type=int, show_default="the store's, or 0", help="The random seed of the noise."
)
@click.option(
    "--noise",
    type=click.Choice(["independent", "diffuse"]),
    show_default="the store's, or independent",
    help="Whether a plain SNR gives each microphone its own noise, or a diffuse sound field.",
)
@click.option(
    "--gain-error",
    type=float,
    metavar="DB",
    show_default="the store's, or 0",
    help="Give each recording's microphones random gains, with this standard deviation.",
)
@click.option(
    "--position-error",
    type=float,
    metavar="METRES",
    show_default="the store's, or 0",
    help="Delay each recording's channels as if the microphones were misplaced, with this "
    "standard deviation on each axis.",
)
@click.option(
    "--dtype",
    type=click.Choice(["uint8", "float16", "float32"]),
    show_default="the store's, or float16",
    help="The type of the stored values. uint8 takes about half the space of float16, and "
    "float32 twice.",
)
@click.option(
    "--workers",
    type=int,
    show_default="one thread a core, or 4 jobs",
    help="How many threads to use; with --jobqueue, how many batch jobs.",
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work on a running Dask cluster, given its address or its scheduler file.",
)
@click.option(
    "--jobqueue",
    type=click.Choice(
        ["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"], case_sensitive=False
    ),
    help="Start workers as batch jobs, as dask-jobqueue's configuration describes them.",
)
@part_option
@click.option(
    "--dry-run", is_flag=True, help="Write nothing, and forecast the bytes, files, memory and time."
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace features that were made from other audio or with other settings.",
)
def extract(**options: Any) -> None:
    """Compute features and save them in a store.

    Only what the store lacks is computed, so run it again to continue or to add more.
    """
    pipeline.extract(**options)
