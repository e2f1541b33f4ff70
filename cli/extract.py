"""asdl extract"""

from typing import Any

import click

from asdl.cli.common import Command, manifest_option, part_option, store_option


@click.command(cls=Command, resumes=True)
@manifest_option
@store_option
@click.option(
    "--features",
    default="all",
    help="all, or any of logmel, magphase, gcc-ref, gcc, salsa-ipd, salsa-lite, bf3, bf7, bf15, "
    "with commas between. bf@0:90:180 is beams at those azimuths. "
    "For seld: foa-iv, mic-gcc, mic-salsa.",
)
@click.option("--mics", show_default="the whole array", help="Subsets, such as 2..16 or 4,8,wide.")
@click.option("--snr", show_default="the manifest's", help="Such as clean,10; or all.")
@click.option("--seed", type=click.IntRange(0), show_default="0", help="Fixes the noise.")
@click.option(
    "--noise",
    type=click.Choice(["independent", "diffuse"]),
    show_default="independent",
    help="How the pink noise relates between microphones.",
)
@click.option("--dtype", type=click.Choice(["float16", "float32"]), show_default="float16")
@click.option(
    "--workers",
    type=click.IntRange(1, 4096),
    show_default="the cores allocated, or 4 jobs",
    help="Threads; with --jobqueue, batch jobs.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Join a Dask cluster, by address or file.")
@click.option(
    "--jobqueue",
    type=click.Choice(
        ["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"], case_sensitive=False
    ),
    help="Start workers as batch jobs, as dask-jobqueue's configuration describes them.",
)
@part_option
@click.option("--dry-run", is_flag=True, help="Forecast bytes, files, memory and time.")
@click.option("--overwrite", is_flag=True, help="Replace what changed audio or settings outdate.")
def extract(
    workers: int | None, scheduler: str | None, jobqueue: str | None, **options: Any
) -> None:
    """Compute features into a store, or add what it lacks."""
    if scheduler and (jobqueue or workers):
        raise click.UsageError("--scheduler uses the workers that it has. Give it alone.")
    from asdl.pipeline import extraction
    from asdl.pipeline.workers import Workers, allocated_cores

    job = extraction.Job(**options)
    if job.dry_run or not (scheduler or jobqueue):
        extraction.extract(job, Workers(workers or allocated_cores()))
        return
    from asdl.pipeline.cluster import joined
    from asdl.pipeline.jobqueue import submitted

    shared = job.store.absolute().parent
    with submitted(jobqueue, workers or 4, shared) if jobqueue else joined(str(scheduler)) as pool:
        extraction.extract(job, pool)
