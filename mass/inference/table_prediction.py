"""`mass predict --input`: the rows of tables, with a prediction and its score added to each."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from mass.data.cells import MISSING, normalize_name
from mass.data.options import ReadOptions
from mass.data.table import Table
from mass.errors import UserError
from mass.inference.fields import Fields, resolve_text_count
from mass.inference.prediction import Predicting, Prediction
from mass.inference.submissions import choose_label_format
from mass.inference.table_columns import ColumnRequest, ColumnSelector
from mass.inference.texts import split_into_blocks

logger = logging.getLogger(__name__)

_ADDED_NAMES = ("prediction", "score")


class TablePrediction:
    """Streams each table twice in parallel: once for its texts, and once for the cells that are copied."""

    def __init__(
        self,
        model: Predicting,
        paths: Sequence[Path],
        columns: ColumnRequest,
        read_options: ReadOptions,
        options: Mapping[str, Any],
    ) -> None:
        """`options` are the keywords of `predict`."""
        self._model, self._options = model, options
        model.predict([], **options)  # an unsuitable model or option is reported before any table is read
        selector = ColumnSelector(model.spec, resolve_text_count(model.spec, options.get("text_count")), columns)
        self._tables, self._inputs = zip(*(selector.open(path, read_options) for path in paths), strict=True)
        self._format_labels = choose_label_format([name for head in model.spec.heads.values() for name in head.labels])

    @property
    def template(self) -> Table | None:
        """The table whose dialect and column types the output keeps."""
        first = self._tables[0]
        return first if all(table.raw_column_names == first.raw_column_names for table in self._tables) else None

    def get_column_names(self, *, are_required: bool = False) -> list[str] | None:
        """Return None if the input has no header, unless names `are_required`. An input column is never replaced."""
        if self._input_names is None:
            unnamed = [""] * self._tables[0].column_count  # the writer numbers them
            return [*unnamed, *_ADDED_NAMES] if are_required else None
        taken = set(map(normalize_name, self._input_names))
        suffixes = chain([""], (f"_{number}" for number in count(2)))
        suffix = next(suffix for suffix in suffixes if taken.isdisjoint(name + suffix for name in _ADDED_NAMES))
        added = [name + suffix for name in _ADDED_NAMES]
        if suffix:
            logger.info(f"The input has a `prediction` or `score` column, so the new ones are {' and '.join(added)}")
        return [*self._input_names, *added]

    def read_rows(self) -> Iterator[list[Any]]:
        for cells, prediction in zip(self._read_input_rows(), self.predict(), strict=True):
            yield [*cells, *self._format_prediction(prediction)]

    def predict(self) -> Iterator[Prediction]:
        """Yield one prediction for each row. This consumes the inputs, so call it or `read_rows` once."""
        pending: deque[tuple[Table, int]] = deque()  # the table and line of each input that is not yet answered
        answered_count = 0

        def read_inputs() -> Iterator[Fields]:
            for table, inputs in zip(self._tables, self._inputs, strict=True):
                for line, fields in inputs:
                    pending.append((table, line))
                    yield fields

        def locate(number: int) -> str:
            table, line = pending[number - answered_count - 1]
            return table.locate(line)

        for block in self._model.predict_blocks(split_into_blocks(read_inputs()), locate=locate, **self._options):
            yield from block
            answered_count += len(block)
            pending.clear()

    @cached_property
    def _input_names(self) -> Sequence[str] | None:
        """The union of the tables' column names, in order of appearance."""
        first = self._tables[0]
        for table in self._tables:
            names = table.raw_column_names
            is_same = names == first.raw_column_names and (names or table.column_count == first.column_count)
            if not is_same and not (_has_distinct_names(first) and _has_distinct_names(table)):
                raise UserError(
                    f"{first.path} and {table.path} have different columns, and no distinct names to match them by. "
                    "Predict them separately."
                )
        if self.template:
            return first.raw_column_names
        return list(dict.fromkeys(name for table in self._tables for name in table.raw_column_names))

    def _read_input_rows(self) -> Iterator[Sequence[Any]]:
        for table in self._tables:
            if self.template:
                yield from table.read_raw_rows()
                continue
            for cells in table.read_raw_rows():
                by_name = dict(zip(table.raw_column_names, cells, strict=True))
                yield [by_name.get(name, MISSING) for name in self._input_names or ()]

    def _format_prediction(self, prediction: Prediction) -> tuple[str | float | None, float | None]:
        """Return the cells `prediction` and `score`. Both are None for a blank text."""
        if prediction.value is not None:
            return float(prediction.label), None
        if not prediction.scores:
            return None, None
        score = next(iter(prediction.scores.values()))
        if prediction.labels is not None:
            return self._format_labels(prediction.labels), score if prediction.labels else None
        return int(prediction.label) if self._model.spec.answer_head == "choice" else prediction.label, score


def _has_distinct_names(table: Table) -> bool:
    return table.raw_column_names is not None and len(set(table.raw_column_names)) == len(table.raw_column_names)
