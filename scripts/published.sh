# shellcheck shell=bash disable=SC2034
# The published sizes and optimizers as flags for `mass train`, unless noted. Sourced by the recipes.

_PUBLISHED_COMMON=(--arch xtransformer --dropout 0.1 --attention-dropout 0.1 --label-smoothing 0 --optimizer adam
    --weight-decay 0 --lr-scheduler inverse_sqrt --warmup-updates 4000 --ddp-backend no_c10d)

# For fairseq-train: what MASS-supNMT's commands for translation and for summarization share.
PUBLISHED_SUPNMT=("${_PUBLISHED_COMMON[@]}" --user-dir mass --task xmasked_seq2seq --share-decoder-input-output-embed
    --relu-dropout 0.1 --criterion label_smoothed_cross_entropy --adam-betas '(0.9, 0.98)' --no-epoch-checkpoints)

# MASS published no settings for grammar correction. These are those of its supervised translation.
PUBLISHED_SUPERVISED=("${_PUBLISHED_COMMON[@]}" --share-all-embeddings --relu-dropout 0.1 --lr 5e-5 --clip-norm 0
    --max-tokens 4096 --word_mask 0.25 --max-update 200000)

# The paper's model and optimizer. It counted epochs of 200,000 sentences, so the number of updates is ours.
PUBLISHED_UNSUPERVISED=("${_PUBLISHED_COMMON[@]}" --share-all-embeddings --activation-fn gelu --layernorm-embedding
    --{en,de}coder-{embed-dim=1024,ffn-embed-dim=4096,attention-heads=8,learned-pos} --no-scale-embedding
    --lr 1e-4 --clip-norm 5 --word_mass 0.5 --max-tokens 3000 --max-update 250000)
