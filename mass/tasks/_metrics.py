"""`--eval-bleu` and `--eval-rouge`: validation scores on detokenized text, from counts that processes can add up."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from fairseq import metrics
from fairseq.logging.meters import SumMeter

from mass.evaluation.references import as_reference, as_text, join_reference_pieces
from mass.evaluation.rouge import ROUGE_NAMES, RougeCounter, rouge_from_counts
from mass.evaluation.translation import BleuCounter, bleu_from_counts
from mass.inference.inputs import input_limit
from mass.nn.network import Network
from mass.objectives.frame import single_specials
from mass.search.options import SearchOptions
from mass.search.run import search_all
from mass.spec import ModelSpec, Route
from mass.store import layout
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.tasks._truncation import TruncatedCorpus, truncate_corpus
from mass.text.lines import read_lines, require_same_length
from mass.text.tokenizer import Tokenizer
from mass.vocab import Vocab

_MARK = ":count:"

# The family of `--eval-FAMILY` -> the metrics that it logs -> their values from the family's counts.
METRICS: dict[str, dict[str, Callable[[Sequence[float]], float]]] = {
    "bleu": {"bleu": lambda counts: bleu_from_counts([round(count) for count in counts])},
    "rouge": {
        "rouge": partial(rouge_from_counts, names=ROUGE_NAMES[:3]),
        **{name: partial(rouge_from_counts, names=[name]) for name in ROUGE_NAMES},
    },
}


@dataclass
class ScoredSet:
    """One direction of one split."""

    route: Route
    sources: Corpus | TruncatedCorpus
    vocab: Vocab
    tokenizer: Tokenizer | None
    options: SearchOptions
    counters: Mapping[str, BleuCounter | RougeCounter]

    @classmethod
    def load(
        cls, folder: DataFolder, split: str, route: Route, beam: int, families: Collection[str], spec: ModelSpec
    ) -> "ScoredSet":
        sources, targets = folder.parallel(split, *route)
        vocab, tokenizer = folder.vocab(route.target), folder.tokenizer(route.target)
        raw = layout.raw_text_path(folder.path, split, route.target)
        if raw.is_file():
            references = list(read_lines(raw))
            require_same_length([(str(raw), len(references)), (str(targets.prefix), len(targets))])
        else:
            references = [as_reference(targets[index].tolist(), vocab, tokenizer) for index in range(len(targets))]
        references = list(join_reference_pieces(references, vocab, tokenizer))
        # An untrained model seldom stops by itself.
        ratio = float(targets.sizes.sum() / sources.sizes.sum())
        options = SearchOptions.from_defaults(spec.generation, beam=beam, max_length_a=1.5 * ratio, max_length_b=10)
        counters = {
            family: BleuCounter(references, route.target) if family == "bleu" else RougeCounter(references)
            for family in families
        }
        source_limit = input_limit(spec) + 1 - single_specials(spec.frame)
        return cls(route, truncate_corpus(sources, source_limit, spec.frame), vocab, tokenizer, options, counters)

    def counts(self, network: Network, indices: Sequence[int]) -> dict[str, float]:
        """Log entries for these sentences; zeros if there are none."""
        sources = [self.sources[index] for index in indices]
        found = search_all([network], self.route, self.vocab, sources, self.options) if sources else []
        texts = [as_text(list(best.tokens), self.vocab, self.tokenizer) for best, *_ in found]
        return {
            _MARK.join((family, "-".join(self.route), str(place))): count
            for family, counter in self.counters.items()
            for place, count in enumerate(counter.counts(texts, indices))
        }


def metric_names(families: Collection[str], pairs: Collection[str]) -> list[str]:
    """Each metric is the mean over the directions, each of which is also logged if there are several."""
    names = [name for family in families for name in METRICS[family]] if pairs else []
    return [*names, *(f"{pair}:{name}" for pair in pairs for name in names if len(pairs) > 1)]


def log_scores(logs: Sequence[Mapping[str, Any]]) -> None:
    meters: dict[str, dict[str, list[str]]] = {}  # family -> pair -> the meters of its counts
    for key in (key for key in logs[0] if _MARK in key):
        metrics.log_custom(SumMeter, f"_{key}", float(sum(log[key] for log in logs)))
        family, pair, _ = key.split(_MARK)
        meters.setdefault(family, {}).setdefault(pair, []).append(f"_{key}")
    for family, by_pair in meters.items():
        for name in metric_names([family], by_pair):
            pair, _, metric = name.rpartition(":")
            groups = [by_pair[pair]] if pair else list(by_pair.values())
            metrics.log_derived(name, partial(_mean_score, METRICS[family][metric], groups))


def _mean_score(
    score: Callable[[Sequence[float]], float], groups: Sequence[Sequence[str]], meters: Mapping[str, SumMeter]
) -> float:
    return round(fmean(score([meters[key].sum for key in keys]) for keys in groups), 2)
