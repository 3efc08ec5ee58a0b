"""The splits of a data directory of records: texts in `input0`, `input1` and so on, with labels of any kind."""

import logging
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mass.data.files import expand_paths
from mass.data.table import format_count
from mass.errors import UserError
from mass.prepare.parts import Part, split_validation, without_blanks
from mass.prepare.records import Record, Records
from mass.prepare.report import HIGH_RATIO, Report
from mass.prepare.source import Row, Source, spool_rows
from mass.prepare.splitter import Strata, select_validation
from mass.prepare.spool import Spool
from mass.prepare.vocabulary import VocabOptions
from mass.prepare.writer import FolderWriter, Output
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.labels import LabelFiles
from mass.text.lines import require_regular_file

logger = logging.getLogger(__name__)

SplitPaths = Mapping[str, Sequence[Path]]  # split -> files or directories


class Reader[Label](Protocol):
    def __call__(self, path: Path, *, text_count: int | None, needs_labels: bool) -> Records[Label]: ...


@dataclass(frozen=True, eq=False)
class RecordSet[Label]:
    """The records of all files of one split."""

    source: Source
    labels: Sequence[Label | None]  # distinct, in order of first occurrence
    label_indices: NDArray[np.int32]  # [records] into `labels`
    heads: Sequence[tuple[Records[Any], Record[Label]]]  # each file with its first record
    ids: Sequence[str]  # [records], or empty

    @classmethod
    def from_files(
        cls,
        paths: Sequence[Path],
        read: Reader[Label],
        text_count: int | None,
        *,
        needs_labels: bool,
        limit: int | None,
    ) -> "RecordSet[Label]":
        spool, files, heads, ids = Spool(), [], list[tuple[Records[Any], Record[Label]]](), list[str]()
        indices_by_label, label_indices = dict[Label | None, int](), array("i")

        def split_off_labels(records: Records[Label]) -> Iterator[Row]:
            nonlocal text_count
            first = None
            for record in islice(records, limit and limit - len(label_indices)):
                line, label, texts, record_id = record
                if first is None:
                    heads.append((records, first := record))
                    text_count = text_count or len(texts)
                if len(texts) != text_count:
                    raise UserError(
                        f"{records.locate(line)}: found {format_count(len(texts), 'text')}, but the first training "
                        f"record has {text_count}. Give all records the same columns."
                    )
                if record_id is not None:
                    ids.append(record_id)
                label_indices.append(indices_by_label.setdefault(label, len(indices_by_label)))
                yield line, texts

        for path in paths:
            if len(label_indices) == limit:
                break
            require_regular_file(path)
            records = read(path, text_count=text_count, needs_labels=needs_labels)
            if segments := spool_rows(spool, str(path), split_off_labels(records), records.line_unit):
                files.append([segment.require_text("text in each text column") for segment in segments])
            elif len(paths) > 1:  # such as an empty partition from Spark
                logger.warning(f"{path} holds no records.")
        if not files:
            raise UserError(f"{paths[0]} holds no records.")
        source = Source.from_segments([ANY_LANGUAGE] * len(files[0]), files)
        return cls(source, list(indices_by_label), np.frombuffer(label_indices, np.int32), heads, ids)

    @property
    def name(self) -> str:
        return self.source.name

    def relabel(self, convert: Callable[[Label], Label | None]) -> "RecordSet[Label]":
        """Return the records with `convert(label)` as their labels. None makes a record unlabelled."""
        indices: dict[Label | None, int] = {}
        converted = (None if label is None else convert(label) for label in self.labels)
        new_indices = np.array([indices.setdefault(label, len(indices)) for label in converted], np.int32)
        return replace(self, labels=list(indices), label_indices=new_indices[self.label_indices])

    def count_labels(self) -> Counter[Label]:
        counts = zip(self.labels, np.bincount(self.label_indices).tolist(), strict=True)
        return Counter({label: count for label, count in counts if label is not None})

    def locate_label(self, label: Label | None) -> str:
        """Return the file and line of the first record with `label`."""
        return self.source.columns[0].locate(int(np.argmax(self.label_indices == self.labels.index(label))))

    def get_labels(self, source: Source) -> list[Label]:
        return [label for index in self.label_indices[source.chosen].data if (label := self.labels[index]) is not None]

    def drop_unlabelled(self, split: str) -> Part:
        """Return the labelled records. A training record also needs all of its texts."""
        source = self.source
        if None in self.labels:
            source, where = source.select(self.label_indices != self.labels.index(None)), self.locate_label(None)
            if not len(source):
                raise UserError(f"{self.name}: every label is empty. Check --label-column.")
            count, total = len(self.source) - len(source), len(self.source)
            if split.startswith("test") and count >= total / 2:
                raise UserError(f"{where}: the label is empty, as in most records. Label the test file, or none of it.")
            level = logging.WARNING if count > HIGH_RATIO * total or split != "train" else logging.INFO
            logger.log(level, f"Dropped {count:,} of {total:,} records without a label, the first in {where}")
        part = without_blanks(split, source) if split == "train" else Part(split, source)
        return replace(part, unlabelled=len(self.source) - len(source))


class Splits[Label]:
    """The constructor reads only the training files, so that their errors precede those that follow from them."""

    def __init__(
        self, paths: SplitPaths, read: Reader[Label], options: VocabOptions, output: Output, limit: int | None
    ) -> None:
        self._paths, self._read = {split: expand_paths(own) for split, own in paths.items()}, read
        self._writer = FolderWriter([ANY_LANGUAGE], chain(*self._paths.values()), options, output)
        self.sets = {"train": RecordSet.from_files(self._paths["train"], read, None, needs_labels=True, limit=limit)}
        self._parts: list[Part] = []

    @property
    def training(self) -> RecordSet[Label]:
        return self.sets["train"]

    def read_held_out(self) -> None:
        text_count = len(self.training.source.columns)
        for split, paths in self._paths.items():
            if split != "train":
                needs_labels = not split.startswith("test")
                self.sets[split] = RecordSet.from_files(
                    paths, self._read, text_count, needs_labels=needs_labels, limit=None
                )

    def assign_records(
        self, get_strata: Callable[[RecordSet[Label], Source], Strata], hidden: object = None
    ) -> dict[str, list[Label]]:
        """Drop unusable records and split off validation if it is not given. Return the labels of each labelled split.

        `hidden` is what a test file may have throughout in place of labels.
        """
        labelled_splits = {"valid"}
        for split, records in self.sets.items():
            if split.startswith("test") and all(label in (None, hidden) for label in records.labels):
                logger.info(f"{records.name} has no labels, so only its text is stored")
                self._parts.append(Part(split, records.source))
            else:
                self._parts.append(records.drop_unlabelled(split))
                labelled_splits.add(split)
        if "valid" not in self.sets:
            source = self._parts[0].source
            # The choices of a question repeat by design, so only its context links it to others.
            keys = source.get_keys()
            mask = select_validation(
                keys[:1] if len(keys) > 2 else keys, source.name, get_strata(self.training, source)
            )
            self._parts[:1] = split_validation(self._parts[0], mask)
            self.sets["valid"] = self.training
        parts = [part for part in self._parts if part.split in labelled_splits]
        return {part.split: self.sets[part.split].get_labels(part.source) for part in parts}

    def write(
        self,
        kind: str,
        labels: LabelFiles | Mapping[str, Iterable[object]],
        *,
        dataset: str | None = None,
        notes: Sequence[str] = (),
    ) -> Report:
        """`labels` are names, or each split's numbers."""
        files: dict[Path, Iterable[str]] = {}
        if not isinstance(labels, LabelFiles):
            files = {layout.numbers_path(Path(), split): map(str, numbers) for split, numbers in labels.items()}
        for part in self._parts:
            if ids := self.sets[part.split].ids:
                files[layout.record_ids_path(Path(), part.split)] = compress(ids, part.source.chosen)
        names = labels if isinstance(labels, LabelFiles) else None
        header = next((records.header for records, _ in self.training.heads if records.header.names), None)
        parts = list(map(_add_prefixes, self._parts))
        return replace(self._writer.write(kind, parts, names, dataset=dataset, files=files, header=header), notes=notes)


def stratify_by_class(records: RecordSet[Any], source: Source) -> Strata:
    return Strata.from_ids(records.label_indices[source.chosen], are_classes=True)


def stratify_by_number(records: RecordSet[Any], source: Source) -> Strata:
    return Strata.from_scores(np.array(records.labels, np.float64)[records.label_indices[source.chosen]])


def _add_prefixes(part: Part) -> Part:
    directories = [layout.input_folder(Path(), index) for index in range(len(part.source.columns))]
    return replace(part, prefixes=[layout.monolingual_prefix(path, part.split, ANY_LANGUAGE) for path in directories])
