"""One route of a model as the configuration and the weights of a Transformers model."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from mass.interop.hf.answers import answer_config
from mass.interop.hf.choose import choose_family
from mass.interop.hf.family import FRAME_KEY, TARGET_TOKENIZER_KEY, Config, Family, settings_of
from mass.interop.hf.files import WEIGHTS_FILE, write_json
from mass.interop.hf.generation import write_defaults
from mass.interop.hf.input_layout import write_input_spec
from mass.interop.positions import fixed_table
from mass.nn.embedding import POSITIONS_KEY
from mass.spec import ModelSpec, Route, TableUse
from mass.text.published import CONFIG_FILE, GENERATION_FILE
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

TARGET_TOKENIZER_FOLDER = "target"
_NEVER = -1e4  # the bias of a row that only pads a table; fp16 can hold it


def export(
    spec: ModelSpec,
    weights: Mapping[str, Tensor],
    vocabs: Mapping[str, Vocab],
    route: Route,
    folder: Path,
    has_two_tokenizers: bool = False,
) -> Family:
    """Write all but the tokenizer into an existing folder."""
    source, target = (vocabs[lang] for lang in route)
    family = choose_family(spec, (source, target))
    heads = [name for name in spec.heads if name in family.heads]
    weights = {name: tensor.detach().to("cpu", torch.float32) for name, tensor in weights.items()}
    config = _config(family, spec, heads, source, target)
    if has_two_tokenizers:
        config[TARGET_TOKENIZER_KEY] = TARGET_TOKENIZER_FOLDER

    tables = _tables(spec, weights, route)
    config["tie_word_embeddings"] = len({id(table) for table in tables.values()}) == 1
    tensors = _table_tensors(family, tables, config)
    ours = _completed(family, spec, _of_route(spec, weights, route), config, len(target))
    dropped = []
    for name, tensor in ours.items():
        names = family.their_names(name, spec.answer_head)
        if not names or (name.startswith("pooler.") and spec.pooler != family.pooler):
            assert name.startswith(("pooler.", "heads.")), name
            dropped.append(".".join(name.split(".")[: 2 if name.startswith("heads.") else 1]))
            continue
        if family.transposed and ".layers." in name:
            tensor = tensor.t()
        tensors |= dict(zip(names, tensor.chunk(len(names)), strict=True))
    tensors |= {copy: tensors[name].clone() for copy, name in family.bias_copies.items() if name in tensors}
    if dropped:
        logger.warning(f"left out {' and '.join(dict.fromkeys(dropped))}, for which {family.name} has no place")

    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(tensors, metadata={"format": "pt"}))
    write_json(folder / CONFIG_FILE, config)
    if "lm" in heads:
        write_json(folder / GENERATION_FILE, _generation(spec, target))
    return family


def _token_ids(spec: ModelSpec, vocab: Vocab) -> Config:
    first, *others = spec.frame.stop_tokens or (vocab.eos,)
    ids = {"bos_token_id": vocab.bos, "pad_token_id": vocab.pad, "eos_token_id": [first, *others] if others else first}
    start = spec.frame.get_decoder_start_id(vocab.bos, vocab.eos)
    return ids | ({"decoder_start_token_id": start} if spec.decoder else {})


def _config(family: Family, spec: ModelSpec, heads: list[str], source: Vocab, target: Vocab) -> Config:
    given = {"vocab_size": max(len(source), len(target)), **_token_ids(spec, target)}
    config = family.config(settings_of(spec), given)
    suffix = next(suffix for needed, suffix in family.classes.items() if set(needed.split()) <= set(heads))
    config |= {"architectures": [family.class_prefix + suffix], FRAME_KEY: asdict(spec.frame), **answer_config(spec)}
    config |= write_input_spec(spec.input)
    if "tgt_vocab_size" in config:  # this family needs no padded tables
        config |= {"src_vocab_size": len(source), "tgt_vocab_size": len(target), "vocab_size": len(target)}
    return config


def _generation(spec: ModelSpec, vocab: Vocab) -> Config:
    fields = _token_ids(spec, vocab) | write_defaults(spec, (spec.frame.stop_tokens or (vocab.eos,))[0])
    return fields | ({"forced_bos_token_id": vocab.bos} if spec.decoder and spec.frame.target_start else {})


def _of_route(spec: ModelSpec, weights: Mapping[str, Tensor], route: Route) -> dict[str, Tensor]:
    """The tensors that the route uses, apart from the word tables. A stack's start with `encoder.` or `decoder.`."""
    renamed = {"heads.": "heads.", "pooler.": "pooler."}
    for side, lang in zip(spec.stacks, route, strict=False):
        renamed[f"{side}s.{getattr(spec.languages[lang], side)}."] = f"{side}."
    return {
        new + name.removeprefix(old): tensor
        for name, tensor in weights.items()
        for old, new in renamed.items()
        if name.startswith(old)
    }


def _tables(spec: ModelSpec, weights: Mapping[str, Tensor], route: Route) -> dict[TableUse, Tensor]:
    """Tied tables are one object. A language's vector is folded into its input table."""
    uses: dict[TableUse, str] = {"encoder": route.source}
    if spec.decoder:
        uses["decoder"] = route.target
    if spec.scores_tokens:
        uses["output"] = route.target
    tables = {use: weights[f"tables.{spec.languages[lang].tables[use]}.weight"] for use, lang in uses.items()}
    if spec.embedding.languages:
        inputs = (use for use in uses if use != "output")
        tables |= {use: tables[use] + weights[f"language_vectors.{uses[use]}.weight"] for use in inputs}
    return tables


def _table_tensors(family: Family, tables: Mapping[TableUse, Tensor], config: Config) -> dict[str, Tensor]:
    names = family.tables._asdict()
    if config["tie_word_embeddings"]:
        return {names["shared"]: tables["encoder"]}
    tensors = {}
    for use, table in [("shared", tables["encoder"]), *tables.items()]:
        if names[use] and not (family.always_ties and use != "shared" and table is tables["encoder"]):
            rows = len(table) if "tgt_vocab_size" in config else config["vocab_size"]
            tensors[names[use]] = F.pad(table, (0, 0, 0, rows - len(table)))  # a copy, as the file format requires
    return tensors


def _completed(
    family: Family, spec: ModelSpec, ours: Mapping[str, Tensor], config: Config, target_size: int
) -> dict[str, Tensor]:
    """With the tensors that Transformers expects even where we have none, and in its shapes."""
    tensors, settings, dim = dict(ours), family.settings(config, "the export"), spec.embedding.dim
    for side, stack in spec.stacks.items() if family.positions else ():
        name, length = f"{side}.{POSITIONS_KEY}", settings[f"{side}.max_length"]
        table = ours[name] if stack.positions == "learned" else fixed_table(stack.positions, length, dim)
        tensors[name] = F.pad(table, (0, 0, family.position_offset(config), length - len(table)))
    if rows := settings["embedding.segments"]:
        tensors.setdefault("encoder.embedding.segments", torch.zeros(rows, dim))
    for head in spec.heads:
        if head in family.heads and family.heads[head].bias:
            name = f"heads.{head}.bias"
            bias = F.pad(
                ours.get(name, torch.zeros(target_size)), (0, config["vocab_size"] - target_size), value=_NEVER
            )
            tensors[name] = bias[None] if head == "lm" else bias
    return tensors
