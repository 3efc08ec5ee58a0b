"""A fine-tuned model on a whole split, judged by the plan that validation uses."""

import logging
import sys

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mass.errors import UserError
from mass.inference.answers import grouped_logits
from mass.inference.inputs import Input
from mass.inference.loaded import Loaded
from mass.inference.splits import Split
from mass.items.plan import Logits, Planned, Text, Verdict
from mass.items.settings import Settings
from mass.items.table import ANSWER_TASKS, OBJECTIVES
from mass.prepare.glue import GLUE_TASKS
from mass.prepare.label_spelling import get_label_key, match_labels
from mass.prepare.report import shortened
from mass.text.numbers import is_integer

logger = logging.getLogger(__name__)

_BLOCK_ITEMS = 1024  # sorted by length and run together


def judge_split(model: Loaded, split: Split, settings: Settings) -> Verdict:
    name, vocab = model.spec.answer_head, model.models[0].vocabs[model.input_language()]
    assert name is not None
    head = model.spec.heads[name]
    labels = names_in_data(head.labels, split) if head.labels else ()
    missed = _unknown_labels(labels, split) if name == "labels" else ()
    text = Text(
        split.folder, split.name, split.route, vocab, vocab, model.spec.frame,
        seed=0, labels=labels + missed, training=False, may_be_empty=head.may_be_empty,
    )  # fmt: skip
    planned = OBJECTIVES[ANSWER_TASKS[name]].plan(text, settings)
    assert planned.judge is not None
    logits = _item_logits(model, planned)
    if missed:
        logits = [np.pad(row, (0, len(missed)), constant_values=-np.inf) for row in logits]
    return planned.judge(logits)


def names_in_data(labels: tuple[str, ...], split: Split) -> tuple[str, ...]:
    """What the data calls a model's labels: its own spellings, or their positions if only the model has words."""
    glue = GLUE_TASKS.get(split.folder.dataset or "")
    theirs, positions = glue.labels if glue else split.folder.labels(), tuple(map(str, range(len(labels))))
    spellings = {label: name for label, name in match_labels(labels, theirs).items() if name not in labels}
    is_one_to_one = len(set(spellings.values())) == len(spellings)
    names = tuple(spellings.get(label, label) for label in labels) if is_one_to_one else labels
    if theirs and set(theirs) <= set(positions) and not any(is_integer(get_label_key(label)) for label in labels):
        names = positions
        meanings = shortened([f"{position} = {label}" for position, label in enumerate(labels)])
        logger.info(f"The data's labels are numbers, and stand for the model's by position: {meanings}")
    if glue and set(names) != set(theirs):
        raise UserError(
            f"The labels of {split.folder.dataset} are {', '.join(theirs)}; the model has {shortened(labels)}."
        )
    return names


def _unknown_labels(labels: tuple[str, ...], split: Split) -> tuple[str, ...]:
    """Of multi-label data, where a rare one that training never saw is usual."""
    folder = split.folder
    if not folder.has_labels(split.name):
        return ()
    met = folder.labels_in(split.name)
    unknown = tuple(label for label in met if label not in labels)
    if unknown and len(unknown) == len(met):
        raise UserError(f"{folder.path} has the labels {shortened(met)}, and the model only {shortened(labels)}.")
    if unknown:
        logger.warning(f"The model lacks some labels of {folder.path}, which count as missed: {shortened(unknown)}")
    return unknown


def _item_logits(model: Loaded, planned: Planned) -> Logits:
    found: dict[int, NDArray[np.float32]] = {}
    order = np.argsort(planned.items.source_sizes, kind="stable").tolist()
    with tqdm(total=len(order), desc="predicting", leave=False, file=sys.stderr, disable=None) as progress:
        for start in range(0, len(order), _BLOCK_ITEMS):
            indices = order[start : start + _BLOCK_ITEMS]
            examples = (planned.make(planned.items[index]) for index in indices)
            groups = [[Input(e.tokens, e.second_text), *map(Input._make, e.rivals)] for e in examples]
            found.update(zip(indices, grouped_logits(model, groups), strict=True))
            progress.update(len(indices))
    return [found[index] for index in range(len(order))]
