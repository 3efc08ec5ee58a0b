#!/usr/bin/env bash
# From a public BERT to a sentiment classifier in three formats: continues masked LM on the reviews, fine-tunes,
# evaluates, exports to ONNX and Hugging Face, and checks that all three give the same predictions.
#
#   scripts/fine-tuning/chinese_reviews.sh REVIEWS OUT
#
# REVIEWS holds train.tsv and dev.tsv with the columns label and text_a, as chnsenticorp does. MODEL names the start,
# PRETRAIN and FINETUNE are budgets, LENGTH is the longest input, and COMPARED is the number of dev lines to compare.
# Needs the onnx extra and transformers. Run again, it resumes.
set -euo pipefail
[[ $# == 2 ]] || { echo "usage: $0 REVIEWS OUT" >&2 && exit 2; }
reviews=$1 out=$2 start=${MODEL:-google-bert/bert-base-chinese} length=${LENGTH:-128}

texts() { tail -n +2 "$1" | cut -f 2; }

mkdir -p "$out"
texts "$reviews/train.tsv" >"$out/reviews.txt"
[[ -d $out/text ]] || mass prepare lines --train "$out/reviews.txt" --like "$start" --out "$out/text" >&2
mass train "$out/text" --save-dir "$out/pretrained" --task mlm --init "$start" \
    --tokens-per-sample "$length" --budget "${PRETRAIN:-5m}" >&2

[[ -d $out/data ]] || mass prepare labelled --train "$reviews/train.tsv" --valid "$reviews/dev.tsv" \
    --like "$out/pretrained" --out "$out/data" >&2
mass train "$out/data" --save-dir "$out/model" --init "$out/pretrained" \
    --tokens-per-sample "$length" --budget "${FINETUNE:-10m}" >&2
mass evaluate "$out/model" "$out/data"

for format in onnx hf; do
    rm -rf "$out/model-$format" # training may have gone on since the last export
    mass convert "$out/model" --to "$format" --out "$out/model-$format"
done
texts "$reviews/dev.tsv" | sed -n "1,${COMPARED:-100}p" |
    python "$(dirname "$0")/compare_exports.py" "$out/model" "$out/model-onnx" "$out/model-hf"
