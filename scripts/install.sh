#!/usr/bin/env bash
# Makes .venv in the checkout and installs the project there, editable, with fairseq and the development tools.
# Quick when nothing is missing. PYTHON picks the interpreter for a new .venv (default: python3.14,
# or else python3).
set -euo pipefail
exec >&2

# Resolved first, because it may be relative to the caller's directory.
wanted=$(<"$(dirname "${BASH_SOURCE[0]}")/../.python-version")
python=$(command -v "${PYTHON:-python$wanted}" || echo "${PYTHON:-python3}")
[[ $python == /* || $python != */* ]] || python=$PWD/$python
CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.."

home_file=.venv/mass-location    # where the environment was when its commands were installed
stamp_file=.venv/mass-installed  # what it was installed from; written last, so an interrupted run leaves none

fail() {
    echo "install.sh: $*"
    exit 1
}

version_of() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

require_supported() {
    local version
    version=$(version_of "$1") || fail "cannot run $1. Set PYTHON to Python $wanted or later."
    [[ $version == 3.* && ${version#3.} -ge ${wanted#3.} ]] || fail "$1 is Python $version, but $wanted or later is needed. $2"
}

venv_works() {
    # venv writes `activate` last. Commands hold their interpreter's full path, so they do not survive a move.
    [[ -f .venv/bin/activate ]] && version_of .venv/bin/python >/dev/null &&
        [[ ! -f $home_file || $(<"$home_file") -ef .venv ]]
}

fingerprint() {
    pwd
    cksum pyproject.toml setup.py constraints.txt
}

up_to_date() {
    local command
    for command in mass fairseq-train ruff mypy lint-imports pytest; do
        [[ -x .venv/bin/$command ]] || return 1
    done
    [[ -f $stamp_file && $(<"$stamp_file") == "$(fingerprint)" ]]
}

if ! venv_works; then
    require_supported "$python" "Set PYTHON to such an interpreter."
    echo "Making a new environment in $PWD/.venv"
    "$python" -m venv --clear .venv || fail "could not make .venv. On Debian and Ubuntu, install python3-venv."
elif [[ -n ${PYTHON:-} && $(version_of "$python") != "$(version_of .venv/bin/python)" ]]; then
    require_supported "$python" "Set PYTHON to such an interpreter."
    fail ".venv has Python $(version_of .venv/bin/python), unlike PYTHON=$PYTHON. Delete .venv or unset PYTHON."
fi
up_to_date && exit

require_supported .venv/bin/python "Delete .venv and run this again."
rm -f "$stamp_file"
echo "$PWD/.venv" >"$home_file"

echo "Installing the project and its dependencies. The first time takes a few minutes."
.venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip
# torch comes with gigabytes of GPU libraries, which uv unpacks several times as fast as pip.
.venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv/bin/python --constraint constraints.txt --editable '.[dev]'
.venv/bin/mass setup

fingerprint >"$stamp_file"
