"""The flags of fairseq's `transformer`, and the ModelSpec that they describe."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping
from typing import Any, get_args

from fairseq.models.transformer import TransformerModel

from mass.errors import UserError, flag_of
from mass.interop.fairseq_names import ACTIVATIONS
from mass.spec import (
    SHARED,
    Activation,
    EmbeddingSpec,
    FrameSpec,
    HeadSpec,
    LanguageSpec,
    ModelSpec,
    StackSpec,
    TrainingSpec,
)
from mass.vocab import Vocab

_UNSUPPORTED = (
    *("adaptive_input", "adaptive_softmax_cutoff", "adaptive_softmax_dropout", "adaptive_softmax_factor"),
    *("tie_adaptive_weights", "tie_adaptive_proj", "base_layers", "base_sublayers", "base_shuffle"),
    *("quant_noise_pq", "quant_noise_pq_block_size", "quant_noise_scalar", "char_inputs", "export"),
    *("no_cross_attention", "cross_self_attention", "offload_activations", "min_params_to_wrap"),
    *(f"{side}_{name}" for side in ("encoder", "decoder") for name in ("layers_to_keep", "xformers_att_config")),
)
_PRESETS_ONLY = (  # fields of a StackSpec
    *("kind", "mask", "head_dim", "norm", "norm_eps", "bias", "scale_scores", "shared_layers", "residual_attention"),
)


def add_model_flags(parser: ArgumentParser) -> None:
    """No flag has a default, because it would hide the architecture's."""
    # Declared first, so that fairseq skips its own two, which are separate settings.
    parser.add_argument("--activation-dropout", "--relu-dropout", type=float, help="dropout inside the feed-forward")
    parser.add_argument("--init-std", type=float, help="draw all matrices from a normal distribution this wide")
    activations = list(dict.fromkeys([*get_args(Activation), *ACTIVATIONS]))
    parser.add_argument("--activation-fn", choices=activations, help="of the feed-forward")
    switches = {
        "--deep-init": "narrow --init-std for each block's last projection, by the root of the number of blocks",
        "--untie-embeddings": "separate tables for the encoder's input, the decoder's input and the output layer",
        "--share-encoders": "one encoder for all source languages",
        "--share-decoders": "one decoder for all target languages",
        "--language-embeddings": "add a learned vector for the language to every word vector",
        "--rotary-positions": "rotate queries and keys by their position instead of adding position vectors",
        "--gated-ffn": "multiply the activation by a second projection; --activation-fn gelu gives GEGLU",
        "--hide-mask": "let nothing attend to <mask>, as the original MASS-supNMT did",
    }
    for flag, text in switches.items():
        parser.add_argument(flag, action="store_true", help=text)
    # The task declares the length limits, and a task's flags are added after these.
    stock = ArgumentParser(add_help=False, argument_default=parser.argument_default)
    TransformerModel.add_args(stock)
    replaced = {"activation_dropout", "relu_dropout", "activation_fn", "max_source_positions", "max_target_positions"}
    for action in stock._actions:
        if action.dest not in replaced:
            parser._add_action(action)


def spec_from_flags(
    args: Namespace, vocabs: Mapping[str, Vocab], sources: Collection[str], targets: Collection[str]
) -> ModelSpec:
    """`args` has been through the architecture function, which fills in the sizes."""

    def flag(name: str, default: Any = False) -> Any:
        return getattr(args, name, default)

    for name in _UNSUPPORTED:
        if flag(name):
            raise UserError(f"{flag_of(name)} is not supported by --arch {args.arch}. Remove the flag.")
    if flag("decoder_output_dim", args.encoder_embed_dim) != args.encoder_embed_dim:
        raise UserError("--decoder-output-dim must equal --encoder-embed-dim: the output layer is the word table.")

    if flag("rotary_positions") and (flag("encoder_learned_pos") or flag("decoder_learned_pos")):
        raise UserError("--rotary-positions replaces learned positions. Give one of them.")
    if flag("untie_embeddings") and flag("share_all_embeddings"):
        raise UserError("--untie-embeddings contradicts --share-all-embeddings. Give one of them.")

    def stack(side: str, max_length: int) -> StackSpec:
        pre_norm = flag(f"{side}_normalize_before")
        kinds = {
            "none": "no_token_positional_embeddings",
            "rotary": "rotary_positions",
            "learned": f"{side}_learned_pos",
        }
        positions: Any = next((kind for kind, name in kinds.items() if flag(name)), "sinusoidal")
        return StackSpec(
            layers=flag(f"{side}_layers"),
            dim=flag(f"{side}_embed_dim"),
            ffn_dim=flag(f"{side}_ffn_embed_dim"),
            heads=flag(f"{side}_attention_heads"),
            activation=ACTIVATIONS.get(args.activation_fn, args.activation_fn),  # type: ignore[arg-type]
            gated=flag("gated_ffn"),
            pre_norm=pre_norm,
            final_norm=pre_norm and not flag(f"no_{side}_final_norm"),
            positions=positions,
            max_length=max_length,
        )

    def language(name: str, vocab: Vocab) -> LanguageSpec:
        untied = flag("untie_embeddings") and name in targets
        return LanguageSpec(
            vocab_size=len(vocab),
            fingerprint=vocab.fingerprint,
            table=SHARED if flag("share_all_embeddings") else name,
            encoder=(SHARED if flag("share_encoders") else name) if name in sources else None,
            decoder=(SHARED if flag("share_decoders") else name) if name in targets else None,
            decoder_table=f"{name}-decoder" if untied and name in sources else None,
            output_table=f"{name}-output" if untied and not flag("share_decoder_input_output_embed") else None,
        )

    return ModelSpec(
        languages={name: language(name, vocab) for name, vocab in vocabs.items() if name in {*sources, *targets}},
        embedding=EmbeddingSpec(
            dim=args.encoder_embed_dim,
            scale=not flag("no_scale_embedding"),
            norm=flag("layernorm_embedding"),
            languages=flag("language_embeddings"),
        ),
        encoder=stack("encoder", args.max_source_positions),
        decoder=stack("decoder", args.max_target_positions),
        training=TrainingSpec(
            dropout=args.dropout,
            attention_dropout=args.attention_dropout,
            activation_dropout=args.activation_dropout,
            encoder_layerdrop=flag("encoder_layerdrop", 0.0),
            decoder_layerdrop=flag("decoder_layerdrop", 0.0),
            recompute_layers=flag("checkpoint_activations"),
            hidden_token=next(iter(vocabs.values())).mask if flag("hide_mask") else None,
        ),
    )


def is_xtransformer(spec: ModelSpec) -> bool:
    """Whether `flags_of_spec` can describe it."""
    plain_stacks = all(
        stack.positions in ("sinusoidal", "learned", "rotary", "none")
        and all(getattr(stack, name) == getattr(StackSpec, name) for name in _PRESETS_ONLY)
        for stack in spec.stacks.values()
    )
    plain_ends = spec.frame == FrameSpec() and spec.heads == {"lm": HeadSpec()} and not spec.pooler
    plain_embedding = not spec.embedding.segments and not spec.embedding.factorized
    return spec.decoder is not None and plain_stacks and plain_ends and plain_embedding


def flags_of_spec(spec: ModelSpec) -> dict[str, str | None]:
    """The flags that give `xtransformer` this spec's architecture. A switch has the value None."""
    assert spec.decoder is not None
    stock_names = {ours: stock for stock, ours in reversed(ACTIVATIONS.items())}
    values: dict[str, object] = {"activation-fn": stock_names.get(spec.encoder.activation, spec.encoder.activation)}
    languages = spec.languages.values()
    own_output = any(language.output_table for language in languages)
    untied = own_output or any(language.decoder_table for language in languages)
    tables = [language.table for language in languages]
    switches = {
        "gated-ffn": spec.encoder.gated,
        "rotary-positions": spec.encoder.positions == "rotary",
        "no-token-positional-embeddings": spec.encoder.positions == "none",
        "no-decoder-final-norm": spec.decoder.pre_norm and not spec.decoder.final_norm,
        "no-scale-embedding": not spec.embedding.scale,
        "layernorm-embedding": spec.embedding.norm,
        "language-embeddings": spec.embedding.languages,
        "share-all-embeddings": not untied and (SHARED in tables or len(set(tables)) < len(tables)),
        "untie-embeddings": untied,
        "share-decoder-input-output-embed": untied and not own_output,
        "share-encoders": any(language.encoder == SHARED for language in languages),
        "share-decoders": any(language.decoder == SHARED for language in languages),
        "hide-mask": spec.training.hidden_token is not None,
    }
    for (side, stack), text in zip(spec.stacks.items(), ("source", "target"), strict=True):
        sizes = {"layers": stack.layers, "embed-dim": stack.dim, "ffn-embed-dim": stack.ffn_dim}
        values |= {f"{side}-{name}": value for name, value in (sizes | {"attention-heads": stack.heads}).items()}
        values[f"max-{text}-positions"] = stack.max_length
        switches |= {f"{side}-normalize-before": stack.pre_norm, f"{side}-learned-pos": stack.positions == "learned"}
    return {name: str(value) for name, value in values.items()} | {name: None for name, on in switches.items() if on}
