#!/usr/bin/env bash
# train.py, in an environment that is set up first if need be.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/setup.sh"
exec "$root/.venv/bin/python" "$root/train.py" "$@"
