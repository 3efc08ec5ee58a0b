"""What `mass prepare` tells the user about the folder it wrote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mass.spec import ANY_LANGUAGE

HIGH_RATIO = 0.05  # of unknown tokens, dropped records, or held-out lines seen in training
_MOST_LABELS_SHOWN = 20
_MAX_UNKNOWN_TEXTS_SHOWN = 10


def shortened(labels: Sequence[str]) -> str:
    return ", ".join(labels[:_MOST_LABELS_SHOWN]) + ", ..." * (len(labels) > _MOST_LABELS_SHOWN)


@dataclass(frozen=True)
class UnknownText:
    """What the vocabulary cannot represent in a corpus."""

    line_count: int
    first_location: str
    examples: Sequence[str]  # characters, or words, from the first lines

    def __str__(self) -> str:
        examples = ", ".join(repr(text[:20]) for text in self.examples[:_MAX_UNKNOWN_TEXTS_SHOWN])
        lines = "1 line, at" if self.line_count == 1 else f"{self.line_count:,} lines, first at"
        return f"{lines} {self.first_location}" + f": {examples}" * bool(examples)


@dataclass(frozen=True)
class CorpusReport:
    name: str
    sentences: int
    tokens: int  # without end tokens
    unknown: int
    cut: int
    dropped_blank: int
    dropped_long: int
    seen_in_training: int | None  # None for a training corpus
    set_aside: bool
    cut_on_purpose: bool = False
    documents: int | None = None
    dropped_unlabelled: int = 0
    side_seen_in_training: int = 0  # distinct lines that occur in training, but not as part of the same pair
    unknown_text: UnknownText | None = None

    @property
    def unknown_share(self) -> float:
        return self.unknown / max(1, self.tokens)

    def notes(self) -> Iterator[str]:
        if self.documents:
            yield f"{self.documents:,} document{'s' * (self.documents > 1)}"
        if self.set_aside:
            yield "set aside from the training text"
        if self.dropped_blank:
            yield f"{self.dropped_blank:,} dropped as empty"
        if self.dropped_unlabelled:
            yield f"{self.dropped_unlabelled:,} dropped without a label"
        if self.dropped_long:
            yield f"{self.dropped_long:,} dropped as too long"
        if self.cut:
            yield f"{self.cut:,} cut"
        if self.seen_in_training is not None:
            yield f"{self.seen_in_training:,} also in training"
        if self.side_seen_in_training:
            yield f"{self.side_seen_in_training:,} with only this side in training"

    def warnings(self) -> Iterator[str]:
        if self.unknown_text and self.unknown_share > HIGH_RATIO:
            yield (
                f"{self.unknown_share:.1%} of the tokens in {self.name} are unknown ({self.unknown_text}). Check that "
                "its language and tokenization match the text that the vocabulary was learned from, or raise "
                "--vocab-size."
            )
        elif self.unknown_text:
            yield (
                f"{self.name} has text that the vocabulary lacks, which a model can neither read nor write "
                f"({self.unknown_text}). --add-tokens adds it."
            )
        if self.dropped_long > HIGH_RATIO * (self.sentences + self.dropped_long):
            yield f"{self.name} lost {self.dropped_long:,} long sentences. Raise --max-length, or add --truncate."
        if self.cut and not self.cut_on_purpose and self.seen_in_training is not None:
            yield f"{self.name} has {self.cut:,} of its lines cut to --max-length, which may lower scores."
        if self.seen_in_training and self.seen_in_training > HIGH_RATIO * self.sentences:
            yield (
                f"{self.seen_in_training:,} of the {self.sentences:,} lines of {self.name} also occur in training, "
                "so scores on it may be too high."
            )
        elif self.side_seen_in_training > max(HIGH_RATIO * self.sentences, 2 * self.set_aside):
            yield (
                f"{self.side_seen_in_training:,} of the {self.sentences:,} lines of {self.name} occur in other "
                "training pairs or in monolingual text, so scores on it may be too high."
            )


@dataclass(frozen=True)
class Report:
    out: Path
    vocab_sizes: dict[str, int]  # the languages that share a vocabulary, such as "en+de" -> its size
    corpora: list[CorpusReport]
    labels: dict[str, int] = field(default_factory=dict)  # name -> training records
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        width = max(len(corpus.name) for corpus in self.corpora)
        lines = [f"{'corpus':<{width}}  {'sentences':>11}  {'tokens':>13}  {'unknown':>7}"]
        for corpus in self.corpora:
            counts = f"{corpus.sentences:>11,}  {corpus.tokens:>13,}  {corpus.unknown_share:>7.2%}"
            lines.append(f"{corpus.name:<{width}}  {counts}  {'; '.join(corpus.notes())}".rstrip())
        for langs, size in self.vocab_sizes.items():
            lines.append(f"Vocabulary{'' if langs == ANY_LANGUAGE else f' of {langs}'}: {size:,} tokens")
        if self.labels:
            counts = ", ".join(f"{name} ({count:,})" for name, count in self.labels.items())
            lines.append(f"{len(self.labels):,} labels: {counts}")
        return "\n".join([*lines, *self.notes, f"Wrote {self.out}"])
