"""`--arch transformer_mass` and its sizes: the Transformer of the summarization program of MASS."""

from argparse import Namespace
from collections.abc import Mapping
from functools import partial

from fairseq.models import register_model_architecture

from mass.models.xtransformer import xtransformer

# How it differs from `xtransformer`. The decoder's sizes follow the encoder's.
_FAMILY = {
    "encoder_learned_pos": True,
    "decoder_learned_pos": True,
    "layernorm_embedding": True,
    "share_encoders": True,
    "share_decoders": True,
    "init_std": 0.02,
}
_BASE = {
    "encoder_embed_dim": 768,
    "encoder_ffn_embed_dim": 3072,
    "encoder_attention_heads": 12,
    "decoder_attention_heads": 12,
    "activation_fn": "gelu",
    "attention_dropout": 0.1,
    "activation_dropout": 0.1,
    "share_all_embeddings": True,
}
_MIDDLE = _BASE | {
    "encoder_embed_dim": 1024,
    "encoder_ffn_embed_dim": 4096,
    "encoder_attention_heads": 16,
    "decoder_attention_heads": 16,
}
_PRESETS: dict[str, Mapping[str, object]] = {
    "transformer_mass": {"untie_embeddings": True},
    "transformer_mass_base": _BASE,
    "transformer_mass_middle": _MIDDLE,
    "transformer_mass_big": _MIDDLE | {"encoder_layers": 12, "decoder_layers": 12},
}
_TYING = ("share_all_embeddings", "untie_embeddings")


def _fill_in(preset: Mapping[str, object], args: Namespace) -> None:
    flags = vars(args)
    if any(map(flags.get, _TYING)):  # either flag beats the preset's
        preset = {name: value for name, value in preset.items() if name not in _TYING}
    for name, value in {**_FAMILY, **preset}.items():
        flags.setdefault(name, value)
    xtransformer(args)


for _name, _preset in _PRESETS.items():
    register_model_architecture("mass", _name)(partial(_fill_in, _preset))
