#!/usr/bin/env bash
# Installs if needed, then checks style, types and imports, and runs the tests. Arguments go to pytest.
# Without any, it also installs the wheel into a new environment and uses it.
set -euo pipefail
CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.."

unset PYTHONDONTWRITEBYTECODE # or each of the hundreds of commands that the tests start would compile torch again
scripts/install.sh
export PATH="$PWD/.venv/bin:$PATH"

ruff check .
ruff format --check .
mypy
lint-imports
# Toy models gain nothing from threads, so each core runs its own test files.
OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 8 --dist loadfile "$@"
[[ $# -gt 0 ]] || scripts/check_install.sh wheel uv
