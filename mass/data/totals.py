"""Recognition of the totals row that a spreadsheet may have below its records."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mass.errors import UserError
from mass.text.numbers import NumberFormat

_CAPTION = re.compile(
    r"\W*((?P<mean>average|mean|平均值?)|(grand |sub-?)?totals?|sum|count|summe|gesamt(summe|ergebnis)?|итого"
    r"|[合总總][计計])\W*(\(\d+[\w ]*\)\W*)?",
    re.IGNORECASE,
)
_COUNT_UNIT = re.compile(r"(?<=\d) (rows|records|items|entries)$", re.IGNORECASE)
_FORMULA = re.compile(r"=(SUM|SUBTOTAL|AVERAGE|COUNTA?)\(.*\)", re.IGNORECASE)


@dataclass
class _ColumnStatistics:
    total: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf
    number_count: int = 0
    text_count: int = 0
    max_decimal_count: int = 0

    def add(self, cell: str) -> None:
        if (number := _parse_number(cell)) is None:
            self.text_count += bool(cell)
            return
        self.total, self.number_count = self.total + number, self.number_count + 1
        self.minimum, self.maximum = min(self.minimum, number), max(self.maximum, number)
        self.max_decimal_count = max(self.max_decimal_count, _count_decimals(cell))

    def is_aggregate(self, cell: str, *, is_mean: bool) -> bool:
        """Return whether `cell` is the column's rounded mean or, unless `is_mean`, its sum or count."""
        if (number := _parse_number(cell)) is None:  # a formula
            return True
        tolerance = max(0.5 * 10 ** -_count_decimals(cell), abs(number) * 1e-9)
        aggregates = [self.total / self.number_count] if self.number_count else []
        aggregates += [] if is_mean else [self.total, self.number_count + self.text_count]
        return any(abs(number - aggregate) <= tolerance for aggregate in aggregates)

    def is_next_id(self, cell: str) -> bool:
        """Return whether the column numbers its rows and `cell` continues that."""
        is_consecutive = not self.max_decimal_count and self.maximum - self.minimum + 1 == self.number_count
        return is_consecutive and _parse_number(cell) == self.maximum + 1

    def is_typical(self, cell: str) -> bool:
        """Return whether a record could have `cell` in this column."""
        number = _parse_number(cell)
        in_range = number is not None and self.minimum <= number <= self.maximum
        return in_range and _count_decimals(cell) <= self.max_decimal_count


def is_footer_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` may follow a totals row: a note in one cell, or a further caption such as "Average"."""
    return sum(1 for cell in cells if cell.strip()) == 1 or _split_caption(cells) is not None


def _split_caption(cells: Sequence[str]) -> tuple[int, re.Match[str], dict[int, str]] | None:
    """If `cells` are one caption and otherwise numbers, return its index, its match, and the numbers by index."""
    filled = {index: _COUNT_UNIT.sub("", cell.strip()) for index, cell in enumerate(cells) if cell.strip()}
    words = [index for index, cell in filled.items() if _parse_number(cell) is None and not _FORMULA.fullmatch(cell)]
    if len(cells) < 2 or len(words) != 1 or not (match := _CAPTION.fullmatch(filled.pop(words[0]))):
        return None
    return words[0], match, filled


def is_totals_row(cells: Sequence[str], rows_above: Iterable[Sequence[str]], where: str) -> bool:
    """Return whether the row `cells` is a caption such as "Total" with aggregates of `rows_above`.

    `rows_above` is read only if the row has that form. If it could equally be a record, the error names `where`.
    """
    if (parts := _split_caption(cells)) is None:
        return False
    caption_index, match, filled = parts
    columns, row_count = {index: _ColumnStatistics() for index in range(len(cells))}, 0
    for row in rows_above:
        stripped = [cell.strip() for cell in row[: len(cells)]]
        has_caption = stripped[caption_index : caption_index + 1] == [match[0]]
        if has_caption or (not filled and sum(map(bool, stripped)) == 1):
            return False  # other rows look the same: "average" may be a class
        row_count += 1
        for index, cell in enumerate(stripped):
            if index in filled or index == caption_index:
                columns[index].add(cell)
    if row_count < 2:
        return False
    numbers = [(columns[index], cell) for index, cell in filled.items()]
    if not columns[caption_index].text_count or not any(column.number_count for column, _ in numbers):
        return True  # a word among numbers, or numbers among texts
    if any(column.is_next_id(cell) for column, cell in numbers):
        return False
    are_aggregates = all(column.is_aggregate(cell, is_mean=bool(match["mean"])) for column, cell in numbers)
    are_typical = all(column.is_typical(cell) for column, cell in numbers)
    if are_aggregates != are_typical:
        return are_aggregates
    if match["mean"] and not any(column.is_aggregate(cell, is_mean=True) for column, cell in numbers):
        return False
    raise UserError(f"{where} looks like a row of totals. Remove it, or move it up if it is a record.")


def _parse_number(cell: str) -> float | None:
    number = NumberFormat(".").parse(cell)
    return NumberFormat(",").parse(cell) if number is None else number


def _count_decimals(cell: str) -> int:
    return len(match[1]) if (match := re.search(r"[.,](\d+)$", cell)) else 0
