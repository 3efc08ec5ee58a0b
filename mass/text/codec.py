"""Between text and token ids, for a model's input and output."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal

from mass.errors import UserError
from mass.text.offsets import Locator
from mass.text.spelling import encode_word, is_imported
from mass.text.subwords import any_of
from mass.text.tokenizer import Tokenizer
from mass.text.words import SpacedWords
from mass.vocab import Vocab

MASK_SYMBOLS = ("[MASK]", "<mask>")  # either will do for any model

# Which special tokens a text may spell: all, none, or only the one that decoding writes for an unknown word.
SpecialTokens = bool | Literal["unknown"]

_REMEMBERED_WORDS, _LONGEST_REMEMBERED_WORD = 1 << 16, 64
# Characters for each token that is kept. The later windows are for text that is mostly white space or unknown.
_WINDOW_RATIOS = (32, 256, 2048)
_MIN_WINDOW_TOKEN_COUNT = 512


class Codec:
    def __init__(self, tokenizer: Tokenizer, vocab: Vocab) -> None:
        self.tokenizer, self.vocab = tokenizer, vocab
        self._unwritten = {vocab.bos, vocab.eos, vocab.pad}
        spellable = vocab.control_ids - ({vocab.pad} - {vocab.bos, vocab.eos})
        self._specials = {vocab.tokens[index]: index for index in spellable}
        self._special = re.compile(f"({any_of(list(self._specials))})")
        self._unknown = re.compile(f"({any_of([vocab.tokens[vocab.unk]] * vocab.has_unk)})")
        self._mask = re.compile(any_of([*MASK_SYMBOLS, vocab.tokens[vocab.mask]] if vocab.has_mask else MASK_SYMBOLS))
        self._remembered = lru_cache(_REMEMBERED_WORDS)(self._encode_word)

    def encode(self, text: str, special_tokens: SpecialTokens = False) -> list[int]:
        """Without a start or end token. Text that spells a special token stays text, unless `special_tokens`."""
        special_token = self._unknown if special_tokens == "unknown" else self._special
        *parts, last = special_token.split(text) if special_tokens else [text]
        ids = []
        for before, token in zip(parts[::2], parts[1::2], strict=True):
            special = self._specials[token]
            is_mask = self.vocab.has_mask and special == self.vocab.mask
            ids += [*self._encode_text(before.rstrip() if is_mask else before), special]
        return ids + self._encode_text(last)

    def shorten(self, text: str, token_count: int, *, keep_end: bool = False) -> str:
        """Return a prefix of `text`, or a suffix, with the same first or last `token_count` tokens.

        Tokenizing takes many times a text's size in memory, so the part that truncation drops is never tokenized.
        """
        window = text
        for ratio in _WINDOW_RATIOS:
            if len(text) <= (size := ratio * max(token_count, _MIN_WINDOW_TOKEN_COUNT)):
                return text
            window = text[-size:] if keep_end else text[:size]
            if len(self._encode_text(window)) > 2 * token_count:  # the margin absorbs the word that the window splits
                break
        return window

    def shorten_around_masks(self, text: str, token_count: int) -> str:
        """Like `shorten`, but keep `token_count` tokens on both sides of every mask symbol."""
        parts = re.split(f"({self._mask.pattern})", text)
        for index, part in enumerate(parts):
            start, end = self.shorten(part, token_count), self.shorten(part, token_count, keep_end=True)
            if len(start) + len(end) < len(part):
                parts[index] = f"{start} {end}"
        return "".join(parts)

    def find_unknown_texts(self, text: str, special_tokens: SpecialTokens = False) -> list[str]:
        """Return the distinct substrings of `text` that become the unknown token, in order."""
        if not self.vocab.has_unk:
            return []
        text = self._special.sub(" ", text) if special_tokens else text
        ids, offsets = self.locate.locate_as_written(text)
        return list(dict.fromkeys(text[start:end] for start, end in offsets[ids == self.vocab.unk].tolist()))

    @cached_property
    def locate(self) -> Locator:
        return Locator(self.tokenizer, self.vocab)

    def encode_masked(self, text: str) -> list[int]:
        """As `encode`, where only mask symbols are special. A mask stands for a token and the space before it."""
        first, *others = parts = self._mask.split(text)
        if not others:
            return self._encode_text(first)
        if not self.vocab.has_mask:
            raise UserError("The text holds a mask symbol, but this model's vocabulary has no mask token.")
        ids = self._encode_text(first.rstrip())
        for number, part in enumerate(others, start=2):
            ids += [self.vocab.mask, *self._encode_after_mask(part.rstrip() if number < len(parts) else part)]
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """Without start, end and padding tokens; other special tokens show by name. The text may hold newlines."""
        tokens = self.vocab.tokens
        return self.tokenizer.decode([tokens[index] for index in ids if index not in self._unwritten])

    def _encode_text(self, text: str) -> list[int]:
        ids = []
        for word in self.tokenizer.words.split(text):
            ids += self._remembered(word) if len(word) <= _LONGEST_REMEMBERED_WORD else self._encode_word(word)
        return ids

    def _encode_after_mask(self, text: str) -> list[int]:
        """In `is [MASK].` the period ends the masked word, as it does in the text that our models learn from."""
        if is_imported(self.tokenizer) or not isinstance(self.tokenizer.words, SpacedWords) or not text[:1].strip():
            return self._encode_text(text)
        rest = text.split(maxsplit=1)[0]
        _, ids = encode_word(self.tokenizer, self.vocab, rest, self.tokenizer.subwords.split_rest)
        return ids + self._encode_text(text[len(rest) :])

    def _encode_word(self, word: str) -> list[int]:
        return encode_word(self.tokenizer, self.vocab, word)[1]
