#!/usr/bin/env bash
# Translation with no sentence pairs, from raw text to BLEU: MASS on both languages, then back-translation.
#
#   scripts/translation/unsupervised.sh DIR SRC TGT OUT [training flags]
#
# DIR holds mono.{SRC,TGT} to train on, and test.{SRC,TGT}, which is only scored. The languages should share a script.
# The full data is News Crawl, from https://data.statmt.org/news-crawl/, with newstest2014 or newstest2016 as the test.
#
#   VOCAB, LIMIT            tokens in the joint vocabulary; lines read of each language
#   BUDGET                  time for both phases, to which the model's size is fitted
#   PUBLISHED=1             all the text, and the size and optimizer of the MASS paper, which need GPUs
set -euo pipefail
(($# >= 4)) || { echo "usage: $0 DIR SRC TGT OUT [training flags]" >&2 && exit 2; }
text=$1 src=$2 tgt=$3 out=$4
# shellcheck source=scripts/published.sh
source "$(dirname "${BASH_SOURCE[0]}")/../published.sh"
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"

ls "$text/test.$src" "$text/test.$tgt" >/dev/null # now, and not after training

if [[ ${PUBLISHED:-0} == 1 ]]; then
    limit=${LIMIT:-} vocab=${VOCAB:-60000} settings=("${PUBLISHED_UNSUPERVISED[@]}")
else
    limit=${LIMIT:-100000} vocab=${VOCAB:-} settings=(--budget "${BUDGET:-15m}")
fi

mass prepare parallel --langs "$src,$tgt" --mono "$src=$text/mono.$src" --mono "$tgt=$text/mono.$tgt" \
    ${limit:+--limit "$limit"} ${vocab:+--vocab-size "$vocab"} --out "$out/data" --overwrite >&2
train_with_defaults --recipe unsupervised "${settings[@]}" -- "$out/data" --save-dir "$out/model" "${@:5}" >&2

mass generate "$out/model" <"$text/test.$src" >"$out/translations.$tgt"
mass score bleu --ref "$text/test.$tgt" --lang "$tgt" <"$out/translations.$tgt"
