"""Starting a network from another's weights, with nothing left unfilled or unreported."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mass.errors import UserError
from mass.nn.embedding import POSITIONS_KEY
from mass.nn.network import Network
from mass.nn.regression import is_head_reusable, rescale_head
from mass.spec import ANY_LANGUAGE, LanguageSpec, ModelSpec
from mass.text.numbers import is_integer
from mass.vocab import Vocab

_NAMED_LABELS = ("cls", "labels")  # the heads whose rows are matched by name


@dataclass(frozen=True)
class Transfer:
    loaded: list[str]  # parts of the new network, such as "encoders.zh"
    dropped: list[str]  # parts of the old one that have no place in it
    new: list[str]  # what keeps its random start


def check_compatible(old: ModelSpec, new: ModelSpec, origin: str) -> None:
    """Refuse weights that would fit by shape and yet mean something else. `origin` names them in messages."""
    for name, language in new.languages.items():
        old.check_vocabulary(name, language.vocab_size, language.fingerprint, origin)
    _check_architecture(old, new, origin)


def _check_architecture(old: ModelSpec, new: ModelSpec, origin: str) -> None:
    before_shape, shape = _architecture(old), _architecture(new)
    if new.decoder and not old.decoder:
        raise UserError(f"{origin} is only an encoder, and this task also needs a trained decoder.")
    differences = [
        f"{name} is {before_shape.get(name)} there and {shape.get(name)} here"
        for name in sorted(before_shape.keys() | shape.keys())
        if before_shape.get(name) != shape.get(name)
    ]
    if differences:
        raise UserError(f"{origin} has another architecture: {'; '.join(differences)}. Give the same model flags.")


def _architecture(spec: ModelSpec) -> dict[str, object]:
    settings = {f"embedding {name}": value for name, value in asdict(spec.embedding).items()}
    for side, stack in spec.stacks.items():
        settings |= {f"{side} {name}": value for name, value in asdict(stack).items()}
        settings[f"{side} head_dim"] = stack.head_width
        if stack.positions != "learned":  # only a learned table has a length
            del settings[f"{side} max_length"]
    return settings


def transfer(
    network: Network, old: ModelSpec, weights: Mapping[str, Tensor], origin: str, vocabs: Mapping[str, Vocab]
) -> Transfer:
    """Fill the network language by language, so that the two need not share parts alike. Only heads may be new."""
    spec = network.spec
    _check_architecture(_as_far_as_needed(old, spec, origin), spec, origin)
    sources = _backbone_sources(old, spec, origin, vocabs) | _head_sources(old, spec)
    if "heads.number" in sources:
        if is_head_reusable(weights, old.heads["number"], spec.heads["number"]):
            weights = rescale_head(weights, old.heads["number"], spec.heads["number"])
        else:
            del sources["heads.number"]
    state, new = network.state_dict(), set()
    for key, tensor in state.items():
        part = _part_of(key)
        if part not in sources:
            new.add(part)
            continue
        old_key = sources[part] + key.removeprefix(part)
        found = weights.get(old_key)
        head = part.removeprefix("heads.")
        if found is not None and head in _NAMED_LABELS:
            labels, rows = spec.heads[head].labels, _match_labels(old.heads[head].labels, spec.heads[head].labels)
            found = torch.stack(
                [found[rows[label]] if label in rows else row for label, row in zip(labels, tensor, strict=True)]
            )
            if len(rows) < len(labels):
                new.add(f"{len(labels) - len(rows):,} of {len(labels):,} labels")
        elif found is not None and (part.startswith("tables.") or key == f"{part}.bias"):
            if part.startswith("tables.") and len(tensor) > len(found):
                new.add(f"{len(tensor) - len(found):,} tokens")
            found = _with_rows(found, len(tensor))
        elif found is not None and key.endswith(POSITIONS_KEY):
            found = found[: len(tensor)]
        if found is None or found.shape != tensor.shape:
            raise UserError(f"{origin} does not fit: it lacks a tensor {old_key} of shape {list(tensor.shape)}.")
        state[key] = found
    network.load_state_dict(state)
    loaded = sorted(sources.keys() & set(map(_part_of, state)))
    return Transfer(loaded, sorted(set(map(_part_of, weights)) - set(sources.values())), sorted(new))


def _part_of(key: str) -> str:
    return "pooler" if key.startswith("pooler.") else ".".join(key.split(".")[:2])


def _with_rows(table: Tensor, rows: int) -> Tensor:
    """An added token starts as the mean of the others, so that it takes almost no probability from them."""
    added = table.float().mean(0, keepdim=True).expand(max(rows - len(table), 0), *table.shape[1:])
    return torch.cat([table[:rows], added.to(table.dtype)])


def _backbone_sources(old: ModelSpec, new: ModelSpec, origin: str, vocabs: Mapping[str, Vocab]) -> dict[str, str]:
    """New part -> old part."""
    sources: dict[str, str] = {}
    for name, language in new.languages.items():
        old_name = _counterpart(old, name, vocabs[name], origin)
        old_parts = _parts(old_name, old.languages[old_name], old) if old_name in old.languages else {}
        for role, part in _parts(name, language, new).items():
            is_unlike = role not in old_parts or old.output_dim != new.output_dim
            if role == "output table" and not new.decoder and (is_unlike or not language.output_table):
                continue  # it is the encoder's table, or belongs to a new head
            if role not in old_parts:
                others = ", ".join(key for key, other in old.languages.items() if role in _parts(key, other, old))
                raise UserError(f"{origin} has no {role} for {name}, only for {others}.")
            if sources.setdefault(part, old_parts[role]) != old_parts[role]:
                raise UserError(
                    f"{origin} keeps {sources[part]} and {old_parts[role]} apart, so they cannot be shared. "
                    "Give the same sharing flags."
                )
    return sources


def _counterpart(old: ModelSpec, name: str, vocab: Vocab, origin: str) -> str:
    """The old model's name for a language, whose vocabulary must be the same but for tokens added at the end."""
    old_name = old.name_for(name)
    if name == ANY_LANGUAGE:
        readers = [key for key, language in old.languages.items() if language.encoder]
        fitting = [key for key in readers if _has_same_ids(old.languages[key], vocab)]
        if len({old.languages[key].encoder for key in fitting}) > 1:
            raise UserError(
                f"{origin} has an encoder for each of {', '.join(fitting)}, and text without a language does not say "
                "which to take. Start from a model that was trained in one direction, or with --share-encoders."
            )
        old_name = (fitting or readers)[0]
    if old_name in old.languages and not _has_same_ids(old.languages[old_name], vocab):
        old.check_vocabulary(old_name, len(vocab), vocab.fingerprint, origin)
    return old_name


def _has_same_ids(language: LanguageSpec, vocab: Vocab) -> bool:
    before = replace(vocab, tokens=vocab.tokens[: language.vocab_size])
    return language.fingerprint in (before.fingerprint, vocab.with_sentinels().fingerprint)


def _head_sources(old: ModelSpec, new: ModelSpec) -> dict[str, str]:
    """Select the heads that have the same structure in both models. A classifier also needs a label in common."""

    def is_kept(name: str) -> bool:
        before, after = old.heads[name], new.heads[name]
        if name in _NAMED_LABELS:
            return bool(_match_labels(before.labels, after.labels))
        return replace(before, target_mean=after.target_mean, target_std=after.target_std) == after

    kept = [f"heads.{name}" for name in new.heads if name in old.heads and is_kept(name)]
    return {part: part for part in kept + (["pooler"] if old.pooler and old.pooler.dense and new.pooler else [])}


def _match_labels(old: Sequence[str], new: Sequence[str]) -> dict[str, int]:
    """Map each of the `new` labels to its index in `old`: by name, ignoring case, or as a class index.

    NEGATIVE POSITIVE, negative neutral positive  ->  negative: 0, positive: 1
    NEGATIVE POSITIVE, 0 1  ->  0: 0, 1: 1
    """
    if set(new) == set(map(str, range(len(old)))) and not any(map(is_integer, old)):
        return {label: int(label) for label in new}
    exact = {label: index for index, label in enumerate(old)}
    folded = {label.casefold(): index for label, index in exact.items()}
    return {label: exact.get(label, folded[label.casefold()]) for label in new if label.casefold() in folded}


def _as_far_as_needed(old: ModelSpec, new: ModelSpec, origin: str) -> ModelSpec:
    """What may change: a transformer's mask, a decoder that is left out, and the last rows of learned positions."""
    stacks: dict[str, Any] = {"decoder": None}
    for (side, stack), wanted, text in zip(old.stacks.items(), new.stacks.values(), ("source", "target"), strict=False):
        if stack.positions == wanted.positions == "learned" and wanted.max_length > stack.max_length:
            raise UserError(
                f"{origin} has learned {stack.max_length} {text} positions, and this run asks for "
                f"{wanted.max_length}. Give --max-{text}-positions {stack.max_length}."
            )
        mask = wanted.mask if stack.kind == wanted.kind == "transformer" else stack.mask
        stacks[side] = replace(stack, max_length=wanted.max_length, mask=mask)
    return replace(old, **stacks, heads={})


def _parts(name: str, language: LanguageSpec, spec: ModelSpec) -> dict[str, str]:
    tables, predicts = language.tables, spec.scores_tokens and (language.decoder or spec.decoder is None)
    keys = {
        "encoder": ("encoders", language.encoder),
        "decoder": ("decoders", language.decoder),
        "encoder's word table": ("tables", tables["encoder"] if language.encoder else None),
        "decoder's word table": ("tables", tables["decoder"] if language.decoder else None),
        "output table": ("tables", tables["output"] if predicts else None),
        "language embedding": ("language_vectors", name if spec.embedding.languages else None),
    }
    return {role: f"{group}.{key}" for role, (group, key) in keys.items() if key}
