"""The texts that make up one input of `predict`. The model's task decides how many there are."""

import logging
from collections.abc import Callable

import numpy as np

from mass.errors import UserError
from mass.inference.texts import BYTE_ORDER_MARK, clean_text, is_blank
from mass.spec import ModelSpec

logger = logging.getLogger(__name__)

Fields = tuple[str, ...]  # a text; a pair; a question and its context; or a context and its choices

_SEQUENCE_TYPES = (tuple, list, np.ndarray)


def resolve_text_count(spec: ModelSpec, requested: int | None) -> int | None:
    """Return 1 or 2, or None if the model accepts both a single text and a pair, or if it reads choices."""
    if requested not in (None, 1, 2):
        raise UserError(f"--text-count must be 1 or 2; found {requested!r}.")
    if spec.answer_head == "choice":
        if requested:
            raise UserError("--text-count does not apply to multiple choice, which reads a context and its choices.")
        return None
    stored = 2 if spec.answer_head == "span" else None if spec.input.is_imported else spec.input.text_count
    if stored and requested and stored != requested:
        raise UserError(f"--text-count is {requested}, but this model was trained with {stored}. Leave it out.")
    is_entailment = any(label.lower() == "entailment" for head in spec.heads.values() for label in head.labels)
    return stored or requested or (2 if is_entailment or spec.input.text_count == 2 else None)


class FieldParser:
    """Turns a line or a tuple into `Fields`, which are empty for a blank input."""

    def __init__(self, spec: ModelSpec, text_count: int | None, locate: Callable[[int], str]) -> None:
        """`locate` names an input by its number from 1."""
        self._task, self._locate = spec.answer_head, locate
        self._text_count = resolve_text_count(spec, text_count)
        # An imported single-text classifier still accepts a tuple, since its configuration may be outdated.
        self._is_line_one_text = (self._text_count or spec.input.text_count) == 1
        self._is_inferred = not text_count and (spec.input.is_imported or not spec.input.text_count)
        self._has_warned = False

    def parse(self, item: object, number: int) -> Fields:
        fields: Fields
        if isinstance(item, _SEQUENCE_TYPES):
            parts = list(item)
            if self._task == "choice" and len(parts) == 2 and isinstance(parts[1], _SEQUENCE_TYPES):
                parts = [parts[0], *parts[1]]
            fields = tuple(clean_text(part, number - 1) for part in parts)
            self._check_tuple_length(len(fields), number)
            if self._task == "span" and parts[1].startswith(BYTE_ORDER_MARK):
                fields = fields[0], " " + fields[1]  # keeps the answer's offsets valid in the caller's string
        else:
            line = clean_text(item, number - 1)
            fields = () if is_blank(line) else self._split_line(line, number)
        return () if all(map(is_blank, fields)) else fields

    def _check_tuple_length(self, length: int, number: int) -> None:
        if self._task == "choice":
            is_valid, expected = length >= 3, "(context, choice, choice, ...)"
        elif self._text_count == 2:
            is_valid, expected = length == 2, "(question, context)" if self._task == "span" else "(text, text)"
        elif self._text_count == 1:
            is_valid, expected = length == 1, "one text"
        else:
            is_valid, expected = length in (1, 2), "one text or (text, text)"
        if not is_valid:
            raise UserError(f"The input at index {number - 1} has length {length}, but this model reads {expected}.")

    def _split_line(self, line: str, number: int) -> Fields:
        if self._is_line_one_text:
            if self._text_count is None and "\t" in line.strip():
                self._warn_of_tab(number, "white space", "the model's configuration implies single texts")
            return (line,)
        if self._task == "span":
            question, tab, context = line.partition("\t")
            if not tab:
                raise self._build_error(number, "has no tab; expected `question<TAB>context`.")
            return question, context
        if self._task == "choice":
            columns = line.rstrip().split("\t")  # a blank choice keeps its number
            if len(columns) < 3:
                raise self._build_error(number, "has too few columns; expected `context<TAB>choice<TAB>choice...`.")
            return tuple(columns)
        columns = line.split("\t")
        if self._text_count is None or len(columns) > 2:
            columns = [column for column in columns if not is_blank(column)]
        if self._text_count == 2 and len(columns) != 2:
            actual = "one text" if len(columns) == 1 else f"{len(columns)} columns"
            expected = "this model reads pairs: `text<TAB>text`, or a tuple in Python"
            advice = "Read a table with --input FILE." + " For single texts, pass --text-count 1." * self._is_inferred
            raise self._build_error(number, f"has {actual}, but {expected}. {advice}")
        if len(columns) > 2:
            advice = "Pass --text-count 1 if tabs are part of the text, or read a table with --input FILE."
            raise self._build_error(number, f"has {len(columns)} columns; expected `text` or `text<TAB>text`. {advice}")
        if self._text_count is None and len(columns) == 2:
            self._warn_of_tab(number, "the separator of a pair", "the model does not record whether it reads pairs")
        return tuple(columns)

    def _warn_of_tab(self, number: int, meaning: str, reason: str) -> None:
        if not self._has_warned:
            logger.warning(
                f"{self._locate(number)} contains a tab, which is read as {meaning}, as in later lines: {reason}. "
                "Pass --text-count 1 if tabs are text, or --text-count 2 if they separate pairs."
            )
        self._has_warned = True

    def _build_error(self, number: int, problem: str) -> UserError:
        location = self._locate(number)
        return UserError(f"{location[0].upper()}{location[1:]} {problem}")
