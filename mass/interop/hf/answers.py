"""A fine-tuned model's head in config.json, in both directions."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from mass.errors import UserError
from mass.interop.hf.family import PROBLEM_TYPES, Config, Family, inexpressible
from mass.spec import HeadSpec, ModelSpec

logger = logging.getLogger(__name__)

# Transformers carries these along and does not read them.
_MAY_BE_EMPTY_KEY = "mass_may_be_empty"
_LENGTH_KEYS = {name: f"mass_{name}" for name in ("sample_length", "doc_stride", "question_length", "answer_length")}


def answer_config(spec: ModelSpec) -> Config:
    name = spec.answer_head
    config: Config = {key: length for field, key in _LENGTH_KEYS.items() if (length := getattr(spec.training, field))}
    if name in PROBLEM_TYPES:
        head = spec.heads[name]
        labels = dict(enumerate(head.labels or ["score"]))
        config |= {"id2label": labels, "label2id": {label: index for index, label in labels.items()}}
        config |= {"problem_type": PROBLEM_TYPES[name]}
        config |= {_MAY_BE_EMPTY_KEY: head.may_be_empty} if name == "labels" else {}
    return config


def answer_heads(config: Config, family: Family, tensors: Mapping[str, Tensor], origin: str) -> dict[str, HeadSpec]:
    """One or none. Only the class in config.json tells which, since several have tensors of the same names."""
    classes = config.get("architectures") or ()
    name = next((name for name in family.answer_names if any(c.endswith(family.classes[name]) for c in classes)), None)
    if name is None:
        return {}
    if name not in PROBLEM_TYPES:
        return {name: family.heads[name]}
    (weight,) = family.their_names(f"heads.{name}.weight", name)
    if weight not in tensors:
        raise UserError(f"{origin} lacks the tensor {weight}.")
    outputs = len(tensors[weight])
    problem = config.get("problem_type") or PROBLEM_TYPES["cls" if outputs > 1 else "number"]
    name = next((name for name, theirs in PROBLEM_TYPES.items() if theirs == problem), None)
    if name is None:
        raise inexpressible("problem_type", problem, origin)
    if name == "number":
        if outputs > 1:
            logger.warning(f"{origin} predicts {outputs} numbers for a text, and a regression head here predicts one")
        return {name: family.heads[name]} if outputs == 1 else {}
    # Transformers never forces the top label.
    may_be_empty = name == "labels" and bool(config.get(_MAY_BE_EMPTY_KEY, True))
    return {name: replace(family.heads[name], labels=_labels(config, outputs, origin), may_be_empty=may_be_empty)}


def read_lengths(config: Config, origin: str) -> dict[str, Any]:
    """Return the fields of `TrainingSpec` that an export stored."""
    for key in _LENGTH_KEYS.values():
        if (length := config.get(key)) is not None and (type(length) is not int or length < 1):
            raise inexpressible(key, length, origin)
    return {field: config.get(key) for field, key in _LENGTH_KEYS.items()}


def _labels(config: Config, count: int, origin: str) -> tuple[str, ...]:
    names = config.get("id2label") or {str(index): f"LABEL_{index}" for index in range(count)}
    if names.keys() != {str(index) for index in range(count)}:
        raise UserError(f"{origin} scores {count} labels, but its id2label names {', '.join(names)}.")
    labels = tuple(str(names[str(index)]) for index in range(count))
    if len(set(labels)) < count:
        raise UserError(f"The id2label of {origin} gives two labels the name {max(labels, key=labels.count)}.")
    return labels
