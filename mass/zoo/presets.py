"""The zoo: each published system is a blueprint, a task and that task's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mass.spec import EmbeddingSpec, StackSpec, TrainingSpec
from mass.zoo.blueprint import Blueprint

Changes = dict[str, Any]


@dataclass(frozen=True)
class Preset:
    family: str
    size: str
    blueprint: Blueprint
    task: str
    vocab_size: int  # of the published model, for stating its size
    settings: Mapping[str, Any] = field(default_factory=dict)  # where they differ from the task's

    @property
    def arch(self) -> str:
        return f"mass_{self.family}_{self.size}"


def _size(layers: int, dim: int, heads: int, ffn_dim: int | None = None, **others: Any) -> Changes:
    widths = {"encoder_embed_dim": dim, "encoder_ffn_embed_dim": ffn_dim or 4 * dim}
    return {"encoder_layers": layers, "encoder_attention_heads": heads, **widths, **others}


def _both(layers: int, *args: Any, **others: Any) -> Changes:
    return _size(layers, *args, decoder_layers=layers, **others)


def _plain(layers: int, dim: int, embedding_dim: int) -> Changes:
    return {"encoder_layers": layers, "encoder_embed_dim": dim, "embedding_dim": embedding_dim}


_BERT = Blueprint(
    EmbeddingSpec(dim=768, scale=False, norm=True, segments=2),
    StackSpec(dim=768, activation="gelu", positions="learned", max_length=512, norm_eps=1e-12),
    training=TrainingSpec(dropout=0.1, attention_dropout=0.1),
)
# The paper's activation and tying. UER-py has ReLU and an output layer of its own.
_ALBERT = _BERT.but(
    embedding_dim=128, factorized_embedding=True, shared_layers=True, dropout=0.0, attention_dropout=0.0
)
_GPT = _BERT.but(encoder_mask="causal", segments=0, activation_fn="gelu_tanh", norm_eps=1e-5, max_source_positions=1024)
_GPT2 = _GPT.but(embedding_norm=False, pre_norm=True, pooling="last")

_WORDS_ONLY = _GPT2.but(positions="none", pre_norm=False, attention_dropout=0.0, tie_output=False, pooling="max")
_LSTM = _WORDS_ONLY.but(encoder="lstm")

_TEXT_CNN = _BERT.but(
    **{"encoder": "text_cnn", "activation_fn": "relu", "norm_eps": 1e-5, "embedding_norm": False},
    **{"pooling": "max", "pooler_layer": False, "attention_dropout": 0.0},
)
_POOLED_CNN = _TEXT_CNN.but(padded_convolutions=False, norm="batch", tie_output=False)
_PLAIN_TRANSFORMER = _BERT.but(activation_fn="relu", norm_eps=1e-5, pooler_layer=False)

_BART = _BERT.but(segments=0, norm_eps=1e-5, max_source_positions=1024).but(decoder="transformer", output_bias=True)
_PEGASUS = _BART.but(
    positions="sinusoidal", scale_words=True, embedding_norm=False, pre_norm=True, activation_fn="relu"
)
_MT = _BART.but(
    **{"positions": "sinusoidal", "scale_words": True, "activation_fn": "relu", "output_bias": False},
    **{"share_tables": False, "max_source_positions": 512, "max_target_positions": 512},
)
_T5 = _PEGASUS.but(
    **{"positions": "relative", "scale_words": False, "scale_scores": False, "norm": "rms", "norm_eps": 1e-6},
    **{"layer_bias": False, "output_bias": False, "scale_output": True},
)
_T5_V1_1 = _T5.but(
    gated=True, activation_fn="gelu_tanh", tie_output=False, scale_output=False, dropout=0.0, attention_dropout=0.0
)

_TOY, _BASE, _LARGE = _size(2, 64, 2), _size(12, 768, 12), _size(24, 1024, 16)
_BOTH_TOY = _both(2, 64, 2)
_BERT_SIZES = {
    **{"toy": _TOY, "tiny": _size(2, 128, 2), "mini": _size(4, 256, 4), "small": _size(4, 512, 8)},
    **{"medium": _size(8, 512, 8), "base": _BASE, "large": _LARGE, "xlarge": _size(36, 1536, 24)},
}
_ALBERT_SIZES = {
    **{"toy": _TOY | {"embedding_dim": 32}, "base": _BASE, "large": _LARGE},
    **{"xlarge": _size(24, 2048, 16), "xxlarge": _size(12, 4096, 64)},
}
_NARROW_WORDS = {"embedding_dim": 128, "factorized_embedding": True}
_CCM_SIZES = {
    **{"toy": _TOY | _NARROW_WORDS | {"embedding_dim": 32}, "small": _size(12, 256, 4) | _NARROW_WORDS},
    **{"medium": _size(12, 384, 8) | _NARROW_WORDS, "base": _BASE},
}
_GPT2_SIZES = {
    **{"toy": _TOY, "distil": _size(6, 768, 12), "base": _BASE, "medium": _LARGE},
    **{"large": _size(36, 1280, 20), "xlarge": _size(48, 1600, 25)},
}
_T5_SIZES = {
    **{"toy": _BOTH_TOY, "small": _both(6, 512, 8), "base": _both(12, 768, 12), "large": _both(24, 1024, 16)},
    **{"3b": _both(24, 1024, 32, 16384, head_dim=128), "11b": _both(24, 1024, 128, 65536, head_dim=128)},
}
_T5_V1_1_SIZES = {
    "toy": _both(2, 64, 3, 128, head_dim=16),
    # Six heads of 64 do not add up to 512; the released weights are shaped this way.
    "small": _both(8, 512, 6, 1024, head_dim=64),
    **{"base": _both(12, 768, 12, 2048), "large": _both(24, 1024, 16, 2816)},
    **{"xl": _both(24, 2048, 32, 5120), "xxl": _both(24, 4096, 64, 10240)},
}
_RECURRENT_SIZES = {"toy": _plain(2, 64, 64), "base": _plain(2, 512, 512)}
_ELMO_SIZES = {"toy": _plain(2, 96, 32), "base": _plain(2, 1536, 512)}
_PEGASUS_SIZES = {"toy": _BOTH_TOY, "base": _both(12, 768, 12), "large": _both(16, 1024, 16)}
_GATED_CNN_SIZES = {"toy": _plain(3, 64, 32), "9": _plain(9, 807, 128), "13": _plain(13, 1268, 128)}
_TEXT_CNN_SIZES = {"toy": _plain(2, 64, 32), "base": _plain(2, 512, 128)}
_PLAIN_SIZES = {"toy": _TOY, "tiny": _size(6, 64, 8), "small": _size(6, 128, 8), "base": _size(6, 512, 8)}
_USUAL_SIZES = {"toy": _TOY, "base": _BASE, "large": _LARGE}
_STATIC = {"mask_copies": 20}
_BERT_VOCAB = 30522


def _family(
    name: str, blueprint: Blueprint, task: str, sizes: Mapping[str, Changes], vocab: int = _BERT_VOCAB, **settings: Any
) -> list[Preset]:
    return [Preset(name, size, blueprint.but(**changes), task, vocab, settings) for size, changes in sizes.items()]


_ROWS = [
    *_family("bert", _BERT, "bert", _BERT_SIZES),
    *_family("roberta", _BERT.but(norm_eps=1e-5), "mlm", _BERT_SIZES, 50265),
    *_family("albert", _ALBERT, "albert", _ALBERT_SIZES, 30000),
    *_family("spanbert", _BERT, "span_mlm", _USUAL_SIZES),
    *_family("spanbert_static", _BERT, "span_mlm", _USUAL_SIZES, **_STATIC),
    *_family("wwm", _BERT, "whole_word_mlm", _USUAL_SIZES),
    *_family("wwm_static", _BERT, "whole_word_mlm", _USUAL_SIZES, **_STATIC),
    *_family("xlmr", _BERT.but(norm_eps=1e-5), "mlm", _USUAL_SIZES, 250002),
    *_family("realformer", _BERT.but(residual_attention=True), "mlm", _USUAL_SIZES),
    *_family("ccm", _BERT, "mlm", _CCM_SIZES),
    *_family("gpt", _GPT.but(pooling="last"), "lm", {"toy": _TOY, "base": _BASE}, 40478),
    *_family("gpt2", _GPT2, "lm", _GPT2_SIZES, 50257),
    *_family("prefix_lm", _BERT.but(encoder_mask="prefix"), "prefix_lm", _USUAL_SIZES),
    *_family("elmo", _LSTM.but(encoder_mask="two_way"), "bilm", _ELMO_SIZES),
    *_family("lstm_lm", _LSTM, "lm", _RECURRENT_SIZES),
    *_family("gru_lm", _WORDS_ONLY.but(encoder="gru"), "lm", _RECURRENT_SIZES),
    *_family("gated_cnn", _WORDS_ONLY.but(encoder="gated_cnn"), "lm", _GATED_CNN_SIZES),
    *_family("t5", _T5, "t5", _T5_SIZES, 32128),
    *_family("t5_v1_1", _T5_V1_1, "t5", _T5_V1_1_SIZES, 32128),
    *_family("pegasus", _PEGASUS, "gsg", _PEGASUS_SIZES, 96103),
    *_family("bart", _BART, "bart", {"toy": _BOTH_TOY, "base": _both(6, 768, 12), "large": _both(12, 1024, 16)}, 50265),
    *_family("mt", _MT, "mt", {"toy": _BOTH_TOY, "base": _both(6, 512, 8), "big": _both(6, 1024, 16, dropout=0.3)}),
    *_family("bert_cls", _BERT, "cls", _BERT_SIZES),
    *_family("lstm_cls", _LSTM, "cls", _RECURRENT_SIZES),
    *_family("cls_mlm", _BERT, "cls_mlm", _USUAL_SIZES),
    *_family("text_cnn", _TEXT_CNN, "mlm", _TEXT_CNN_SIZES, 60000),
    *_family("pooled_cnn", _POOLED_CNN, "one_word", _TEXT_CNN_SIZES, 60000),
    *_family("transformer_cls", _PLAIN_TRANSFORMER, "cls", _PLAIN_SIZES, 60000),
]

PRESETS = {preset.arch: preset for preset in _ROWS}
PRESETS["bert_cls"] = PRESETS["mass_bert_cls_base"]  # the published name


def usual_preset(task: str) -> Preset:
    """The base size of the first family that has this task, except that GPT-2 trains more easily than GPT."""
    return next(row for row in _ROWS if row.task == task and row.size == "base" and row.family != "gpt")
