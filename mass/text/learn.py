"""Learning a subword scheme from word counts, which is far less work than reading running text."""

import io
import logging
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass

from mass.errors import UserError
from mass.text.pieces import CONTINUATION, CONTINUED, WORD_START
from mass.text.subwords import WholeWords, any_of, hide_reserved
from mass.vocab import SPECIALS

logger = logging.getLogger(__name__)

_LONGEST_WORD = 256  # longer runs without a space are learned from in parts: sentencepiece skips long input
_REPEATS_PER_LINE = 1000
_MOST_WHOLE_WORDS = 65_000  # ids still fit in two bytes


@dataclass(frozen=True)
class Evidence:
    word_counts: Mapping[str, int]
    added_tokens: Sequence[str]
    corpus_bytes: int  # of the whole training text, of which the counts may be a sample
    vocab_size: int | None  # an upper bound that includes the special tokens

    def room(self, fixed: int, alphabet: int = 0, default: int | None = None) -> int:
        """How many entries may be learned beside the special tokens and `fixed` others."""
        fixed += len(SPECIALS)
        usual = default_vocab_size(self.corpus_bytes)
        # A large alphabet, such as the Chinese one, must not crowd out the merges.
        size = self.vocab_size or max(default or usual, fixed + alphabet + usual // 2)
        if size <= fixed:
            raise UserError(f"--vocab-size {size} is too small: the special and added tokens alone need {fixed}.")
        if size < fixed + alphabet:
            logger.warning(
                f"--vocab-size {size:,} has no room for all characters, so the rarest are unknown. "
                f"They need {fixed + alphabet:,} entries."
            )
        return size - fixed


@dataclass(frozen=True)
class Learned:
    tokens: list[str]  # every token that the scheme makes of text it knows
    model_name: str | None = None
    model: bytes = b""


def default_vocab_size(corpus_bytes: int) -> int:
    """Grows with the square root of the text, as the number of distinct words does: 8,000 for 4 MB."""
    return min(32_000, 500 * math.ceil(4 * math.sqrt(corpus_bytes) / 500))


def _learn_sentencepiece(evidence: Evidence) -> Learned:
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

    added = [hide_reserved(token) for token in evidence.added_tokens]
    words = Counter[str]()
    for word, count in _learnable_words(evidence).items():
        # The trainer skips its own <unk>, whose characters would then be missing from the vocabulary.
        for part in hide_reserved(word).replace("<unk>", "< unk>").split():
            words[part] += count
    alphabet = _alphabet(words)
    room = evidence.room(fixed=len(added) + 1, alphabet=len(alphabet))
    left_out = dict.fromkeys(map(ord, alphabet[room:]), " ")  # the trainer fails unless every character fits
    rows = [f"{word.translate(left_out) if left_out else word}\t{count}" for word, count in sorted(words.items())]

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(rows),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=room + len(added) + 2,  # with its <unk> and the word start mark
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",  # the default, NFKC, rewrites ，？！ and so lowers BLEU on raw references
        user_defined_symbols=added,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    processor = SentencePieceProcessor(model_proto=model.getvalue())
    tokens = [processor.id_to_piece(index) for index in range(len(processor)) if not processor.is_unknown(index)]
    return Learned(tokens, "sentencepiece.model", model.getvalue())


def _learn_subword_nmt(evidence: Evidence) -> Learned:
    from subword_nmt.learn_bpe import learn_bpe

    def both_forms(pieces: Sequence[str]) -> list[str]:
        return [form for piece in pieces for form in (piece + CONTINUED, piece)]

    words = _learnable_words(evidence)
    added, alphabet = both_forms(evidence.added_tokens), both_forms(_alphabet(words))
    room = evidence.room(fixed=len(added), alphabet=len(alphabet))
    merges = max(0, room - len(alphabet))
    codes = io.StringIO()
    if any(len(word) > 1 for word in words):  # it fails when there is no pair to count
        with redirect_stderr(io.StringIO()):  # its progress bar
            learn_bpe([f"{word} {count}" for word, count in sorted(words.items())], codes, merges, is_dict=True)
    header, *rules = codes.getvalue().splitlines() or ["#version: 0.2"]

    # Every merge makes one token. Listing them all, even those that later merges absorb, leaves no new word unknown.
    merged = [rule.replace(" ", "") for rule in rules]
    tokens = [piece.removesuffix("</w>") if piece.endswith("</w>") else piece + CONTINUED for piece in merged]
    return Learned([*added, *alphabet[:room], *tokens], "bpe.codes", "\n".join([header, *rules, ""]).encode())


def _learn_wordpiece(evidence: Evidence) -> Learned:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads would not survive our forking
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    def both_forms(pieces: Sequence[str]) -> list[str]:
        return [form for piece in pieces for form in (piece, CONTINUATION + piece)]

    if marked := [token for token in evidence.added_tokens if token.startswith(CONTINUATION)]:
        raise UserError(f"--add-tokens: {marked[0]} starts with the mark of a word's later pieces. Spell it otherwise.")
    words = _learnable_words(evidence)
    added, alphabet = both_forms(evidence.added_tokens), both_forms(_alphabet(words))
    room = evidence.room(fixed=len(added), alphabet=len(alphabet))

    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()  # no piece then holds ## or spells a special token
    # The trainer breaks ties by id, and left to itself it numbers the alphabet differently on every run.
    trainer = trainers.WordPieceTrainer(vocab_size=room, min_frequency=2, special_tokens=alphabet, show_progress=False)
    lines = (  # it cannot take counts
        f"{word} " * min(count - done, _REPEATS_PER_LINE)
        for word, count in words.items()
        for done in range(0, count, _REPEATS_PER_LINE)
    )
    tokenizer.train_from_iterator(lines, trainer)
    ids = tokenizer.get_vocab()
    tokens = list(dict.fromkeys([*added, *sorted(ids, key=ids.__getitem__)[:room]]))
    return Learned(tokens, "wordpiece.txt", "".join(f"{token}\n" for token in tokens).encode())


def _learn_characters(evidence: Evidence) -> Learned:
    fixed = [WORD_START, *map(hide_reserved, evidence.added_tokens)]
    alphabet = _alphabet(evidence.word_counts)
    return Learned([*fixed, *map(hide_reserved, alphabet[: evidence.room(len(fixed), len(alphabet))])])


def _learn_whole_words(evidence: Evidence) -> Learned:
    added = set(evidence.added_tokens)
    frequent = [word for word in by_frequency(evidence.word_counts) if word not in added]
    words = [*evidence.added_tokens, *frequent[: evidence.room(len(added), default=_MOST_WHOLE_WORDS)]]
    return Learned([token for word in words for token in WholeWords().split(word)])


LEARNERS: dict[str, Callable[[Evidence], Learned]] = {
    "sentencepiece": _learn_sentencepiece,
    "subword-nmt": _learn_subword_nmt,
    "wordpiece": _learn_wordpiece,
    "char": _learn_characters,
    "space": _learn_whole_words,
}


def by_frequency(counts: Mapping[str, int]) -> list[str]:
    """Most frequent first. Ties go by spelling, so the order in which text was counted does not matter."""
    return sorted(counts, key=lambda key: (-counts[key], key))


def count_parts(split: Callable[[str], Iterable[str]], word_counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """How often each part of these words occurs."""
    parts_by_count = defaultdict[int, list[str]](list)  # most words share a few counts, so Counter's fast loop serves
    for word, count in word_counts:
        parts_by_count[count] += split(word)
    total = Counter[str]()
    for count, parts in parts_by_count.items():
        total.update({part: count * times for part, times in Counter(parts).items()})
    return total


def _alphabet(word_counts: Mapping[str, int]) -> list[str]:
    return by_frequency(count_parts(iter, word_counts.items()))


def _learnable_words(evidence: Evidence) -> Counter[str]:
    """The words without the added tokens, whose insides need no merges, and in parts of bounded length."""
    added = re.compile(any_of(evidence.added_tokens))
    if evidence.word_counts and not evidence.added_tokens and max(map(len, evidence.word_counts)) <= _LONGEST_WORD:
        return Counter(evidence.word_counts)
    words = Counter[str]()
    for word, count in evidence.word_counts.items():
        for part in added.split(word) if evidence.added_tokens else [word]:
            for start in range(0, len(part), _LONGEST_WORD):
                words[part[start : start + _LONGEST_WORD]] += count
    if not words:
        raise UserError(
            "The training text holds only added tokens, so there is nothing to learn. Use --subwords space."
        )
    return words
