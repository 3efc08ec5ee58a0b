"""Translation and summarization at beam 5, with a small model of our own and with t5-small."""

from collections.abc import Iterator, Sequence
from functools import partial

from measuring import corpora
from measuring.generating import Generator, Job
from measuring.processes import STOCK_SIDES
from measuring.results import Contest
from measuring.workspace import Workspace
from sides.search import Search

from mass.evaluation.rouge import rouge
from mass.evaluation.translation import bleu

T5 = "google-t5/t5-small"
# Inputs, and the sentences in each
SMALL_INPUTS, T5_INPUTS = [(1000, 1), (200, 4)], [(30, 1), (6, 4)]
# Articles, and the words that are read of each
SUMMARIES = [
    (12, 50, Search(30, min_length=10, no_repeat_ngram=3)),
    (6, 300, Search(80, min_length=30, no_repeat_ngram=3)),
]
_TOY_INPUTS = 2


def measure(space: Workspace) -> Iterator[Contest]:
    small, t5 = Generator(space, str(space.translator())), Generator(space, T5)
    for count, sentences in space.some(SMALL_INPUTS):
        job, references = _translation(small, count, sentences)
        doors = {"`fairseq-generate`": job.plugin_fairseq()}
        peers = {name: job.stock_fairseq(env) for name, env in STOCK_SIDES.items()}
        yield job.contest("Translating, small model", doors, peers, partial(_bleu, references))
    for count, sentences in space.some(T5_INPUTS):
        job, references = _translation(t5, count, sentences, "translate English to German: ")
        yield job.contest("Translating, t5-small", {}, {}, partial(_bleu, references))

    articles, highlights = (corpora.stories(space.data / file) for file in (corpora.ARTICLES, corpora.HIGHLIGHTS))
    for count, words, search in space.some(SUMMARIES):
        lines = [f"summarize: {corpora.first_words(text, words)}" for text in space.some(articles[:count], _TOY_INPUTS)]
        job = Job(t5, lines, search, space.passes)
        yield job.contest("Summarizing, t5-small", {}, {}, partial(_rouge, highlights[: len(lines)]))


def _translation(model: Generator, count: int, sentences: int, prefix: str = "") -> tuple[Job, Sequence[str]]:
    space = model.space
    sources, references = (
        space.some(corpora.joined(space.multi30k_lines("test_2016_flickr", lang), sentences)[:count], _TOY_INPUTS)
        for lang in ("en", "de")
    )
    longest = max(len(model.tokens(source)) for source in sources)
    return Job(model, [prefix + source for source in sources], Search(2 * longest + 10), space.passes), references


def _bleu(references: Sequence[str], outputs: Sequence[str]) -> str:
    return f"BLEU {bleu(outputs, [references]).score:.1f}"


def _rouge(references: Sequence[str], outputs: Sequence[str]) -> str:
    return f"ROUGE-L {rouge(outputs, [references]).scores['rougeL']:.1f}"
