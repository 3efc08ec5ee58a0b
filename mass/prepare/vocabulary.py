"""Each language's tokenizer and vocabulary, and learning them from its training text."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain, filterfalse
from pathlib import Path
from typing import Any

import regex

from mass.errors import UserError
from mass.prepare.source import Source
from mass.store.layout import in_words
from mass.text.bert import BertVocabulary
from mass.text.learn import LEARNERS, Evidence, by_frequency, count_parts
from mass.text.lines import read_lines
from mass.text.tokenizer import Tokenizer, load_tokenizer, load_words
from mass.text.words import KEPT_SPACE, JiebaWords, SpacedWords
from mass.vocab import SENTINELS, SPECIALS, Vocab
from mass.workers import map_in_order

logger = logging.getLogger(__name__)

_SAMPLE_BYTES = 24 << 20  # per language; it bounds the time and memory that learning takes
_BLOCK_WORDS = 8192
_MIN_SAMPLED_LINE_CHARACTERS, _SAMPLED_CHARACTERS_PER_TOKEN = 1 << 20, 32


@dataclass(frozen=True)
class VocabOptions:
    subwords: str | None = None
    size: int | None = None
    segment: Mapping[str, str] = field(default_factory=dict)  # language -> segmenter
    separate: bool = False
    add_tokens: Path | None = None
    like: Path | None = None
    like_lang: str | None = None  # whose vocabulary to take, for text without a language
    splits_punctuation: bool = False  # no learned piece joins a punctuation mark to anything
    special_tokens: bool = False  # text that spells a special token is encoded as that token

    def __post_init__(self) -> None:
        flags = {
            "--subwords": self.subwords,
            "--vocab-size": self.size,
            "--segment": self.segment,
            "--separate-vocab": self.separate,
        }
        if self.like and (given := [flag for flag, value in flags.items() if value]):
            raise UserError(f"--like brings its own tokenizer and vocabulary. Leave out {' and '.join(given)}.")
        if self.like_lang and not self.like:
            raise UserError("--lang chooses among the languages of --like. Add --like, or leave out --lang.")


@dataclass(frozen=True)
class Language:
    settings: dict[str, Any]
    tokenizer: Tokenizer
    vocab: Vocab

    @classmethod
    def of_bert(cls, bert: BertVocabulary) -> "Language":
        return cls(bert.settings, bert.tokenizer(), bert.vocab)


def read_added_tokens(path: Path) -> list[str]:
    tokens = []
    for number, line in enumerate(read_lines(path), start=1):
        words = line.split()
        if len(words) > 1:
            raise UserError(f"{path}, line {number}: {line!r} has white space inside. Write one token per line.")
        if words and (words[0] in SPECIALS or words[0] in SENTINELS):
            raise UserError(f"{path}, line {number}: {words[0]} is built in. Remove the line.")
        tokens += words
    if not tokens:
        raise UserError(f"{path} lists no tokens. Write one per line, or leave out --add-tokens.")
    return list(dict.fromkeys(tokens))


def learn_languages(
    folder: Path,
    texts: Mapping[str, Sequence[Source]],
    options: VocabOptions,
    added_tokens: Sequence[str],
    max_length: int | None,
) -> dict[str, Language]:
    """Learn one vocabulary for all the languages in `texts`, and write its subword model into `folder`."""
    scheme = options.subwords or "sentencepiece"
    logger.info(f"Learning the vocabulary of {in_words(texts)} ({scheme})")
    settings: dict[str, dict[str, Any]] = {}
    for lang in texts:
        fields = {"subwords": scheme, "segment": options.segment.get(lang), "added_tokens": list(added_tokens)}
        settings[lang] = {name: value for name, value in fields.items() if value}

    # Splitting a huge line into words takes many times its size in memory, and `max_length` drops most of it.
    max_characters = max_length and max(_MIN_SAMPLED_LINE_CHARACTERS, _SAMPLED_CHARACTERS_PER_TOKEN * max_length)
    word_counts = _balance([_count_sample(load_words(settings[lang]), texts[lang], max_characters) for lang in texts])
    if options.segment.keys() & texts.keys():
        word_counts[KEPT_SPACE] += 1  # later text may have spaces even if this text has none
    corpus_bytes = sum(source.size for source in chain(*texts.values()))
    evidence = _cut_at_punctuation(word_counts) if options.splits_punctuation and scheme != "space" else word_counts
    learned = LEARNERS[scheme](Evidence(evidence, added_tokens, corpus_bytes, options.size))
    if learned.model_name:
        name = learned.model_name.replace(".", f".{next(iter(texts))}.") if options.separate else learned.model_name
        (folder / name).write_bytes(learned.model)
        settings = {lang: {**fields, "model": name} for lang, fields in settings.items()}
    tokenizers = {lang: load_tokenizer(folder, fields) for lang, fields in settings.items()}

    # Frequent tokens get low ids, as in the dictionaries that fairseq builds.
    subwords = next(iter(tokenizers.values())).subwords
    piece_counts = Counter[str]()
    for counts in map_in_order(partial(count_parts, subwords.split), batched(word_counts.items(), _BLOCK_WORDS)):
        piece_counts.update(counts)
    tokens = by_frequency({token: piece_counts[token] for token in learned.tokens if token not in SPECIALS})
    vocab = Vocab.of(dict.fromkeys(tokens, 0))
    return {lang: Language(settings[lang], tokenizers[lang], vocab) for lang in texts}


def _count_sample(
    words: SpacedWords | JiebaWords, sources: Sequence[Source], max_characters: int | None
) -> Counter[str]:
    share = _SAMPLE_BYTES / sum(source.size for source in sources)
    blocks = chain.from_iterable(source.sample(math.ceil(share * len(source))).blocks() for source in sources)
    line_blocks = ([line[:max_characters] for line in lines] for (lines,) in blocks)
    counts = Counter[str]()
    for block_counts in map_in_order(partial(_count_block, words), line_blocks):
        counts.update(block_counts)
    return counts


def _count_block(words: SpacedWords | JiebaWords, lines: list[str]) -> Counter[str]:
    """Count decomposed (NFD) words in their composed form, which is the one that `encode_word` prefers."""
    counts = Counter(chain.from_iterable(map(words.split, lines)))
    for word in list(filterfalse(partial(unicodedata.is_normalized, "NFC"), counts)):
        if unicodedata.is_normalized("NFD", word):
            counts[unicodedata.normalize("NFC", word)] += counts.pop(word)
    return counts


def _cut_at_punctuation(word_counts: Mapping[str, int]) -> Counter[str]:
    return count_parts(lambda word: filter(None, regex.split(r"([\p{P}\p{S}])", word)), word_counts.items())


def _balance(languages: Sequence[Counter[str]]) -> Counter[str]:
    """Scale each language to as many characters as the largest, so that a small one is not left with only letters."""
    sizes = [sum(len(word) * count for word, count in counts.items()) for counts in languages]
    joint = Counter[str]()
    for counts, size in zip(languages, sizes, strict=True):
        weight = max(sizes) / size
        joint.update({word: round(count * weight) for word, count in counts.items()})
    return joint
