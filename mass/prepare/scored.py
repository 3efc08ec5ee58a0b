"""`mass prepare scored`: texts, or pairs of texts, that each have a number."""

from functools import partial
from pathlib import Path

from mass.data.table import Cell
from mass.errors import UserError
from mass.prepare.columns import Columns
from mass.prepare.label_spelling import is_missing_value
from mass.prepare.records import Records, parse_single_label, read_records
from mass.prepare.report import Report
from mass.prepare.splits import SplitPaths, Splits, stratify_by_number
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.text.numbers import find_number_format

HIDDEN_SCORE = -1.0  # how Hugging Face data sets hide a test label


def read_scored(
    path: Path, columns: Columns | None = None, *, text_count: int | None = None, needs_labels: bool = True
) -> Records[float]:
    columns = columns or Columns()
    records = read_records(path, columns, text_count, needs_labels=needs_labels)
    cells = (cell for cell in records.read_labels() if isinstance(cell, str))
    number_format = find_number_format(cells, str(path), columns.options.decimal_separator)

    def parse_score(cell: Cell) -> float | None:
        if isinstance(cell, str) and (score := number_format.parse(cell)) is not None:
            return score
        if (label := parse_single_label(cell)) and not is_missing_value(label):
            raise UserError(
                f"the score {label[:40]!r} is not a number such as -1234.5, with no unit. If the line is a header or "
                "the column is the wrong one, give --text-column and --label-column."
            )
        return None

    return records.parse_labels(parse_score)


def prepare_scored(
    paths: SplitPaths, columns: Columns, options: VocabOptions, output: Output, limit: int | None = None
) -> Report:
    splits = Splits(paths, partial(read_scored, columns=columns), options, output, limit)
    if len(scores := [score for score in splits.training.labels if score is not None]) == 1:
        name = splits.training.name
        raise UserError(f"{name}: every record has the score {scores[0]:g}, so there is nothing to learn.")
    splits.read_held_out()
    hidden = HIDDEN_SCORE if min(scores, default=0) > HIDDEN_SCORE else None
    labels = splits.assign_records(stratify_by_number, hidden)
    notes = [f"Training scores: from {min(labels['train']):g} to {max(labels['train']):g}"]
    return splits.write("scored", labels, notes=notes)
