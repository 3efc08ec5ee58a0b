"""`mass prepare lines` and `docs`: running text, with a document or a sentence on each line."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mass.data.files import expand_paths
from mass.errors import UserError
from mass.prepare.columns import TableHeader
from mass.prepare.parts import Part, split_validation, without_blanks
from mass.prepare.report import Report
from mass.prepare.running_text import TextColumns
from mass.prepare.source import Block, Row, Segment, Source, spool_rows
from mass.prepare.splitter import get_validation_count, require_two_records, select_validation
from mass.prepare.spool import Spool
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import FolderWriter, Output
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.text.sentences import split_sentences
from mass.workers import map_in_order

logger = logging.getLogger(__name__)


def prepare_running_text(
    kind: str,
    paths: Mapping[str, Sequence[Path]],
    columns: TextColumns,
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    *,
    splits_sentences: bool = False,
) -> Report:
    """`kind` is "lines" or "docs", and `limit` counts the training documents.

    With `splits_sentences`, each line of plain text is a document, as each row of a table always is.
    """
    files = {split: expand_paths(own) for split, own in paths.items()}
    writer = FolderWriter([ANY_LANGUAGE], chain(*files.values()), options, output)
    parts, headers = [], {}
    for split, own in files.items():
        own_limit = limit if split == "train" else None
        text, headers[split] = _measure_files(own, columns, own_limit, kind, splits_sentences)
        if kind == "docs":
            _warn_of_layout(text, splits_sentences or bool(headers[split]))
        parts.append(Part(split, text) if kind == "docs" else without_blanks(split, text))
    if "valid" not in files:
        parts[:1] = _split_documents(parts[0]) if kind == "docs" else split_validation(parts[0])
    parts = [_add_prefix(_with_separators(part) if kind == "docs" else part) for part in parts]
    return writer.write(kind, parts, header=headers["train"])


def _add_prefix(part: Part) -> Part:
    return replace(part, prefixes=[layout.monolingual_prefix(Path(), part.split, ANY_LANGUAGE)], is_running_text=True)


def _measure_files(
    paths: Sequence[Path], columns: TextColumns, limit: int | None, kind: str, splits_sentences: bool
) -> tuple[Source, TableHeader | None]:
    """Return the first `limit` documents of `paths`, and the first header of a table."""
    spool, segments, header = Spool(), [], None
    for path in paths:
        if limit == 0:
            break
        file = columns.open_file(path)
        is_by_line, header = kind == "lines" or splits_sentences or bool(file.table), header or file.header
        line_count = None
        if limit is not None:
            line_count, limit = _count_lines(file.read_lines(), limit, is_by_line)
        if not (segment := file.measure(spool, line_count)).sizes.any():
            continue
        if kind == "docs":
            segment = _split_into_sentences(segment, spool) if is_by_line else _end_document(segment)
        segments.append([segment])
    if not segments:
        raise UserError(f"{paths[0]} holds no text. It needs a document or a sentence on each line.")
    return Source.from_segments([ANY_LANGUAGE], segments), header


def _count_lines(lines: Iterator[str], limit: int, is_by_line: bool) -> tuple[int | None, int]:
    """Return the number of lines of the first `limit` documents (None for all lines), and the remaining limit."""
    in_document = False
    for index, line in enumerate(lines):
        has_text = bool(line.strip())
        if has_text and (is_by_line or not in_document):
            if not limit:
                return index, 0
            limit -= 1
        in_document = has_text
    return None, limit


def _end_document(segment: Segment) -> Segment:
    """Append a blank line, since a document does not continue in the next file."""

    def read() -> Iterator[str]:
        # A byte-level tokenizer would make tokens of the spaces on a blank line.
        return chain(("" if line.isspace() else line for line in segment.read()), [""])

    return replace(segment, read=read, sizes=np.pad(segment.sizes, (0, 1)), keys=np.pad(segment.keys, (0, 1)))


def _split_into_sentences(documents: Segment, spool: Spool) -> Segment:
    """The result is spooled, because splitting is slow and the text is read several times."""
    blocks = Source.from_segments([ANY_LANGUAGE], [[documents]]).blocks()
    with closing(map_in_order(_split_block, blocks)) as results:
        numbers = range(1, len(documents.sizes) + 1) if documents.line_numbers is None else documents.line_numbers.data
        rows: Iterator[Row] = (
            (number, (sentence,))
            for number, sentences in zip(numbers, chain.from_iterable(results), strict=True)
            for sentence in sentences
        )
        return spool_rows(spool, documents.name, rows, documents.line_unit)[0]


def _split_block(block: Block) -> list[list[str]]:
    return [[*split_sentences(line), ""] for line in block[0]]


def _sentences(text: Source) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The line of each chosen sentence, and the number of its document among them."""
    lines = np.flatnonzero(text.without_blanks().chosen)
    return lines, np.cumsum(np.diff(lines, prepend=lines[0]) > 1)


def _warn_of_layout(text: Source, by_line: bool) -> None:
    lines, documents = _sentences(text)
    if by_line:
        advice = "With --split-sentences, each line must hold a whole document with its punctuation."
    else:
        advice = (
            "Write a sentence on each line and a blank line between documents, "
            "or add --split-sentences if each line is a document."
        )
    if documents[-1] == 0:
        logger.warning(f"{text.name} is a single document. {advice}")
    elif documents[-1] + 1 == len(lines):
        logger.warning(f"Every document of {text.name} has only one sentence. {advice}")


def _split_documents(training: Part) -> list[Part]:
    """Hold out whole documents, since neighbouring sentences give each other away, or else the end of the only one."""
    lines, documents = _sentences(text := training.source)
    if documents[-1] > 0:
        starts = np.flatnonzero(np.diff(documents, prepend=-1))
        document_keys = np.add.reduceat(text.columns[0].keys[lines], starts)  # equal for the same sentences
        mask = select_validation([document_keys], text.name)[documents]
    else:
        require_two_records(len(lines), text.name)
        mask = np.arange(len(lines)) >= len(lines) - get_validation_count(len(lines))
    return split_validation(replace(training, source=text.only(lines)), mask)


def _with_separators(part: Part) -> Part:
    """The sentences, and the first blank line after each document but the last."""
    lines, documents = _sentences(part.source)
    separators = lines[:-1][np.diff(documents) > 0] + 1
    return replace(part, source=part.source.only(np.concatenate([lines, separators])), documents=len(separators) + 1)
