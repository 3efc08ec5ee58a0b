"""One route of a model as a CTranslate2 model. Its own fairseq converter knows only the stock architectures."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mass.errors import UserError
from mass.interop.positions import fixed_table
from mass.nn.embedding import POSITIONS_KEY
from mass.nn.relative import FARTHEST
from mass.nn.rotary import BASE
from mass.spec import ModelSpec, Route, StackSpec, TableUse
from mass.vocab import Vocab

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "tanh": "Tanh", "silu": "SWISH"}


def inexpressible(spec: ModelSpec) -> list[str]:
    """The features of this model that CTranslate2 lacks."""
    stacks, head = spec.stacks.values(), spec.heads.get("lm")
    found = [
        ("a model without a decoder", not spec.decoder),
        ("a decoder without an lm head", spec.decoder and not head),
        ("a transform before the output layer", spec.decoder and head and head.transform),
        (f"a {spec.encoder.kind} encoder", spec.encoder.kind != "transformer"),
        (f"a {spec.encoder.mask} encoder mask", spec.decoder and spec.encoder.mask != "full"),
        ("a factorized embedding", spec.embedding.factorized),
        ("stacks with different norm epsilons", len({stack.norm_eps for stack in stacks}) > 1),
    ]
    for stack in stacks:
        found += [
            (f"the activation {stack.activation}", stack.activation not in _ACTIVATIONS),
            ("a final norm after post-norm layers", stack.final_norm and not stack.pre_norm),
            ("residual attention", stack.residual_attention),
        ]
    return list(dict.fromkeys(feature for feature, is_there in found if is_there))


def export(
    spec: ModelSpec,
    weights: Mapping[str, Tensor],
    vocabs: Mapping[str, Vocab],
    route: Route,
    folder: Path,
    quantization: str | None = None,
) -> None:
    """Write into an existing folder. The model adds its start and end tokens to its input by itself."""
    if features := inexpressible(spec):
        raise UserError(f"CTranslate2 cannot express {' or '.join(features)}.")
    spec.check_route(route)
    if len({tuple(vocabs[lang].tokens[index] for index in vocabs[lang].special_ids[:4]) for lang in route}) > 1:
        raise UserError("CTranslate2 cannot express two dictionaries that spell their special tokens differently.")
    if find_spec("ctranslate2") is None:
        raise UserError("CTranslate2 is not installed. Run `pip install '.[ctranslate2]'` in the checkout.")
    from ctranslate2 import specs

    assert spec.decoder is not None
    encoder = specs.TransformerEncoderSpec(**_options(spec, spec.encoder))
    decoder = specs.TransformerDecoderSpec(**_options(spec, spec.decoder))
    weights = {name: tensor.detach().to("cpu", torch.float32) for name, tensor in weights.items()}
    _fill_stack(encoder, spec, weights, "encoder", route.source)
    _fill_stack(decoder, spec, weights, "decoder", route.target)

    model, source, target = specs.TransformerSpec(encoder, decoder), vocabs[route.source], vocabs[route.target]
    model.register_source_vocabulary(list(source.tokens))
    model.register_target_vocabulary(list(target.tokens))
    model.config.bos_token, model.config.unk_token = target.tokens[target.bos], target.tokens[target.unk]
    model.config.eos_token = target.tokens[target.eos]
    model.config.decoder_start_token = target.tokens[spec.frame.get_decoder_start_id(target.bos, target.eos)]
    model.config.add_source_bos, model.config.add_source_eos = spec.frame.source_start, spec.frame.source_end
    model.config.layer_norm_epsilon = spec.encoder.norm_eps
    model.validate()
    model.optimize(quantization)
    model.save(str(folder))


def _options(spec: ModelSpec, stack: StackSpec) -> dict[str, Any]:
    from ctranslate2.specs import Activation

    rotary = {"rotary_dim": stack.head_width, "rotary_interleave": True, "rotary_base": BASE}
    return {
        "num_layers": stack.layers,
        "num_heads": stack.heads,
        "pre_norm": stack.pre_norm,
        "no_final_norm": not stack.final_norm,
        "activation": Activation[_ACTIVATIONS[stack.activation]],
        "layernorm_embedding": spec.embedding.norm,
        "ffn_glu": stack.gated,
        "rms_norm": stack.norm == "rms",
        "relative_attention_bias": stack.positions == "relative",
        "head_dim": stack.head_width if stack.attention_dim != stack.dim else None,
        **(rotary if stack.positions == "rotary" else {}),
    }


def _fill_stack(theirs: Any, spec: ModelSpec, weights: Mapping[str, Tensor], role: TableUse, lang: str) -> None:
    stack, language = spec.stacks[role], spec.languages[lang]
    ours = _below(weights, f"{role}s.{getattr(language, role)}")

    # The language's vector and the width adapters are linear, so they fold into the word table.
    table, output = (weights[f"tables.{language.tables[use]}.weight"] for use in (role, "output"))
    words = table + weights[f"language_vectors.{lang}.weight"] if spec.embedding.languages else table
    if "embedding.adapter.weight" in ours:
        words = words @ ours["embedding.adapter.weight"].T
    if "embedding.segments" in ours:  # a source is one text. Words are scaled later, and this vector must not be.
        words = words + ours["embedding.segments"][0] / (stack.dim**0.5 if spec.embedding.scale else 1)
    (theirs.embeddings[0] if role == "encoder" else theirs.embeddings).weight = _copy(words)
    if role == "decoder":
        if spec.heads["lm"].scale:
            output = output * spec.state_dim**-0.5
        if spec.heads["lm"].bias:
            theirs.projection.bias = _copy(weights["heads.lm.bias"])
        theirs.projection.weight = _copy(output @ ours["adapter.weight"] if "adapter.weight" in ours else output)
    theirs.scale_embeddings = spec.embedding.scale

    if hasattr(theirs, "position_encodings"):  # left unset, it means CTranslate2's own sinusoids
        is_learned = stack.positions == "learned"
        positions = ours[POSITIONS_KEY] if is_learned else fixed_table(stack.positions, stack.max_length, stack.dim)
        theirs.position_encodings.encodings = _copy(positions)
    if spec.embedding.norm:
        _fill_norm(theirs.layernorm_embedding, _below(ours, "embedding.norm"))
    if stack.final_norm:
        _fill_norm(theirs.layer_norm, _below(ours, "body.norm"))
    for index, layer in enumerate(theirs.layer):
        our_layer = _below(ours, f"body.layers.{0 if stack.shared_layers else index}")
        _fill_layer(layer, our_layer, stack, attends_to_source=role == "decoder")
        if stack.positions == "relative":
            layer.self_attention.relative_attention_bias = _copy(ours["relative.weight"])
            layer.self_attention.relative_attention_max_distance = np.int32(FARTHEST)


def _fill_layer(theirs: Any, ours: Mapping[str, Tensor], stack: StackSpec, attends_to_source: bool) -> None:
    ffn = theirs.ffn
    linears = {
        "self_attention.qkv": [theirs.self_attention.linear[0]],
        "self_attention.out": [theirs.self_attention.linear[1]],
        "feed_forward.up": [ffn.linear_0, ffn.linear_0_noact] if stack.gated else [ffn.linear_0],
        "feed_forward.down": [ffn.linear_1],
    }
    blocks = {"self_attention": theirs.self_attention, "feed_forward": ffn}
    if attends_to_source:
        blocks["source_attention"] = theirs.attention
        for name, linear in zip(("query", "key_value", "out"), theirs.attention.linear, strict=True):
            linears[f"source_attention.{name}"] = [linear]
    for name, block in blocks.items():
        _fill_norm(block.layer_norm, _below(ours, f"{name}.norm"))
        if block is not ffn:
            block.queries_scale = stack.score_scale
    for name, parts in linears.items():
        for kind in ("weight", "bias") if stack.bias else ("weight",):
            for part, tensor in zip(parts, ours[f"{name}.{kind}"].chunk(len(parts)), strict=True):
                setattr(part, kind, _copy(tensor))


def _fill_norm(theirs: Any, ours: Mapping[str, Tensor]) -> None:
    theirs.gamma = _copy(ours["weight"])
    if "bias" in ours:
        theirs.beta = _copy(ours["bias"])


def _below(weights: Mapping[str, Tensor], module: str) -> dict[str, Tensor]:
    prefix = f"{module}."
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _copy(tensor: Tensor) -> Any:
    """CTranslate2 quantizes the arrays that it is given in place."""
    return tensor.numpy().copy()
