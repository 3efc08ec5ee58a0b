#!/usr/bin/env bash
# CNN/Daily Mail from .story files to ROUGE: MASS and memt on articles (ar) and highlights (ti), then fine-tuning.
#
#   scripts/summarization/cnndm.sh STORIES OUT [flags for both training runs]
#
# STORIES holds .story files at any depth. The full data is the two "stories" archives of https://cs.nyu.edu/~kcho/DMQA/,
# unpacked, and the official splits are the folder url_lists of https://github.com/abisee/cnn-dailymail.
#
#   URL_LISTS=DIR           use the official splits and score the test set; otherwise a part set aside is scored
#   VOCAB, LIMIT            tokens in the vocabulary; training stories
#   PRETRAIN, FINETUNE      time budgets, to which the model's size is fitted
#   PUBLISHED=1             all the stories, and MASS-supNMT's model and schedule, which need GPUs
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 STORIES OUT [training flags]" >&2 && exit 2; }
# shellcheck source=scripts/published.sh
source "$(dirname "${BASH_SOURCE[0]}")/../published.sh"
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
stories=$1 out=$2 held_out=${URL_LISTS:+test}
held_out=$out/data/raw/${held_out:-valid}

prepare=(mass prepare stories --train "$stories" ${URL_LISTS:+--url-lists "$URL_LISTS"} --max-length 400
    ${VOCAB:+--vocab-size "$VOCAB"} --pairs-as-mono --out "$out/data")
pretraining=(--mass_steps ar-ar,ti-ti --memt_steps ar-ti --word_mask 0.15 --valid-lang-pairs ar-ti)

if [[ ${PUBLISHED:-0} == 1 ]]; then
    "${prepare[@]}" --subwords subword-nmt ${LIMIT:+--limit "$LIMIT"}
    # Only the pre-training command was published. Fine-tuning takes its settings, and the translation recipe's limits.
    train=(fairseq-train "$out/data" "${PUBLISHED_SUPNMT[@]}" --lr 1e-4 --warmup-init-lr 1e-4 --max-tokens 4096)
    "${train[@]}" "${pretraining[@]}" --max-update 300000 --save-dir "$out/pretrained" "${@:3}"
    "${train[@]}" --mt_steps ar-ti --max-update 100000 --max-epoch 50 \
        --reload_checkpoint "$out/pretrained/checkpoint_last.pt" --save-dir "$out/finetuned" "${@:3}"
    mass convert "$out/finetuned/checkpoint_best.pt" --dicts "$out/data" --to mass --out "$out/model"
else
    "${prepare[@]}" --limit "${LIMIT:-5000}"
    train_with_defaults "${pretraining[@]}" --budget "${PRETRAIN:-3m}" -- \
        "$out/data" --save-dir "$out/pretrained" "${@:3}"
    train_with_defaults --mt_steps ar-ti --budget "${FINETUNE:-7m}" -- \
        "$out/data" --init "$out/pretrained" --save-dir "$out/model" "${@:3}"
fi >&2

mass generate "$out/model" --beam 5 --min-length 50 --max-length-b 200 --no-repeat-ngram 3 \
    <"$held_out.ar" >"$out/summaries.txt"
mass score rouge --stem --ref "$held_out.ti" <"$out/summaries.txt"
