"""`mass prepare parallel` and `pairs`: sentence pairs and monolingual text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from mass.data.files import expand_paths
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.errors import UserError
from mass.prepare.columns import TableHeader
from mass.prepare.duplicates import Keys, find_members
from mass.prepare.pair_columns import PairColumns
from mass.prepare.pairs import PairInput, find_pair_inputs, measure_pairs
from mass.prepare.parts import Part, split_validation, without_blanks
from mass.prepare.report import Report
from mass.prepare.running_text import TextColumns
from mass.prepare.source import Source
from mass.prepare.splitter import select_validation
from mass.prepare.spool import Spool
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import FolderWriter, Output, write_lines
from mass.store import layout
from mass.store.staging import is_vacant, staged_folder


class Text(Protocol):
    """Text in any form that can be turned into line-aligned files."""

    @property
    def langs(self) -> Sequence[str]: ...

    def inputs(self) -> list[Path]: ...

    def opened(self) -> AbstractContextManager["ParallelText"]: ...


@dataclass(frozen=True)
class ParallelText:
    langs: Sequence[str]
    paths: Mapping[str, Sequence[Path]]  # split -> file names up to ".LANG", tables, or directories of either
    mono: Sequence[tuple[str, Path]] = ()
    limit: int | None = None  # lines per training file
    pairs_as_mono: bool = False  # a language without monolingual text gets its side of the pairs
    openings: Sequence[str] = ()  # languages that are never output, and of whose lines only the start is wanted
    kind: str = "parallel"  # for "pairs", a file of any name is a table
    read_options: ReadOptions = DEFAULT_READ_OPTIONS
    source_column: str | None = None
    target_column: str | None = None
    text_columns: Sequence[str] = ()  # of monolingual tables

    def __post_init__(self) -> None:
        check_langs(self.langs, of_pairs=bool(self.paths))
        require_listed("--mono", [lang for lang, _ in self.mono], self.langs)
        if "train" not in self.paths and (missing := [lang for lang in self.langs if lang not in dict(self.mono)]):
            raise UserError(f"There is no training text for {missing[0]}. Add --train or --mono {missing[0]}=FILE.")

    def inputs(self) -> list[Path]:
        pairs = [path for split in self.paths for files in self.find_inputs(split) for path in files]
        return [*pairs, *(path for _, path in self.mono)]

    def opened(self) -> AbstractContextManager["ParallelText"]:
        return nullcontext(self)

    def find_inputs(self, split: str) -> list[PairInput]:
        return find_pair_inputs(self.paths[split], self.langs, f"--{split}", any_name=self.kind == "pairs")


def check_langs(langs: Sequence[str], *, of_pairs: bool) -> None:
    for lang in langs:
        if not re.fullmatch(r"\w+", lang):  # `-` and `.` separate the parts of file names and of steps
            raise UserError(
                f"--langs: {lang!r} is not a language code. Codes hold letters, digits and `_`, never `-`, "
                "and commas separate them: en,pt_br."
            )
    if len(set(langs)) < len(langs):
        raise UserError("--langs names a language twice. Give the two sides different names, such as src,tgt.")
    if of_pairs and len(langs) != 2:
        raise UserError(f"Pairs need two languages, such as --langs en,de; found {','.join(langs)}.")


def require_listed(flag: str, named: Iterable[str], langs: Sequence[str]) -> None:
    for lang in named:
        if lang not in langs:
            raise UserError(f"{flag} names {lang}, which is not among --langs {','.join(langs)}.")


def prepare_parallel(text: Text, options: VocabOptions, output: Output, *, truncate: bool = False) -> Report:
    """Flags and files are checked before anything slow starts."""
    require_listed("--segment", options.segment, text.langs)
    writer = FolderWriter(text.langs, text.inputs(), options, output)
    with text.opened() as files:
        pairs, header = _build_pair_parts(files, truncate=truncate)
        parts = [replace(part, openings=files.openings) for part in (*pairs, *_build_monolingual_parts(files, pairs))]
        return writer.write(files.kind, parts, header=header)


def write_plain_text(text: Text, out: Path) -> dict[str, int]:
    """Write the pairs as `out/SPLIT.LANG`, in the splits that a data folder would have. Returns their sizes."""
    if not is_vacant(out):
        raise UserError(f"--out {out} is not empty. Name a new folder.")
    with text.opened() as files:
        pairs, _ = _build_pair_parts(files)
        with staged_folder(out) as folder:
            for part in pairs:
                for lang, side in zip(text.langs, part.source.sides(), strict=True):
                    write_lines(folder / f"{part.split}.{lang}", side.lines())
    return {part.split: len(part.source) for part in pairs}


def _build_pair_parts(text: ParallelText, *, truncate: bool = False) -> tuple[list[Part], TableHeader | None]:
    """Return the splits of the pairs, and the header of the training table."""

    def add_prefixes(part: Part) -> Part:
        first, second = sorted(part.source.langs)
        prefixes = [layout.parallel_prefix(Path(), part.split, (first, second), lang) for lang in part.source.langs]
        # A truncated pair is no longer a translation. Held-out pairs must stay in line with their references.
        drop_long = part.is_training and not truncate
        return replace(part, prefixes=prefixes, drop_long=drop_long, keeps_raw=not part.is_training)

    parts, header = list[Part](), None
    columns = PairColumns(text.langs, text.source_column, text.target_column, text.read_options)
    for split in text.paths:
        if split != "train":
            parts.append(Part(split, measure_pairs(text.find_inputs(split), columns)[0]))
            continue
        source, header = measure_pairs(text.find_inputs(split), columns, text.limit)
        part = without_blanks(split, source)
        parts += [part] if "valid" in text.paths else split_validation(part)
    return list(map(add_prefixes, parts)), header


def _build_monolingual_parts(text: ParallelText, pairs: Sequence[Part]) -> list[Part]:
    parts, columns = list[Part](), TextColumns(text.text_columns, text.read_options)
    for side, lang in enumerate(text.langs):
        if paths := expand_paths(path for mono_lang, path in text.mono if mono_lang == lang):
            spool = Spool()
            files = [[columns.open_file(path, lang).measure(spool, text.limit).require_text()] for path in paths]
            sides = [replace(part, source=part.source.sides()[side]) for part in pairs]
            parts += _split_monolingual(without_blanks("train", Source.from_segments([lang], files)), sides)
        elif text.pairs_as_mono:
            parts += [
                Part(
                    part.split, part.source.sides()[side].without_blanks(), set_aside=part.set_aside, repeats_pairs=True
                )
                for part in pairs
                if part.split != "test"
            ]
    return [
        replace(part, prefixes=[layout.monolingual_prefix(Path(), part.split, part.source.langs[0])]) for part in parts
    ]


def _split_monolingual(training: Part, sides: Sequence[Part]) -> list[Part]:
    """Split so that a sentence that is also in `sides`, the same language's side of the pairs, stays in its split."""

    def get_side_keys(parts: Iterable[Part]) -> Keys:
        return np.concatenate([np.zeros(0, np.int64), *(part.source.get_keys()[0] for part in parts)])

    (keys,) = training.source.get_keys()
    in_training = find_members(keys, get_side_keys(side for side in sides if side.is_training))
    in_validation = find_members(keys, get_side_keys(side for side in sides if side.set_aside)) & ~in_training
    if (in_training | in_validation).all() and in_training.any() and in_validation.any():
        return split_validation(training, in_validation)
    mask = select_validation([keys], training.source.name, avoided=in_training)
    return split_validation(training, mask if (mask | in_validation).all() else mask | in_validation)
