"""Which columns of a table contain the sources and the targets."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import Table, format_count, normalize_name
from mass.data.tables import open_table
from mass.errors import UserError
from mass.prepare.columns import COLUMN_NAME, get_header_keys, reject_title, select_names
from mass.text.numbers import parse_number

logger = logging.getLogger(__name__)

_FLAGS = ("--source-column", "--target-column")
_SOURCE_NAMES = (
    *("source", "src", "source_text", "src_text", "input", "inputs", "input_text", "original", "prompt", "question"),
    *("source text", "source_sentence", "source sentence", "input text", "article", "document", "dialogue", "text"),
)
_TARGET_NAMES = (
    *("target", "tgt", "trg", "target_text", "tgt_text", "targets", "reference", "ref", "output", "output_text"),
    *("target text", "target_sentence", "target sentence", "output text"),
    *("translation", "summary", "highlights", "completion", "response", "answer", "correction"),
)
# These do not show which side a column is, but they do show that a row is a header.
_OTHER_NAMES = ("title", "headline", "body", "content", "abstract", "subject", "sentence", "sentence1", "text_a")
# ISO 639-1 code, ISO 639-3 code and English name, and for some the ISO 639-2/B code and native names.
_LANGUAGES = (
    "af afr afrikaans,ar ara arabic,bg bul bulgarian,bn ben bengali,ca cat catalan,cs ces czech,da dan danish,"
    "de deu german ger deutsch,el ell greek,en eng english englisch anglais inglés 英文 英语 英語,"
    "es spa spanish español,et est estonian,fa fas persian,fi fin finnish,fr fra french fre français,"
    "he heb hebrew,hi hin hindi,hr hrv croatian,hu hun hungarian,id ind indonesian,is isl icelandic,"
    "it ita italian italiano,ja jpn japanese 日本語,kk kaz kazakh,ko kor korean 한국어,lt lit lithuanian,"
    "lv lav latvian,ms msa malay,ne nep nepali,nl nld dutch dut nederlands,no nor norwegian,pl pol polish polski,"
    "pt por portuguese português,ro ron romanian,ru rus russian русский,sk slk slovak,sl slv slovenian,"
    "sr srp serbian,sv swe swedish,sw swa swahili,ta tam tamil,te tel telugu,th tha thai,tl tgl tagalog,"
    "tr tur turkish,uk ukr ukrainian,ur urd urdu,vi vie vietnamese,zh zho chinese chi 中文"
)
_LANGUAGE_CODES = {name: names[0] for names in map(str.split, _LANGUAGES.split(",")) for name in names}
_LANGUAGE_COLUMN = re.compile(
    r"(?:.*\.|(?:text|sentence|source|target)[_ -])?([^\W\d_]+)(?:[_-][a-z]{2,4}|[_ -](?:sentence|text)| \(.+\))?"
)
_SAMPLE_ROW_COUNT = 100
_MIN_SENTENCE_CHARACTERS = 25


def _get_language(name: str) -> str | None:
    """Return the code of the language in a name such as `en`, `en-US`, `English`, `text_en` or `translation.en`."""
    match = _LANGUAGE_COLUMN.fullmatch(name.casefold())
    return _LANGUAGE_CODES.get(match[1]) if match else None


@dataclass(frozen=True)
class PairColumns:
    """`source` and `target` are the names, or numbers from 1, that the user gave."""

    langs: Sequence[str] = ("src", "tgt")
    source: str | None = None
    target: str | None = None
    options: ReadOptions = DEFAULT_READ_OPTIONS

    def open_table(self, path: Path) -> Table:
        has_names = bool(select_names([self.source, self.target]))
        return open_table(path, self.options, is_header=self.is_header, assume_header=has_names)

    def is_header(self, keys: Sequence[str]) -> bool:
        """By default a header needs two known names, since one may also be a text."""
        if names := select_names([self.source, self.target]):
            return not set(names).isdisjoint(keys)
        known = {*_SOURCE_NAMES, *_TARGET_NAMES, *map(_normalize_code, self.langs)}
        matches = {key for key in keys if _normalize_code(key) in known or _get_language(key)}
        is_by_language = all(_get_language(key) for key in matches)
        if is_by_language and len(set(map(_get_language, matches))) == 1:  # the pair `English`, `en`
            return len(keys) == 1 or matches == set(map(_normalize_code, self.langs))
        return len(matches) >= min(2, len(keys))

    def find(self, table: Table) -> list[int]:
        """Return the indices of the source and of the target."""
        names = zip((self.source, self.target), _FLAGS, strict=True)
        given = [table.find_column(name, flag) if name else None for name, flag in names]
        if given[0] is not None and given[0] == given[1]:
            raise UserError("--source-column and --target-column name the same column.")
        found = given.copy()
        for side in 0, 1:
            if found[side] is None:
                found[side] = self._find_by_name(table, side, found[1 - side])
        remaining = [index for index in _find_text_columns(table) if index not in found] if None in found else []
        if len(remaining) != found.count(None) or (len(remaining) == 2 and not _has_known_order(table, remaining)):
            raise self._get_layout_error(table)
        indices = [remaining.pop(0) if index is None else index for index in found]
        if table.column_names:
            self._check_languages(table, {self.langs[side]: indices[side] for side in (0, 1) if given[side] is None})
        else:
            reject_title(table)
            _check_first_row(table, indices, is_explicit=None not in given)
        return indices

    def _find_by_name(self, table: Table, side: int, other: int | None) -> int | None:
        """The name in `langs` decides, then another name of that language, then a name such as `source`."""
        keys, lang = get_header_keys(table), self.langs[side]
        code, other_code = _get_language(lang), _get_language(self.langs[1 - side])
        searches = [
            [
                index
                for index, key in enumerate(keys)
                if _normalize_code(key.rpartition(".")[2]) == _normalize_code(lang)
            ],
            [index for index, key in enumerate(keys) if code and code != other_code and _get_language(key) == code],
            *(table.match_columns(name) for name in (_SOURCE_NAMES, _TARGET_NAMES)[side]),
        ]
        if code == "id" and len(searches[1]) > 1:  # beside `indonesian`, a column `id` is an identifier
            searches[0] = [index for index in searches[1] if keys[index] != "id"]
        for indices in searches:
            if len(indices := [index for index in indices if index != other]) == 1:
                return indices[0]
        return None

    def _check_languages(self, table: Table, indices: Mapping[str, int]) -> None:
        """Reject a column that was found for one language and is named after another."""
        keys = get_header_keys(table)
        for lang, index in indices.items():
            expected, actual = _get_language(lang), _get_language(keys[index])
            if expected and actual and expected != actual:
                raise self._get_layout_error(table)

    def _get_layout_error(self, table: Table) -> UserError:
        where = table.locate(table.first_line)
        if table.column_names:
            return UserError(
                f"{where}: it is not clear which of the columns {table.format_column_names()} are the source and the "
                f"target{f' ({", ".join(self.langs)})' * all(self.langs)}. Pass --source-column and --target-column."
            )
        return UserError(
            f"{where}: found {format_count(len(table.data_columns), 'column')} instead of 2. Write a source, a tab "
            "and a target on each line, or pass --source-column and --target-column as numbers from 1."
        )


def read_pairs(path: Path, columns: PairColumns | None = None) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the line number of each pair, and its source and target."""
    columns = columns or PairColumns()
    table = columns.open_table(path)
    return table.read_texts(columns.find(table)) if table.column_count else iter(())


def _normalize_code(name: str) -> str:
    return name.casefold().replace("-", "_")


def _has_known_order(table: Table, indices: Sequence[int]) -> bool:
    """Without a header, or with two languages in place of those of `--langs`, the source is the first column."""
    keys = get_header_keys(table)
    return not keys or all(_get_language(keys[index]) for index in indices)


def _check_first_row(table: Table, indices: Sequence[int], *, is_explicit: bool) -> None:
    """Detect an unknown header: short names above sentences.

    TSV often has no header, so there it is only a warning, unless one of the names is a usual column name.
    """
    first, *others = (cells for _, cells in islice(table.read_texts(indices), _SAMPLE_ROW_COUNT))
    is_like_header = all(COLUMN_NAME.fullmatch(cell.strip()) for cell in first)
    if others and is_like_header and median(max(map(len, cells)) for cells in others) >= _MIN_SENTENCE_CHARACTERS:
        message = (
            f"{table.locate(table.first_line)} looks like a header: {first[0]!r}, {first[1]!r}. If it is one, pass "
            "its names as --source-column and --target-column; otherwise pass the columns' numbers."
        )
        has_usual_name = any(
            key in (*_SOURCE_NAMES, *_TARGET_NAMES, *_OTHER_NAMES) or (len(key) > 3 and _get_language(key))
            for key in map(normalize_name, first)
        )
        if (table.format != "tsv" or has_usual_name) and not is_explicit:
            raise UserError(message)
        logger.warning(message)


def _find_text_columns(table: Table) -> Sequence[int]:
    """Among more than two columns, those with only numbers are identifiers or scores."""
    if len(indices := table.data_columns) <= 2:
        return indices
    rows = [cells for _, cells in islice(table.read_rows(indices, optional=indices), _SAMPLE_ROW_COUNT)]
    return [
        index
        for index, column in zip(indices, zip(*rows, strict=True), strict=False)
        if any(isinstance(cell, str) and cell.strip() and parse_number(cell) is None for cell in column)
    ]
