#!/usr/bin/env bash
# Multi30k English to German with plain fairseq commands, from raw text to sacreBLEU on test_2016_flickr.
#
#   scripts/translation/multi30k.sh DIR OUT
#
# DIR holds {train,val,test_2016_flickr}.{en,de}, from data/task1/raw of https://github.com/multi30k/dataset.
set -euo pipefail
[[ $# == 2 ]] || { echo "usage: $0 DIR OUT" >&2 && exit 2; }
text=$1 out=$2 updates=${UPDATES:-3600}

mass prepare parallel --langs en,de --train "$text/train" --valid "$text/val" --test "$text/test_2016_flickr" \
    --vocab-size 8000 --out "$out/data" >&2
plugin=("$out/data" --user-dir mass --task xmasked_seq2seq -s en -t de)

fairseq-train "${plugin[@]}" --arch xtransformer --share-all-embeddings --save-dir "$out/model" \
    --{en,de}coder-{layers=3,embed-dim=128,ffn-embed-dim=384,attention-heads=4,normalize-before} --dropout 0.15 \
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --max-tokens 2000 --optimizer adam \
    --adam-betas '(0.9, 0.98)' --weight-decay 0.05 --lr 6e-3 --lr-scheduler polynomial_decay \
    --warmup-updates $((updates / 10 + 1)) --total-num-update "$updates" --max-update "$updates" \
    --no-epoch-checkpoints --log-format simple >&2

fairseq-generate "${plugin[@]}" --path "$out/model/checkpoint_best.pt" --beam 5 --log-format none |
    grep -a '^D-' | sort -t- -k2,2n | cut -f3- >"$out/translations.de"
mass score bleu --ref "$text/test_2016_flickr.de" <"$out/translations.de"
