"""Standardized regression targets: a `number` head learns `(label - target_mean) / target_std`.

The conversions are in float64, because float32 has too few digits for labels with a large offset, such as timestamps.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mass.spec import HeadSpec, ModelSpec

_WEIGHT_KEY, _BIAS_KEY = "heads.number.weight", "heads.number.bias"
# In standardized units. A new head's weight has a norm of 0.6, and its outputs are near 0.
_MIN_WEIGHT_NORM, _MAX_WEIGHT_NORM, _MAX_OFFSET = 1e-3, 100.0, 3.0


def fit_target_scale(head: HeadSpec, labels: NDArray[np.float64]) -> HeadSpec:
    """Set `target_mean` and `target_std` to those of the training `labels`. Constant labels get a scale of 1."""
    return replace(head, target_mean=float(labels.mean()), target_std=float(labels.std()) or 1.0)


def standardize_labels(head: HeadSpec, labels: Tensor) -> Tensor:
    return ((labels.double() - head.target_mean) / head.target_std).float()


def unstandardize_outputs(head: HeadSpec, outputs: Tensor) -> Tensor:
    """Convert the head's `outputs` to the labels' scale. Those of an unscaled head are returned unchanged."""
    if (head.target_mean, head.target_std) == (0, 1):
        return outputs
    return outputs.double() * head.target_std + head.target_mean


def rescale_head(weights: Mapping[str, Tensor], old: HeadSpec, new: HeadSpec) -> dict[str, Tensor]:
    """Return `weights` with a number head that predicts under the scale of `new` what it did under that of `old`."""
    factor, shift = old.target_std / new.target_std, (old.target_mean - new.target_mean) / new.target_std
    weight, bias = weights[_WEIGHT_KEY].double() * factor, weights[_BIAS_KEY].double() * factor + shift
    return {**weights, _WEIGHT_KEY: weight.float(), _BIAS_KEY: bias.float()}


def is_head_reusable(weights: Mapping[str, Tensor], old: HeadSpec, new: HeadSpec) -> bool:
    """Return False if the number head predicts on a scale so far from that of `new` that training could not recover.

    A pooled vector's entries are about 1 in magnitude, so the weight's L1 norm bounds what can cancel the bias.
    """
    rescaled = rescale_head(weights, old, new)
    weight, bias = rescaled[_WEIGHT_KEY], rescaled[_BIAS_KEY]
    return bool(
        _MIN_WEIGHT_NORM <= weight.norm() <= _MAX_WEIGHT_NORM and bias.abs() <= weight.abs().sum() + _MAX_OFFSET
    )


def fold_target_scale(spec: ModelSpec, weights: Mapping[str, Tensor]) -> tuple[ModelSpec, Mapping[str, Tensor]]:
    """Return an equivalent model whose number head outputs labels directly, for formats that store no target scale."""
    if (head := spec.heads.get("number")) is None:
        return spec, weights
    unscaled = replace(head, target_mean=0.0, target_std=1.0)
    return replace(spec, heads={**spec.heads, "number": unscaled}), rescale_head(weights, head, unscaled)
