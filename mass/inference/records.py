"""Raw files of labelled records, read like the one split of a data folder."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.data.table import format_count
from mass.errors import UserError, flag_of
from mass.inference.fields import resolve_text_count
from mass.inference.loaded import Loaded
from mass.inference.submissions import GLUE_NAMES
from mass.prepare.choices import ChoiceColumns, is_swag, read_choices, read_swag
from mass.prepare.columns import Columns
from mass.prepare.glue import GLUE_TASKS, find_task, read_glue
from mass.prepare.label_spelling import choose_spellings, find_unlabelled, match_labels
from mass.prepare.multilabel import read_multilabel
from mass.prepare.records import Record, Records, read_labelled
from mass.prepare.report import UnknownText
from mass.prepare.scored import HIDDEN_SCORE, read_scored
from mass.prepare.source import join_names
from mass.store.corpus import Corpus
from mass.store.folder import Choices, DataFolder
from mass.store.labels import in_order
from mass.store.manifest import Manifest
from mass.text.codec import Codec, SpecialTokens
from mass.text.numbers import is_integer

logger = logging.getLogger(__name__)

_DIAGNOSTIC_FILE_NAMES = ("ax.tsv", "diagnostic.tsv")
_TABLE = ("text_column", "label_column")
_OBEYED = {
    "labelled": (*_TABLE, "glue"),
    "scored": (*_TABLE, "glue"),
    "multilabel": (*_TABLE, "label_separator"),
    "choices": ("context_column", "choice_columns", "label_column", "first_label"),
}

Row = tuple[Records[Any], Record[Any]]  # a record with its file


@dataclass(frozen=True)
class FileFormat:
    """What the user has said about a file. A field's name is also its flag, as in `mass prepare`."""

    text_column: Sequence[str] = ()
    label_column: str | None = None
    label_separator: str | None = None
    context_column: Sequence[str] = ()
    choice_columns: Sequence[str] = ()
    first_label: int = 0
    glue: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    read_options: ReadOptions = DEFAULT_READ_OPTIONS

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) and field.name != "read_options"]

    def warn_of_unused(self, why: str, obeyed: Sequence[str] = ()) -> None:
        for name in self.given:
            if name not in obeyed:
                logger.warning(f"{flag_of(name)} has no effect, because {why}")


def encoded(lines: Iterable[str], model: Loaded, lang: str) -> Corpus:
    """Encode `lines` as `mass prepare` encoded the model's training data."""
    codec, special_tokens = model.codec(lang), model.spec.input.special_tokens
    return Corpus.of([*ids, codec.vocab.eos] for ids in encode_and_report(lines, codec, special_tokens, "text"))


def encode_and_report(
    texts: Iterable[str], codec: Codec, special_tokens: SpecialTokens, noun: str
) -> Iterator[list[int]]:
    """Yield the ids of each text, and finally warn about unknown tokens. The warning calls each text a `noun`."""
    count, first_number, examples = 0, 0, list[str]()
    for number, text in enumerate(texts, start=1):
        yield (ids := codec.encode(text, special_tokens) if text.strip() else [])
        if codec.vocab.has_unk and codec.vocab.unk in ids:
            if not count and not (examples := codec.find_unknown_texts(text, special_tokens)):
                continue  # the text spells the unknown token on purpose
            count, first_number = count + 1, first_number or number
    if count:
        unknown_text = UnknownText(count, f"{noun} {first_number:,}", examples)
        logger.warning(
            f"The model can neither read nor write some of the {noun}s, since its vocabulary lacks their characters or "
            f"words ({unknown_text}). This affects the scores."
        )


class RawRecords(DataFolder):
    def __init__(
        self, paths: Sequence[Path], kind: str, model: Loaded, form: FileFormat, *, needs_labels: bool = True
    ) -> None:
        super().__init__(paths[0].parent)
        form.warn_of_unused(f"this model reads data of the kind `{kind}`", _OBEYED[kind])
        datasets, files = zip(*(_read(path, kind, form, model, needs_labels) for path in paths), strict=True)
        self.path, self.manifest = (
            paths[0],
            Manifest(kind, [], {}, {}, datasets[0] if len(set(datasets)) == 1 else None),
        )
        rows, name = [(file, record) for file in files for record in file], join_names(paths)
        if not rows:
            raise UserError(f"There is nothing to score: {name} holds no records.")
        first_file, first = rows[0]
        expected_count = resolve_text_count(model.spec, None)
        if self.dataset not in GLUE_TASKS and expected_count not in (None, len(first.texts)):
            raise UserError(
                f"{first_file.locate(first.line)}: found {format_count(len(first.texts), 'text')}, but the model reads "
                f"{expected_count}. Select the columns with --text-column and --label-column."
            )
        for file, record in rows:
            if len(record.texts) != len(first.texts):
                raise UserError(
                    f"{file.locate(record.line)}: found {len(record.texts)} texts, but "
                    f"{first_file.locate(first.line)} has {len(first.texts)}."
                )
        labels = [record.label for _, record in rows]
        if self.dataset not in GLUE_TASKS:
            labels = _normalize_labels(labels, kind, _get_model_labels(model))
        rows = [(file, record._replace(label=label)) for (file, record), label in zip(rows, labels, strict=True)]
        self._rows = rows = _handle_unlabelled(rows, needs_labels=needs_labels)
        self._labels = [record.label for _, record in rows]
        if blank := [file.locate(record.line) for file, record in rows if not "".join(record.texts).strip()]:
            logger.warning(f"{len(blank):,} records have no text and still count, the first in {blank[0]}")
        sides = zip(*(record.texts for _, record in rows), strict=True)
        self._sides = [encoded(side, model, model.input_language()) for side in sides]
        if needs_labels and not self.has_labels(name):
            raise UserError(f"There is nothing to score: {name} has no labels. --predictions DIR writes the model's.")

    def labels(self) -> tuple[str, ...]:
        if self.dataset in GLUE_TASKS:
            return GLUE_TASKS[self.dataset].labels
        given = list(filter(None, self._labels))
        return in_order(set(chain.from_iterable(given) if self.kind == "multilabel" else given))

    def labels_in(self, split: str) -> tuple[str, ...]:
        return self.labels()

    def has_labels(self, split: str) -> bool:
        return any(label not in (None, ()) for label in self._labels)

    def record_ids(self, split: str) -> list[str] | None:
        return None if self._rows[0][1].id is None else [str(record.id) for _, record in self._rows]

    def texts(self, split: str) -> tuple[Corpus, Corpus | None]:
        first, *others = self._sides
        return first, others[0] if others else None

    def label_sets(self, split: str, names: Sequence[str], *, one_each: bool = False) -> Corpus:
        ids = {name: index for index, name in enumerate(names)}
        return Corpus.of(
            [_get_id(ids, label, file, record) for label in ([record.label] if one_each else record.label or ())]
            for file, record in self._rows
        )

    def read_scores(self, split: str) -> NDArray[np.float64]:
        return np.array(self._labels, np.float64)

    def choices(self, split: str) -> Choices:
        context, *choices = self._sides
        return Choices(context, tuple(choices), np.array(self._labels, np.int64) if self.has_labels(split) else None)


def _get_id(ids: Mapping[str, int], label: Any, file: Records[Any], record: Record[Any]) -> int:
    if label not in ids:
        raise UserError(
            f"{file.locate(record.line)}: the model has no label {label!r}. Its labels are {', '.join(ids)}."
            + f" Numbers stand for words only if every label is one from 0 to {len(ids) - 1}." * is_integer(label)
        )
    return ids[label]


def _get_model_labels(model: Loaded) -> list[str]:
    return [label for head in model.spec.heads.values() for label in head.labels]


def _normalize_labels(labels: list[Any], kind: str, model_labels: Sequence[str]) -> list[Any]:
    """Spell each label as the model does, or else as `mass prepare` would. A missing value becomes None."""
    if kind not in ("labelled", "multilabel"):
        return [None] * len(labels) if kind == "scored" and set(labels) == {HIDDEN_SCORE} else labels
    given = filter(None, labels)
    counts = Counter(chain.from_iterable(given) if kind == "multilabel" else given)
    matches = match_labels(counts, model_labels)
    names = choose_spellings(counts) | matches
    if kind == "multilabel":
        return [own and tuple(sorted({names[label] for label in own})) for own in labels]
    missing = find_unlabelled(counts, matches)
    return [None if label in missing else names.get(label) for label in labels]


def _handle_unlabelled(rows: list[Row], *, needs_labels: bool) -> list[Row]:
    """Where only some records have a label, score those; but predictions need all records, and then get no scores."""
    unlabelled = [(file, record) for file, record in rows if record.label is None]
    if len(unlabelled) in (0, len(rows)):
        return rows
    file, first = unlabelled[0]
    problem = f"{len(unlabelled):,} of {len(rows):,} records have no label, the first in {file.locate(first.line)}"
    if needs_labels:
        logger.warning(f"{problem}. They are left out of the scores.")
        return [(file, record) for file, record in rows if record.label is not None]
    logger.warning(f"{problem}. All get a prediction; to score the others, leave out --predictions.")
    return [(file, record._replace(label=None)) for file, record in rows]


def _read(
    path: Path, kind: str, form: FileFormat, model: Loaded, needs_labels: bool
) -> tuple[str | None, Records[Any]]:
    """The public data set that the file belongs to, if any, and its records."""
    options, layout = form.read_options, model.spec.input
    if kind == "choices":
        if not form.given and is_swag(path, options):
            return "swag", read_swag(path, options, needs_labels=needs_labels)
        choice_columns = ChoiceColumns.from_flags(form.context_column, form.choice_columns, form.label_column, options)
        if not choice_columns.texts and layout.text_columns:  # the names of training serve as the default
            default = replace(choice_columns, texts=layout.text_columns, context_count=layout.context_column_count)
            choice_columns = default if default.has_texts(path) else choice_columns
        return None, read_choices(path, choice_columns, needs_labels=needs_labels, first_label=form.first_label)
    if kind != "multilabel" and (name := _glue_task(path, form)):
        if bool(GLUE_TASKS[name].labels) != (kind == "labelled"):
            has, gives = ("scores", "classes") if kind == "labelled" else ("classes", "numbers")
            raise UserError(f"{GLUE_NAMES[name]} has {has}, and this model predicts {gives}.")
        form.warn_of_unused("GLUE's columns are fixed", ["glue"])
        return name, Records(path, partial(read_glue, path, name, needs_labels=needs_labels, encoding=options.encoding))
    columns = Columns(tuple(form.text_column), form.label_column, options)
    if not columns.texts and layout.text_columns:  # the names of training serve as the default
        trained = replace(columns, texts=layout.text_columns)
        if not set(layout.text_columns) <= {"text", "text_a", "text_b"} and trained.has_texts(path):
            columns = trained
    if kind == "multilabel":
        return None, read_multilabel(path, columns, needs_labels=needs_labels, separator=form.label_separator)
    read = read_labelled if kind == "labelled" else read_scored
    return None, read(path, columns, text_count=layout.text_count, needs_labels=needs_labels)


def _glue_task(path: Path, form: FileFormat) -> str | None:
    """As the user says, or as the benchmark names its own directories and its diagnostic file."""
    if form.glue:
        return find_task(path, form.glue, form.read_options.encoding)
    if form.given or ".tsv" not in path.suffixes:
        return None
    name = "AX" if path.name.lower() in _DIAGNOSTIC_FILE_NAMES else path.absolute().parent.name
    if name not in (*GLUE_NAMES.values(), "AX"):
        return None
    logger.info(f"{path} is read as a file of GLUE's {name}, by its path")
    return find_task(path, name, form.read_options.encoding)
