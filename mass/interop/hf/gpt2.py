"""GPT-2."""

from mass.interop.hf.family import Family, Option, Tables, activation
from mass.interop.names import layer_names
from mass.spec import FrameSpec, HeadSpec

GPT2 = Family(
    name="GPT-2",
    model_type="gpt2",
    class_prefix="GPT2",
    prefix="transformer.",
    fixed={
        **{"embedding.scale": False, "encoder.positions": "learned", "encoder.mask": "causal"},
        **{"encoder.pre_norm": True, "encoder.final_norm": True},
    },
    options=[
        Option("n_embd", "encoder.dim embedding.dim", 768),
        Option("n_layer", "encoder.layers", 12),
        Option("n_head", "encoder.heads", 12),
        Option("n_inner", "encoder.ffn_dim", lambda config: 4 * config.get("n_embd", 768)),
        activation("activation_function", "gelu_new"),
        Option("n_positions", "encoder.max_length", 1024),
        Option("layer_norm_epsilon", "encoder.norm_eps", 1e-5),
        Option("scale_attn_weights", "encoder.scale_scores", True),
        Option("embd_pdrop", "training.dropout", 0.1),
        Option("resid_pdrop", "training.dropout", 0.1),
        Option("attn_pdrop", "training.attention_dropout", 0.1),
    ],
    only={"scale_attn_by_inverse_layer_idx": False, "add_cross_attention": False},
    names={
        "encoder.embedding.positions": "transformer.wpe.weight",
        **layer_names(
            "encoder",
            "transformer.h.{}",
            {
                "self_attention.qkv": "attn.c_attn",
                "self_attention.out": "attn.c_proj",
                "self_attention.norm": "ln_1",
                "feed_forward.up": "mlp.c_fc",
                "feed_forward.down": "mlp.c_proj",
                "feed_forward.norm": "ln_2",
            },
        ),
        "encoder.body.norm": "transformer.ln_f",
    },
    transposed=True,
    tables=Tables("transformer.wte.weight", "lm_head.weight"),
    heads={"lm": HeadSpec()},
    classes={"lm": "LMHeadModel", "": "Model"},
    frame=FrameSpec(decoder_start="bos"),
)
