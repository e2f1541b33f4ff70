#!/usr/bin/env bash
# Install the project, editable, into .venv. `./setup.sh dev` adds the tools for tests.
set -euo pipefail
cd "$(dirname "$0")"
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".${1:+[$1]}"
