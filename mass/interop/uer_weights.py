"""The weights of UER-py's BERT, RoBERTa and ALBERT."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.names import Names, layer_names, shapes_of, take, their_names, with_modern_norms
from mass.interop.uer import flags_of_config
from mass.spec import ModelSpec
from mass.vocab import Vocab
from mass.zoo import spec_of

_WORDS, _OUTPUT = "embedding.word.embedding.weight", "target.mlm.linear_2.weight"
_LAYER: Names = {
    "self_attention.qkv": tuple(f"self_attn.linear_layers.{index}" for index in range(3)),
    "self_attention.out": "self_attn.final_linear",
    "self_attention.norm": "layer_norm_1",
    "feed_forward.up": "feed_forward.linear_1",
    "feed_forward.down": "feed_forward.linear_2",
    "feed_forward.norm": "layer_norm_2",
}
_OTHERS: Names = {
    "tables.any_language.weight": _WORDS,
    "tables.any_language-output.weight": _OUTPUT,
    "encoder.embedding.positions": "embedding.pos.embedding.weight",
    "encoder.embedding.segments": "embedding.seg.embedding.weight",
    "encoder.embedding.norm": "embedding.layer_norm",
    "encoder.embedding.lift": "encoder.linear",
    "heads.mlm.transform.dense": "target.mlm.linear_1",
    "heads.mlm.transform.norm": "target.mlm.layer_norm",
    "heads.mlm.bias": "target.mlm.linear_2.bias",
    "pooler.dense": "target.sp.linear_1",
    "heads.sp": "target.sp.linear_2",
}
# Names of earlier releases, in which many published weights were saved.
_RENAMED = {
    r"^embedding\.word_embedding": "embedding.word.embedding",
    r"^embedding\.position_embedding": "embedding.pos.embedding",
    r"^embedding\.segment_embedding": "embedding.seg.embedding",
    r"^target\.mlm_linear": "target.mlm.linear",
    r"^target\.layer_norm": "target.mlm.layer_norm",
    r"^target\.(nsp|sop|sp)_linear": "target.sp.linear",
}
_NORM_EPS = 1e-12  # they add 1e-6 to the deviation, and we add this to the variance


def import_uer(
    tensors: Mapping[str, Tensor], config: Path, vocab: Vocab, origin: str
) -> tuple[ModelSpec, dict[str, Tensor]]:
    """The heads and the tying follow the tensors, because UER-py's command line often overrides its configuration."""
    flags = flags_of_config(config)
    is_bert = flags["encoder"] == "transformer" and flags["norm"] == "layer" and flags["positions"] == "learned"
    if flags["task"] not in ("bert", "albert", "mlm") or not is_bert or flags.keys() & {"pre-norm", "gated"}:
        raise UserError(
            f"Only the weights of UER-py's BERT, RoBERTa and ALBERT convert, and {config} is another model."
        )
    left = {_modern(name): tensor for name, tensor in with_modern_norms(tensors).items()}

    is_tied = _OUTPUT not in left or (_WORDS in left and torch.equal(left[_WORDS], left[_OUTPUT]))
    flags = {flag: value for flag, value in flags.items() if not flag.endswith("tie-output")}
    flags |= {"tie-output" if is_tied else "no-tie-output": None, "norm-eps": str(_NORM_EPS), "task": "bert"}
    spec = _with_heads(
        spec_of(flags, vocab), [head for head in ("mlm", "sp") if f"target.{head}.linear_1.weight" in left]
    )
    if is_tied:
        left.pop(_OUTPUT, None)

    layer = "encoder.transformer" if spec.encoder.shared_layers else "encoder.transformer.{}"
    table, weights = {**_OTHERS, **layer_names("encoder", layer, _LAYER)}, {}
    for name, shape in shapes_of(spec).items():
        names = their_names(table, name)
        if name.endswith(".segments"):  # their first row is for padding
            weights[name] = take(left, names, (shape[0] + 1, shape[1]), origin)[1:]
        elif name.endswith("norm.weight"):  # they divide by the unbiased deviation, which is larger by this factor
            weights[name] = take(left, names, shape, origin) / math.sqrt(shape[0] / (shape[0] - 1))
        else:
            weights[name] = take(left, names, shape, origin)
    if left:
        raise UserError(f"{origin} has the tensor {min(left)}, which has no place in the model of {config}.")
    return spec, weights


def _modern(name: str) -> str:
    for old, new in _RENAMED.items():
        name = re.sub(old, new, name)
    return name


def _with_heads(spec: ModelSpec, names: list[str]) -> ModelSpec:
    return replace(
        spec, heads={name: spec.heads[name] for name in names}, pooler=spec.pooler if "sp" in names else None
    )
