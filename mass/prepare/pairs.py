"""The input files of sources and targets: a file for each language, or a table."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from mass.data.files import expand_paths, get_format
from mass.errors import UserError
from mass.prepare.columns import TableHeader
from mass.prepare.pair_columns import PairColumns
from mass.prepare.source import Segment, Source, count_aligned_lines, spool_rows
from mass.prepare.spool import Spool
from mass.text.lines import plain_or_gzipped, read_lines

PairInput = tuple[Path, ...]  # the source file and the target file, or one table

_FORM = "a source, a tab and a target on each line"


def find_pair_inputs(paths: Sequence[Path], langs: Sequence[str], flag: str, *, any_name: bool) -> list[PairInput]:
    """Resolve prefixes, tables and directories of either. With `any_name`, a file of any name is a table."""
    inputs: list[PairInput] = []
    for path in paths:
        has_sides = all(plain_or_gzipped(Path(f"{path}.{lang}")) for lang in langs)
        if not has_sides and path.is_dir():
            inputs += _search_directory(path, langs, flag, any_name=any_name)
        elif not has_sides and (get_format(path) or any_name):
            inputs.append((path,))
        else:
            inputs.append(_find_sides(path, langs, flag))
    expand_paths(files[0] for files in inputs)  # rejects a file that is given twice
    return inputs


def _search_directory(directory: Path, langs: Sequence[str], flag: str, *, any_name: bool) -> list[PairInput]:
    prefixes = {path: _get_prefix(path, langs) for path in expand_paths([directory])}
    takes_all = any_name and not any(prefixes.values())
    inputs = [
        _find_sides(prefix, langs, flag) if prefix else (path,)
        for path, prefix in prefixes.items()
        if prefix or takes_all or get_format(path)
    ]
    if not inputs:
        raise UserError(f"{flag} {directory} contains neither tables nor files named *.{' and *.'.join(langs)}.")
    return list(dict.fromkeys(inputs))


def _get_prefix(path: Path, langs: Sequence[str]) -> Path | None:
    stem, _, lang = path.name.removesuffix(".gz").rpartition(".")
    return path.with_name(stem) if stem and lang in langs else None


def _find_sides(prefix: Path, langs: Sequence[str], flag: str) -> PairInput:
    sides = []
    for lang in langs:
        if (side := plain_or_gzipped(Path(f"{prefix}.{lang}"))) is None:
            raise UserError(f"{prefix}.{lang} does not exist. {flag} takes the file name without its final `.{lang}`.")
        sides.append(side)
    return tuple(sides)


def measure_pairs(
    inputs: Sequence[PairInput], columns: PairColumns, limit: int | None = None
) -> tuple[Source, TableHeader | None]:
    """Return the first `limit` pairs of each input, and the first header of a table."""
    spool, files, headers = Spool(), [], []
    for paths in inputs:
        if len(paths) > 1:
            files.append([side.truncate(limit) for side in _measure_sides(paths, columns.options.encoding)])
            continue
        table = columns.open_table(paths[0])
        indices = columns.find(table) if table.column_count else []
        rows = islice(table.read_texts(indices), limit) if indices else ()
        if not (sides := spool_rows(spool, str(table.path), rows, table.line_unit)):
            raise UserError(f"{table.path} holds no text. It needs {_FORM}.")
        files.append([side.require_text(_FORM) for side in sides])
        headers.append(TableHeader.from_table(table, indices[:1]))
    return Source.from_segments(columns.langs, files), next((header for header in headers if header.names), None)


def _measure_sides(paths: PairInput, encoding: str) -> list[Segment]:
    """Read to the end despite any limit: unequal lengths are the only sign of a missing line near the top."""
    sides = [Segment.from_lines(path, partial(read_lines, path, encoding)).require_text() for path in paths]
    count = count_aligned_lines([side.name for side in sides], [side.sizes for side in sides])
    return [side.truncate(count) for side in sides]
