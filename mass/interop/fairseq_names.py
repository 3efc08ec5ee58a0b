"""The one table between our parameter names and those of fairseq's Transformer, read in both directions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from mass.errors import UserError
from mass.nn.embedding import POSITIONS_KEY
from mass.nn.weights import blank_network
from mass.spec import Activation, ModelSpec, Route

ACTIVATIONS = {"gelu_accurate": "gelu_tanh", "gelu_fast": "gelu_tanh"}  # theirs -> ours, where they differ
USUAL_PAD = 1  # fairseq counts positions from its padding id plus one, and leaves the rows before unused

# Within a stack. Where fairseq has several modules, ours is their concatenation.
_MODULES = {
    "embedding.adapter": ["project_in_dim"],
    "embedding.norm": ["layernorm_embedding"],
    "self_attention.norm": ["self_attn_layer_norm"],
    "self_attention.qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.out": ["self_attn.out_proj"],
    "source_attention.norm": ["encoder_attn_layer_norm"],
    "source_attention.query": ["encoder_attn.q_proj"],
    "source_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "source_attention.out": ["encoder_attn.out_proj"],
    "feed_forward.norm": ["final_layer_norm"],
    "feed_forward.up": ["fc1"],
    "feed_forward.down": ["fc2"],
    "body.norm": ["layer_norm"],
    "adapter": ["project_out_dim"],
}
_OUTPUT = "decoder.output_projection.weight"
# Bookkeeping, and the untrained copies that 0.12.2 keeps in each encoder layer.
_NOT_WEIGHTS = re.compile(r"\.(version|_float_tensor|layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias))$")
_NUMBERED_NORMS = {".layer_norms.0.": ".self_attn_layer_norm.", ".layer_norms.1.": ".final_layer_norm."}


class Side(NamedTuple):
    """One of fairseq's stacks: the prefix of its keys, and which of ours it is."""

    prefix: str
    role: Literal["encoder", "decoder"]
    language: str


def stock_sides(route: Route) -> list[Side]:
    return [Side("encoder", "encoder", route.source), Side("decoder", "decoder", route.target)]


def activation_named(name: str, origin: str) -> Activation:
    """From the value of fairseq's `--activation-fn`."""
    ours: Any = ACTIVATIONS.get(name, name)
    if ours not in get_args(Activation):
        raise UserError(f"{origin} uses the activation {name}, which this plugin does not have.")
    return ours


def from_fairseq(
    spec: ModelSpec, state: Mapping[str, Tensor], sides: Sequence[Side], origin: str, pad: int = USUAL_PAD
) -> dict[str, Tensor]:
    """Our weights for these stacks. Every tensor of `state` must find a place; `origin` names it in messages."""
    state = _modernize(state)
    weights: dict[str, Tensor] = {}
    unused = {key for key in state if not _NOT_WEIGHTS.search(key)}
    for name, keys in _correspondence(spec, sides):
        if keys == [_OUTPUT] and _OUTPUT not in state:
            continue
        if missing := [key for key in keys if key not in state]:
            raise UserError(f"{origin} lacks the tensor {missing[0]}.")
        tensor = torch.cat([state[key] for key in keys])[pad + 1 if name.endswith(POSITIONS_KEY) else 0 :]
        if not torch.equal(weights.setdefault(name, tensor), tensor):
            raise UserError(f"{origin}: {keys[0]} differs from the embedding table that it should be tied to.")
        unused -= set(keys)
    if unused:
        raise UserError(f"{origin} has the tensor {min(unused)}, which has no place in this plugin's model.")
    return weights


def to_fairseq(spec: ModelSpec, weights: Mapping[str, Tensor], route: Route, pad: int = USUAL_PAD) -> dict[str, Tensor]:
    """The state dict of a stock 0.12.2 `transformer` for one route, whose dictionaries pad with the id `pad`."""
    spec.check_route(route)
    lacking = {
        "language embeddings": spec.embedding.languages,
        "gated feed-forward layers": any(stack.gated for stack in spec.stacks.values()),
        "rotary positions": any(stack.positions == "rotary" for stack in spec.stacks.values()),
        "sinusoids like ours with this padding id": pad != USUAL_PAD
        and any(stack.positions == "sinusoidal" for stack in spec.stacks.values()),
    }
    if features := [feature for feature, used in lacking.items() if used]:
        raise UserError(f"fairseq's transformer has no {' and no '.join(features)}.")
    state: dict[str, Tensor] = {}
    for name, keys in _correspondence(spec, stock_sides(route)):
        tensor = F.pad(weights[name], (0, 0, pad + 1, 0)) if name.endswith(POSITIONS_KEY) else weights[name]
        state.update(zip(keys, tensor.chunk(len(keys)), strict=True))
    for role, stack in spec.stacks.items():
        state[f"{role}.version"] = torch.tensor([3.0])  # below 3, fairseq removes the decoder's final norm
        if stack.positions == "sinusoidal":
            state[f"{role}.embed_positions._float_tensor"] = torch.zeros(1)
    return state


def _correspondence(spec: ModelSpec, sides: Sequence[Side]) -> Iterator[tuple[str, list[str]]]:
    """Each of our names with fairseq's keys. A word table comes once for each of its uses."""
    names = blank_network(spec).state_dict().keys()
    for prefix, role, language in sides:
        tables = spec.languages[language].tables
        yield f"tables.{tables[role]}.weight", [f"{prefix}.embed_tokens.weight"]
        if prefix == "decoder":
            yield f"tables.{tables['output']}.weight", [_OUTPUT]
        stack = f"{role}s.{getattr(spec.languages[language], role)}."
        for name in names:
            if name.startswith(stack):
                yield name, [f"{prefix}.{key}" for key in _keys_in_stack(name.removeprefix(stack))]


def _keys_in_stack(name: str) -> list[str]:
    if name == POSITIONS_KEY:
        return ["embed_positions.weight"]
    match = re.fullmatch(r"(?:body\.(layers\.\d+\.))?(.+)\.(weight|bias)", name)
    assert match is not None
    layer, module, kind = match.groups("")
    return [f"{layer}{theirs}.{kind}" for theirs in _MODULES[module]]


def _modernize(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Older releases fused the query, key and value projections, and numbered an encoder layer's norms."""
    modern: dict[str, Tensor] = {}
    for key, tensor in state.items():
        for old, new in _NUMBERED_NORMS.items():
            key = key.replace(old, new)
        attention, fused, kind = key.partition("_attn.in_proj_")
        if fused:
            modern.update(
                zip((f"{attention}_attn.{part}_proj.{kind}" for part in "qkv"), tensor.chunk(3), strict=False)
            )
        else:
            modern[key] = tensor
    return modern
