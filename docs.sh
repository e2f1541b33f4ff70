#!/usr/bin/env bash
# Install what the manual needs, and build it into build/docs. Any warning is an error.
set -euo pipefail
cd "$(dirname "$0")"
./setup.sh docs
.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env --builder html docs build/docs
echo "The manual is at build/docs/index.html"
