#!/usr/bin/env bash
# Training from a copy of just the needed planes, on the node's own disk:
#   sbatch --gpus=1 examples/train.sbatch STORE FEATURE MICS SNR RUN [more asdl-train options]
# If it runs out of time, submit the same line again: it continues from its last epoch.
#SBATCH --job-name=asdl-train
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=08:00:00
set -euo pipefail

store="$1" feature="$2" mics="$3" snr="$4" run="$5"
shift 5
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

asdl stage --store "$store" --out "$scratch/feats.zarr" --features "$feature" --mics "$mics" --snr "$snr"
asdl-train --store "$scratch/feats.zarr" --feature "$feature" --mics "$mics" --snr "$snr" --out "$run" "$@"
