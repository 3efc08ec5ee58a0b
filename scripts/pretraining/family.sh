#!/usr/bin/env bash
# Pre-trains one family of the zoo, from raw text to its validation scores.
#
#   scripts/pretraining/family.sh FAMILY TEXT OUT [flags for mass train]
#
# TEXT is in the format that the table below names for FAMILY. BUDGET, LAYERS, WIDTH and VOCAB set the scale.
# PUBLISHED=1 takes the published size instead, with UER-py's rate and schedule.
set -euo pipefail
[[ $# -ge 3 ]] || { echo "usage: $0 FAMILY TEXT OUT [flags for mass train]" >&2 && exit 2; }
# shellcheck source=scripts/train_with_defaults.sh
source "$(dirname "${BASH_SOURCE[0]}")/../train_with_defaults.sh"
family=$1 text=$2 out=$3 layers=${LAYERS:-2} width=${WIDTH:-128}
shift 3

size=base batch=32 subwords=sentencepiece
encoder_layers=$layers encoder_dim=$width small=()
attention=(--encoder-ffn-embed-dim $((4 * width)) --encoder-attention-heads $(((width + 63) / 64)))
both=("${attention[@]}" --decoder-layers "$layers")
case $family in
bert) kind=docs rate=2e-5 subwords=wordpiece small+=("${attention[@]}") ;;
albert) kind=docs rate=5e-5 small+=("${attention[@]}" --embedding-dim $((width / 2))) ;;
xlmr) kind=lines rate=2e-5 small+=("${attention[@]}") ;;
roberta | realformer | spanbert | spanbert_static | wwm | wwm_static | gpt | gpt2)
    kind=lines rate=1e-4 small+=("${attention[@]}") ;;
prefix_lm) kind=pairs rate=1e-4 small+=("${attention[@]}") ;;
elmo) kind=lines rate=5e-4 encoder_dim=$((2 * width)) small+=(--embedding-dim "$width") ;;
lstm_lm | gru_lm) kind=lines rate=1e-3 ;;
gated_cnn) kind=lines rate=1e-4 size=9 encoder_layers=$((2 * layers + 1)) ;;
t5 | t5_v1_1) kind=lines rate=1e-3 size=small batch=64 small+=("${both[@]}") ;;
pegasus | bart) kind=docs rate=1e-4 batch=8 small+=("${both[@]}") ;;
mt) kind=pairs rate=1e-4 small+=("${both[@]}") ;;
text_cnn | pooled_cnn) kind=lines rate=1e-4 batch=64 small+=(--embedding-dim "$width") ;;
bert_cls | cls_mlm | transformer_cls) kind=labelled rate=2e-5 small+=("${attention[@]}") ;;
ccm) kind=lines rate=1e-4 batch=256 small+=("${attention[@]}") ;;
lstm_cls) kind=labelled rate=1e-3 ;;
*) echo "$0: unknown family $family. See \`mass zoo\`." >&2 && exit 2 ;;
esac
small+=(--encoder-layers "$encoder_layers" --encoder-embed-dim "$encoder_dim")

if [[ ${PUBLISHED:-0} == 1 ]]; then
    vocab=30000
    flags=(--optimizer adamw --adam-betas '(0.9,0.999)' --lr "$rate" --weight-decay 0.01 --clip-norm 0 --batch-size "$batch"
        --lr-scheduler polynomial_decay --warmup-updates 10000 --total-num-update 100000 --max-update 100000)
    if [[ $family != albert && $family != t5_v1_1 ]]; then
        flags+=(--dropout 0.1)
        [[ ${small[*]} != *attention-heads* ]] || flags+=(--attention-dropout 0.1)
    fi
else
    vocab=${VOCAB:-6000} flags=("${small[@]}" --budget "${BUDGET:-2m}")
fi

[[ -d $out/data ]] ||
    mass prepare "$kind" --train "$text" --subwords "$subwords" --vocab-size "$vocab" --out "$out/data" >&2
train_with_defaults --arch "mass_${family}_$size" "${flags[@]}" -- "$out/data" --save-dir "$out/model" "$@" >&2
mass evaluate "$out/model" "$out/data"
