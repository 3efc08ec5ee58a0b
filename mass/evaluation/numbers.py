"""How well predicted numbers follow the true ones."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mass.evaluation.score import ErrorScore, Score


def number_scores(predicted: ArrayLike, true: ArrayLike) -> dict[str, Score]:
    """The correlations are times 100. If either side is constant, they are 100 without errors and else 0."""
    predicted, true = (np.asarray(side, np.float64).ravel() for side in (predicted, true))
    signature = f"texts:{len(true)}"
    pearson = spearman = 1.0
    if not np.array_equal(predicted, true) and not _is_same_constant(predicted, true):
        pearson, spearman = _correlation(predicted, true), _correlation(_mean_ranks(predicted), _mean_ranks(true))
    return {
        "pearson": Score("Pearson", 100 * pearson, signature),
        "spearman": Score("Spearman", 100 * spearman, signature),
        "mse": ErrorScore("Mean squared error", float(np.mean((predicted - true) ** 2)), signature),
    }


def _is_same_constant(predicted: NDArray[np.float64], true: NDArray[np.float64]) -> bool:
    return bool(np.ptp(true) == 0 and np.allclose(predicted, true, rtol=1e-6, atol=0))  # the precision of float32


def _correlation(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    if np.ptp(x) == 0 or np.ptp(y) == 0:  # not the variance, which rounding can leave above 0
        return 0.0
    return float(np.corrcoef(x, y)[0, 1])


def _mean_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """5 1 5 7  ->  2.5 1 2.5 4"""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]
