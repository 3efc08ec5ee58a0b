"""Our search in the shape of fairseq's SequenceGenerator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mass.nn.network import Network
from mass.search.ensemble import Ensemble
from mass.search.options import SearchOptions
from mass.search.run import Hypothesis, search
from mass.spec import Route
from mass.vocab import Vocab

_FAIRSEQ_ONLY = (
    "score_reference",
    "print_alignment",
    "constraints",
    "match_source_len",
    "prefix_size",
    "prefix_allowed_tokens_fn",
)


class FairseqSearch:
    """Prepares the weights once, so build it anew after they change."""

    def __init__(
        self, networks: Sequence[Network], route: Route, vocab: Vocab, source_pad: int, args: Any, nbest: int
    ) -> None:
        self.ensemble, self.vocab, self.source_pad, self.args = Ensemble(networks, route), vocab, source_pad, args
        self.eos = vocab.eos

        def flag(name: str, default: Any) -> Any:
            return getattr(args, name, default)

        self.options = SearchOptions(
            beam=flag("beam", 5),
            nbest=nbest,
            length_penalty=0.0 if flag("unnormalized", False) else flag("lenpen", 1.0),
            min_length=flag("min_len", 1),
            max_length_a=flag("max_len_a", 0.0),
            max_length_b=flag("max_len_b", 200),
            unknown_penalty=flag("unkpen", 0.0),
            no_repeat_ngram=flag("no_repeat_ngram_size", 0),
            temperature=flag("temperature", 1.0),
            sample=flag("sampling", False),
            top_k=args.sampling_topk if flag("sampling_topk", -1) > 0 else None,
            top_p=args.sampling_topp if flag("sampling_topp", -1) > 0 else None,
        )

    @staticmethod
    def supports(args: Any) -> bool:
        diverse = getattr(args, "diverse_beam_groups", -1) > 0 or getattr(args, "diversity_rate", -1) > -1
        return not diverse and not any(getattr(args, name, None) for name in _FAIRSEQ_ONLY)

    def generate(self, models: Any, sample: dict[str, Any]) -> list[list[dict[str, Any]]]:
        padded = sample["net_input"]["src_tokens"].cpu().numpy()
        sources = [row[row != self.source_pad] for row in padded]
        found = search(self.ensemble, self.vocab, sources, self.options)
        return [[_fairseq_hypothesis(hypothesis) for hypothesis in best] for best in found]


def _fairseq_hypothesis(hypothesis: Hypothesis) -> dict[str, Any]:
    steps = hypothesis.totals.copy()
    steps[1:] -= hypothesis.totals[:-1]
    return {
        "tokens": torch.from_numpy(hypothesis.tokens),
        "score": torch.from_numpy(np.array(hypothesis.score, np.float32)),
        "positional_scores": torch.from_numpy(steps),
        "attention": torch.empty(0),
        "alignment": torch.empty(0),
    }
