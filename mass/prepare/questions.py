"""Reading questions whose answers are spans of a context: SQuAD v1.1's JSON, or a table with a question in each row."""

import ast
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from mass.data.cells import format_value, normalize_name
from mass.data.files import get_format
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.tables import open_table
from mass.errors import UserError
from mass.prepare.source import join_names
from mass.store.questions import Question
from mass.text.json_values import parse_json
from mass.text.lines import read_text
from mass.text.offsets import trimmed
from mass.text.subwords import Span

logger = logging.getLogger(__name__)

_FORM = (
    'SQuAD\'s form is {"data": [{"paragraphs": [{"context": ..., "qas": [{"id": ..., "question": ..., '
    '"answers": [{"text": ..., "answer_start": ...}]}]}]}]}.'
)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_MOST_IDS_SHOWN = 3

Entry = tuple[str, str, Any]  # a question's location in its file, its context, and its fields


def read_training_questions(
    *paths: Path, limit: int | None = None, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> list[Question]:
    """Those that can be learned from."""
    questions, path = _read(paths, options, limit), join_names(paths)
    usable = [question for question in questions if question.place and question.text.strip()]
    if not usable:
        raise UserError(f"{path} has no question with an answer that occurs in its context. {_FORM}")
    _report(path, [q.id for q in questions if not q.text.strip()], "skipped, as they are blank")
    lost = [q.id for q in questions if q.text.strip() and not q.place]
    _report(path, lost, "skipped, as no answer is at its answer_start or at one other place in the context")
    return usable


def read_held_out_questions(
    *paths: Path, needs_answers: bool = False, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> list[Question]:
    """All of them. Either each has an answer, or none has."""
    questions, path = _read(paths, options), join_names(paths)
    if not any(q.place or answer in q.context for q in questions for answer in q.answers):
        if needs_answers:
            raise UserError(f"{path} has no answers that occur in their contexts, so it can only serve as --test.")
        logger.info(f"{path} has no answers that occur in their contexts, so it cannot be scored")
        return [question._replace(answers=(), place=None) for question in questions]
    if unanswered := next((question for question in questions if not question.answers), None):
        raise UserError(
            f"{path}: the question {unanswered.id!r} has no answer, while others have. Give it one or remove it: "
            "unanswerable questions, as in SQuAD 2.0, are not supported."
        )
    return questions


def find_answer(context: str, text: str, start: int | None) -> Span | None:
    """Where an answer that is not at `start` must be: its only occurrence, or the only one that touches that place.

    Any white space matches any other.
    """
    pattern = r"\s+".join(map(re.escape, text.split()))
    places = [match.span() for match in re.finditer(pattern, context)]
    if len(places) > 1 and start is not None:
        places = [(first, end) for first, end in places if first < start + len(text) and start < end]
    return places[0] if len(places) == 1 else None


def _read(paths: Sequence[Path], options: ReadOptions, limit: int | None = None) -> list[Question]:
    questions, moved, path = [], [], join_names(paths)
    entries = chain.from_iterable(_read_entries(own, options) for own in paths)
    for number, (where, context, entry) in enumerate(islice(entries, limit), start=1):
        text = _text(entry, "question", where)
        name = _text(entry, "id", where) if entry.get("id") is not None else str(number)
        if entry.get("is_impossible") is True:
            raise UserError(
                f"{where} ({name!r}) is unanswerable, as in SQuAD 2.0. Only SQuAD v1.1 is supported, in which every "
                "question has an answer in its context. Remove those with `is_impossible`."
            )
        given = _list(entry, "answers", where) if entry.get("answers") is not None else []
        answers = [(answer, _start(fields)) for fields in given if (answer := _text(fields, "text", where)).strip()]
        place = _stated_place(context, answers)
        if not place and (place := next(filter(None, (find_answer(context, *answer) for answer in answers)), None)):
            moved.append(name)
        questions.append(Question(name, text, context, tuple(answer for answer, _ in answers), place))
    if not questions:
        raise UserError(f"{path} holds no questions. {_FORM}")
    name, count = Counter(question.id for question in questions).most_common(1)[0]
    if count > 1:
        raise UserError(f"{path}: {count:,} questions have the id {name!r}. Give each its own, as answers are by id.")
    _report(path, moved, "repaired, as the answer is not at its answer_start but elsewhere in the context")
    return questions


def _stated_place(context: str, answers: Sequence[tuple[str, int | None]]) -> Span | None:
    for text, start in answers:
        if start is not None and context.startswith(text, start):
            return trimmed(context, start, start + len(text))
    return None


def _read_entries(path: Path, options: ReadOptions) -> Iterator[Entry]:
    """Nested JSON is recognized by its content, whatever the file's name."""
    file_format = get_format(path)
    text = "" if file_format in ("parquet", "xlsx") else read_text(path, options.encoding)
    is_nested = text.lstrip().startswith(("{", "[")) and ('"paragraphs"' in text or '"qas"' in text)
    if not is_nested and (file_format not in (None, "json", "jsonl") or '"context"' in text):
        return _read_table_entries(path, options)
    return _read_nested_entries(path, text)


def _read_table_entries(path: Path, options: ReadOptions) -> Iterator[Entry]:
    """Read the layout of Hugging Face data sets: `id`, `context`, `question` and `answers`."""
    table = open_table(path, options, is_header=lambda keys: "context" in keys, assume_header=True)
    names = list(map(normalize_name, table.raw_column_names or ()))
    if not {"context", "question"} <= set(names):
        raise UserError(f"{path} needs the columns `context` and `question`, and has {table.format_column_names()}.")
    # Raw rows keep the line breaks of a context, which `answer_start` counts.
    for number, values in enumerate(table.read_raw_rows(), start=1):
        where, row = f"{path}, question {number}", dict(zip(names, values, strict=True))
        name, question, context = (format_value(row.get(name)) for name in ("id", "question", "context"))
        yield where, context, {"id": name or None, "question": question, "answers": _list_answers(row, where)}


def _list_answers(row: dict[str, Any], where: str) -> Any:
    """Return the answers of a table's row in SQuAD's form. They may be lists in one column, or columns of their own."""
    answers = row.get("answers", row.get("answer", row.get("answer_text")))
    if isinstance(answers, str) and answers.startswith(("{'", '{"', "[{")):  # as pandas writes an object to CSV
        try:
            answers = ast.literal_eval(answers)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise UserError(f"{where}: {answers[:40]!r} is not an object with `text` and `answer_start`.") from None
    if isinstance(answers, list) and all(isinstance(answer, dict) for answer in answers):
        return answers
    fields = answers if isinstance(answers, dict) else {"text": answers, "answer_start": row.get("answer_start")}
    columns = (value if isinstance(value, list) else [value] for value in map(fields.get, ("text", "answer_start")))
    return [{"text": format_value(text), "answer_start": start} for text, start in zip_longest(*columns)]


def _read_nested_entries(path: Path, text: str) -> Iterator[Entry]:
    try:
        content = parse_json(text, str(path), numbers_as_text=True)  # an answer may be a number
    except json.JSONDecodeError as error:
        problem = "it must be one object, not JSON Lines" if error.msg == "Extra data" else error.msg
        raise UserError(f"{path}, line {error.lineno}, column {error.colno}: bad JSON ({problem}). {_FORM}") from None
    for article_number, article in enumerate(_list(content, "data", str(path)), start=1):
        in_article = f"{path}, article {article_number}"
        for paragraph_number, paragraph in enumerate(_list(article, "paragraphs", in_article), start=1):
            where = f"{in_article}, paragraph {paragraph_number}"
            context = _text(paragraph, "context", where)
            for number, entry in enumerate(_list(paragraph, "qas", where), start=1):
                yield f"{where}, question {number}", context, entry


def _field(fields: Any, name: str, kind: type, what: str, where: str) -> Any:
    if not isinstance(fields, dict) or not isinstance(fields.get(name), kind):
        raise UserError(f"{where}: expected an object with {what} named {name!r}. {_FORM}")
    return fields[name]


def _list(fields: Any, name: str, where: str) -> list[Any]:
    return _field(fields, name, list, "a list", where)


def _text(fields: Any, name: str, where: str) -> str:
    text = _field(fields, name, str, "a string", where)
    if half := _HALF_CHARACTER.search(text):
        raise UserError(f"{where}: {name!r} holds {half[0]!a}, which is only half of a character. Remove it.")
    return text


def _start(answer: dict[str, Any]) -> int | None:
    """A start that is missing or no whole number is as good as a wrong one."""
    start = str(answer.get("answer_start")).removesuffix(".0")
    return int(start) if start.isdecimal() else None


def _report(path: str, ids: Sequence[str], what: str) -> None:
    if ids:
        shown = ", ".join(ids[:_MOST_IDS_SHOWN]) + ", ..." * (len(ids) > _MOST_IDS_SHOWN)
        logger.warning(f"{path}: {len(ids):,} of the questions ({shown}) are {what}.")
