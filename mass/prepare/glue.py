"""`mass prepare glue`: the nine tasks of GLUE (Wang et al. 2019), from the benchmark's own files."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from mass.data.table import format_count, normalize_name
from mass.errors import UserError
from mass.prepare.labelled import one_each
from mass.prepare.records import Record, Records
from mass.prepare.report import Report, shortened
from mass.prepare.splits import SplitPaths, Splits, stratify_by_class, stratify_by_number
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import Output
from mass.text.lines import read_lines
from mass.text.numbers import is_integer, parse_number
from mass.utf8 import DEFAULT_ENCODING

logger = logging.getLogger(__name__)

_BINARY, _ENTAILMENT = ("0", "1"), ("entailment", "not_entailment")
_INFERENCE = ("contradiction", "entailment", "neutral")
_HIGHEST_SCORE = 5


@dataclass(frozen=True)
class GlueTask:
    """Columns count from 0. A test file has an index first, its texts last, and no label."""

    widths: tuple[int, ...]  # of files with labels
    texts: tuple[int, ...]
    label: int
    labels: tuple[str, ...]  # none for scores
    test_width: int
    has_header: bool = True
    has_broken_rows: bool = False

    def parse(self, label: str) -> str | float | None:
        if self.labels:
            return label.strip() if label.strip() in self.labels else None
        return score if (score := parse_number(label)) is not None and 0 <= score <= _HIGHEST_SCORE else None


GLUE_TASKS = {
    "cola": GlueTask((4,), (3,), 1, _BINARY, 2, has_header=False),
    "sst-2": GlueTask((2,), (0,), 1, _BINARY, 2),
    "mrpc": GlueTask((5,), (3, 4), 0, _BINARY, 5),
    "sts-b": GlueTask((10,), (7, 8), 9, (), 9),
    "qqp": GlueTask((6,), (3, 4), 5, _BINARY, 3, has_broken_rows=True),
    "mnli": GlueTask((12, 16), (8, 9), -1, _INFERENCE, 10),
    "qnli": GlueTask((4,), (1, 2), 3, _ENTAILMENT, 3),
    "rte": GlueTask((4,), (1, 2), 3, _ENTAILMENT, 3),
    "wnli": GlueTask((4,), (1, 2), 3, _BINARY, 3),
    "ax": GlueTask((8,), (5, 6), 7, _INFERENCE, 3),  # the diagnostic set, for MNLI models
}


@dataclass
class Faults:
    """The lines of a file that had the wrong number of columns."""

    repaired: set[int] = field(default_factory=set)
    skipped: set[int] = field(default_factory=set)

    def notes(self, path: Path) -> Iterator[str]:
        for lines, fate in (self.repaired, "repaired for a stray tab"), (self.skipped, "skipped as broken"):
            if lines:
                plural, listed = "s" * (len(lines) > 1), shortened([str(line) for line in sorted(lines)])
                yield f"{path}: {len(lines):,} row{plural} {fate} (line{plural} {listed})"


def glue_name(name: str) -> str:
    """`STS-B`, `stsb` and `sts_b` all give `sts-b`."""
    for known in GLUE_TASKS:
        if known.replace("-", "") == name.lower().replace("-", "").replace("_", ""):
            return known
    raise UserError(f"GLUE has no task {name!r}. Choose one of {', '.join(GLUE_TASKS)}.")


def find_task(path: Path, name: str, encoding: str = DEFAULT_ENCODING) -> str:
    """Return the task `name`, or "ax" for a file of the diagnostic set that is given as MNLI."""
    if (name := glue_name(name)) != "mnli":
        return name
    width, diagnostic = len(next(_read_rows(path, encoding), (0, []))[1]), GLUE_TASKS["ax"]
    return "ax" if width in (*diagnostic.widths, diagnostic.test_width) else name


def read_glue(
    path: Path, name: str, *, needs_labels: bool = True, faults: Faults | None = None, encoding: str = DEFAULT_ENCODING
) -> Iterator[Record[str | float]]:
    """Rows that were repaired or skipped are added to `faults`, or else told in a warning."""
    task, rows, found = (
        GLUE_TASKS[name := find_task(path, name, encoding)],
        _read_rows(path, encoding),
        faults or Faults(),
    )
    if (first := next(rows, None)) is None:
        return
    header = "\t".join(first[1]).rstrip().split("\t")
    width = len(header)
    is_test = width == task.test_width and (width not in task.widths or normalize_name(header[0]) == "index")
    if not is_test and width not in task.widths:
        raise UserError(
            f"{path}, line {first[0]}: found {format_count(width, 'column')} between tabs, but {name} has "
            f"{' or '.join(map(str, task.widths))}. Check --name; `mass prepare labelled` reads other tables."
        )
    if is_test and needs_labels:
        raise UserError(f"{path} has the columns of a {name} test file, without labels. It can only be the test set.")
    has_header = not is_integer(header[0]) if is_test else task.has_header and header[task.label].strip().isidentifier()
    if not has_header or (not is_test and task.parse(header[task.label]) is not None):
        rows = chain([first], rows)
    for line, row in rows:
        if len(fields := _without_stray_tabs(row, width)) != width:
            if is_test or not task.has_broken_rows:
                raise UserError(
                    f"{path}, line {line}: the row has {format_count(len(row), 'column')} instead of {width}."
                )
            found.skipped.add(line)
            continue
        if len(row) != width:
            found.repaired.add(line)
        if is_test:
            yield Record(line, None, tuple(fields[-len(task.texts) :]), fields[0].strip())
        elif (label := task.parse(fields[task.label])) is not None:
            yield Record(line, label, tuple(fields[place] for place in task.texts))
        else:
            known = ", ".join(task.labels) or f"numbers from 0 to {_HIGHEST_SCORE}"
            raise UserError(
                f"{path}, line {line}: found the label {fields[task.label][:40]!r}, but {name} has {known}."
            )
    for note in found.notes(path) if faults is None else ():
        logger.warning(note)


def prepare_glue(
    paths: SplitPaths,
    name: str,
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    *,
    encoding: str = DEFAULT_ENCODING,
) -> Report:
    task, faults = GLUE_TASKS[name := glue_name(name)], defaultdict[Path, Faults](Faults)

    def read(path: Path, *, text_count: int | None, needs_labels: bool) -> Records[str | float]:
        own = partial(read_glue, path, name, needs_labels=needs_labels, faults=faults[path], encoding=encoding)
        return Records(path, own)

    splits = Splits(paths, read, options, output, limit)
    splits.read_held_out()
    labels = splits.assign_records(stratify_by_class if task.labels else stratify_by_number)
    notes = [note for path, found in faults.items() for note in found.notes(path)]
    if task.labels:
        return splits.write("labelled", one_each(task.labels, labels), dataset=name, notes=notes)
    return splits.write("scored", labels, dataset=name, notes=notes)


def _read_rows(path: Path, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """Split at tabs. The table reader would reject the rows of uneven width that the benchmark's files have."""
    lines = enumerate(read_lines(path, encoding), start=1)
    return ((number, line.split("\t")) for number, line in lines if line.strip())


def _without_stray_tabs(row: list[str], width: int) -> list[str]:
    """Drops empty fields, the last first, while there are too many."""
    if len(row) <= width:
        return row
    stray = [place for place, text in enumerate(row) if not text.strip()][width - len(row) :]
    return [text for place, text in enumerate(row) if place not in stray]
