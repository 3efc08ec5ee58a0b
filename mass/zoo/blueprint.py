"""A model before it has vocabularies and heads, and the flags that change it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

from mass.errors import UserError, flag_of
from mass.items.settings import WINDOW_SETTINGS
from mass.spec import (
    SHARED,
    Activation,
    EmbeddingSpec,
    FrameSpec,
    HeadSpec,
    LanguageSpec,
    Mask,
    ModelSpec,
    PoolerSpec,
    Pooling,
    Positions,
    StackKind,
    StackSpec,
    TrainingSpec,
)
from mass.vocab import Vocab


class Switch(NamedTuple):
    """A model flag. `places` are the `part.field` that it sets, where `stacks` stands for encoder and decoder."""

    places: str
    kind: Any  # int, float, bool, `numbers`, or a tuple of choices
    help: str


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


# Later entries win, so that a decoder's own flag beats the one that it follows.
SWITCHES = {
    "decoder": Switch("", ("transformer", "none"), "add a decoder shaped like the encoder, or remove it"),
    "encoder": Switch("encoder.kind", get_args(StackKind), "the kind of encoder"),
    "encoder_mask": Switch("encoder.mask", get_args(Mask), "what a position of the encoder sees"),
    "encoder_layers": Switch("encoder.layers", int, "of the encoder"),
    "encoder_embed_dim": Switch("stacks.dim", int, "the width of the states"),
    "encoder_ffn_embed_dim": Switch("stacks.ffn_dim", int, "the width inside the feed-forward"),
    "encoder_attention_heads": Switch("stacks.heads", int, "attention heads"),
    "decoder_layers": Switch("decoder.layers", int, "of the decoder"),
    "decoder_embed_dim": Switch("decoder.dim", int, "if not the encoder's"),
    "decoder_ffn_embed_dim": Switch("decoder.ffn_dim", int, "if not the encoder's"),
    "decoder_attention_heads": Switch("decoder.heads", int, "if not the encoder's"),
    "head_dim": Switch("stacks.head_dim", int, "the width of a head, if the heads do not add up to the states'"),
    "embedding_dim": Switch("embedding.dim", int, "the width of the word tables"),
    "positions": Switch("stacks.positions", get_args(Positions), "how a token's place is told"),
    "max_source_positions": Switch("encoder.max_length", int, "the encoder's longest input"),
    "max_target_positions": Switch("decoder.max_length", int, "the decoder's longest input"),
    "segments": Switch("embedding.segments", int, "learned vectors for the texts of a pair: 0 or 2"),
    "embedding_norm": Switch("embedding.norm", bool, "normalize the sum of the embeddings"),
    "scale_words": Switch("embedding.scale", bool, "multiply word vectors by the square root of their width"),
    "factorized_embedding": Switch("embedding.factorized", bool, "sum narrow embeddings, then project them"),
    "language_embeddings": Switch("embedding.languages", bool, "add a learned vector for the language"),
    "activation_fn": Switch("stacks.activation", get_args(Activation), "of the feed-forward"),
    "gated": Switch("stacks.gated", bool, "multiply the activation by a second projection"),
    "norm": Switch("stacks.norm", ("layer", "rms", "batch"), "the kind of norm"),
    "norm_eps": Switch("stacks.norm_eps", float, "added to a norm's variance"),
    "pre_norm": Switch("stacks.pre_norm stacks.final_norm", bool, "normalize before each block, and after the last"),
    "layer_bias": Switch("stacks.bias", bool, "biases in the layers' projections"),
    "scale_scores": Switch("stacks.scale_scores", bool, "divide attention scores by the root of a head's width"),
    "shared_layers": Switch("stacks.shared_layers", bool, "apply one layer again and again"),
    "residual_attention": Switch("stacks.residual_attention", bool, "add the layer below's attention scores"),
    "kernel_size": Switch("encoder.kernel", int, "of convolutions"),
    "block_size": Switch("encoder.block", int, "convolutions between residual connections"),
    "kernel_sizes": Switch("encoder.kernels", numbers, "of a TextCNN's branches, such as 2,3,4,5"),
    "padded_convolutions": Switch("encoder.padded", bool, "a TextCNN's windows may reach past the ends of the text"),
    "pooler_layer": Switch("pooler.dense", bool, "a square projection and an activation follow the pooling"),
    "pooling": Switch("pooler.pooling", get_args(Pooling), "from a text's states to one vector"),
    "output_bias": Switch("heads.bias", bool, "a bias for each token in the output layer"),
    "scale_output": Switch("heads.scale", bool, "divide the last states by the square root of their width"),
    "tie_output": Switch("self.tie_output", bool, "the output layer is the word table"),
    "share_tables": Switch("self.share_tables", bool, "one word table for all languages"),
    "dropout": Switch("training.dropout", float, "of embeddings and of each block's output"),
    "attention_dropout": Switch("training.attention_dropout", float, "of attention weights"),
    "activation_dropout": Switch("training.activation_dropout", float, "inside the feed-forward"),
    "encoder_layerdrop": Switch("training.encoder_layerdrop", float, "the chance of skipping a layer"),
    "decoder_layerdrop": Switch("training.decoder_layerdrop", float, "the chance of skipping a layer"),
    "checkpoint_activations": Switch("training.recompute_layers", bool, "recompute layers to save memory"),
}

_ONLY_FOR = {
    "transformer": (
        *("encoder_ffn_embed_dim", "encoder_attention_heads", "head_dim", "gated", "pre_norm", "layer_bias"),
        *("scale_scores", "encoder_layerdrop", "checkpoint_activations"),
    ),
    "gated_cnn": ("kernel_size", "block_size"),
    "text_cnn": ("kernel_sizes", "padded_convolutions"),
}

_MASKED_TOKENS = HeadSpec(transform=True, bias=True)
_USUAL_HEADS = {
    "lm": HeadSpec(),
    "lm_backward": HeadSpec(backward=True),
    "mlm": _MASKED_TOKENS,
    "boundary": HeadSpec("boundary", bias=True),
    "sp": HeadSpec("classes", labels=("follows", "does not follow")),
    "pooled_word": HeadSpec(bias=True, pooled=True),
    "cls": HeadSpec("classes"),
    "labels": HeadSpec("labels"),
    "number": HeadSpec("number"),
    "choice": HeadSpec("choice"),
    "span": HeadSpec("span"),
}


def _usual_pooler(spec: ModelSpec) -> PoolerSpec:
    """Only a start token that attends to the whole text can stand for it."""
    stack = spec.encoder
    if stack.kind != "transformer":
        return PoolerSpec("max", dense=stack.kind != "text_cnn")
    pooling: Pooling = "last" if stack.mask == "causal" else "first" if spec.frame.source_start else "mean"
    return PoolerSpec(pooling, spec.training.pooler_activation)


@dataclass(frozen=True)
class Blueprint:
    embedding: EmbeddingSpec
    encoder: StackSpec
    decoder: StackSpec | None = None
    training: TrainingSpec = field(default_factory=TrainingSpec)
    frame: FrameSpec = field(default_factory=lambda: FrameSpec(source_start=True, decoder_start="bos"))
    heads: Mapping[str, HeadSpec] = field(default_factory=_USUAL_HEADS.copy)  # as each would be, if it is needed
    pooler: PoolerSpec = field(default_factory=PoolerSpec)
    keeps_pooler: bool = False  # even without a head that reads it, because fine-tuning will
    tie_output: bool = True
    share_tables: bool = True

    @classmethod
    def of(cls, spec: ModelSpec) -> "Blueprint":
        """For a run that starts from this model's weights."""
        languages = spec.languages.values()
        untied = any(language.output_table for language in languages) or spec.state_dim != spec.embedding.dim
        task_lengths: dict[str, Any] = dict.fromkeys(("sample_length", *WINDOW_SETTINGS))  # the new task sets its own
        return cls(
            spec.embedding,
            spec.encoder,
            spec.decoder,
            replace(spec.training, recompute_layers=False, **task_lengths),
            spec.frame,
            _USUAL_HEADS | dict(spec.heads),
            spec.pooler or _usual_pooler(spec),
            keeps_pooler=spec.pooler is not None,
            tie_output=not any(language.output_table for language in languages) if spec.scores_tokens else not untied,
            share_tables=len({language.table for language in languages}) == 1,
        )

    def but(self, **flags: Any) -> "Blueprint":
        """With these `SWITCHES` set."""
        assert flags.keys() <= SWITCHES.keys()
        result = self
        if "decoder" in flags:
            like_encoder = replace(self.encoder, kind="transformer", mask="full")
            result = replace(self, decoder=None if flags["decoder"] == "none" else self.decoder or like_encoder)
        if self.embedding.dim == self.encoder.dim and "encoder_embed_dim" in flags:
            flags.setdefault("embedding_dim", flags["encoder_embed_dim"])
        for name, switch in SWITCHES.items():
            for place in switch.places.split() if name in flags else ():
                part, _, attribute = place.partition(".")
                if part == "decoder" and result.decoder is None:
                    raise UserError(f"{flag_of(name)} needs a decoder, and this model has none.")
                result = result._with(part, {attribute: flags[name]})
        kinds = {stack.kind for stack in (result.encoder, result.decoder) if stack}
        for kind, names in _ONLY_FOR.items():
            if kind not in kinds and (given := flags.keys() & names):
                flag = flag_of(min(given))
                raise UserError(f"{flag} applies to a {kind}, and this encoder is a {result.encoder.kind}.")
        return result

    def _with(self, part: str, change: dict[str, Any]) -> "Blueprint":
        if part == "stacks":
            with_encoder = self._with("encoder", change)
            return with_encoder._with("decoder", change) if self.decoder else with_encoder
        if part == "heads":
            heads = {name: replace(h, **change) if h.kind == "tokens" else h for name, h in self.heads.items()}
            return replace(self, heads=heads)
        return replace(self, **(change if part == "self" else {part: replace(getattr(self, part), **change)}))

    def spec(
        self,
        vocabs: Mapping[str, Vocab],
        heads: Sequence[str],
        labels: Sequence[str] = (),
        sources: Collection[str] | None = None,
        targets: Collection[str] | None = None,
    ) -> ModelSpec:
        """All languages share the encoder and the decoder. By default each is both read and written."""
        chosen = {name: self.heads[name] for name in heads}
        for name in chosen.keys() & {"cls", "labels"}:
            chosen[name] = replace(chosen[name], labels=tuple(labels))
        scores_tokens = any(head.scores_tokens for head in chosen.values())
        pools = any(head.reads_pooled for head in chosen.values()) or (self.keeps_pooler and "span" not in chosen)
        shared = SHARED if len(vocabs) > 1 else next(iter(vocabs))

        def language(name: str, vocab: Vocab) -> LanguageSpec:
            table, is_written = shared if self.share_tables else name, name in (targets or vocabs)
            has_own_output = not self.tie_output and scores_tokens and (is_written or not self.decoder)
            return LanguageSpec(
                vocab_size=len(vocab),
                fingerprint=vocab.fingerprint,
                table=table,
                encoder=shared if name in (sources or vocabs) or not self.decoder else None,
                decoder=shared if self.decoder and is_written else None,
                output_table=f"{table}-output" if has_own_output else None,
            )

        return ModelSpec(
            languages={name: language(name, vocab) for name, vocab in vocabs.items()},
            embedding=self.embedding,
            encoder=self.encoder,
            decoder=self.decoder,
            heads=chosen,
            training=self.training,
            pooler=self.pooler if pools else None,
            frame=self.frame,
        )
