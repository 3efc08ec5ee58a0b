"""`--like`: the tokenizer and vocabulary of a data folder, a model folder, a BERT vocabulary or a published model."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mass.errors import UserError
from mass.prepare.vocabulary import Language
from mass.spec import ANY_LANGUAGE
from mass.store.card import CARD_FILE, Card
from mass.store.layout import dictionary_path
from mass.store.manifest import MANIFEST_FILE, Manifest
from mass.store.tokenizers import copy_tokenizer_files
from mass.text.bert import BertVocabulary
from mass.text.hub import locate
from mass.text.published import CONFIG_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, TOKENIZER_FILES, PublishedTokenizer
from mass.text.tokenizer import load_tokenizer, with_added_tokens
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

_SIGNS_OF_A_PUBLISHED_MODEL = (TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, CONFIG_FILE, "added_tokens.json")


class _Lent(NamedTuple):
    settings: Mapping[str, Any]
    vocab: Vocab


@dataclass(frozen=True)
class Borrowed:
    _lent: dict[str, _Lent]
    _save_files: Callable[[Path], None]  # writes the files that the settings name into a folder

    def extended(self, tokens: Sequence[str]) -> "Borrowed":
        """New tokens come last, so that a model's word table only has to grow."""
        lent = {
            lang: _Lent(with_added_tokens(settings, tokens), vocab.extended(tokens))
            for lang, (settings, vocab) in self._lent.items()
        }
        new = max(len(lent[lang].vocab) - len(self._lent[lang].vocab) for lang in lent)
        logger.info(f"{new:,} of the {len(tokens):,} added tokens are new to the vocabulary")
        return replace(self, _lent=lent)

    def save(self, folder: Path) -> dict[str, Language]:
        self._save_files(folder)
        return {
            lang: Language(dict(settings), load_tokenizer(folder, settings), vocab)
            for lang, (settings, vocab) in self._lent.items()
        }


def borrow(like: Path, langs: Sequence[str], like_lang: str | None = None) -> Borrowed:
    """`like_lang` says whose vocabulary text without a language gets."""
    if known := _own_folder(like):
        lent = {lang: _choose(like, known, like_lang or lang, is_named=bool(like_lang)) for lang in langs}
        return Borrowed(lent, partial(copy_tokenizer_files, [settings for settings, _ in lent.values()], like))
    try:
        source = _published(like)
    except UserError as error:
        raise UserError(
            f"--like {like} is not a data folder ({MANIFEST_FILE}), a model folder ({CARD_FILE}), or a BERT "
            f"vocabulary or Hugging Face model that can be used: {error}"
        ) from None
    if isinstance(source, BertVocabulary):
        logger.info(f"Using the BERT vocabulary of {like}, which is {'uncased' if source.lowercase else 'cased'}")
    return Borrowed(dict.fromkeys(langs, _Lent(source.settings, source.vocab)), source.save)


def _own_folder(like: Path) -> dict[str, _Lent]:
    if card := Card.find(like, verify_weights=True):
        return {lang: _Lent(card.tokenizers[lang], vocab) for lang, vocab in card.vocabs(like).items()}
    tokenizers = manifest.tokenizers if (manifest := Manifest.find(like)) else {}
    return {lang: _Lent(settings, Vocab.load(dictionary_path(like, lang))) for lang, settings in tokenizers.items()}


def _published(like: Path) -> BertVocabulary | PublishedTokenizer:
    place = like if like.is_file() else locate(like, TOKENIZER_FILES)
    if any((place / name).is_file() for name in _SIGNS_OF_A_PUBLISHED_MODEL):
        tokenizer = PublishedTokenizer.read(place)
        if name := tokenizer.unsupported_class:
            logger.warning(
                f"The tokenizer_class {name} is not supported, so the {TOKENIZER_FILE} of {like} is used as it is"
            )
        return tokenizer
    return BertVocabulary.find(place)


def _choose(like: Path, known: Mapping[str, _Lent], lang: str, *, is_named: bool) -> _Lent:
    """A language that the folder lacks may use a tokenizer that all of its own share."""
    if lang in known or ANY_LANGUAGE in known:
        return known.get(lang) or known[ANY_LANGUAGE]
    listed = ", ".join(known)
    if is_named:
        raise UserError(f"--lang {lang} is not a language of {like}, which has {listed}.")
    choices = list(known.values())
    if lang == ANY_LANGUAGE:
        # jieba changes only Chinese text, so a joint vocabulary with it serves the other languages too.
        segmented = {key: value for settings, _ in choices for key, value in settings.items() if key == "segment"}
        choices = [_Lent({**settings, **segmented}, vocab) for settings, vocab in choices]
    if any(choice != choices[0] for choice in choices):
        problem = "so choose one with --lang" if lang == ANY_LANGUAGE else f"but none for {lang}"
        raise UserError(f"--like {like} has a tokenizer for each of {listed}, {problem}.")
    if lang != ANY_LANGUAGE:
        logger.info(f"{like} has no language {lang}; using the vocabulary of {' and '.join(known)} for it")
    return choices[0]
