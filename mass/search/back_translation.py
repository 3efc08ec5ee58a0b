"""On-line back-translation (Sennrich et al. 2016; Lample et al. 2018): the model writes its own training sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from mass.batch import Batch, Packed
from mass.nn.network import Network
from mass.search.ensemble import Ensemble
from mass.search.options import SearchOptions
from mass.search.run import search
from mass.spec import Route
from mass.store.corpus import Corpus
from mass.vocab import Vocab

_GREEDY = SearchOptions(beam=1, max_length_a=1.3, max_length_b=5)
_FOREIGN_RATIO = 20  # a token that is this many times as common in the other language belongs to that one


@dataclass(frozen=True)
class BackTranslator:
    """For one step. Its parts arrive with each sentence as its own source."""

    route: Route  # from the sentences' language into the other
    vocab: Vocab  # of the other language
    bias: Tensor | None = None  # on its logits

    def __call__(self, network: Network, parts: Sequence[Batch]) -> list[Batch]:
        ensemble = Ensemble([network], self.route, bias=self.bias)
        ensemble.longest_output = min(ensemble.longest_output, ensemble.longest_source - 1)  # it will be a source
        sentences = [sentence for part in parts for sentence in part.source.sequences()]
        outputs = (best.tokens for best, *_ in search(ensemble, self.vocab, sentences, _GREEDY))
        sources = [Packed.of(list(islice(outputs, part.sentences))) for part in parts]
        return [
            replace(part, source=source.map(lambda tensor: tensor.to(ensemble.device)))
            for part, source in zip(parts, sources, strict=True)
        ]


def own_tokens_only(vocab: Vocab, own_text: Corpus, other_text: Corpus) -> Tensor:
    """`[V]`: a bias that forbids the other language's tokens, so that a model cannot get by with copying."""
    counts = (text.id_counts() for text in (own_text, other_text))
    own, other = (np.pad(count, (0, len(vocab) - len(count))) / count.sum() for count in counts)
    is_foreign = other >= _FOREIGN_RATIO * own
    is_foreign[vocab.eos] = False
    return torch.from_numpy(np.where(is_foreign, -np.inf, 0).astype(np.float32))
