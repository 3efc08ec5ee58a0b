"""The generation defaults that a fine-tuned model inherits from its initial weights."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mass.errors import flag_of
from mass.spec import ModelSpec, Route
from mass.store.folder import DataFolder

logger = logging.getLogger(__name__)


def drop_conflicting_lengths(spec: ModelSpec, data: DataFolder, split: str, routes: Sequence[Route]) -> ModelSpec:
    """Remove an inherited length limit that excludes the median target of the training `split`.

    A summarizer with a minimum of 54 tokens could otherwise never write the headlines that it is fine-tuned on.
    """
    if not spec.generation or not (routes := [route for route in routes if data.has_parallel(split, *route)]):
        return spec
    sizes = np.concatenate([data.parallel(split, *route)[1].sizes for route in routes])
    median_length, defaults = float(np.median(sizes)) - 1, dict(spec.generation)  # without the end token
    conflicts = {
        "min_length": defaults.get("min_length", 0) > median_length,
        "max_length_b": defaults.get("max_length_b", median_length) < median_length,
    }
    for name in filter(conflicts.get, conflicts):
        logger.warning(
            f"The initial model's default {flag_of(name)} {defaults.pop(name)} is not kept, because the median "
            f"training target has {median_length:g} tokens."
        )
    return replace(spec, generation=defaults)
