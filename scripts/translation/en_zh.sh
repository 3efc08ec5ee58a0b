#!/usr/bin/env bash
# Chinese to English as in MASS-supNMT, from raw text to BLEU: jieba, subword-nmt, MASS and memt, then fine-tuning.
#
#   scripts/translation/en_zh.sh DIR OUT [flags for both training runs]
#
# DIR holds {train,valid,test}.{en,zh}, and mono.{en,zh} if there is monolingual text. The checkout's data/ is such a
# folder. The full data is that of the WMT news task, such as https://www.statmt.org/wmt19/translation-task.html:
# its Chinese-English pairs, News Crawl as monolingual text, and two newstest sets.
#
#   SRC=en TGT=zh           the other direction
#   VOCAB, LIMIT            tokens per language; lines read from each training file
#   PRETRAIN, FINETUNE      time budgets, to which the model's size is fitted
#   PUBLISHED=1             all the text, and the released model's size and schedule, which need GPUs
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 DIR OUT [training flags]" >&2 && exit 2; }
# shellcheck source=scripts/published.sh
source "$(dirname "${BASH_SOURCE[0]}")/../published.sh"
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
text=$1 out=$2 src=${SRC:-zh} tgt=${TGT:-en}

prepare=(mass prepare parallel --langs "$src,$tgt" --train "$text/train" --valid "$text/valid" --test "$text/test"
    --segment zh=jieba --subwords subword-nmt --separate-vocab --pairs-as-mono --out "$out/data")
for lang in en zh; do
    [[ ! -f $text/mono.$lang ]] || prepare+=(--mono "$lang=$text/mono.$lang")
done
pretraining=(--mass_steps en-en,zh-zh --memt_steps en-zh,zh-en --word_mask 0.3 --valid-lang-pairs "$src-$tgt")

if [[ ${PUBLISHED:-0} == 1 ]]; then
    "${prepare[@]}" ${VOCAB:+--vocab-size "$VOCAB"} ${LIMIT:+--limit "$LIMIT"}
    train=(fairseq-train "$out/data" "${PUBLISHED_SUPNMT[@]}" --encoder-layers 10 --decoder-layers 6
        --{en,de}coder-{embed-dim=1024,ffn-embed-dim=4096,attention-heads=16,normalize-before}
        --lr 5e-5 --warmup-init-lr 5e-5 --max-tokens 2048 --max-update 100000 --max-epoch 50 --seed 1234)
    "${train[@]}" "${pretraining[@]}" --save-dir "$out/pretrained" "${@:3}"
    "${train[@]}" --mt_steps "$src-$tgt" --reload_checkpoint "$out/pretrained/checkpoint_last.pt" \
        --save-dir "$out/finetuned" "${@:3}"
    mass convert "$out/finetuned/checkpoint_best.pt" --dicts "$out/data" --to mass --out "$out/model"
else
    "${prepare[@]}" ${VOCAB:+--vocab-size "$VOCAB"} --limit "${LIMIT:-100000}"
    train_with_defaults "${pretraining[@]}" --budget "${PRETRAIN:-3m}" -- \
        "$out/data" --save-dir "$out/pretrained" "${@:3}"
    train_with_defaults --mt_steps "$src-$tgt" --budget "${FINETUNE:-5m}" -- \
        "$out/data" --init "$out/pretrained" --save-dir "$out/model" "${@:3}"
fi >&2

mass generate "$out/model" --beam 5 <"$out/data/raw/test.$src" >"$out/translations.$tgt"
mass score bleu --ref "$out/data/raw/test.$tgt" --lang "$tgt" <"$out/translations.$tgt"
