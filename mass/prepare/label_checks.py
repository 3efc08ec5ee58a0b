"""Detecting a label column that contains something else: a header, the texts, tags or scores."""

import logging
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mass.errors import UserError
from mass.prepare.columns import COLUMN_NAME
from mass.prepare.duplicates import count_distinct
from mass.prepare.records import Record
from mass.prepare.splits import RecordSet
from mass.text.numbers import is_integer, parse_number

logger = logging.getLogger(__name__)

_MIN_RECORD_COUNT, _MOSTLY_DISTINCT = 10, 0.8
_SAMPLE_COUNT = 200
_TAG_SEQUENCE = re.compile(r"(O|[BIESMLU]([-_]\S+)?)([ ,]+(O|[BIESMLU]([-_]\S+)?))+")
_MAX_CAPTION_CHARACTERS = 40
_NOT_CAPTION = re.compile(r"^[\W\d]*$|[.!。！]$")  # a number, or a sentence
_LIST_LITERAL = re.compile(r"\[.*,.*]")
_LABEL_SEPARATOR = re.compile(r"\s*[,;|]\s*")
_FREQUENT_COLUMN_NAMES = frozenset(
    "category class intent rating sentiment stars tag tags target topic "  # noqa: SIM905
    "body comment content message question review sentence sentence1 tweet utterance".split()
)
_ADD_A_HEADER = "give --text-column and --label-column by name, or start the file with the header `label<TAB>text`"


def reject_unknown_header(records: RecordSet[Any], counts: Mapping[str, int]) -> None:
    """Reject a first row of short names whose label never recurs, where the other labels are numbers or do recur.

    If all other labels are frequent, the names may also be captions such as `Is this spam?`.
    """
    for file, first in records.heads:
        label = first.label[0] if isinstance(first.label, tuple) and len(first.label) == 1 else first.label
        if file.header.names or not isinstance(label, str) or counts[label] > len(records.heads):
            continue
        cells = [cell.strip() for cell in (label, *first.texts)]
        if counts[label] > sum(other.texts == first.texts for _, other in records.heads):
            continue
        others = {name: count for name, count in counts.items() if name != label}
        is_only_singleton = len(others) > 1 and min(others.values()) >= _MIN_RECORD_COUNT
        is_caption = max(map(len, cells)) <= _MAX_CAPTION_CHARACTERS and not any(map(_NOT_CAPTION.search, cells))
        has_names = all(map(COLUMN_NAME.fullmatch, cells)) and (
            all(map(is_integer, others))
            or (len(others) > 1 and np.median(list(others.values())) > 1)
            or _FREQUENT_COLUMN_NAMES.intersection(map(str.casefold, cells))
        )
        if has_names or (is_only_singleton and is_caption):
            row = ", ".join(map(repr, cells))
            raise UserError(f"{file.locate(first.line)} looks like a header: {row}. Either {_ADD_A_HEADER}.")


def reject_tag_sequences(records: Iterable[Record[Any]], name: str) -> None:
    """Reject labels that are IOB tags, or that have one word for each word or character of their text."""
    sample = [record for record in islice(records, _SAMPLE_COUNT) if record.label and isinstance(record.label, str)]
    tagged = [record for record in sample if _is_tag_sequence(record.label or "", record.texts[0])]
    if len(tagged) > len(sample) / 2:
        raise UserError(
            f"{name}: the label {str(tagged[0].label)[:40]!r} has a tag for each token, so this is tagged data "
            "(sequence labelling, such as NER) and not one class for each text. To learn the tags as a target "
            "sequence, use `mass prepare pairs` with --source-column and --target-column."
        )


def _is_tag_sequence(label: str, text: str) -> bool:
    tags, words = label.split(), text.split()
    is_aligned = len(tags) in (len(words), len("".join(words)))
    return bool(_TAG_SEQUENCE.fullmatch(label)) or (
        is_aligned and len(tags) > 2 and (len(set(tags)) < len(tags) or label.isupper())
    )


def check_classes(records: RecordSet[str], counts: Mapping[str, int], *, is_positional: bool) -> None:
    """`is_positional` says that the first column was taken for the label only by default."""
    record_count, example = sum(counts.values()), next(iter(counts))
    problem = (
        f"{records.name} has {len(counts):,} different labels in {record_count:,} records, such as {example[:40]!r}."
    )
    is_mostly_distinct = record_count >= _MIN_RECORD_COUNT and len(counts) > _MOSTLY_DISTINCT * record_count
    if len(counts) > _MIN_RECORD_COUNT and None not in map(parse_number, counts) and not all(map(is_integer, counts)):
        if is_mostly_distinct:
            raise UserError(f"{problem} Numbers on a scale are `mass prepare scored`.")
        logger.warning(f"{problem} To predict a number on a scale, use `mass prepare scored`.")
    elif is_positional and (is_mostly_distinct or _has_swapped_columns(records, counts)):
        raise _build_column_order_error(records, problem)
    elif is_mostly_distinct:
        logger.warning(f"{problem} Check --label-column.")
    words = [label for label in counts if not is_integer(label)]
    if len(words) == 1 < len(counts) - 1 and counts[words[0]] == 1:
        logger.warning(f"{records.locate_label(words[0])}: {words[0][:40]!r} is the only label that is not an integer.")
    for label in counts:
        parts = _LABEL_SEPARATOR.split(label)
        if _LIST_LITERAL.fullmatch(label) and label[1] in "'\"":
            raise UserError(f"{records.locate_label(label)}: {label[:40]!r} is a list. Use `mass prepare multilabel`.")
        if len(parts) > 1 and all(part in counts for part in parts):
            logger.warning(
                f"{records.locate_label(label)}: {label[:40]!r} joins other labels, and counts as a class of its own. "
                "For several labels on a text, use `mass prepare multilabel`."
            )
            break


def reject_texts_as_label_sets(records: RecordSet[tuple[str, ...]]) -> None:
    """Reject a first column that was taken for the labels by default, and is longer and more varied than the text."""
    counts = {", ".join(labels): count for labels, count in records.count_labels().items()}
    if _has_swapped_columns(records, counts):
        raise _build_column_order_error(records, f"{records.name}: the labels are longer than the texts.")


def _build_column_order_error(records: RecordSet[Any], problem: str) -> UserError:
    first = records.heads[0][1]
    label = ", ".join(first.label) if isinstance(first.label, tuple) else first.label
    row = ", ".join(f"{number}: {str(cell)[:40]!r}" for number, cell in enumerate((label, *first.texts), 1))
    return UserError(
        f"{problem} Its columns are {row}. The label must come first on a line; otherwise give --text-column and "
        "--label-column, as names in a header or as numbers."
    )


def _has_swapped_columns(records: RecordSet[Any], counts: Mapping[str, int]) -> bool:
    """Return whether a text column has fewer and shorter values than the label column."""
    label_size = sum(len(label.encode()) * count for label, count in counts.items()) / sum(counts.values())
    return len(records.source) >= _MIN_RECORD_COUNT and any(
        column.sizes.mean() < label_size and 1 < count_distinct(column.keys) < len(counts)
        for column in records.source.columns
    )
