"""Natural text to dictionary tokens and back, rebuilt from the settings that a folder stores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.text.json_values import read_json
from mass.text.pieces import CONTINUATION, CONTINUED
from mass.text.pipeline import Pipeline
from mass.text.subwords import (
    Characters,
    SentencePiece,
    SubwordNmt,
    Subwords,
    WholeWords,
    WithLaterTokens,
    hide_reserved,
)
from mass.text.wordpiece import BertWordPiece, WordPiece
from mass.text.words import BertWords, ExactWords, JiebaWords, SpacedWords, Words
from mass.vocab import BERT_SPECIALS, SENTINELS, SPECIALS, Vocab

# `added_tokens` were known when the scheme was learned, and `later_tokens` extend a finished vocabulary.
# `marker_tokens` are special tokens of a published tokenizer that text may spell, such as [E1].
_SETTINGS = {
    *("subwords", "model", "segment", "added_tokens", "later_tokens"),
    *("marker_tokens", "lowercase", "clean_up_spaces"),
}


@dataclass(frozen=True)
class Tokenizer:
    """With every scheme, a caller may remember the pieces of each word that `words.split` gives."""

    words: Words
    subwords: Subwords

    @property
    def keeps_spacing(self) -> bool:
        """Whether words hold the white space before them. Such a word may be a whole line."""
        return isinstance(self.words, ExactWords)

    def encode(self, text: str) -> list[str]:
        """Dictionary tokens. In our own schemes none holds white space, and unknown text keeps its spelling."""
        return [piece for word in self.words.split(text) for piece in self.subwords.split(word)]

    def decode(self, pieces: Sequence[str]) -> str:
        """Natural text, on one line unless `keeps_spacing`. `<unk>` and other foreign pieces stay as they are."""
        return self.words.join(self.subwords.join(pieces))

    def text_of(self, words: Sequence[str]) -> str:
        """The text of some of the words that `words.split` gave."""
        return self.words.join(("" if self.keeps_spacing else " ").join(words))


def load_tokenizer(folder: Path, settings: Mapping[str, Any]) -> Tokenizer:
    """`settings` has `subwords`, and those of the others that apply. `model` names a file in `folder`."""
    if unknown := settings.keys() - _SETTINGS:  # ignoring one would give other tokens than the model was trained on
        raise _unsupported(f"the setting {min(unknown)!r}")
    match settings:
        case {"subwords": "published", "model": model}:
            return published_tokenizer(read_json(folder / model), settings)
    subwords = _load_subwords(folder, settings)
    if (later_tokens := settings.get("later_tokens")) and not isinstance(subwords, WholeWords):
        subwords = WithLaterTokens(subwords, later_tokens, settings.get("added_tokens", ()))
    return Tokenizer(load_words(settings), subwords)


def published_tokenizer(description: Mapping[str, Any], settings: Mapping[str, Any]) -> Tokenizer:
    """`description` is the content of a tokenizer.json."""
    markers = set(settings.get("marker_tokens", ()))
    entries = [e | {"special": False} if e["content"] in markers else e for e in description["added_tokens"]]
    description = {**description, "added_tokens": entries}
    pipeline = Pipeline(description, settings.get("later_tokens", ()), settings.get("clean_up_spaces", False))
    return Tokenizer(ExactWords(whole_lines=pipeline.looks_across_spaces), pipeline)


def with_added_tokens(settings: Mapping[str, Any], tokens: Iterable[str]) -> dict[str, Any]:
    """The settings that go with `vocab.extended(tokens)`. Text without these tokens keeps its ids."""
    scheme, known = settings["subwords"], {*settings.get("added_tokens", ()), *settings.get("marker_tokens", ())}
    later_tokens = list(dict.fromkeys([*settings.get("later_tokens", ()), *(t for t in tokens if t not in known)]))
    for token in later_tokens:
        if token.split() != [token]:
            raise UserError(f"The added token {token!r} is empty or holds white space. Write one token per line.")
        if token in SENTINELS or token in (BERT_SPECIALS if scheme == "bert" else SPECIALS):
            raise UserError(f"{token} is a special token, which text never becomes. Leave it out of the added tokens.")
        if (
            (scheme in ("wordpiece", "bert") and token.startswith(CONTINUATION))
            or (scheme == "subword-nmt" and token.endswith(CONTINUED))
            or (scheme in ("sentencepiece", "char") and token != hide_reserved(token))
        ):
            raise UserError(f"The added token {token} holds a mark of the {scheme} scheme. Spell it otherwise.")
    return {**settings, "later_tokens": later_tokens} if later_tokens else dict(settings)


def tokenizer_files(settings: Mapping[str, Any]) -> list[str]:
    """The files that must travel with these settings."""
    return [settings["model"]] if "model" in settings else []


def load_words(settings: Mapping[str, Any]) -> SpacedWords | JiebaWords:
    match settings.get("segment"):
        case None:
            return BertWords() if settings.get("subwords") == "bert" else SpacedWords()
        case "jieba":
            return JiebaWords([*settings.get("added_tokens", ()), *settings.get("later_tokens", ())])
    raise _unsupported(f"the segmenter {settings['segment']!r}")


def _load_subwords(folder: Path, settings: Mapping[str, Any]) -> Subwords:
    added_tokens = settings.get("added_tokens", ())
    match settings:
        case {"subwords": "sentencepiece", "model": model}:
            return SentencePiece(folder / model)
        case {"subwords": "subword-nmt", "model": codes}:
            return SubwordNmt(folder / codes, added_tokens)
        case {"subwords": "wordpiece", "model": pieces}:
            return WordPiece(folder / pieces, added_tokens)
        case {"subwords": "bert", "model": vocab, "lowercase": lowercase}:
            return BertWordPiece(Vocab.load(folder / vocab), lowercase)
        case {"subwords": "char"}:
            return Characters(added_tokens)
        case {"subwords": "space"}:
            return WholeWords()
    raise _unsupported(f"the subword settings {dict(settings)}")


def _unsupported(what: str) -> UserError:
    return UserError(f"The tokenizer uses {what}, which this release does not know. Upgrade fairseq-mass.")
