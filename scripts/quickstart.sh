#!/usr/bin/env bash
# Installs if needed, then prepares, pre-trains with MASS, fine-tunes, translates and prints held-out BLEU.
#
#   scripts/quickstart.sh               the synthetic English-Chinese sample in data/
#   scripts/quickstart.sh DIR SRC TGT   raw text in DIR/{train,valid}.{SRC,TGT}; mono.* and test.* are used if present
#
# PRETRAIN and FINETUNE set the time budgets, and OUT a new folder for the results.
set -euo pipefail
root=$(CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

case $# in
    0) text=$root/data src=en tgt=zh inputs=(--vocab-size 1200) PRETRAIN=${PRETRAIN:-20s} FINETUNE=${FINETUNE:-25s} ;;
    3) text=$1 src=$2 tgt=$3 inputs=() PRETRAIN=${PRETRAIN:-40s} FINETUNE=${FINETUNE:-100s} ;;
    *) echo "usage: $0 [DIR SRC TGT]" >&2 && exit 2 ;;
esac
"$root/scripts/install.sh"
export PATH="$root/.venv/bin:$PATH"
out=${OUT:-$root/runs/$src-$tgt-$(date +%Y%m%d-%H%M%S)}

inputs+=(--train "$text/train" --valid "$text/valid") held_out=valid
if [[ -f $text/test.$src ]]; then
    inputs+=(--test "$text/test") held_out=test
fi
for lang in "$src" "$tgt"; do
    mono=$text/mono.$lang
    [[ -f $mono ]] || mono=$text/train.$lang
    inputs+=(--mono "$lang=$mono")
done

mass prepare parallel --langs "$src,$tgt" "${inputs[@]}" --out "$out/data" >&2
mass train "$out/data" --save-dir "$out/pretrained" --budget "$PRETRAIN" \
    --mass_steps "$src-$src,$tgt-$tgt" --memt_steps "$src-$tgt" --encoder-embed-dim 128 >&2
mass train "$out/data" --save-dir "$out/model" --budget "$FINETUNE" --mt_steps "$src-$tgt" --init "$out/pretrained" >&2
mass generate "$out/model" <"$text/$held_out.$src" >"$out/translations.$tgt"

echo "The model is in $out/model, and its translations of $text/$held_out.$src are beside it." >&2
mass score bleu --ref "$text/$held_out.$tgt" --lang "$tgt" <"$out/translations.$tgt"
