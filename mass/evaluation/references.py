"""Text to score with, where only token ids were kept."""

from collections.abc import Sequence

from mass.text.pieces import holds_pieces, join_all_pieces, join_pieces
from mass.text.subwords import WholeWords
from mass.text.tokenizer import Tokenizer
from mass.vocab import Vocab

UNKNOWN_WORD = "UNKNOWNWORD"


def leaves_pieces(vocab: Vocab, tokenizer: Tokenizer | None) -> bool:
    """Whether another program split the text into subwords, so that even the raw references hold them."""
    return (tokenizer is None or isinstance(tokenizer.subwords, WholeWords)) and holds_pieces(vocab)


def join_reference_pieces(references: Sequence[str], vocab: Vocab, tokenizer: Tokenizer | None) -> Sequence[str]:
    """Return `references` as words, for validation and `mass evaluate` alike. The metrics then join the hypotheses."""
    return join_all_pieces(references) if leaves_pieces(vocab, tokenizer) else references


def as_text(ids: Sequence[int], vocab: Vocab, tokenizer: Tokenizer | None) -> str:
    """`ids` end with the end token. Without a tokenizer, pieces are joined by the marks they bear."""
    pieces = [vocab.tokens[token] for token in ids[:-1]]
    return tokenizer.decode(pieces) if tokenizer else join_pieces(" ".join(pieces))


def as_reference(ids: Sequence[int], vocab: Vocab, tokenizer: Tokenizer | None) -> str:
    """An unknown word of a reference must not match the model's `<unk>`."""
    return as_text(ids, vocab, tokenizer).replace(vocab.tokens[vocab.unk], UNKNOWN_WORD)
