#!/usr/bin/env bash
# Install, simulate a studio, extract one feature set, train and score. Safe to run again.
set -euo pipefail
cd "$(dirname "$0")"
./setup.sh
export PATH="$PWD/.venv/bin:$PATH"
asdl simulate
asdl-extract --features gcc-ref --mics 16 --snr clean --store quickstart/feats.zarr
asdl-train --store quickstart/feats.zarr --model small --out quickstart/run
echo "Predicted against true position: quickstart/run/positions.png"
