#!/usr/bin/env bash
# Install fitpath into .venv with the locked versions. Does nothing if .venv is up to date.
# Arguments are extras to add, as in `scripts/setup.sh ray slurm`. PYTHON names the interpreter.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

# Print the real path of the first argument that is Python 3.14 or later. What a pyenv shim runs
# depends on the working directory, and in the checkout it fails if 3.14 is not installed.
find_python() {
  local probe='import os, sys
if sys.version_info < (3, 14): sys.exit(1)
print(os.path.realpath(sys.executable))'
  for name in "$@"; do
    for directory in . "$root" /; do
      (cd "$directory" && "$name" -I -c "$probe" 2> /dev/null) && return
    done
  done
  return 1
}

checksum=$(cat "$root/requirements.txt" "$root/pyproject.toml" <(echo "$root") | cksum)
is_installed() { [ -x "$venv/bin/python" ] && [ "$(cat "$venv/stamp" 2> /dev/null)" = "$checksum" ]; }
if [ -z "${PYTHON:-}" ]; then
  [ $# = 0 ] && is_installed && exit 0
  candidates=("$venv/bin/python" python3.14 python3.15 python3)
else
  candidates=("$PYTHON")
fi
if ! python=$(find_python "${candidates[@]}"); then
  echo "fitpath needs Python 3.14 or later, and found none among: ${candidates[*]}." >&2
  echo "Install it, or name it: PYTHON=/path/to/python3.14 $0" >&2
  exit 1
fi

if [ "$(find_python "$venv/bin/python")" != "$python" ] || [ ! -x "$venv/bin/pip" ]; then
  echo "Creating $venv with $python" >&2
  "$python" -m venv --clear "$venv"
fi
[ $# = 0 ] && is_installed && exit 0

echo "Installing fitpath and its dependencies, which takes about a minute plus the downloads" >&2
cd "$root" # uv reads its settings from pyproject.toml
export UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-300} # a mirror can be slow to start a wheel of 500 MB
"$venv/bin/python" -m pip install --quiet --only-binary :all: --constraint requirements.txt uv
"$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode \
  --constraints requirements.txt --build-constraints requirements.txt \
  --editable ".[$(IFS=,; echo "dev${*:+,$*}")]"
echo "$checksum" > "$venv/stamp"
