#!/usr/bin/env bash
# Fine-tunes on questions in the JSON of SQuAD v1.1, prints exact match and F1 on DEV, and leaves OUT/answers.
#
#   scripts/fine-tuning/squad.sh TRAIN DEV OUT [flags for mass train]
#
# Validation uses paragraphs that are set aside from TRAIN: on a CPU, all of DEV would take most of the budget.
# MODEL is the start, and BUDGET caps the time. PUBLISHED=1 takes BERT's own model, optimizer and rate instead.
set -euo pipefail
[[ $# -ge 3 ]] || { echo "usage: $0 TRAIN DEV OUT [flags for mass train]" >&2 && exit 2; }
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
train=$1 dev=$2 out=$3
shift 3

if [[ ${PUBLISHED:-0} == 1 ]]; then
    model=${MODEL:-google-bert/bert-base-uncased}
    flags=(--optimizer bert_adam --lr 3e-5 --decay-share 1 --batch-size 12 --max-epoch 2)
else
    model=${MODEL:-distilbert/distilbert-base-uncased} flags=(--budget "${BUDGET:-30m}")
fi

[[ -d $out/data ]] || mass prepare squad --train "$train" --test "$dev" --like "$model" --out "$out/data" >&2
train_with_defaults "${flags[@]}" -- "$out/data" --save-dir "$out/model" --init "$model" "$@" >&2
mass evaluate "$out/model" "$out/data" --split test --predictions "$out/answers" --overwrite
