"""Each preset of the zoo as an architecture, and the flags that change it."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from typing import Any

from fairseq.models import register_model_architecture

from mass.errors import UserError, flag_of
from mass.interop.fairseq_names import ACTIVATIONS
from mass.models import _flags
from mass.models._trainer_flags import tune_trainer
from mass.spec import ModelSpec
from mass.zoo import FROM_START
from mass.zoo.blueprint import SWITCHES
from mass.zoo.presets import PRESETS

# The flags of fairseq's `transformer` that have the same effect.
_SYNONYMS: dict[str, dict[str, Any]] = {
    "share_all_embeddings": {"share_tables": True, "tie_output": True},
    "share_decoder_input_output_embed": {"tie_output": True},
    "layernorm_embedding": {"embedding_norm": True},
    "no_scale_embedding": {"scale_words": False},
    "gated_ffn": {"gated": True},
    "encoder_normalize_before": {"pre_norm": True},
    "encoder_learned_pos": {"positions": "learned"},
    "rotary_positions": {"positions": "rotary"},
    "no_token_positional_embeddings": {"positions": "none"},
}
NOT_ROTARY = tuple(name for name, same in _SYNONYMS.items() if same.get("positions", "rotary") != "rotary")
_ABOUT_THE_START = ("init_std", "deep_init", "encoder_embed_path", "decoder_embed_path")
_TASKS_OWN = ("max_source_positions", "max_target_positions")


def is_preset(args: Namespace) -> bool:
    return args.arch == FROM_START or args.arch in PRESETS


def add_preset_flags(parser: ArgumentParser) -> None:
    """Those that `xtransformer` lacks."""
    declared = {*_translator_flags(), *_TASKS_OWN}
    for name, switch in SWITCHES.items():
        if name not in declared:
            if switch.kind is bool:
                kind: dict[str, Any] = {"action": BooleanOptionalAction}
            else:
                kind = {"choices": switch.kind} if isinstance(switch.kind, tuple) else {"type": switch.kind}
            parser.add_argument(flag_of(name), **kind, help=f"for presets: {switch.help}")


def switches_of(args: Namespace) -> dict[str, Any]:
    """The model flags that were given. One that would do nothing to a preset is refused."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    known = {*SWITCHES, *_SYNONYMS, *_ABOUT_THE_START}
    _refuse(args, (name for name in _translator_flags() - known if given.get(name)))
    switches = {name: value for old, new in _SYNONYMS.items() if given.get(old) for name, value in new.items()}
    switches |= {name: given[name] for name in SWITCHES if name in given}
    if activation := switches.get("activation_fn"):
        switches["activation_fn"] = ACTIVATIONS.get(activation, activation)
    return switches


def idle_model_flags(spec: ModelSpec) -> dict[str, str]:
    """Those that are about a part which this model lacks, and why."""
    has_transformer = any(stack.kind == "transformer" for stack in spec.stacks.values())
    parts = {
        "a transformer": (has_transformer, ("attention_dropout", "activation_dropout", "compile", "flash_attention")),
        "a decoder": (spec.decoder, ("decoder_layerdrop", "decoder_embed_path")),
        "a pooler": (spec.pooler, ("pooling", "pooler_layer")),
        "a head that predicts tokens": (spec.scores_tokens, ("output_bias", "scale_output", "tie_output")),
    }
    return {name: f"on a model without {part}" for part, (has, names) in parts.items() if not has for name in names}


def refuse_preset_flags(args: Namespace) -> None:
    """For the architectures that are not presets."""
    _refuse(args, SWITCHES.keys() & vars(args).keys() - _translator_flags() - set(_TASKS_OWN))


def _refuse(args: Namespace, names: Iterable[str]) -> None:
    if name := min(names, default=None):
        raise UserError(f"{flag_of(name)} does not apply to --arch {args.arch}. docs/zoo.md lists the flags.")


def _translator_flags() -> set[str]:
    parser = ArgumentParser(add_help=False)
    _flags.add_model_flags(parser)
    return {action.dest for action in parser._actions}


def register() -> None:
    for arch in (FROM_START, *PRESETS):
        register_model_architecture("mass", arch)(tune_trainer)
