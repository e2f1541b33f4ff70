#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
./setup.sh dev
OMP_NUM_THREADS=1 exec .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
