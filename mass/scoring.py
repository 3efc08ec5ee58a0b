"""`--scoring text_bleu` and `--scoring rouge`: fairseq-generate's score as `mass score` would give it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairseq import scoring
from fairseq.dataclass import FairseqDataclass
from fairseq.scoring import BaseScorer, register_scorer

import mass.bpe  # noqa: F401
from mass.evaluation.references import UNKNOWN_WORD
from mass.evaluation.rouge import RougeScores, rouge
from mass.evaluation.translation import bleu
from mass.text.pieces import join_all_pieces

_ESCAPED_UNKNOWN = re.compile(r"<<unk>>|<\[UNK\]>")  # how fairseq writes an unknown word of a reference


class WordScorer(BaseScorer):
    references_are_decoded = False  # by a data folder's tokenizer, so that what looks like a piece's mark is text

    @property
    def words(self) -> Sequence[str]:
        """The references. They come from token ids too, so they hold pieces whenever the output does."""
        lines = [_ESCAPED_UNKNOWN.sub(UNKNOWN_WORD, line) for line in self.ref]
        return lines if self.references_are_decoded else join_all_pieces(lines)


@dataclass
class TextBleuConfig(FairseqDataclass):
    pass


@register_scorer("text_bleu", dataclass=TextBleuConfig)
class TextBleuScorer(WordScorer):
    def score(self) -> float:
        return bleu(self.pred, [self.words]).score

    def result_string(self) -> str:
        return str(bleu(self.pred, [self.words]))


def score_words() -> None:
    """Make fairseq-generate use `text_bleu`, after its flags have been read."""
    scoring.build_scorer = lambda *_: TextBleuScorer(TextBleuConfig())


@dataclass
class RougeConfig(FairseqDataclass):
    rouge_stem: bool = field(default=False, metadata={"help": "stem English words, as published CNN/DM scores do"})


@register_scorer("rouge", dataclass=RougeConfig)
class RougeScorer(WordScorer):
    def score(self) -> float:
        return self._scores().scores["rougeLsum"]

    def result_string(self) -> str:
        return str(self._scores())

    def _scores(self) -> RougeScores:
        return rouge(self.pred, [self.words], stem=self.cfg.rouge_stem)
