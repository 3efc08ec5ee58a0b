"""Checkpoints of the original MASS-supNMT (`--arch xtransformer` on fairseq 0.7 and an earlier fork)."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.fairseq_names import USUAL_PAD, Side, activation_named, from_fairseq
from mass.spec import EmbeddingSpec, LanguageSpec, ModelSpec, StackSpec
from mass.vocab import Vocab


def is_original(state: Any) -> bool:
    return isinstance(state, dict) and getattr(state.get("args"), "arch", None) == "xtransformer" and "model" in state


def import_original(
    state: Mapping[str, Any], vocab_of: Callable[[str], Vocab], origin: str
) -> tuple[ModelSpec, dict[str, Tensor]]:
    """The file holds no dictionaries, so `vocab_of` gives each language's. `origin` names the file in messages."""
    flags, tensors = vars(state["args"]), state["model"]
    sides = [
        Side(f"{role}s.{key.split('.')[1]}", role, key.split(".")[1])
        for role in ("encoder", "decoder")
        for key in tensors
        if key.startswith(f"{role}s.") and key.endswith(".embed_tokens.weight")
    ]
    first = {side.role: side.prefix for side in reversed(sides)}
    if len(first) < 2:
        raise UserError(f"{origin} lacks the tensors encoders.LANG.* or decoders.LANG.* of MASS-supNMT.")
    tables = {side.language: tensors[f"{side.prefix}.embed_tokens.weight"] for side in sides}
    vocabs = {lang: vocab_of(lang) for lang in sorted(tables)}

    def language(lang: str, vocab: Vocab) -> LanguageSpec:
        if len(tables[lang]) != len(vocab):
            raise UserError(
                f"{origin} has vectors for {len(tables[lang]):,} {lang} tokens, but dict.{lang}.txt makes "
                f"{len(vocab):,} with the special ones. Name the dictionaries that it was trained with in --dicts."
            )
        # The original's --share-all-embeddings never compared the dictionaries. Where they differ, each gets a copy.
        table = next(other for other in vocabs if vocabs[other] == vocab and _same(tables[other], tables[lang]))
        roles = {side.role for side in sides if side.language == lang}
        encoder, decoder = (lang if role in roles else None for role in ("encoder", "decoder"))
        return LanguageSpec(len(vocab), vocab.fingerprint, table, encoder, decoder)

    try:
        spec = ModelSpec(
            languages={lang: language(lang, vocab) for lang, vocab in vocabs.items()},
            embedding=EmbeddingSpec(dim=flags["encoder_embed_dim"]),
            encoder=_stack(flags, tensors, "encoder", first["encoder"], flags["max_source_positions"], origin),
            decoder=_stack(flags, tensors, "decoder", first["decoder"], flags["max_target_positions"], origin),
        )
    except KeyError as error:
        raise UserError(f"{origin} lacks the setting {error}, which MASS-supNMT always saves.") from None
    return spec, from_fairseq(spec, tensors, sides, origin)


def _same(one: Tensor, other: Tensor) -> bool:
    return one is other or torch.equal(one, other)


def _stack(
    flags: Mapping[str, Any], tensors: Mapping[str, Tensor], role: str, prefix: str, limit: int, origin: str
) -> StackSpec:
    learned = tensors.get(f"{prefix}.embed_positions.weight")
    positions: Any = "none" if flags.get("no_token_positional_embeddings") else "sinusoidal"
    return StackSpec(
        layers=flags[f"{role}_layers"],
        dim=flags[f"{role}_embed_dim"],
        ffn_dim=flags[f"{role}_ffn_embed_dim"],
        heads=flags[f"{role}_attention_heads"],
        activation=activation_named(flags.get("activation_fn", "relu"), origin),
        pre_norm=flags[f"{role}_normalize_before"],
        # Not by `version`: 0.12.2 would drop the final norm of a version 2 decoder, which was trained with it.
        final_norm=f"{prefix}.layer_norm.weight" in tensors,
        positions=positions if learned is None else "learned",
        max_length=limit if learned is None else len(learned) - USUAL_PAD - 1,
    )
