"""Validation scores as `mass train` reports and stores them.

A loss is the unsmoothed negative log-likelihood in nats per prediction, as in `mass evaluate`. fairseq calls that
`nll_loss` and gives it in bits; its own `loss` includes label smoothing and is summed over the steps.
"""

import math
from collections.abc import Mapping
from typing import Any

Scores = dict[str, float]

# The key, in `run.json`, of fairseq's value for --best-checkpoint-metric, by which checkpoints are compared.
SELECTION_SCORE = "selection_score"


def convert_loss(value: float, is_regression: bool) -> float:
    """Convert fairseq's `nll_loss` to nats. A regression loss is a squared error, and has no such unit."""
    return round(value if is_regression else value * math.log(2), 4)


def convert_scores(statistics: Mapping[str, Any], is_regression: bool) -> dict[str, Any]:
    """Convert the losses among fairseq's `statistics`, and keep the other entries.

    {"loss": 2.5, "nll_loss": 2.0, "sp_loss": 1.0, "bleu": 30}  ->  {"loss": 1.3863, "sp_loss": 0.6931, "bleu": 30}
    """
    return {
        name.replace("nll_loss", "loss"): convert_loss(value, is_regression) if name.endswith("_loss") else value
        for name, value in statistics.items()
        if name.rpartition(":")[2] != "loss"
    }
