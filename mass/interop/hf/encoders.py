"""BERT and its relatives."""

from dataclasses import replace

from mass.interop.hf.family import PROBLEM_TYPES, Config, Family, Option, Tables, activation
from mass.interop.names import Names, layer_names
from mass.spec import ANSWER_HEADS, FrameSpec, HeadSpec, PoolerSpec
from mass.zoo.blueprint import Blueprint
from mass.zoo.presets import PRESETS

_USUAL: Blueprint = PRESETS["mass_bert_base"].blueprint
_HEADS: dict[str, HeadSpec] = {name: _USUAL.heads[name] for name in ("mlm", "sp", *ANSWER_HEADS)}
_NO_PAIR_HEAD = {name: _HEADS[name] for name in ("mlm", *ANSWER_HEADS)}
_FIXED = {"embedding.scale": False, "embedding.norm": True, "encoder.positions": "learned", "encoder.norm_eps": 1e-12}
_CLASSES = {
    **dict.fromkeys(PROBLEM_TYPES, "ForSequenceClassification"),
    **{"choice": "ForMultipleChoice", "span": "ForQuestionAnswering"},
    **{"mlm sp": "ForPreTraining", "mlm": "ForMaskedLM", "": "Model"},
}


def _answer_names(output: str = "classifier", pooler: str | None = None) -> dict[str, Names]:
    """`pooler` is the classifier's own, if it does not use the backbone's."""
    own: Names = {"pooler.dense": pooler} if pooler else {}
    pooled: dict[str, Names] = {head: {f"heads.{head}": output, **own} for head in (*PROBLEM_TYPES, "choice")}
    return pooled | {"span": {"heads.span": "qa_outputs"}}


def _embedding_names(prefix: str) -> Names:
    return {
        "encoder.embedding.positions": f"{prefix}.embeddings.position_embeddings.weight",
        "encoder.embedding.segments": f"{prefix}.embeddings.token_type_embeddings.weight",
        "encoder.embedding.norm": f"{prefix}.embeddings.LayerNorm",
    }


def _backbone_names(prefix: str) -> Names:
    layer: Names = {
        "self_attention.qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "self_attention.out": "attention.output.dense",
        "self_attention.norm": "attention.output.LayerNorm",
        "feed_forward.up": "intermediate.dense",
        "feed_forward.down": "output.dense",
        "feed_forward.norm": "output.LayerNorm",
    }
    return {
        **_embedding_names(prefix),
        **layer_names("encoder", f"{prefix}.encoder.layer.{{}}", layer),
        "pooler.dense": f"{prefix}.pooler.dense",
    }


def _but(options: list[Option], *changes: Option) -> list[Option]:
    return list({option.key: option for option in (*options, *changes)}.values())


_OPTIONS = [
    Option("hidden_size", "encoder.dim embedding.dim", 768),
    Option("num_hidden_layers", "encoder.layers", 12),
    Option("num_attention_heads", "encoder.heads", 12),
    Option("intermediate_size", "encoder.ffn_dim", 3072),
    activation("hidden_act", "gelu"),
    Option("max_position_embeddings", "encoder.max_length", 512),
    Option("layer_norm_eps", "encoder.norm_eps", 1e-12),
    Option("hidden_dropout_prob", "training.dropout", 0.1),
    Option("attention_probs_dropout_prob", "training.attention_dropout", 0.1),
]
# Transformers needs a row even if the model has no segments. It is then written as zeros.
_SEGMENTS = Option("type_vocab_size", "embedding.segments", 2, write=lambda rows, config: max(rows, 1))

BERT = Family(
    name="BERT",
    model_type="bert",
    class_prefix="Bert",
    prefix="bert.",
    fixed=_FIXED,
    options=[*_OPTIONS, _SEGMENTS],
    only={"position_embedding_type": "absolute", "is_decoder": False, "add_cross_attention": False},
    names={
        **_backbone_names("bert"),
        "heads.mlm.transform.dense": "cls.predictions.transform.dense",
        "heads.mlm.transform.norm": "cls.predictions.transform.LayerNorm",
        "heads.mlm.bias": "cls.predictions.bias",
        "heads.sp": "cls.seq_relationship",
    },
    answer_names=_answer_names(),
    bias_copies={"cls.predictions.decoder.bias": "cls.predictions.bias"},
    tables=Tables("bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"),
    heads=_HEADS,
    classes=_CLASSES,
    pooler=PoolerSpec(),
    frame=_USUAL.frame,
)


def _unused_rows(config: Config) -> int:
    return ROBERTA.position_offset(config)


ROBERTA: Family = replace(
    BERT,
    name="RoBERTa",
    model_type="roberta",
    class_prefix="Roberta",
    prefix="roberta.",
    # Its tokenizers put both texts of a pair in the first segment, so a second row would never be used.
    fixed=_FIXED | {"embedding.segments": 1},
    extras=lambda config: {"type_vocab_size": 1},
    options=_but(
        _OPTIONS,
        Option(
            "max_position_embeddings",
            "encoder.max_length",
            512,
            read=lambda rows, config: rows - _unused_rows(config),
            write=lambda length, config: length + _unused_rows(config),
        ),
    ),
    first_position=None,
    names={
        **_backbone_names("roberta"),
        "heads.mlm.transform.dense": "lm_head.dense",
        "heads.mlm.transform.norm": "lm_head.layer_norm",
        "heads.mlm.bias": "lm_head.bias",
    },
    answer_names=_answer_names("classifier.out_proj", "classifier.dense") | {"choice": BERT.answer_names["choice"]},
    bias_copies={"lm_head.decoder.bias": "lm_head.bias"},
    tables=Tables("roberta.embeddings.word_embeddings.weight", "lm_head.decoder.weight"),
    heads=_NO_PAIR_HEAD,
    head_activation="gelu",
    frame=FrameSpec(source_start=True, pair_separators=2, decoder_start="bos"),
    suits=lambda spec, vocab: spec.frame.pair_separators == 2,
)

XLM_ROBERTA = replace(
    ROBERTA,
    name="XLM-RoBERTa",
    model_type="xlm-roberta",
    class_prefix="XLMRoberta",
    suits=lambda spec, vocab: ROBERTA.suits(spec, vocab) and "▁" in vocab.tokens,  # SentencePiece's space
)

DISTILBERT = Family(
    name="DistilBERT",
    model_type="distilbert",
    class_prefix="DistilBert",
    prefix="distilbert.",
    fixed=_FIXED | {"training.pooler_activation": "relu"},
    options=[
        Option("dim", "encoder.dim embedding.dim", 768),
        Option("n_layers", "encoder.layers", 6),
        Option("n_heads", "encoder.heads", 12),
        Option("hidden_dim", "encoder.ffn_dim", 3072),
        activation("activation", "gelu"),
        Option("max_position_embeddings", "encoder.max_length", 512),
        Option("dropout", "training.dropout", 0.1),
        Option("attention_dropout", "training.attention_dropout", 0.1),
    ],
    names={
        **_embedding_names("distilbert"),
        **layer_names(
            "encoder",
            "distilbert.transformer.layer.{}",
            {
                "self_attention.qkv": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
                "self_attention.out": "attention.out_lin",
                "self_attention.norm": "sa_layer_norm",
                "feed_forward.up": "ffn.lin1",
                "feed_forward.down": "ffn.lin2",
                "feed_forward.norm": "output_layer_norm",
            },
        ),
        "heads.mlm.transform.dense": "vocab_transform",
        "heads.mlm.transform.norm": "vocab_layer_norm",
        "heads.mlm.bias": "vocab_projector.bias",
    },
    answer_names=_answer_names(pooler="pre_classifier"),
    tables=Tables("distilbert.embeddings.word_embeddings.weight", "vocab_projector.weight"),
    heads=_NO_PAIR_HEAD,
    classes=_CLASSES,
    pooler=PoolerSpec(activation="relu"),
    frame=_USUAL.frame,
)

ALBERT = replace(
    BERT,
    name="ALBERT",
    model_type="albert",
    class_prefix="Albert",
    prefix="albert.",
    fixed=_FIXED | {"embedding.factorized": True, "encoder.shared_layers": True},
    options=_but(
        _OPTIONS,
        _SEGMENTS,
        Option("embedding_size", "embedding.dim", 128),
        Option("hidden_size", "encoder.dim", 4096),
        Option("num_attention_heads", "encoder.heads", 64),
        Option("intermediate_size", "encoder.ffn_dim", 16384),
        activation("hidden_act", "gelu_new"),
        Option("hidden_dropout_prob", "training.dropout", 0.0),
        Option("attention_probs_dropout_prob", "training.attention_dropout", 0.0),
    ),
    only={"position_embedding_type": "absolute", "num_hidden_groups": 1, "inner_group_num": 1},
    names={
        **_embedding_names("albert"),
        "encoder.embedding.lift": "albert.encoder.embedding_hidden_mapping_in",
        **layer_names(
            "encoder",
            "albert.encoder.albert_layer_groups.0.albert_layers.0",
            {
                "self_attention.qkv": ("attention.query", "attention.key", "attention.value"),
                "self_attention.out": "attention.dense",
                "self_attention.norm": "attention.LayerNorm",
                "feed_forward.up": "ffn",
                "feed_forward.down": "ffn_output",
                "feed_forward.norm": "full_layer_layer_norm",
            },
        ),
        "pooler.dense": "albert.pooler",
        "heads.mlm.transform.dense": "predictions.dense",
        "heads.mlm.transform.norm": "predictions.LayerNorm",
        "heads.mlm.bias": "predictions.bias",
        "heads.sp": "sop_classifier.classifier",
    },
    bias_copies={"predictions.decoder.bias": "predictions.bias"},
    tables=Tables("albert.embeddings.word_embeddings.weight", "predictions.decoder.weight"),
)
