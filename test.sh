#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
./setup.sh dev
exec .venv/bin/pytest "$@"
