#!/usr/bin/env bash
# Installs the project as a stranger would, into a new environment outside the checkout, and uses it there.
#
#   scripts/check_install.sh wheel|sdist|git pip|uv
#
# Run scripts/install.sh first. `git` installs the last commit, and the other two the files as they are now.
set -euo pipefail
[[ $# == 2 && $1 =~ ^(wheel|sdist|git)$ && $2 =~ ^(pip|uv)$ ]] || { echo "usage: $0 wheel|sdist|git pip|uv" >&2 && exit 2; }
CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.."
checkout=$PWD python=$PWD/.venv/bin/python uv=$PWD/.venv/bin/uv work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
cd "$work"

if [[ $1 == git ]]; then
    package=git+$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")
else
    # The wheel is built from the sdist, so a file that the sdist lacks shows too.
    "$uv" build --quiet --python "$python" --out-dir dist "$checkout"
    [[ $1 == wheel ]] && package=$(echo "$work"/dist/*.whl) || package=$(echo "$work"/dist/*.tar.gz)
fi

export PATH="$work/env/bin:$PATH"
if [[ $2 == uv ]]; then
    # Such an environment has no pip, so `mass setup` must find uv.
    "$uv" venv --quiet --python "$python" env
    ln -s "$uv" env/bin/uv
    uv pip install --quiet --python env/bin/python "$package"
else
    "$python" -m venv env
    # pip would download torch's gigabytes again, which install.sh has left in uv's cache.
    "$uv" pip install --quiet --python env/bin/python --constraint "$checkout/constraints.txt" torch
    pip install --quiet --upgrade pip
    pip install --quiet "$package"
fi
mass setup

mkdir "my corpus" && cd "my corpus"
for lang in en zh; do head -n 200 "$checkout/data/train.$lang" >"train.$lang"; done
toy=(--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 32 --max-update 2)
mass prepare parallel --langs en,zh --train train --out data
mass train data --save-dir model "${toy[@]}"
head -n 3 train.en | mass generate model --max-length-b 5 >translations
[[ $(wc -l <translations) -eq 3 ]]
fairseq-train data --user-dir mass --task xmasked_seq2seq --arch xtransformer -s en -t zh "${toy[@]}" \
    --optimizer adam --max-tokens 500 --save-dir checkpoints >train.log
[[ -f checkpoints/checkpoint_last.pt ]]
echo "The $1 installs with $("$2" --version | cut -d " " -f 1,2), and works."
