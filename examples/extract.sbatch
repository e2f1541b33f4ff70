#!/usr/bin/env bash
# Extraction as a job array. Activate asdl's environment, then:
#   sbatch examples/extract.sbatch --features all --mics 2..16 --snr all
# If a job fails or runs out of time, submit the same line again.
#SBATCH --job-name=asdl-extract
#SBATCH --array=0-7
#SBATCH --cpus-per-task=2
#SBATCH --mem=2G
#SBATCH --time=01:00:00
#SBATCH --signal=B:TERM@30
set -euo pipefail

# To resubmit only some of the array, say how many parts there are:
#   PARTS=8 sbatch --array=3,5 examples/extract.sbatch ...
parts="${PARTS:-$SLURM_ARRAY_TASK_COUNT}"
if [ -z "${PARTS:-}" ] && [ "$SLURM_ARRAY_TASK_MAX" -ne $((parts - 1)) ]; then
    echo "The array must be 0 to N-1, or PARTS must be set." >&2
    exit 2
fi
exec asdl-extract --part "$SLURM_ARRAY_TASK_ID/$parts" "$@"
