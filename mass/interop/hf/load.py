"""From a Transformers configuration and tensors to a spec and our weights."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.hf.answers import answer_heads, read_lengths
from mass.interop.hf.families import FAMILIES
from mass.interop.hf.family import (
    FRAME_KEY,
    OUTPUT_SCALE,
    Config,
    Family,
    Settings,
    fields_of,
    inexpressible,
)
from mass.interop.hf.generation import read_defaults
from mass.interop.hf.input_layout import read_input_spec
from mass.interop.hf.keys import check_rejected_keys, find_conflicting_keys
from mass.interop.hf.template import build_frame, count_segments
from mass.interop.names import shapes_of, take, with_modern_norms
from mass.interop.positions import kind_of
from mass.nn.embedding import POSITIONS_KEY
from mass.spec import (
    ANY_LANGUAGE,
    EmbeddingSpec,
    HeadSpec,
    LanguageSpec,
    ModelSpec,
    StackSpec,
    TrainingSpec,
)
from mass.text.published import CONFIG_FILE
from mass.text.template import Template
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

# Constants that older releases of Transformers stored, and a table that T5's first files hold and never use.
_NOT_WEIGHTS = re.compile(
    r"(position_ids|token_type_ids|\.attn\.(masked_)?bias|coder\.version|_float_tensor"
    r"|EncDecAttention\.relative_attention_bias\.weight)$"
)
_OTHER_HEADS = re.compile(r"((pre_)?classifier|qa_outputs|score|classification_head|multiple_choice_head)\.")


def family_of(config: Config, origin: str) -> Family:
    """Refuses a configuration that we cannot express, so that its weights need not be downloaded."""
    kin = [family for family in FAMILIES if family.model_type == config.get("model_type")]
    if not kin:
        known = ", ".join(sorted({family.model_type for family in FAMILIES}))
        raise UserError(f"{origin} has the model_type {config.get('model_type')!r}. This release reads {known}.")
    family = min(kin, key=lambda family: len(family.unsupported(config)))
    check_rejected_keys(CONFIG_FILE, config, origin)
    for key in family.unsupported(config) + find_conflicting_keys(family, config):
        raise inexpressible(key, config.get(key), origin)
    family.settings(config, origin)
    return family


def import_model(
    config: Config,
    generation: Config,
    tensors: Mapping[str, Tensor],
    vocab: Vocab,
    origin: str,
    template: Template | None = None,
) -> tuple[ModelSpec, dict[str, Tensor]]:
    """`generation` is generation_config.json, `template` the tokenizer's, and `origin` names the model in messages."""
    generation = generation or config  # as in Transformers, config.json serves if there is no generation_config.json
    family = family_of(config, origin)
    settings = family.settings(config, origin)
    file = _File(family, config, tensors, origin)
    frame = build_frame(family, config, generation, vocab, template, origin)
    lengths = read_lengths(config, origin)
    if template:
        _check_padding_id(family, config, vocab, template, origin)
        if "embedding.segments" in family.fixed:
            settings["embedding.segments"] = config.get("type_vocab_size", 2)
        if settings["embedding.segments"] > 1 and count_segments(template, vocab, origin) == 1:
            settings["embedding.segments"] = 1
        if (limit := template.max_length) and not family.positions:  # relative positions set no limit of their own
            settings |= {f"{side}.max_length": max(limit, settings[f"{side}.max_length"]) for side in family.sides}
        if limit != lengths["sample_length"]:  # an export states the length of fine-tuning there
            frame = replace(frame, max_length=limit if limit and limit < settings["encoder.max_length"] else None)

    tables, keys = file.tables(len(vocab), settings["embedding.dim"])
    heads = file.heads(settings, has_output="output" in keys)
    if not any(head.scores_tokens for head in heads.values()):
        keys.pop("output", None)
    positions = {side: file.positions(side, settings) for side in family.sides if family.positions}
    settings |= {f"{side}.positions": kind for side, (kind, _) in positions.items()}

    has_decoder = "decoder" in family.sides
    decoder_key = keys.get("decoder", ANY_LANGUAGE)
    language = LanguageSpec(
        vocab_size=len(vocab),
        fingerprint=vocab.fingerprint,
        table=ANY_LANGUAGE,
        encoder=ANY_LANGUAGE,
        decoder=ANY_LANGUAGE if has_decoder else None,
        decoder_table=None if decoder_key == ANY_LANGUAGE else decoder_key,
        output_table=None if keys.get("output", decoder_key) == decoder_key else keys["output"],
    )
    pools = any(head.reads_pooled for head in heads.values())
    has_pooler = pools or (file.has("pooler.dense.weight") and "span" not in heads)
    spec = ModelSpec(
        languages={ANY_LANGUAGE: language},
        embedding=EmbeddingSpec(**fields_of(settings, "embedding")),
        encoder=StackSpec(**fields_of(settings, "encoder")),
        decoder=StackSpec(**fields_of(settings, "decoder")) if has_decoder else None,
        heads=heads,
        training=replace(TrainingSpec(**fields_of(settings, "training")), **lengths),
        pooler=family.pooler if has_pooler else None,
        frame=frame,
        input=read_input_spec(config, heads, origin),
    )
    if FRAME_KEY in config and spec.decoder and generation.get("max_length") == spec.decoder.max_length:
        generation = generation | {"max_length": None}  # an export states this limit when it has no default
    if "lm" in heads:
        spec = replace(spec, generation=read_defaults(generation, spec, [*frame.stop_tokens] or [vocab.eos], origin))

    ready = {f"tables.{key}.weight": table for key, table in tables.items()}
    ready |= {
        f"{side}s.{ANY_LANGUAGE}.{POSITIONS_KEY}": rows for side, (_, rows) in positions.items() if rows is not None
    }
    weights = {
        name: ready[name] if name in ready else file.take(name, shape) for name, shape in shapes_of(spec).items()
    }
    file.check_nothing_is_left()
    return spec, weights


def _check_padding_id(family: Family, config: Config, vocab: Vocab, template: Template, origin: str) -> None:
    """RoBERTa and FSMT do not count a position for the token with `pad_token_id`, so no input may contain it."""
    if family.first_position is not None or (index := family.position_offset(config) - 1) == vocab.pad != vocab.bos:
        return
    if index in template.token_ids or index in vocab.ordinary or (index == vocab.unk and vocab.has_unk):
        raise UserError(
            f"The pad_token_id of {origin} is {index}, which its tokenizer also uses in inputs. "
            "This release cannot express the positions that Transformers then computes."
        )


class _File:
    """Their tensors, each of which is handed out once."""

    def __init__(self, family: Family, config: Config, tensors: Mapping[str, Tensor], origin: str) -> None:
        self.family, self.config, self.origin = family, config, origin
        self.left = {
            name: tensor for name, tensor in with_modern_norms(tensors).items() if not _NOT_WEIGHTS.search(name)
        }
        self.absent_prefix = "" if any(name.startswith(family.prefix) for name in tensors) else family.prefix
        self.answer_heads = answer_heads(config, family, self.left, origin)
        for copy, name in family.bias_copies.items():
            if copy in self.left:
                self.left[name] = self.left.pop(copy)

    def names(self, ours: str) -> list[str]:
        names = self.family.their_names(ours, next(iter(self.answer_heads), None))
        return [name.removeprefix(self.absent_prefix) for name in names]

    def has(self, ours: str) -> bool:
        return any(name in self.left for name in self.names(ours))

    def take(self, ours: str, shape: torch.Size) -> Tensor:
        names = self.names(ours)
        if self.family.transposed and len(shape) == 2 and ".layers." in ours:
            return take(self.left, names, shape[::-1], self.origin).T
        if ours == "heads.lm.bias":
            return take(self.left, names, (1, *shape), self.origin)[0]
        if ours.endswith(".segments"):  # the rows that the tokenizer never selects are dropped
            stored = self.config.get("type_vocab_size", 2), shape[1]
            return take(self.left, names, stored, self.origin)[: shape[0]]
        return take(self.left, names, shape, self.origin)

    def tables(self, *shape: int) -> tuple[dict[str, Tensor], dict[str, str]]:
        """The distinct word tables by key, and each use's key. As in Transformers, tables that differ are not tied."""
        names = {
            use: name.removeprefix(self.absent_prefix) for use, name in self.family.tables._asdict().items() if name
        }
        present = [name for name in dict.fromkeys(names.values()) if name in self.left] or [names["shared"]]
        stored = {name: take(self.left, [name], shape, self.origin) for name in present}
        is_tied = self.config.get("tie_word_embeddings", True) is not False
        common = stored.get(names["shared"])
        if common is None:
            common = next((stored[name] for use, name in names.items() if name in stored and use != "output"), None)
        if common is None:
            common = stored[names["output"]] if is_tied else take(self.left, [names["shared"]], shape, self.origin)

        tables: dict[str, Tensor] = {}
        keys: dict[str, str] = {}
        for use in (*self.family.sides, "output"):
            if use == "output" and not is_tied and names[use] not in stored:
                break
            table = stored.get(names.get(use, ""), common)
            equal = (key for key, other in tables.items() if other is table or torch.equal(other, table))
            keys[use] = next(equal, f"{ANY_LANGUAGE}-{use}" if tables else ANY_LANGUAGE)
            tables.setdefault(keys[use], table)
        return tables, keys

    def heads(self, settings: Settings, has_output: bool) -> dict[str, HeadSpec]:
        heads = {}
        for name, head in self.family.heads.items():
            if name == "lm" and has_output:
                for bias in self.names("heads.lm.bias"):
                    if bias in self.left and not self.left[bias].any():  # Transformers stores one even if it is unused
                        del self.left[bias]
                heads[name] = replace(head, bias=self.has("heads.lm.bias"), scale=settings[OUTPUT_SCALE])
            elif name == "mlm" and (self.has("heads.mlm.transform.dense.weight") or self.has("heads.mlm.bias")):
                if not has_output:
                    raise UserError(f"{self.origin} lacks the tensor {self.family.tables.output}.")
                if self.family.head_activation not in (None, settings["encoder.activation"]):
                    raise inexpressible("hidden_act", self.config.get("hidden_act"), self.origin)
                heads[name] = head
            elif name == "sp" and self.has("heads.sp.weight"):
                heads[name] = head
        return heads | self.answer_heads

    def positions(self, side: str, settings: Settings) -> tuple[str, Tensor | None]:
        """Their kind, and the table if the file has one."""
        ours = f"{side}s.{ANY_LANGUAGE}.{POSITIONS_KEY}"
        if self.family.built_in_positions and not self.has(ours):
            return self.family.built_in_positions, None
        offset = self.family.position_offset(self.config)
        shape = offset + settings[f"{side}.max_length"], settings["embedding.dim"]
        table = take(self.left, self.names(ours), shape, self.origin)[offset:]
        return kind_of(table), table

    def check_nothing_is_left(self) -> None:
        # Older files hold the backbone's pooler even beside a head that has its own, or needs none.
        unused = {name for name in self.left if self.answer_heads and name.startswith(f"{self.family.prefix}pooler.")}
        dropped = sorted(filter(_OTHER_HEADS.match, self.left))
        if unmapped := self.left.keys() - unused - set(dropped):
            raise UserError(f"{self.origin} has the tensor {min(unmapped)}, which has no place in {self.family.name}.")
        if dropped:
            logger.warning(f"{self.origin}: dropped {', '.join(dropped)}, since this release has no such head")
