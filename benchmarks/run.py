"""Rerun the benchmarks: `python benchmarks/run.py [SECTION ...]`, on an idle Linux machine.

Scratch files go under TMPDIR, which needs 20 GB. The exit status is 1 if a target is missed.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle BLAS threads spin, and would count as CPU time

import accuracy
import commands
import computing
import extracting
import harness
import hearing
import learning
import limits
import marking
import meetings
import predicting
import released
import screening

SECTIONS = {
    "computing": computing.run,
    "command": extracting.command,
    "one-feature": extracting.one_feature,
    "workers": extracting.workers,
    "length": extracting.length,
    "many": limits.many,
    "hour": limits.hour,
    "start-up": extracting.start_up,
    "loader": learning.loader,
    "uint8": learning.uint8,
    "training": learning.training,
    "predicting": predicting.run,
    "released": released.run,
    "locating": accuracy.speed,
    "streaming": accuracy.streaming,
    "long-stream": accuracy.long_stream,
    "accuracy": accuracy.run,
    **hearing.SECTIONS,
    "meetings": meetings.run,
    "marks": marking.accuracy,
    "marking": marking.speed,
    "screening": screening.run,
    "commands": commands.run,
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(SECTIONS)
    if not set(chosen) <= set(SECTIONS):
        sys.exit(f"Choose from {', '.join(SECTIONS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            print(name, flush=True)
            SECTIONS[name](Path(scratch))
    sys.exit(f"Missed: {'; '.join(harness.missed)}" if harness.missed else 0)
