"""The columns of a multiple-choice table, combined into a context and its choices as `mass prepare` does."""

from collections.abc import Iterator, Sequence

from mass.data.table import Cell, Table
from mass.errors import UserError
from mass.inference.fields import Fields
from mass.inference.texts import is_blank
from mass.prepare.choices import SWAG_TEXTS, ChoiceColumns, parse_list_literal
from mass.spec import InputSpec


def read_choice_inputs(table: Table, requested: ChoiceColumns, stored: InputSpec) -> Iterator[tuple[int, Fields]]:
    """Yield each row's line and its fields. `stored` names the columns of training."""
    if not requested.texts and all(map(table.match_columns, SWAG_TEXTS[1:])):
        rows = table.read_texts([table.find_column(name, requested.text_flag) for name in SWAG_TEXTS[1:]])
        stripped = ((line, list(map(str.strip, cells))) for line, cells in rows)
        return (
            (line, (context, *(f"{start} {ending}".strip() for ending in endings)))
            for line, (context, start, *endings) in stripped
        )
    columns = requested
    if not requested.texts and stored.text_columns and all(map(table.match_columns, stored.text_columns)):
        columns = ChoiceColumns(stored.text_columns, context_count=stored.context_column_count)
    indices = columns.find_texts(table)
    return (
        (line, _combine_cells(cells, columns.context_count, table.locate(line)))
        for line, cells in table.read_rows(indices, optional=indices)
    )


def _combine_cells(cells: Sequence[Cell], context_count: int, location: str) -> Fields:
    texts = [text for cell in cells for text in ([cell] if isinstance(cell, str) else cell)]
    if all(map(is_blank, texts)):
        return ("",) * 3
    context, choices = " ".join(filter(str.strip, texts[:context_count])), texts[context_count:]
    if len(choices) == 1:
        choices = list(parse_list_literal(choices[0]))
    while choices and is_blank(choices[-1]):  # a row with fewer choices than the table has columns
        choices.pop()
    if len(choices) < 2:
        raise UserError(f"{location}: a row needs a context and at least two choices; found {len(choices)}.")
    return context, *choices
