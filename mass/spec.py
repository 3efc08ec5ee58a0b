"""The description from which a network is built. Checkpoints store it as a plain dict."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

from mass.errors import UserError, flag_of

# A new field needs a default that gives the old behaviour; anything more needs a new version and a migration.
FORMAT_VERSION = 3

Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "tanh", "linear"]
StackKind = Literal["transformer", "rnn", "lstm", "gru", "gated_cnn", "text_cnn"]
# What a position sees: everything; the past; the past and a prefix; or the past and the future, in separate halves.
Mask = Literal["full", "causal", "prefix", "two_way"]
# "sinusoidal" is fairseq's table, and "sinusoidal_original" that of Vaswani et al., which counts from 0.
Positions = Literal["sinusoidal", "sinusoidal_original", "learned", "rotary", "relative", "none"]
Pooling = Literal["first", "last", "mean", "max"]
TableUse = Literal["encoder", "decoder", "output"]
HeadKind = Literal["tokens", "boundary", "classes", "labels", "number", "choice", "span"]

ANSWER_HEADS = ("cls", "labels", "number", "choice", "span")  # those that a user's own labels train

SHARED = "shared"  # the key of a part that all languages use
# The one language of a model that was pre-trained on unnamed text. Its weights can start any language's.
ANY_LANGUAGE = "any_language"


class Route(NamedTuple):
    """The languages of a batch, which pick its word tables, encoder and decoder."""

    source: str
    target: str

    @classmethod
    def asked(cls, source: str | None, target: str | None) -> "Route | None":
        """By -s and -t."""
        if bool(source) != bool(target):
            raise UserError("Give both -s/--source-lang and -t/--target-lang, or neither.")
        return cls(source, target) if source and target else None


ONE_LANGUAGE = Route(ANY_LANGUAGE, ANY_LANGUAGE)


@dataclass(frozen=True)
class LanguageSpec:
    """Languages that name the same table, encoder or decoder share it."""

    vocab_size: int
    fingerprint: str  # of the vocabulary, so that weights never meet other token ids
    table: str
    encoder: str | None
    decoder: str | None
    decoder_table: str | None = None  # for the decoder's input, if that is not `table`
    output_table: str | None = None  # for the output layer, if that is not the decoder's input table

    @property
    def tables(self) -> dict[TableUse, str]:
        decoder_table = self.decoder_table or self.table
        return {"encoder": self.table, "decoder": decoder_table, "output": self.output_table or decoder_table}


@dataclass(frozen=True)
class EmbeddingSpec:
    dim: int = 512  # of the word tables; a stack of another width projects to and from it
    scale: bool = True  # multiply word vectors by the square root of the stack's width
    norm: bool = False
    languages: bool = False  # add a learned vector for the language
    segments: int = 0  # learned vectors for the first and the second text of the encoder's input
    factorized: bool = False  # sum and normalize at the tables' width, and project afterwards (Lan et al. 2020)


@dataclass(frozen=True)
class StackSpec:
    kind: StackKind = "transformer"
    layers: int = 6
    dim: int = 512  # a recurrent stack that reads both ways gives each way half of it
    ffn_dim: int = 2048
    heads: int = 8
    activation: Activation = "relu"
    gated: bool = False  # the activation multiplies a second projection (Shazeer 2020)
    pre_norm: bool = False
    final_norm: bool = False
    positions: Positions = "sinusoidal"
    max_length: int = 1024
    mask: Mask = "full"  # of an encoder; a decoder is always causal
    head_dim: int | None = None  # if the heads do not add up to the width
    norm: Literal["layer", "rms", "batch"] = "layer"
    norm_eps: float = 1e-5
    bias: bool = True  # of the layers' projections
    scale_scores: bool = True  # divide attention scores by the square root of a head's width
    shared_layers: bool = False  # one layer, applied `layers` times
    residual_attention: bool = False  # add the layer below's attention scores (He et al. 2021)
    kernel: int = 4  # of convolutions
    block: int = 2  # convolutions between residual connections
    kernels: tuple[int, ...] = (2, 3, 4, 5)  # a TextCNN has a branch for each, and they share its width equally
    padded: bool = True  # a TextCNN's windows may reach past the ends of the text, so that every token has a state

    @property
    def head_width(self) -> int:
        return self.head_dim or self.dim // self.heads

    @property
    def attention_dim(self) -> int:
        return self.heads * self.head_width

    @property
    def score_scale(self) -> float:
        return self.head_width**-0.5 if self.scale_scores else 1.0

    @property
    def is_recurrent(self) -> bool:
        return self.kind in ("rnn", "lstm", "gru")

    def check(self, side: str) -> None:
        for name in ("layers", "dim", "ffn_dim", "heads", "max_length", "head_dim", "kernel", "block"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UserError(f"The {side}'s {name} must be at least 1; found {value}.")
        if not self.norm_eps > 0:
            raise UserError(f"--norm-eps must be above 0; found {self.norm_eps}.")
        if self.mask == "two_way" and not self.is_recurrent:
            raise UserError(f"A two-way {side} is a pair of recurrent stacks, and this one is a {self.kind}.")
        if self.kind == "text_cnn":
            self._check_branches()
        elif self.norm == "batch":
            raise UserError(f"--norm batch is for a TextCNN, and this {side} is a {self.kind}.")
        if self.kind == "transformer":
            if not self.head_dim and self.dim % self.heads:
                raise UserError(f"The {side}'s width, {self.dim}, is not divisible by its {self.heads} heads.")
            if self.positions == "rotary" and self.head_width % 2:
                raise UserError(f"Rotary positions need heads of even width; found {self.head_width}.")
            return
        if side == "decoder":
            raise UserError(f"A decoder attends to the source, so it must be a transformer; found {self.kind}.")
        needs_attention = {
            "a prefix mask": self.mask == "prefix",
            f"{self.positions} positions": self.positions in ("rotary", "relative"),
            "residual attention": self.residual_attention,
            "shared layers": self.shared_layers,
        }
        for name, is_asked in needs_attention.items():
            if is_asked:
                raise UserError(f"Only a transformer can have {name}, and this {side} is a {self.kind}.")
        if self.is_recurrent and self.mask != "causal" and self.dim % 2:
            raise UserError(f"The {side} reads both ways, so its width must be even; found {self.dim}.")

    def _check_branches(self) -> None:
        if min(self.kernels, default=0) < 1:
            raise UserError("--kernel-sizes must be numbers of at least 1, such as 2,3,4,5.")
        if self.dim % len(self.kernels):
            raise UserError(f"The TextCNN's width, {self.dim}, is not divisible by its {len(self.kernels)} kernels.")
        if self.mask != "full":
            raise UserError(f"A TextCNN reads both ways, so it cannot have the mask {self.mask}. gated_cnn can.")


@dataclass(frozen=True)
class HeadSpec:
    """What a head scores, by its kind.

    - `tokens`: the vocabulary, with the output table
    - `boundary`: the same, from the states on either side of a hidden token's span (Joshi et al. 2020)
    - `classes`, `labels`, `number`: one of its labels, any of them, or a value, for the pooled sequence
    - `choice`: the pooled sequence, against its example's other sequences
    - `span`: each token, as the first and as the last of an answer
    """

    kind: HeadKind = "tokens"
    transform: bool = False  # a projection to the tables' width, the encoder's activation and a norm come first
    bias: bool = False  # for each token
    scale: bool = False  # divide the states by the square root of their width
    backward: bool = False  # read the second half of a two-way encoder's states, not the first
    labels: tuple[str, ...] = ()  # their names
    may_be_empty: bool = False  # a text may have none of the `labels`
    pooled: bool = False  # a `tokens` head predicts one token from the pooled sequence
    # A `number` head learns standardized targets, and predicts `output * target_std + target_mean`.
    target_mean: float = 0.0
    target_std: float = 1.0

    @property
    def scores_tokens(self) -> bool:
        return self.kind in ("tokens", "boundary")

    @property
    def reads_pooled(self) -> bool:
        return self.pooled or not (self.scores_tokens or self.kind == "span")


@dataclass(frozen=True)
class PoolerSpec:
    """From a sequence's states to one vector: pooling, a square projection and an activation."""

    pooling: Pooling = "first"
    activation: Activation = "tanh"
    dense: bool = True  # without it, there is only the pooling


@dataclass(frozen=True)
class FrameSpec:
    """The special-token template of a model's inputs and outputs, and how its inputs are truncated."""

    source_start: bool = False  # the start token comes before the encoder's input
    pair_separators: int = 1  # end tokens between two texts
    decoder_start: Literal["eos", "bos"] | int = "eos"  # the decoder's first input: a role or a token id
    target_start: bool = False  # the decoder's first output is the start token
    source_end: bool = True  # the end token comes after the encoder's input
    prompt_end: bool = False  # the end token also comes after a language model's prompt
    # The ids before, between and after the texts of a pair, where the fields above do not give them.
    pair_tokens: tuple[tuple[int, ...], ...] = ()
    stop_tokens: tuple[int, ...] = ()  # the ids that end an output, unless that is just the end token
    max_length: int | None = None  # the tokenizer's limit on an input, if the encoder has more positions
    truncation_side: Literal["right", "left"] = "right"
    # If both texts of a pair are truncated to an odd total, which one keeps the extra token.
    extra_token_to: Literal["first", "longer"] = "first"

    def get_decoder_start_id(self, bos: int, eos: int) -> int:
        return (
            {"bos": bos, "eos": eos}[self.decoder_start] if isinstance(self.decoder_start, str) else self.decoder_start
        )

    def get_pair_tokens(self, bos: int, eos: int) -> tuple[tuple[int, ...], ...]:
        """Return the ids before, between and after the texts of a pair."""
        return self.pair_tokens or ((bos,) * self.source_start, (eos,) * self.pair_separators, (eos,) * self.source_end)

    def with_stop_token(self, eos: int) -> "FrameSpec":
        """Return the template of a model that has been trained to end its outputs with `eos`."""
        is_missing = self.stop_tokens and eos not in self.stop_tokens
        return replace(self, stop_tokens=(*self.stop_tokens, eos)) if is_missing else self

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "FrameSpec":
        frame = cls(**fields)
        return replace(frame, pair_tokens=tuple(map(tuple, frame.pair_tokens)), stop_tokens=tuple(frame.stop_tokens))


@dataclass(frozen=True)
class TrainingSpec:
    """Settings that have no bearing on what the weights mean, so that fine-tuning may change them."""

    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    encoder_layerdrop: float = 0.0
    decoder_layerdrop: float = 0.0
    recompute_layers: bool = False  # keep only each layer's input for the backward pass
    hidden_token: int | None = None  # a source token that nothing may attend to
    sample_length: int | None = None  # to which a fine-tuning task cut its texts; inference does the same
    # Of an answer-span model; None means the task's default. Inference uses them too.
    doc_stride: int | None = None
    question_length: int | None = None
    answer_length: int | None = None
    pooler_activation: Activation = "tanh"  # of a pooler that fine-tuning adds, so that the family's classifier fits


@dataclass(frozen=True)
class InputSpec:
    """The layout of a fine-tuned model's training records. The defaults mean unknown."""

    text_count: int | None = None  # texts in each record: 1, or 2 for a pair
    header: tuple[str, ...] = ()  # all column names of the training table
    text_columns: tuple[str, ...] = ()  # the names in `header` that held the texts, in input order
    special_tokens: bool = False  # text that spells a special token was encoded as that token
    context_column_count: int = 1  # of multiple choice: the leading `text_columns` that are joined into the context
    is_imported: bool = False  # `text_count` comes from a config.json, so the caller may override it

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "InputSpec":
        spec = cls(**fields)
        return replace(spec, header=tuple(spec.header), text_columns=tuple(spec.text_columns))


@dataclass(frozen=True)
class ModelSpec:
    languages: Mapping[str, LanguageSpec]
    embedding: EmbeddingSpec
    encoder: StackSpec
    decoder: StackSpec | None
    # By name: lm (the next token), lm_backward, mlm, pooled_word, boundary, sp (a sentence pair's relation), or one of
    # ANSWER_HEADS.
    heads: Mapping[str, HeadSpec] = field(default_factory=lambda: {"lm": HeadSpec()})
    training: TrainingSpec = field(default_factory=TrainingSpec)
    pooler: PoolerSpec | None = None  # all heads that read the pooled sequence share it
    frame: FrameSpec = field(default_factory=FrameSpec)
    input: InputSpec = field(default_factory=InputSpec)
    generation: Mapping[str, Any] = field(default_factory=dict)  # the model's defaults for fields of `SearchOptions`

    def __post_init__(self) -> None:
        for side, stack in self.stacks.items():
            stack.check(side)
        self._check_heads()
        for name, rate in asdict(self.training).items():
            if "drop" in name and not 0 <= rate < 1:
                raise UserError(f"{flag_of(name)} must be at least 0 and below 1; found {rate}.")
        first_users: dict[str, str] = {}
        for name, language in self.languages.items():
            first = first_users.setdefault(language.table, name)
            if language.fingerprint != self.languages[first].fingerprint:
                raise UserError(
                    f"{first} and {name} cannot share one embedding table, because their dictionaries differ. "
                    "Binarize both with one joint dictionary, or drop --share-all-embeddings (with a preset, give "
                    "--no-share-tables)."
                )

    def _check_heads(self) -> None:
        if any(head.reads_pooled for head in self.heads.values()):
            if self.pooler is None:
                raise UserError("A head that scores a whole text needs a pooler.")
            if self.pooler.pooling == "first" and self.encoder.mask == "causal":
                raise UserError("A causal encoder's first position sees no text. Give --pooling last, mean or max.")
        if self.encoder.kind == "text_cnn" and not self.encoder.padded:
            reads_last = self.pooler and self.pooler.pooling == "last"
            if reads_last or not all(head.reads_pooled for head in self.heads.values()):
                raise UserError(
                    "Without padding, a TextCNN has no state for a text's last tokens. Give --padded-convolutions, or "
                    "use a task that pools the whole text, such as one_word."
                )
        tied = any(not language.output_table for language in self.languages.values())
        if tied and self.output_dim != self.embedding.dim:
            raise UserError(
                f"The output layer cannot be the word table, which has width {self.embedding.dim}, because the "
                f"states have width {self.output_dim}. Give --no-tie-output."
            )
        sizes = {language.vocab_size for language in self.outputs}
        if len(sizes) > 1 and any(head.bias for head in self.heads.values()):
            raise UserError("An output layer with a bias serves one dictionary, and this model writes with several.")

    @property
    def outputs(self) -> list[LanguageSpec]:
        """The languages whose tokens the heads score."""
        return [language for language in self.languages.values() if language.decoder or not self.decoder]

    @property
    def scores_tokens(self) -> bool:
        return any(head.scores_tokens for head in self.heads.values())

    @property
    def answer_head(self) -> str | None:
        return next((name for name in self.heads if name in ANSWER_HEADS), None)

    @property
    def state_dim(self) -> int:
        """The width of the states that a `tokens` head reads. A decoder projects its own to that of the tables."""
        if self.decoder:
            return self.embedding.dim
        return self.encoder.dim // 2 if self.encoder.mask == "two_way" else self.encoder.dim

    @property
    def output_dim(self) -> int:
        """The width of an output table."""
        direct = any(head.kind == "tokens" and not head.transform for head in self.heads.values())
        return self.state_dim if direct else self.embedding.dim

    @property
    def stacks(self) -> dict[str, StackSpec]:
        return {"encoder": self.encoder, **({"decoder": self.decoder} if self.decoder else {})}

    @property
    def max_lengths(self) -> tuple[int, int]:
        """Of what the model reads, and of what it writes."""
        return self.encoder.max_length, (self.decoder or self.encoder).max_length

    @property
    def max_input_length(self) -> int:
        """The most tokens that both the encoder and the model's own tokenizer accept."""
        return min(self.frame.max_length or self.encoder.max_length, self.encoder.max_length)

    def name_for(self, language: str) -> str:
        """This model's name for the language whose weights would start `language`."""
        return ANY_LANGUAGE if ANY_LANGUAGE in self.languages else language

    def check_route(self, route: Route) -> None:
        if self.name_for(route.source) != route.source:
            raise UserError("This model is only pre-trained. Fine-tune it with --load-from-pretrained-model first.")
        sources = [name for name, language in self.languages.items() if language.encoder]
        targets = [name for name, language in self.languages.items() if language.decoder or not self.decoder]
        if route.source not in sources or route.target not in targets:
            raise UserError(
                f"This model cannot go from {route.source} to {route.target}: "
                f"it reads {', '.join(sources)} and writes {', '.join(targets)}."
            )

    def check_vocabulary(self, name: str, size: int, fingerprint: str, origin: str) -> None:
        """`origin` names this model in the message."""
        language = self.languages.get(self.name_for(name))
        if language and language.fingerprint != fingerprint:
            which = "" if name == ANY_LANGUAGE else f" {name}"
            raise UserError(
                f"{origin} was trained with another{which} dictionary ({language.vocab_size:,} tokens; this one has "
                f"{size:,}). Its weights only make sense for the same tokens in the same order: binarize the text "
                "with the dictionary it was trained with (--srcdict and --tgtdict, or `mass prepare --like`)."
            )

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "ModelSpec":
        version = fields["format_version"]
        if version > FORMAT_VERSION:
            raise UserError(f"This model has format version {version}; this release reads up to {FORMAT_VERSION}.")
        return cls(
            languages={name: LanguageSpec(**language) for name, language in fields["languages"].items()},
            embedding=EmbeddingSpec(**fields["embedding"]),
            encoder=_stack(fields["encoder"]),
            decoder=_stack(fields["decoder"]) if fields["decoder"] else None,
            heads={name: _head(head) for name, head in fields["heads"].items()},
            training=TrainingSpec(**fields["training"]),
            pooler=PoolerSpec(**fields["pooler"]) if fields.get("pooler") else None,
            frame=FrameSpec.from_dict(fields.get("frame", {})),
            input=InputSpec.from_dict(fields.get("input", {})),
            generation=dict(fields.get("generation", {})),
        )


def _stack(fields: Mapping[str, Any]) -> StackSpec:
    stack = StackSpec(**fields)
    return replace(stack, kernels=tuple(stack.kernels))


def _head(fields: Any) -> HeadSpec:
    if fields == "tokens":  # version 1 stored only the kind
        return HeadSpec()
    return HeadSpec(**{**fields, "labels": tuple(fields["labels"])})
