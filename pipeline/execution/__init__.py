"""Where work runs: on threads, on a Dask cluster or in batch jobs."""
