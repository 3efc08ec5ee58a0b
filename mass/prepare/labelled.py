"""`mass prepare labelled`: texts, or pairs of texts, that each have one label."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from mass.errors import UserError
from mass.prepare.columns import Columns
from mass.prepare.label_checks import check_classes, reject_tag_sequences, reject_unknown_header
from mass.prepare.label_spelling import (
    choose_spellings,
    describe_merges,
    find_missing_values,
    find_unlabelled,
    match_labels,
)
from mass.prepare.records import read_labelled
from mass.prepare.report import Report, shortened
from mass.prepare.splits import RecordSet, SplitPaths, Splits, stratify_by_class
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.store.labels import LabelFiles, in_order

logger = logging.getLogger(__name__)


def prepare_labelled(
    paths: SplitPaths,
    columns: Columns,
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    *,
    missing_labels: Sequence[str] | None = None,
    exact_labels: bool = False,
) -> Report:
    """`missing_labels` mark unlabelled records, and are detected by default. `exact_labels` merges no spellings."""
    splits = Splits(paths, partial(read_labelled, columns=columns), options, output, limit)
    training, counts = splits.training, splits.training.count_labels()
    reject_tag_sequences(training.heads[0][0], training.name)
    reject_unknown_header(training, counts)
    missing = _find_missing_labels(training, counts, missing_labels)
    class_counts = {label: count for label, count in counts.items() if label not in missing}
    spellings = {label: label for label in class_counts} if exact_labels else choose_spellings(class_counts)
    splits.sets["train"] = training = training.relabel(spellings.get)
    if len(names := in_order(set(spellings.values()))) < 2:
        advice = "Raise --limit, or shuffle the file." if limit else "Check which column holds the labels."
        problem = f"every record has the label {names[0]!r}" if names else "every label is empty"
        raise UserError(f"{training.name}: {problem}, so there is nothing to learn. {advice}")
    is_positional = columns.is_positional(file.header for file, _ in training.heads)
    check_classes(training, training.count_labels(), is_positional=is_positional)

    splits.read_held_out()
    for split, records in list(splits.sets.items())[1:]:
        spellings |= (matches := _match_held_out_labels(records, names, missing_labels or (), limited=bool(limit)))
        splits.sets[split] = records.relabel(matches.get)
        if not matches:
            _check_text_count(records, names)
    labels = splits.assign_records(stratify_by_class)
    if len(trained := set(labels["train"])) < len(names):
        name = next(name for name in names if name not in trained)
        if len(trained) < 2 or any(name in own for own in labels.values()):
            raise UserError(f"{training.locate_label(name)}: every training record of {name!r} has an empty text.")
    return splits.write("labelled", one_each(in_order(trained), labels), notes=describe_merges(spellings))


def one_each(names: Sequence[str], labels: Mapping[str, Iterable[object]]) -> LabelFiles:
    sets: dict[object, tuple[str]] = {name: (name,) for name in names}
    return LabelFiles(names, {split: [sets[label] for label in records] for split, records in labels.items()})


def _find_missing_labels(
    training: RecordSet[str], counts: Mapping[str, int], missing_labels: Sequence[str] | None
) -> Collection[str]:
    if missing_labels is not None:
        return match_labels(counts, missing_labels)
    if missing := find_missing_values(counts):
        logger.warning(
            f"{training.name}: records with the labels {', '.join(map(repr, sorted(missing)))} count as unlabelled. "
            "To keep these as classes, pass --missing-labels ''."
        )
    elif "-1" in counts and {"0", "1"} <= counts.keys() and 2 * counts["-1"] <= min(counts["0"], counts["1"]):
        logger.warning(f"{training.name}: -1 is a class. If it marks unlabelled records, pass --missing-labels -1.")
    return missing


def _check_text_count(records: RecordSet[str], names: Sequence[str]) -> None:
    sides = records.source.sides()
    if len(sides) > 1 and all(text.strip() in names for text in sides[0].lines()):
        raise UserError(f"{records.name} has a label and one text in each record, but training has two texts.")


def _match_held_out_labels(
    records: RecordSet[str], names: Sequence[str], missing_labels: Sequence[str], *, limited: bool
) -> dict[str, str]:
    """Map each label of `records` to its class. Labels that mark a missing value are left out."""
    labels = list(records.count_labels())
    matches = match_labels(labels, names)
    missing = find_unlabelled(labels, matches).union(match_labels(labels, missing_labels))
    for label in labels:
        if label not in matches and label not in missing:
            advice = "raise --limit" if limited else "add training records with it"
            raise UserError(
                f"{records.locate_label(label)}: the label {label[:80]!r} does not occur in training, which has "
                f"{shortened(names)}. Correct it, or {advice}."
            )
    return matches
