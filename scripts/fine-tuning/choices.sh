#!/usr/bin/env bash
# Fine-tunes on multiple choice, and prints the accuracy on DEV.
#
#   scripts/fine-tuning/choices.sh swag|codah TRAIN DEV OUT [flags for mass train]
#
# MODEL is the start, and BUDGET caps the time. PUBLISHED=1 takes BERT's own model and its settings for SWAG instead.
set -euo pipefail
[[ $# -ge 4 ]] || { echo "usage: $0 swag|codah TRAIN DEV OUT [flags for mass train]" >&2 && exit 2; }
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
layout=$1 train=$2 dev=$3 out=$4
shift 4

case $layout in
swag) kind=(swag) ;;
codah) kind=(choices --context-column 2 --choice-columns 3 4 5 6 --label-column 7) ;;
*) echo "$0: the layout must be swag or codah; found $layout." >&2 && exit 2 ;;
esac

if [[ ${PUBLISHED:-0} == 1 ]]; then
    model=${MODEL:-google-bert/bert-base-uncased}
    flags=(--optimizer bert_adam --lr 2e-5 --decay-share 1 --tokens-per-sample 80 --max-epoch 3)
else
    model=${MODEL:-distilbert/distilbert-base-uncased} flags=(--budget "${BUDGET:-30m}")
fi

[[ -d $out/data ]] || mass prepare "${kind[@]}" --train "$train" --valid "$dev" --like "$model" --out "$out/data" >&2
train_with_defaults "${flags[@]}" -- "$out/data" --save-dir "$out/model" --init "$model" "$@" >&2
mass evaluate "$out/model" "$out/data"
