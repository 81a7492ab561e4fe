#!/usr/bin/env bash
# The tests, on up to 8 cores. Arguments go to pytest: --long adds the longest tests, --slow also
# those that start servers, clusters or a browser, and -n 0 runs everything in one process.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/python -m pytest --numprocesses logical --maxprocesses 8 "$@"
