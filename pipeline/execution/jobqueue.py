"""Start a Dask cluster through the batch system, with dask-jobqueue."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Status

from asdl.features.errors import AsdlError, check_choice
from asdl.pipeline.execution.cluster import ClusterWorkers
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.messages import counted, log

_CLUSTERS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "htcondor": "HTCondorCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
}


async def _submit(cluster: Any, jobs: int) -> None:
    """Scaling from inside the event loop lets a refused job raise here, not just be logged."""
    logging.getLogger("tornado.application").setLevel(logging.CRITICAL)
    cluster.scale(jobs=jobs)
    try:
        await cluster
    except (RuntimeError, OSError):
        for job in cluster.workers.values():
            if job.job_id is None:
                job.status = Status.failed  # or closing the cluster fails an assertion
        raise


@contextmanager
def submitted(system: str, jobs: int, shared: Path) -> Iterator[Workers]:
    """Workers in batch jobs, as dask-jobqueue's configuration describes them.

    Whoever reaches a scheduler can run code as its user, so it requires TLS, with keys that last
    for this command in a private folder under `shared`. Its HTTP ports stay on loopback.
    """
    check_choice("jobqueue", system, _CLUSTERS)
    on_interrupt = signal.getsignal(signal.SIGINT)
    import dask_jobqueue  # which makes Ctrl-C a silent exit with status 0

    signal.signal(signal.SIGINT, on_interrupt)
    config = dask.config.get(f"jobqueue.{system}")
    if not (config.get("cores") and config.get("memory")):
        raise AsdlError(
            f"Dask's configuration does not size {system} jobs. Set jobqueue.{system}.cores and "
            ".memory in ~/.config/dask/jobqueue.yaml; docs/how-to/cluster.md has an example."
        )
    parent = Path(config.get("shared-temp-directory") or shared).expanduser()
    parent.mkdir(parents=True, exist_ok=True)
    on_loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    extra = [*config["worker-extra-args"], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        tempfile.TemporaryDirectory(prefix=".asdl-keys-", dir=parent) as keys,
        getattr(dask_jobqueue, _CLUSTERS[system])(
            processes=config.get("processes") or 1,
            security=True,
            protocol="tls://",
            shared_temp_directory=keys,
            scheduler_options=(config.get("scheduler-options") or {}) | on_loopback,
            worker_extra_args=extra,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        log.info(f"Submitting {counted(jobs, f'{system} job')}.")
        try:
            cluster.sync(_submit, cluster, jobs)
        except (RuntimeError, OSError) as error:
            reason = str(error).strip().splitlines()[-1]
            raise AsdlError(
                f"{system} did not take the job: {reason}. Check jobqueue.{system} in Dask's "
                "configuration."
            ) from None
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # replaces jobs that end early
        yield ClusterWorkers(client)
