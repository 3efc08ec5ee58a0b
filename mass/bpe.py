"""`--bpe wordpiece`: BERT's pieces, made for fairseq-interactive and undone for it and fairseq-generate."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass

from mass.text.bert import MASS_VOCABULARY, BertVocabulary
from mass.text.tokenizer import Tokenizer
from mass.text.wordpiece import BertWordPiece


@dataclass
class WordPieceConfig(FairseqDataclass):
    wordpiece_vocab: str = field(
        default=MASS_VOCABULARY,
        metadata={
            "help": "a BERT vocab.txt or dict.txt, a folder with one, or a Hugging Face name; read only to encode"
        },
    )


@register_bpe("wordpiece", dataclass=WordPieceConfig)
class WordPieceBpe:
    def __init__(self, cfg: WordPieceConfig) -> None:
        self._source = Path(cfg.wordpiece_vocab)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return BertVocabulary.find(self._source).tokenizer()

    def encode(self, text: str) -> str:
        return " ".join(self._tokenizer.encode(text))

    def decode(self, pieces: str) -> str:
        return BertWordPiece.join(pieces.split())
