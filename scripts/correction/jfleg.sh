#!/usr/bin/env bash
# Grammar correction from correct English alone, to GLEU on JFLEG: synthetic mistakes, MASS, then fine-tuning.
#
#   scripts/correction/jfleg.sh ENGLISH JFLEG OUT [training flags]
#
# ENGLISH is raw, correct text with a sentence or a paragraph on each line; at full size, News Crawl from
# https://data.statmt.org/news-crawl/en/. JFLEG holds {dev,test}.{src,ref0,ref1,ref2,ref3}, from the folders dev and
# test of https://github.com/keisks/jfleg. The dev set picks the checkpoint, and nothing is trained on it.
#
#   COPIES, RATE            differently corrupted copies of the text; the share of words with a mistake
#   VOCAB, LIMIT            tokens in the vocabulary; sentences of ENGLISH
#   BUDGET                  time for both phases, to which the model's size is fitted
#   SPLIT=dev               score the dev set, when trying settings
#   PUBLISHED=1             all the text, and the size and optimizer of MASS-supNMT, which need GPUs
set -euo pipefail
(($# >= 3)) || { echo "usage: $0 ENGLISH JFLEG OUT [training flags]" >&2 && exit 2; }
english=$1 jfleg=$2 out=$3 split=${SPLIT:-test}
# shellcheck source=scripts/published.sh
source "$(dirname "${BASH_SOURCE[0]}")/../published.sh"
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"

ls "$jfleg/$split".{src,ref0,ref1,ref2,ref3} >/dev/null # now, and not after training

if [[ ${PUBLISHED:-0} == 1 ]]; then
    copies=${COPIES:-1} limit=${LIMIT:-} vocab=${VOCAB:-32000} settings=("${PUBLISHED_SUPERVISED[@]}")
else
    copies=${COPIES:-6} limit=${LIMIT:-200000} vocab=${VOCAB:-2000} settings=(--budget "${BUDGET:-20m}")
fi

mkdir -p "$out/text"
python "$(dirname "${BASH_SOURCE[0]}")/sentences.py" "$english" ${limit:+--limit "$limit"} >"$out/text/english"
for seed in $(seq "$copies"); do
    mass corrupt --seed "$seed" ${RATE:+--rate "$RATE"} <"$out/text/english"
done >"$out/text/train.wrong"
for _ in $(seq "$copies"); do cat "$out/text/english"; done >"$out/text/train.right"
cp "$jfleg/dev.src" "$out/text/valid.wrong"
cp "$jfleg/dev.ref0" "$out/text/valid.right"
mass prepare parallel --langs wrong,right --train "$out/text/train" --valid "$out/text/valid" \
    --mono "right=$out/text/english" --vocab-size "$vocab" --out "$out/data" --overwrite >&2
train_with_defaults --recipe mass "${settings[@]}" -- "$out/data" --save-dir "$out/model" "${@:4}" >&2

# A correction is about as long as its source, and a mean log-probability would reward a model that gets into a loop.
mass generate "$out/model" --length-penalty 0 --max-length-a 1.2 --max-length-b 5 \
    <"$jfleg/$split.src" >"$out/corrections.txt"
mass score gleu --source "$jfleg/$split.src" --ref "$jfleg/$split".ref[0-3] <"$out/corrections.txt"
