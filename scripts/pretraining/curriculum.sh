#!/usr/bin/env bash
# Pre-trains with the concept curriculum, from a knowledge graph and raw text to GLUE scores.
#
#   scripts/pretraining/curriculum.sh GRAPH TEXT OUT GLUE_FOLDER...
#
# TEXT has a document on each line, and a GLUE_FOLDER is named after its task, as in glue_data/SST-2.
# BUDGET, TUNING (for each task), LAYERS, WIDTH and VOCAB set the scale, and PLAIN=1 gives the baseline.
# PUBLISHED=1 takes the paper's vocabulary, model and schedule instead, at the SIZE small, medium or base.
set -euo pipefail
[[ $# -ge 4 ]] || { echo "usage: $0 GRAPH TEXT OUT GLUE_FOLDER..." >&2 && exit 2; }
graph=$1 text=$2 out=$3 size=${SIZE:-small} width=${WIDTH:-128}
shift 3

if [[ ${PUBLISHED:-0} == 1 ]]; then
    [[ $size == base ]] && batch=256 rate=1e-4 || batch=128 rate=5e-4
    vocab=(--like google-bert/bert-base-uncased) counts=(--threshold 100000 --min-count 10)
    flags=(--arch "mass_ccm_$size" --optimizer adamw --adam-betas '(0.9,0.999)' --adam-eps 1e-6 --weight-decay 0.01
        --lr "$rate" --lr-scheduler polynomial_decay --warmup-updates 10000 --total-num-update 1000000
        --max-update 1000000 --batch-size "$batch" --dropout 0.1 --attention-dropout 0.1)
else
    vocab=(--subwords wordpiece --vocab-size "${VOCAB:-8000}") counts=()
    flags=(--arch mass_ccm_base --positions rotary --pre-norm --encoder-layers "${LAYERS:-2}" --encoder-embed-dim "$width"
        --encoder-ffn-embed-dim $((4 * width)) --encoder-attention-heads $(((width + 63) / 64)) --budget "${BUDGET:-5m}")
fi
model=$out/plain
[[ ${PLAIN:-0} == 1 ]] || model=$out/curriculum flags+=(--concept-curriculum)

[[ -d $out/data ]] || mass prepare lines --train "$text" "${vocab[@]}" --out "$out/data" >&2
[[ -f $out/data/concepts/spans.idx ]] || mass concepts "$out/data" --graph "$graph" ${counts[@]+"${counts[@]}"} >&2
mass train "$out/data" --save-dir "$model" --full-sentences "${flags[@]}" >&2

for folder in "$@"; do
    task=$(basename "$folder") tuning=()
    [[ $task == STS-B || $task == RTE ]] && epochs=10 || epochs=3
    [[ ${PUBLISHED:-0} != 1 ]] || tuning=(--max-epoch "$epochs" --lr "${RATE:-3e-5}")
    echo "$task"
    MODEL=$model BUDGET=${TUNING:-2m} \
        "$(dirname "$0")/../fine-tuning/glue.sh" "$folder" "$model-$task" ${tuning[@]+"${tuning[@]}"}
done
