"""Tokens and their ids, and fairseq's dictionary file."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

from mass import utf8
from mass.errors import UserError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The layout of fairseq's MaskedLMDictionary: these take the first ids and are not written to the file.
SPECIALS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
# BERT's, for the same roles. They are lines of the file like any other token.
BERT_SPECIALS = ("[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]")
ROLES = ("bos", "pad", "eos", "unk", "mask")
SENTINELS = dict.fromkeys(f"<extra_id_{number}>" for number in range(100))
# Tokens that only hold a place: BERT's, which we use too, and those that fairseq pads a dictionary with.
FILLER = re.compile(r"\[unused\d+\]|madeupword\d{4}")

_OVERWRITE_FLAG = " #fairseq:overwrite"
# Starts a file that lists every token and gives the special ids. fairseq refuses that line, so it never shifts them.
_HEADER = "#mass:ids {"


@dataclass(frozen=True)
class Vocab:
    """Special ids are fields because other families of models number them differently.

    A role that a vocabulary lacks names a stand-in: bos = pad, pad = eos, mask = unk, unk = eos.
    """

    tokens: tuple[str, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False, compare=False)
    bos: int = 0
    pad: int = 1
    eos: int = 2
    unk: int = 3
    mask: int = 4
    reserved: tuple[int, ...] = ()  # a published model's other special tokens, apart from its sentinels

    @classmethod
    def of(cls, word_counts: Mapping[str, int]) -> "Vocab":
        """The special tokens, then the words in the order given."""
        return cls(SPECIALS + tuple(word_counts), (0,) * len(SPECIALS) + tuple(word_counts.values()))

    @classmethod
    def of_bert(cls, tokens: Sequence[str]) -> "Vocab":
        """A token's id is its position."""
        if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
            raise UserError(f"The BERT vocabulary lists {repeated[0]!r} twice.")
        if not _is_bert(tokens):
            raise UserError(f"A BERT vocabulary must hold {', '.join(BERT_SPECIALS)}, and start with one of them.")
        if all(token in BERT_SPECIALS or FILLER.fullmatch(token) for token in tokens):
            raise UserError("The BERT vocabulary has no ordinary token after its special ones.")
        bos, pad, eos, unk, mask = map(tokens.index, BERT_SPECIALS)
        return cls(tuple(tokens), (0,) * len(tokens), bos, pad, eos, unk, mask)

    @classmethod
    def load(cls, path: Path) -> "Vocab":
        """Read a fairseq dictionary: one `token count` per line. BERT's own vocab.txt, without counts, will do too."""
        lines = dictionary_lines(path)
        entries = {number: line for number, line in enumerate(lines, start=1) if line}
        header = entries.pop(1) if lines[0].startswith(_HEADER) and lines[0].endswith("}") else None
        if not header and _is_bert(entries.values()):
            if len(entries) < max(entries):  # skipping it would shift every later id
                raise UserError(
                    f"{path}, line {lines.index('') + 1} is blank, but a token's id is its line number. Remove the "
                    "line, or write an unused token there if the model counts it."
                )
            entries = {number: f"{token} 0" for number, token in entries.items()}
        word_counts: dict[str, int] = {}
        built_in = ""
        for number, entry in entries.items():
            word, _, count = entry.removesuffix(_OVERWRITE_FLAG).rpartition(" ")
            if not word or not count.removeprefix("-").isdecimal():
                raise UserError(f"{path}, line {number}: expected `token count`, such as `pear 12`; found {entry!r}.")
            if header and word.startswith('"'):
                word = _unquoted(word, f"{path}, line {number}")
            if word in SPECIALS and not built_in:
                built_in = f"{path}, line {number}: {word} is built in and must not be listed. Remove the line."
            if word in word_counts:
                raise UserError(f"{path}, line {number}: {word!r} is listed twice. Remove one of the lines.")
            word_counts[word] = int(count)
        if header:
            return cls._with_header(header, word_counts, path)
        if _is_bert(word_counts):
            return replace(cls.of_bert(list(word_counts)), counts=tuple(word_counts.values()))
        if built_in:
            raise UserError(built_in)
        if not word_counts:
            raise UserError(f"The dictionary {path} is empty. It needs one `token count` per line.")
        return cls.of(word_counts)

    @classmethod
    def _with_header(cls, header: str, word_counts: Mapping[str, int], path: Path) -> "Vocab":
        try:
            fields = json.loads(header.partition(" ")[2])
            ids, reserved, size = {role: fields[role] for role in ROLES}, tuple(fields["reserved"]), fields["size"]
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path}, line 1 is damaged: it must give the special ids. Copy the file again.") from None
        if size != len(word_counts) or not all(index in range(size) for index in (*ids.values(), *reserved)):
            raise UserError(
                f"{path} lists {len(word_counts):,} tokens, which does not fit the size and ids in its first line. "
                "Copy the file again. To add tokens, use `mass prepare --like --add-tokens`."
            )
        return cls(tuple(word_counts), tuple(word_counts.values()), reserved=reserved, **ids)

    def save(self, path: Path) -> None:
        path.write_text(self.file_text(), encoding="utf-8", newline="\n")

    def file_text(self) -> str:
        """fairseq's format where that says everything, and otherwise the one with a header."""
        if self.needs_header:
            fields = {"size": len(self), **dict(zip(ROLES, self.special_ids, strict=True)), "reserved": self.reserved}
            header = _HEADER.removesuffix("{") + json.dumps(fields) + "\n"
            words: Iterable[str] = map(_quoted, self.tokens)
        else:
            header, words = "", self.tokens[self.unlisted :]
        entries = zip(words, self.counts[self.unlisted :], strict=True)
        return header + "".join(f"{word} {count}\n" for word, count in entries)

    @cached_property
    def needs_header(self) -> bool:
        """Whether `token count` lines alone would be read as another vocabulary."""
        if self.reserved or "" in self.tokens or re.search("[\r\n]", "".join(self.tokens)):
            return True
        built_in, words = self.tokens[: len(SPECIALS)], self.tokens[len(SPECIALS) :]
        is_fairseqs = built_in == SPECIALS and self.special_ids == tuple(range(len(SPECIALS)))
        return not (self.is_bert or (is_fairseqs and not _is_bert(words)))

    @property
    def is_bert(self) -> bool:
        return self.tokens[0] in BERT_SPECIALS and tuple(self.tokens[i] for i in self.special_ids) == BERT_SPECIALS

    @property
    def unlisted(self) -> int:
        """How many of the first tokens the dictionary file leaves out."""
        return 0 if self.is_bert or self.needs_header else len(SPECIALS)

    @property
    def special_ids(self) -> tuple[int, ...]:
        return self.bos, self.pad, self.eos, self.unk, self.mask

    @cached_property
    def control_ids(self) -> frozenset[int]:
        """Every id that text must not spell: the roles, the sentinels and the reserved tokens."""
        return frozenset((*self.special_ids, *self.sentinels, *self.reserved))

    @cached_property
    def ordinary(self) -> "NDArray[np.int64]":
        """The ids that stand for text, rising: neither special, sentinel nor filler."""
        import numpy as np  # commands that only read text start without it

        control, is_filler = self.control_ids, FILLER.fullmatch
        return np.array([i for i, token in enumerate(self.tokens) if i not in control and not is_filler(token)], "i8")

    @property
    def first_word(self) -> int:
        return int(self.ordinary[0])

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def has_mask(self) -> bool:
        """A vocabulary that lacks a role names a stand-in: the unknown token for the mask."""
        return self.mask != self.unk

    @property
    def has_unk(self) -> bool:
        """A byte-level vocabulary spells any text, and may name the end token in this role."""
        return self.unk != self.eos

    @cached_property
    def sentinels(self) -> tuple[int, ...]:
        """The ids of T5's `<extra_id_0>`, `<extra_id_1>` and so on, if all are there."""
        ids = {token: index for index, token in enumerate(self.tokens) if token in SENTINELS}
        return tuple(ids[token] for token in SENTINELS) if len(ids) == len(SENTINELS) else ()

    def with_sentinels(self) -> "Vocab":
        return self.extended(SENTINELS)

    def extended(self, tokens: Iterable[str]) -> "Vocab":
        """Those of `tokens` that are new come last, so that every old id keeps its meaning."""
        known = set(self.tokens)
        new = tuple(token for token in dict.fromkeys(tokens) if token not in known)
        return replace(self, tokens=self.tokens + new, counts=self.counts + (0,) * len(new))

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """Without the special tokens and sentinels, so that text which spells one never acts as one."""
        control = self.control_ids
        return {word: index for index, word in enumerate(self.tokens) if index not in control}

    def encode(self, words: Iterable[str]) -> list[int]:
        """The ids of a sentence as it is stored: ended by the end token, with no start token."""
        return [*map(self.word_ids.get, words, repeat(self.unk)), self.eos]

    @cached_property
    def fingerprint(self) -> str:
        """Equal exactly when every token has the same id. Stored in data folders and checkpoints: never change it."""
        return hashlib.sha256("\n".join(self.tokens).encode()).hexdigest()


def dictionary_lines(path: Path) -> list[str]:
    """Without their endings and the spaces before those."""
    try:
        text = utf8.decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise UserError(f"The dictionary {path} does not exist.") from None
    except IsADirectoryError:
        raise UserError(f"The dictionary {path} is a folder. Name the file.") from None
    return [line.rstrip(" \t") for line in re.split("\r\n?|\n", text)]  # splitlines would also cut at U+2028


def _quoted(token: str) -> str:
    """As a JSON string, if it would be hard to see or to read back otherwise."""
    is_plain = token.isprintable() and " " not in token and token[:1] not in '"'
    return token if is_plain else json.dumps(token)


def _unquoted(word: str, place: str) -> str:
    try:
        return json.loads(word)
    except ValueError:
        raise UserError(f"{place}: a token that starts with a quote must be a JSON string; found {word}.") from None


def _is_bert(tokens: Collection[str]) -> bool:
    """The first token counts too, because a dictionary of text about BERT may hold all five as words."""
    return next(iter(tokens), None) in BERT_SPECIALS and all(special in tokens for special in BERT_SPECIALS)
