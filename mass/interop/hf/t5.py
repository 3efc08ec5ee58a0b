"""T5, and T5 v1.1 with its gated feed-forward."""

from dataclasses import replace

from mass.interop.hf.family import OUTPUT_SCALE, Config, Family, Option, Tables, activation
from mass.interop.names import Names, layer_names
from mass.nn.relative import BUCKETS, FARTHEST
from mass.spec import FrameSpec, HeadSpec


def _stack_names(side: str, up: tuple[str, ...]) -> Names:
    last = "layer.2" if side == "decoder" else "layer.1"
    layer: Names = {
        "self_attention.qkv": tuple(f"layer.0.SelfAttention.{part}" for part in "qkv"),
        "self_attention.out": "layer.0.SelfAttention.o",
        "self_attention.norm": "layer.0.layer_norm",
        "source_attention.query": "layer.1.EncDecAttention.q",
        "source_attention.key_value": ("layer.1.EncDecAttention.k", "layer.1.EncDecAttention.v"),
        "source_attention.out": "layer.1.EncDecAttention.o",
        "source_attention.norm": "layer.1.layer_norm",
        "feed_forward.up": tuple(f"{last}.DenseReluDense.{part}" for part in up),
        "feed_forward.down": f"{last}.DenseReluDense.wo",
        "feed_forward.norm": f"{last}.layer_norm",
    }
    return {
        f"{side}.relative": f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
        **layer_names(side, f"{side}.block.{{}}", layer),
        f"{side}.body.norm": f"{side}.final_layer_norm",
    }


def _names(*up: str) -> Names:
    return {**_stack_names("encoder", up), **_stack_names("decoder", up)}


def _derive(config: Config) -> Config:
    """Older files say with one option what newer ones say with two."""
    kind = str(config.get("feed_forward_proj", "relu"))
    return {
        "is_gated_act": kind.startswith("gated-"),
        "dense_act_fn": "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"),
        "scale_decoder_outputs": config.get("tie_word_embeddings") is not False,
        **config,
    }


def _extras(config: Config) -> Config:
    kind = f"{'gated-' if config['is_gated_act'] else ''}{config['dense_act_fn']}"
    return {
        "feed_forward_proj": "gated-gelu" if kind == "gated-gelu_new" else kind,
        "d_kv": config["d_kv"] or config["d_model"] // config["num_heads"],
    }


_FIXED = {
    **{"embedding.scale": False, "stacks.positions": "relative", "stacks.norm": "rms", "stacks.bias": False},
    **{"stacks.pre_norm": True, "stacks.final_norm": True, "stacks.scale_scores": False},
}
_BUCKETS = {"relative_attention_num_buckets": BUCKETS, "relative_attention_max_distance": FARTHEST}

T5 = Family(
    name="T5",
    model_type="t5",
    class_prefix="T5",
    prefix="transformer.",
    fixed=_FIXED,
    options=[
        Option("d_model", "stacks.dim embedding.dim", 512),
        Option("num_layers", "encoder.layers", 6),
        Option("num_decoder_layers", "decoder.layers", lambda config: config.get("num_layers", 6)),
        Option("num_heads", "stacks.heads", 8),
        Option("d_kv", "stacks.head_dim", 64),
        Option("d_ff", "stacks.ffn_dim", 2048),
        activation("dense_act_fn", "relu"),
        Option("n_positions", "stacks.max_length", 512),
        Option("layer_norm_epsilon", "stacks.norm_eps", 1e-6),
        Option("scale_decoder_outputs", OUTPUT_SCALE, True),
        Option("dropout_rate", "training.dropout training.attention_dropout training.activation_dropout", 0.1),
    ],
    only=_BUCKETS | {"is_gated_act": False},
    derive=_derive,
    extras=_extras,
    names=_names("wi"),
    positions=(),
    tables=Tables("shared.weight", "lm_head.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"),
    always_ties=True,
    heads={"lm": HeadSpec()},
    classes={"lm": "ForConditionalGeneration", "": "Model"},
    frame=FrameSpec(decoder_start="bos"),
)

T5_V1_1 = replace(
    T5,
    name="T5 v1.1",
    fixed=_FIXED | {"stacks.gated": True},
    only=_BUCKETS | {"is_gated_act": True},
    names=_names("wi_0", "wi_1"),
)
