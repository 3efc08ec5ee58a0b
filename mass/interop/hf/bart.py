"""BART and the families that share its layers: PEGASUS, Marian and FSMT."""

from dataclasses import replace

from mass.interop.hf.family import Family, Option, Tables, activation
from mass.interop.names import Names, layer_names
from mass.spec import FrameSpec, HeadSpec

_LAYER: Names = {
    "self_attention.qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attention.out": "self_attn.out_proj",
    "self_attention.norm": "self_attn_layer_norm",
    "source_attention.query": "encoder_attn.q_proj",
    "source_attention.key_value": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
    "source_attention.out": "encoder_attn.out_proj",
    "source_attention.norm": "encoder_attn_layer_norm",
    "feed_forward.up": "fc1",
    "feed_forward.down": "fc2",
    "feed_forward.norm": "final_layer_norm",
}


def _stack_names(side: str) -> Names:
    return {
        f"{side}.embedding.positions": f"model.{side}.embed_positions.weight",
        f"{side}.embedding.norm": f"model.{side}.layernorm_embedding",
        **layer_names(side, f"model.{side}.layers.{{}}", _LAYER),
        f"{side}.body.norm": f"model.{side}.layer_norm",
    }


def _options(usual_activation: str = "gelu", scales_words: bool = False) -> list[Option]:
    by_side = [
        option
        for side in ("encoder", "decoder")
        for option in (
            Option(f"{side}_layers", f"{side}.layers", 12),
            Option(f"{side}_attention_heads", f"{side}.heads", 16),
            Option(f"{side}_ffn_dim", f"{side}.ffn_dim", 4096),
            Option(f"{side}_layerdrop", f"training.{side}_layerdrop", 0.0),
        )
    ]
    return [
        Option("d_model", "stacks.dim embedding.dim", 1024),
        *by_side,
        activation("activation_function", usual_activation),
        Option("max_position_embeddings", "stacks.max_length", 1024),
        Option("scale_embedding", "embedding.scale", scales_words),
        Option("dropout", "training.dropout", 0.1),
        Option("attention_dropout", "training.attention_dropout", 0.0),
        Option("activation_dropout", "training.activation_dropout", 0.0),
    ]


_STACKS = {**_stack_names("encoder"), **_stack_names("decoder")}
_INPUT_TABLES = "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"

BART = Family(
    name="BART",
    model_type="bart",
    class_prefix="Bart",
    prefix="model.",
    fixed={"embedding.norm": True, "stacks.positions": "learned"},
    options=_options(),
    # Transformers forces the token with this id at the length limit, and its default is BART's own end token.
    extras=lambda config: {"forced_eos_token_id": None},
    names={**_STACKS, "heads.lm.bias": "final_logits_bias"},
    first_position=2,
    tables=Tables("model.shared.weight", "lm_head.weight", *_INPUT_TABLES),
    heads={"lm": HeadSpec(bias=True)},
    classes={"lm": "ForConditionalGeneration", "": "Model"},
    frame=FrameSpec(source_start=True, pair_separators=2),
)

PEGASUS = replace(
    BART,
    name="PEGASUS",
    model_type="pegasus",
    class_prefix="Pegasus",
    fixed={"stacks.pre_norm": True, "stacks.final_norm": True, "stacks.positions": "sinusoidal_original"},
    first_position=0,
    built_in_positions="sinusoidal_original",
    frame=FrameSpec(decoder_start="bos"),
)

MARIAN = replace(
    PEGASUS,
    name="Marian",
    model_type="marian",
    class_prefix="Marian",
    fixed={"stacks.positions": "sinusoidal_original"},
    only={"share_encoder_decoder_embeddings": True},
    # Transformers would load another table, but leaves it out when it saves the model again.
    positions=("sinusoidal_original",),
    classes={"lm": "MTModel", "": "Model"},
)

FSMT = replace(
    BART,
    name="FSMT",
    model_type="fsmt",
    class_prefix="FSMT",
    fixed={},
    options=_options("relu", scales_words=True),
    derive=lambda config: {"vocab_size": config.get("tgt_vocab_size"), **config},
    extras=lambda config: BART.extras(config) | {f"{side}_vocab_size": config["vocab_size"] for side in ("src", "tgt")},
    names=_STACKS,
    first_position=None,
    built_in_positions="sinusoidal",
    tables=Tables(_INPUT_TABLES[1], "model.decoder.output_projection.weight", *_INPUT_TABLES),
    heads={"lm": HeadSpec()},
    frame=FrameSpec(),
)
