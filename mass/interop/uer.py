"""UER-py's model configurations as flags of `mass train`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.text.json_values import read_json
from mass.zoo.presets import PRESETS

# By UER-py's data_processor: our task, and the targets that it trains.
_TASKS = {
    **{name: (name, {"mlm", "sp"}) for name in ("bert", "albert")},
    **{name: (name, {name}) for name in ("mlm", "lm", "bilm", "cls")},
    **{name: (name, {"lm"}) for name in ("t5", "gsg", "bart", "mt")},
    **{"prefixlm": ("prefix_lm", {"lm"}), "cls_mlm": ("cls_mlm", {"cls", "mlm"})},
}
_RECURRENT = ("rnn", "lstm", "gru")
_POSITIONS = {"pos": "learned", "sinusoidalpos": "sinusoidal"}
_ACTIVATIONS = {name: name for name in ("gelu", "relu", "silu", "linear")} | {"gelu_fast": "gelu_tanh"}
_EMBEDDING_PARTS = ("word", "seg", *_POSITIONS)

# Their key -> our switch, for sizes, which have no default here: the preset's stand.
_SIZES = {
    "emb_size": "embedding_dim",
    "hidden_size": "encoder_embed_dim",
    "feedforward_size": "encoder_ffn_embed_dim",
    "heads_num": "encoder_attention_heads",
    "attention_head_size": "head_dim",
    "layers_num": "encoder_layers",
    "decoder_layers_num": "decoder_layers",
    "max_seq_length": "max_source_positions",
    "kernel_size": "kernel_size",
    "block_size": "block_size",
}
# Their key -> our switch, and what their values mean. The first value is their default.
_ON, _OFF = {False: False, True: True}, {False: True, True: False}
_CHOICES: dict[str, tuple[str, dict[Any, Any]]] = {
    "encoder": (
        "encoder",
        {"transformer": "transformer", "gatedcnn": "gated_cnn"}
        | {prefix + kind: kind for kind in _RECURRENT for prefix in ("", "bi")},
    ),
    "decoder": ("decoder", {None: "none", "transformer": "transformer"}),
    "mask": ("encoder_mask", {"fully_visible": "full", "causal": "causal", "causal_with_prefix": "prefix"}),
    "hidden_act": ("activation_fn", _ACTIVATIONS),
    "layernorm": ("norm", {"normal": "layer", "t5": "rms"}),
    "layernorm_positioning": ("pre_norm", {"post": False, "pre": True}),
    "feed_forward": ("gated", {"dense": False, "gated": True}),
    "remove_embedding_layernorm": ("embedding_norm", _OFF),
    "remove_transformer_bias": ("layer_bias", _OFF),
    "remove_attention_scale": ("scale_scores", _OFF),
    "factorized_embedding_parameterization": ("factorized_embedding", _ON),
    "parameter_sharing": ("shared_layers", _ON),
    "has_residual_attention": ("residual_attention", _ON),
    "has_lmtarget_bias": ("output_bias", _ON),
    "tie_weights": ("tie_output", _ON),
    "share_embedding": ("share_tables", _ON),
    "pooling": ("pooling", {name: name for name in ("first", "last", "mean", "max")}),
}
_OTHER_KEYS = (
    *("data_processor", "target", "embedding", "tgt_embedding", "dropout", "bidirectional"),
    *("relative_position_embedding", "relative_attention_buckets_num"),
)
# UER-py ignores what its encoder has no use for, and our flags would refuse it.
_TRANSFORMER_ONLY = (
    *("activation_fn", "gated", "pre_norm", "layer_bias", "scale_scores", "attention_dropout"),
    *("encoder_ffn_embed_dim", "encoder_attention_heads", "head_dim"),
)
_GATED_CNN_ONLY = ("kernel_size", "block_size")


def flags_of_config(path: Path) -> dict[str, str | None]:
    """Names lack their dashes, and a switch has no value. "arch" is the preset that the others change least."""
    config = _Config(path)
    task = config.task()
    switches = config.switches(task)

    def distance(arch: str) -> tuple[bool, int]:
        preset = PRESETS[arch].blueprint
        kin = preset.but(encoder=switches["encoder"], decoder=switches["decoder"])  # to which all switches apply
        return kin != preset, sum(kin.but(**{name: value}) != kin for name, value in switches.items())

    if (switches["decoder"] == "none") == (task in ("t5", "gsg", "bart", "mt")):
        raise config.error("decoder", f"which does not suit the task {task}")
    presets = [arch for arch, preset in PRESETS.items() if preset.task == task and preset.size != "toy"]
    flags: dict[str, str | None] = {"task": task, "arch": min(presets, key=distance)}
    for name, value in switches.items():
        flag = name.replace("_", "-")
        flags |= {flag if value else f"no-{flag}": None} if isinstance(value, bool) else {flag: str(value)}
    return flags


class _Config:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.fields: dict[str, Any] = read_json(path, "--config takes one of UER-py's JSON configurations.")
        except FileNotFoundError:
            raise UserError(f"--config {path} does not exist.") from None
        except OSError as error:
            raise UserError(f"--config {path} cannot be read: {error.strerror}.") from None
        if self.fields.get("encoder") == "dual" or "stream_0" in self.fields:
            raise UserError(f"{path} describes a dual encoder (a siamese model such as SBERT), which is not supported.")
        if unknown := [key for key in self.fields if key not in (*_SIZES, *_CHOICES, *_OTHER_KEYS)]:
            raise UserError(
                f"{path} has the key {unknown[0]}, which is not a model setting of UER-py that is known here."
            )

    def error(self, key: str, reason: str) -> UserError:
        return UserError(f"{self.path} sets {key} to {json.dumps(self.fields.get(key))}, {reason}.")

    def choice(self, key: str, meanings: Mapping[Any, Any]) -> Any:
        value = self.fields.get(key, next(iter(meanings)))
        if isinstance(value, list | dict) or value not in meanings:
            raise self.error(key, f"but it must be one of {', '.join(map(json.dumps, meanings))}")
        return meanings[value]

    def names(self, key: str, default: list[str]) -> set[str]:
        """Older files join the names with underscores."""
        value = self.fields.get(key, default)
        return set(map(str, value)) if isinstance(value, list) else set(str(value).split("_"))

    def task(self) -> str:
        if "data_processor" not in self.fields and "target" in self.fields:
            asked = self.names("target", [])
            if fitting := [task for task, targets in _TASKS.values() if targets == asked]:
                return fitting[0]
            raise self.error("target", "which no task trains")
        task, targets = self.choice("data_processor", _TASKS)
        if self.names("target", list(targets)) != targets:
            raise self.error("target", f"but its data_processor trains {' and '.join(sorted(targets))}")
        return str(task)

    def switches(self, task: str) -> dict[str, Any]:
        switches = {name: self.choice(key, meanings) for key, (name, meanings) in _CHOICES.items()}
        for key in (key for key in _SIZES if key in self.fields):
            if type(self.fields[key]) is not int or self.fields[key] < 1:
                raise self.error(key, "but it must be a whole number above 0")
            switches[_SIZES[key]] = self.fields[key]
        dropout = self.fields.get("dropout", 0.1)
        if type(dropout) not in (int, float) or not 0 <= dropout < 1:
            raise self.error("dropout", "but it must be a number of at least 0 and below 1")
        switches |= {"dropout": float(dropout), "attention_dropout": float(dropout), **self._embedding(switches)}

        if switches["decoder"] == "none":
            if "decoder_layers" in switches:
                raise self.error("decoder_layers_num", "but it has no decoder")
            del switches["share_tables"]
        else:
            followers = {"decoder_layers": "encoder_layers", "max_target_positions": "max_source_positions"}
            switches = {name: switches[led] for name, led in followers.items() if led in switches} | switches
            switches["scale_output"] = task == "t5" and switches["tie_output"]  # as in the paper; UER-py omits it
        if task in ("bert", "albert", "mlm", "cls_mlm"):
            del switches["output_bias"]  # the key concerns the lm head; an mlm head always has a bias
        if "pooling" not in self.fields:
            del switches["pooling"]
        if switches["encoder"] != "gated_cnn":
            switches = {name: value for name, value in switches.items() if name not in _GATED_CNN_ONLY}
        if switches["encoder"] != "transformer":
            switches["encoder_mask"] = self._plain_mask(switches["encoder"])
            if switches["decoder"] == "none":
                switches = {name: value for name, value in switches.items() if name not in _TRANSFORMER_ONLY}
        return switches

    def _embedding(self, switches: Mapping[str, Any]) -> dict[str, Any]:
        parts = self.names("embedding", ["word", "pos", "seg"])
        kinds = [kind for part, kind in _POSITIONS.items() if part in parts]
        if self.choice("relative_position_embedding", _ON):
            self.choice("relative_attention_buckets_num", {32: 32})
            kinds.append("relative")
        if "word" not in parts or parts - set(_EMBEDDING_PARTS) or len(kinds) > 1:
            raise self.error("embedding", "but it takes word, optionally seg, and at most one kind of position")
        if switches["decoder"] != "none" and self.names("tgt_embedding", list(parts - {"seg"})) != parts - {"seg"}:
            raise self.error("tgt_embedding", "but it must have the parts of embedding, without seg")
        positions = kinds[0] if kinds else "none"
        return {"positions": positions, "scale_words": positions == "sinusoidal", "segments": 2 * ("seg" in parts)}

    def _plain_mask(self, kind: str) -> str:
        """UER-py's mask concerns only a transformer."""
        if self.fields["encoder"] == f"bi{kind}":
            return "two_way"
        return "full" if kind in _RECURRENT and self.choice("bidirectional", _ON) else "causal"
