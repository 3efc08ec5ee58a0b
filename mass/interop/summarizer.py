"""Weights of the summarization program of MASS: the released bare state dicts, and its checkpoints (fairseq 0.8)."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.fairseq_names import activation_named, from_fairseq, stock_sides
from mass.spec import ANY_LANGUAGE, SHARED, EmbeddingSpec, LanguageSpec, ModelSpec, Route, StackSpec
from mass.vocab import Vocab

PRETRAINED = Route(ANY_LANGUAGE, ANY_LANGUAGE)

_RELEASED_HEADS = {768: 12, 1024: 16}  # by width; all released models use GELU
_STOCK_NAMES = {".emb_layer_norm.": ".layernorm_embedding.", ".embed_out": ".output_projection.weight"}


def is_summarizer(state: Any) -> bool:
    """No other model has a tensor of this name."""
    tensors = state.get("model", state) if isinstance(state, dict) else None
    return isinstance(tensors, dict) and "encoder.emb_layer_norm.weight" in tensors


def trained_route(state: Mapping[str, Any]) -> Route:
    """Only a fine-tuned checkpoint names its languages."""
    source, target = (getattr(state.get("args"), f"{side}_lang", None) for side in ("source", "target"))
    return Route(source, target) if source and target else PRETRAINED


def import_summarizer(
    state: Mapping[str, Any], route: Route, vocab_of: Callable[[str], Vocab], origin: str, like: ModelSpec | None = None
) -> tuple[ModelSpec, dict[str, Tensor]]:
    """`route` names the two sides, and `vocab_of` gives their dictionaries. `origin` names the file in messages.

    Shapes reveal neither the heads nor the activation. For a bare state dict of a width that was never released,
    they are taken from `like`.
    """
    flags, tensors = vars(state["args"]) if state.get("args") else {}, {}
    for key, tensor in state.get("model", state).items():
        for theirs, stock in _STOCK_NAMES.items():
            key = key.replace(theirs, stock)
        tensors[key] = tensor
    vocabs = {lang: vocab_of(lang) for lang in route}
    pad = vocabs[route.source].pad
    try:
        for side in stock_sides(route):
            _check_vocabulary(tensors[f"{side.prefix}.embed_tokens.weight"], vocabs[side.language], origin)
        encoder, decoder = (_stack(flags, tensors, role, pad, like, origin) for role in ("encoder", "decoder"))
    except KeyError as error:
        raise UserError(f"{origin} lacks the tensor {error.args[0]}.") from None
    spec = ModelSpec(_languages(tensors, route, vocabs), EmbeddingSpec(dim=encoder.dim, norm=True), encoder, decoder)
    return spec, from_fairseq(spec, tensors, stock_sides(route), origin, pad)


def _check_vocabulary(table: Tensor, vocab: Vocab, origin: str) -> None:
    if not vocab.is_bert or len(table) != len(vocab):
        found = (
            f"has {len(vocab):,}" if vocab.is_bert else "is of another kind: it does not list [PAD], [SEP] and so on"
        )
        raise UserError(
            f"{origin} has vectors for a BERT dictionary of {len(table):,} tokens, but this dictionary {found}. "
            "Use the dict.txt that came with the weights."
        )


def _languages(tensors: Mapping[str, Tensor], route: Route, vocabs: Mapping[str, Vocab]) -> dict[str, LanguageSpec]:
    source, target = vocabs[route.source], vocabs[route.target]
    tables = tensors["encoder.embed_tokens.weight"], tensors["decoder.embed_tokens.weight"]
    tied = source == target and torch.equal(*tables)
    source_table, target_table = (SHARED, SHARED) if tied else (route.source, f"{route.target}-decoder")
    output = f"{route.target}-output" if "decoder.output_projection.weight" in tensors else None
    if route.source == route.target:
        tables_apart = None if tied else target_table, output
        return {
            route.source: LanguageSpec(len(source), source.fingerprint, source_table, SHARED, SHARED, *tables_apart)
        }
    return {
        route.source: LanguageSpec(len(source), source.fingerprint, source_table, SHARED, None),
        route.target: LanguageSpec(len(target), target.fingerprint, target_table, None, SHARED, output_table=output),
    }


def _stack(
    flags: Mapping[str, Any], tensors: Mapping[str, Tensor], role: str, pad: int, like: ModelSpec | None, origin: str
) -> StackSpec:
    ffn_dim, dim = tensors[f"{role}.layers.0.fc1.weight"].shape
    if heads := flags.get(f"{role}_attention_heads"):
        activation = activation_named(flags.get("activation_fn", "relu"), origin)
    elif heads := _RELEASED_HEADS.get(dim):
        activation = "gelu"
    elif like:
        heads, activation = like.stacks[role].heads, like.stacks[role].activation
    else:
        raise UserError(
            f"{origin} holds no settings, and its width, {dim}, is not that of a released model, so its heads are not "
            "known. Load it with `fairseq-train --load-from-pretrained-model` and its model flags."
        )
    return StackSpec(
        layers=1 + max(int(found[1]) for key in tensors if (found := re.match(rf"{role}\.layers\.(\d+)\.", key))),
        dim=dim,
        ffn_dim=ffn_dim,
        heads=heads,
        activation=activation,
        positions="learned",
        max_length=len(tensors[f"{role}.embed_positions.weight"]) - pad - 1,
    )
