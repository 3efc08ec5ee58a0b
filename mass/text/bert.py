"""A BERT vocabulary, from wherever the user has it: a file, a folder or the Hugging Face Hub."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.text.hub import locate
from mass.text.json_values import read_json
from mass.text.tokenizer import Tokenizer
from mass.text.wordpiece import BertWordPiece
from mass.text.words import BertWords
from mass.vocab import BERT_SPECIALS, Vocab, dictionary_lines

MASS_VOCABULARY = "google-bert/bert-base-uncased"  # that of the released MASS summarization models

_VOCAB_FILE, _CONFIG_FILE = "vocab.txt", "tokenizer_config.json"
_FEW_CAPITALS = 0.01  # the share of tokens; an uncased vocabulary has only oddities such as <S>


@dataclass(frozen=True)
class BertVocabulary:
    vocab: Vocab
    lowercase: bool

    @classmethod
    def of(cls, vocab: Vocab) -> "BertVocabulary":
        """Uncased if its tokens are."""
        capitalized = sum(token != token.lower() for token in vocab.word_ids)
        return cls(vocab, lowercase=capitalized <= _FEW_CAPITALS * len(vocab))

    @classmethod
    def find(cls, source: Path) -> "BertVocabulary":
        """`source` is a vocab.txt, a fairseq dict.txt made from one, a folder with either, or a model's name."""
        path = _vocabulary_file(source) if source.exists() else _download(source)
        vocab = _load(path)
        guessed = cls.of(vocab)
        config = path.with_name(_CONFIG_FILE)
        if path.name != _VOCAB_FILE or not config.is_file():
            return guessed
        return cls(vocab, _lowercase_of(config, guessed.lowercase))

    @property
    def settings(self) -> dict[str, Any]:
        """For a data or model folder, which must also hold what `save` writes."""
        return {"subwords": "bert", "model": _VOCAB_FILE, "lowercase": self.lowercase}

    def save(self, folder: Path) -> None:
        (folder / _VOCAB_FILE).write_bytes("".join(f"{token}\n" for token in self.vocab.tokens).encode())

    def tokenizer(self) -> Tokenizer:
        return Tokenizer(BertWords(), BertWordPiece(self.vocab, self.lowercase))


def _vocabulary_file(source: Path) -> Path:
    if not source.is_dir():
        return source
    for path in source / _VOCAB_FILE, source / "dict.txt":
        if path.is_file():
            return path
    raise UserError(f"{source} holds no {_VOCAB_FILE} or dict.txt.")


def _load(path: Path) -> Vocab:
    problem = f"{path} is not a BERT vocabulary, which has a token on each line, {', '.join(BERT_SPECIALS)} among them."
    try:
        vocab = Vocab.load(path)
    except UserError as error:
        if BERT_SPECIALS[-1] in "".join(dictionary_lines(path)):  # it was meant as one, so say what is wrong with it
            raise
        raise UserError(problem) from error
    if not vocab.is_bert:
        raise UserError(problem)
    return vocab


def _lowercase_of(config: Path, default: bool) -> bool:
    fields = read_json(config)
    lowercase = bool(fields.get("do_lower_case", default))
    usual = {
        "strip_accents": lowercase,
        "tokenize_chinese_chars": True,
        "do_basic_tokenize": True,
        "word_tokenizer_type": "basic",
    }
    for name, value in usual.items():
        if fields.get(name) not in (None, value):  # ignoring it would give other tokens than the model knows
            raise UserError(f"{config} sets {name} to {fields[name]}. Only BERT's usual tokenization is supported.")
    return lowercase


def _download(source: Path) -> Path:
    path = locate(source, [_VOCAB_FILE, _CONFIG_FILE]) / _VOCAB_FILE
    if not path.is_file():
        raise UserError(f"The Hugging Face model {source} has no {_VOCAB_FILE}, so it has no BERT vocabulary.")
    return path
