"""`--arch xtransformer`: the Transformer of MASS-supNMT, with an encoder and a decoder per language."""

from argparse import Namespace

from fairseq.models import register_model_architecture

import mass.models.model  # noqa: F401  # registers the model that this architecture belongs to
from mass.models._trainer_flags import tune_trainer

_DEFAULTS = {
    "encoder_layers": 6,
    "decoder_layers": 6,
    "encoder_embed_dim": 512,
    "encoder_ffn_embed_dim": 2048,
    "encoder_attention_heads": 8,
    "decoder_attention_heads": 8,
    "activation_fn": "relu",
    "dropout": 0.1,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}


@register_model_architecture("mass", "xtransformer")
def xtransformer(args: Namespace) -> None:
    flags = vars(args)
    for name, value in _DEFAULTS.items():
        flags.setdefault(name, value)
    flags.setdefault("decoder_embed_dim", args.encoder_embed_dim)
    flags.setdefault("decoder_ffn_embed_dim", args.encoder_ffn_embed_dim)
    tune_trainer(args)
