"""`mass prepare multilabel`: texts that each have any number of labels, as `__label__` lines or in a table."""

import ast
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mass.data.files import get_format
from mass.data.table import Cell, normalize_name
from mass.errors import UserError
from mass.prepare.columns import Columns
from mass.prepare.label_checks import reject_tag_sequences, reject_texts_as_label_sets, reject_unknown_header
from mass.prepare.label_spelling import (
    UNAMBIGUOUS_MISSING_KEYS,
    choose_spellings,
    clean_label,
    describe_merges,
    get_label_key,
    match_labels,
)
from mass.prepare.records import Record, Records, read_records
from mass.prepare.report import Report, shortened
from mass.prepare.source import Source
from mass.prepare.splits import RecordSet, SplitPaths, Splits
from mass.prepare.splitter import Strata
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.store.corpus import Corpus
from mass.store.labels import LabelFiles, in_order
from mass.text.lines import read_lines
from mass.text.numbers import parse_numbers

logger = logging.getLogger(__name__)

Labels = tuple[str, ...]

_MARK = "__label__"
_MARKED = re.compile(rf"{_MARK}(\S*?)(?={_MARK}|\s|$)")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')  # as a spreadsheet saves a cell with a comma, even between tabs
_LISTED = re.compile(r"""\[.*]|\{.*}|\((['"].*)?\)""")
_NUMPY_STRING = r"""(?:'[^'\\]*'|"[^"\\]*")"""
_NUMPY_ARRAY = re.compile(rf"\[(?:{_NUMPY_STRING}\s*)+]")  # ['a' 'b'], as Hugging Face Datasets writes to CSV
_SAMPLE_LINE_COUNT = 1000
_CACHED_CELL_COUNT = 1 << 16
_OTHER_SEPARATOR = re.compile("[;|，、；]")
_VECTOR_SEPARATOR = re.compile(r"[\s,;|]+")
_INDICATORS = {"0": False, "1": True, "false": False, "true": True}


def read_multilabel(
    path: Path,
    columns: Columns | None = None,
    *,
    text_count: int | None = None,
    needs_labels: bool = True,
    separator: str | None = None,
) -> Records[Labels]:
    """`separator` stands between the labels in a table's cell; it is a comma by default."""
    columns = columns or Columns()
    if _has_marks(path, columns):
        if separator:
            raise UserError(f"{path} marks its labels with {_MARK}. Leave out --label-separator.")
        return Records(path, partial(_read_marked_records, path, columns.options.encoding))
    records = read_records(path, columns, text_count, needs_labels=needs_labels)
    if _has_indicator_vectors(records.read_labels()):
        return records.parse_labels(_parse_indicated_labels)
    reject_tag_sequences(records, str(path))
    return records.parse_labels(lru_cache(_CACHED_CELL_COUNT)(lambda cell: _as_set(_split(cell, separator))))


def prepare_multilabel(
    paths: SplitPaths,
    columns: Columns,
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    *,
    separator: str | None = None,
    exact_labels: bool = False,
) -> Report:
    """With `exact_labels`, different spellings of a label are different labels."""
    splits = Splits(paths, partial(read_multilabel, columns=columns, separator=separator), options, output, limit)
    files = [file for file, _ in splits.training.heads if not _has_marks(file.path, columns)]
    if columns.is_positional(file.header for file in files):
        reject_texts_as_label_sets(splits.training)
    _check_training_labels(splits.training, separator)
    splits.read_held_out()
    spellings: dict[str, str] = {}
    for split, records in () if exact_labels else splits.sets.items():
        own_counts = _count_labels(records)
        spellings |= choose_spellings(own_counts) | match_labels(own_counts, spellings.values())
        splits.sets[split] = records.relabel(partial(_respell, spellings))
    labels = splits.assign_records(_stratify_by_labels, hidden=())
    counts = Counter(chain.from_iterable(labels["train"]))
    names = sorted(in_order(counts), key=counts.__getitem__, reverse=True)
    for split, label_sets in labels.items():
        if not any(label_sets) and split in paths:
            raise UserError(f"{splits.sets[split].name} has no labels, so it cannot serve for validation.")
        if unseen := in_order(set(chain.from_iterable(label_sets)) - counts.keys()):
            logger.warning(
                f"{splits.sets[split].name} has labels that training lacks: {shortened(unseen)}. "
                "They are kept, and a model will miss them, which lowers its scores on that split."
            )
            names += [name for name in unseen if name not in names]
    notes = [f"Training texts without a label: {empty:,}"] if (empty := labels["train"].count(())) else []
    if empty == 1:
        logger.warning(
            f"{splits.training.locate_label(())} has no label, so a model will be free to predict none. "
            "Remove the line if it is a title or a note."
        )
    return splits.write("multilabel", LabelFiles(names, labels), notes=[*describe_merges(spellings), *notes])


def _respell(spellings: Mapping[str, str], labels: Labels) -> Labels:
    return tuple(sorted({spellings[label] for label in labels}))


def _count_labels(records: RecordSet[Labels]) -> Counter[str]:
    counts = Counter[str]()
    for labels, count in records.count_labels().items():
        counts.update(dict.fromkeys(labels, count))
    return counts


def _stratify_by_labels(records: RecordSet[Labels], source: Source) -> Strata:
    """One stratum for each label, and one for the records without any."""
    ids: dict[str, int] = {}
    sets = Corpus.of([ids.setdefault(label, len(ids)) for label in labels or [""]] for labels in records.labels)
    indices = records.label_indices[source.chosen]
    sizes = sets.sizes[indices]
    offsets = np.repeat(sets.starts_of(indices) - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return Strata(np.repeat(np.arange(len(indices)), sizes), sets.ids[offsets], are_classes=True)


def _has_marks(path: Path, columns: Columns) -> bool:
    if columns.texts or columns.label or get_format(path) not in (None, "tsv"):
        return False
    lines = list(islice(filter(str.strip, read_lines(path, columns.options.encoding)), _SAMPLE_LINE_COUNT))
    return any(_MARK in line for line in lines) and not columns.is_header([*map(normalize_name, lines[0].split("\t"))])


def _read_marked_records(path: Path, encoding: str) -> Iterator[Record[Labels]]:
    for number, line in enumerate(read_lines(path, encoding), start=1):
        pieces = _MARKED.split(line)
        texts, labels = [piece.strip() for piece in pieces[::2] if piece.strip()], pieces[1::2]
        if len(texts) > 1 or not all(labels):
            raise UserError(
                f"{path}, line {number}: write the labels before or after the text, each as one word: {_MARK}name."
            )
        if texts or labels:
            yield Record(number, _as_set(labels), ("".join(texts),))


@lru_cache(_CACHED_CELL_COUNT)
def _parse_indicators(cell: Cell) -> list[bool | None]:
    """Return each value of a cell such as `[1, 0, 1]` as a boolean, or as None if it is neither 0 nor 1."""
    return [_INDICATORS.get(get_label_key(value)) for value in _split_vector(cell)]


def _split_vector(cell: Cell) -> Sequence[str]:
    return cell if isinstance(cell, tuple) else list(filter(None, _VECTOR_SEPARATOR.split(cell.strip('[]()" '))))


def _is_irregular_vector(cell: Cell) -> bool:
    """Return whether `cell` has probabilities, or more zeros and ones than a set of label ids can have."""
    values = parse_numbers(_split_vector(cell)) or []
    is_vector = len(values) > 1 and 0 <= min(values) <= max(values) <= 1
    return is_vector and (len(values) > 2 or not all(map(float.is_integer, values)))


def _has_indicator_vectors(cells: Iterable[Cell]) -> bool:
    """Return whether every label cell has one 0 or 1 for each of two or more labels (multi-hot encoding)."""
    lengths = set()
    for indicators in filter(None, map(_parse_indicators, cells)):
        lengths.add(len(indicators))
        if None in indicators or len(lengths) > 1 or len(indicators) < 2:
            return False
    return bool(lengths)


def _parse_indicated_labels(cell: Cell) -> Labels | None:
    indicators = _parse_indicators(cell)
    return tuple(sorted(str(index) for index, is_set in enumerate(indicators) if is_set)) if indicators else None


def _split(cell: Cell, separator: str | None) -> Sequence[str]:
    if not separator and _is_irregular_vector(cell):
        raise UserError(
            f"{str(cell)[:40]!r} is a vector, not a set of labels. Every label vector must have the same length, and "
            "only the values 0 and 1. If these numbers are the labels' names, pass --label-separator ,"
        )
    if isinstance(cell, tuple):
        return cell
    if not separator and get_label_key(cell) in UNAMBIGUOUS_MISSING_KEYS:  # as pandas writes an empty cell
        return ()
    if quoted := _QUOTED.fullmatch(cell := cell.strip()):
        cell = quoted[1].replace('""', '"').strip()
    if cell.startswith(_MARK):
        return cell.replace(separator or ",", " ").replace(_MARK, " ").split()
    if separator or not _LISTED.fullmatch(cell):
        if not separator and (other := _OTHER_SEPARATOR.search(cell)):
            raise UserError(
                f"it is not clear whether {cell[:40]!r} is one label. Pass --label-separator '{other[0]}' to split it, "
                "or --label-separator , to keep it."
            )
        return cell.split(separator or ",")
    if _NUMPY_ARRAY.fullmatch(cell):
        return [item[1:-1] for item in re.findall(_NUMPY_STRING, cell)]
    try:  # as pandas saves a list; the search rejects adjacent strings, which Python would concatenate
        if not re.search(r"""['"]\s+['"]""", cell) and isinstance(values := ast.literal_eval(cell), list | tuple | set):
            return [str(value) for value in values]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last two from deep nesting
        pass
    raise UserError(f"{cell[:40]!r} is not a list of labels. Write `a, b` or `['a', 'b']`, or check --label-column.")


def _as_set(labels: Iterable[str]) -> Labels:
    return tuple(sorted(set(map(clean_label, labels)) - {""}))


def _check_training_labels(records: RecordSet[Labels], separator: str | None) -> None:
    sets, counts = list(records.count_labels()), _count_labels(records)
    if len(sets) < 2:
        raise UserError(f"{records.name}: every record has the same labels, so there is nothing to learn.")
    reject_unknown_header(records, counts)
    if not separator and max(map(len, sets)) == 1:
        _reject_spaced_labels(records, counts)


def _joins_labels(label: str, counts: Mapping[str, int]) -> bool:
    return len(parts := re.split("[/+&]", label)) > 1 and all(part in counts for part in parts)


def _reject_spaced_labels(records: RecordSet[Labels], counts: Mapping[str, int]) -> None:
    """Where no cell has a comma and none is a list, a space, slash or plus sign may be the separator."""
    if spaced := next((label for label in counts if " " in label or _joins_labels(label, counts)), None):
        cells = chain.from_iterable(file.read_labels() for file, _ in records.heads)
        if any(isinstance(cell, str) and clean_label(cell) == spaced for cell in cells):
            raise UserError(
                f"{records.locate_label((spaced,))}: it is not clear whether {spaced[:40]!r} is one label. "
                "Say what stands between labels with --label-separator, or check --label-column."
            )
