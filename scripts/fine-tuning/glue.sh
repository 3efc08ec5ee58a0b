#!/usr/bin/env bash
# Fine-tunes on one task of GLUE, and prints the scores on its dev set.
#
#   scripts/fine-tuning/glue.sh FOLDER OUT [flags for mass train]
#
# FOLDER is named after the task, as in glue_data/MRPC. If it has test files, OUT/submission gets their predictions.
# MODEL is the start, and BUDGET caps the time. PUBLISHED=1 takes BERT's own model, optimizer and rate instead.
set -euo pipefail
[[ $# -ge 2 ]] || { echo "usage: $0 FOLDER OUT [flags for mass train]" >&2 && exit 2; }
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
folder=$1 out=$2 name=$(basename "$1" | tr '[:upper:]' '[:lower:]')
shift 2

if [[ ${PUBLISHED:-0} == 1 ]]; then
    model=${MODEL:-google-bert/bert-base-uncased}
    flags=(--optimizer bert_adam --lr 2e-5 --decay-share 1 --max-epoch 3)
else
    model=${MODEL:-distilbert/distilbert-base-uncased} flags=(--budget "${BUDGET:-30m}")
fi

valid=("$folder/dev.tsv") test=("$folder/test.tsv")
if [[ $name == mnli ]]; then
    valid=("$folder"/dev_{matched,mismatched}.tsv) test=("$folder"/test_{matched,mismatched}.tsv)
fi
files=(--train "$folder/train.tsv" --valid "${valid[@]}")
[[ ! -f ${test[0]} ]] || files+=(--test "${test[@]}")

[[ -d $out/data ]] || mass prepare glue --name "$name" "${files[@]}" --like "$model" --out "$out/data" >&2
train_with_defaults "${flags[@]}" -- "$out/data" --save-dir "$out/model" --init "$model" "$@" >&2
for second in "" 1; do # MNLI's mismatched sets are the splits valid1 and test1
    [[ -z $second || $name == mnli ]] || break
    mass evaluate "$out/model" "$out/data" --split "valid$second"
    [[ ! -f ${test[0]} ]] ||
        mass evaluate "$out/model" "$out/data" --split "test$second" --predictions "$out/submission" --overwrite >&2
done
