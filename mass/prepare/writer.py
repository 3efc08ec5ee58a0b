"""What every kind of `mass prepare` does once its text is measured: vocabulary, binary files, manifest and report."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from mass.errors import UserError
from mass.prepare.binarize import Encoder, Written, binarize
from mass.prepare.borrow import borrow
from mass.prepare.columns import TableHeader
from mass.prepare.destination import check_destination
from mass.prepare.leakage import count_leaks
from mass.prepare.parts import Part
from mass.prepare.report import CorpusReport, Report, UnknownText
from mass.prepare.source import Source
from mass.prepare.vocabulary import Language, VocabOptions, learn_languages, read_added_tokens
from mass.store import layout
from mass.store.labels import LabelFiles
from mass.store.manifest import Manifest
from mass.store.staging import staged_folder
from mass.vocab import Vocab

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    folder: Path
    max_length: int | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.max_length is not None and self.max_length < 2:
            raise UserError("--max-length counts the end token, so it must be at least 2.")


@dataclass(frozen=True)
class _Stored:
    """One column of a part, once it is written."""

    part: Part
    lang: str
    text: Source
    prefix: Path
    written: Written


class FolderWriter:
    """Making one checks the flags and the destination, so that a mistake shows before anything slow starts."""

    def __init__(self, langs: Sequence[str], inputs: Iterable[Path], options: VocabOptions, output: Output) -> None:
        self.langs, self.options, self.output = langs, options, output
        read = [*inputs, *filter(None, [options.add_tokens, options.like])]
        check_destination(output.folder, read, overwrite=output.overwrite)
        self.added_tokens = read_added_tokens(options.add_tokens) if options.add_tokens else []
        self.borrowed = borrow(options.like, langs, options.like_lang) if options.like else None
        if self.borrowed and self.added_tokens:
            self.borrowed = self.borrowed.extended(self.added_tokens)

    def write(
        self,
        kind: str,
        parts: Sequence[Part],
        labels: LabelFiles | None = None,
        *,
        dataset: str | None = None,
        files: Mapping[Path, Iterable[str]] | None = None,
        header: TableHeader | None = None,
        annotate: Callable[[Path, Language], Iterable[Path]] | None = None,
    ) -> Report:
        """`files` has the lines of further text files, by their place in the folder.

        `annotate` writes files that need the tokenizer into the folder that it is given, and returns their paths.
        """
        files, header = files or {}, header or TableHeader()
        with staged_folder(self.output.folder, overwrite=self.output.overwrite) as folder:
            languages = self._languages(folder, parts)
            encoders = {
                lang: Encoder(language, special_tokens=self.options.special_tokens)
                for lang, language in languages.items()
            }
            stored = [column for part in parts for column in self._write_part(folder, part, encoders)]
            vocabs = {lang: language.vocab for lang, language in languages.items()}
            vocab_sizes = _write_dictionaries(folder, stored, vocabs, recount=not self.borrowed)
            corpora = {column.prefix.as_posix(): vocabs[column.lang].fingerprint for column in stored}
            corpora |= labels.save(folder) if labels else {}
            settings = {lang: language.settings for lang, language in languages.items()}
            for path, lines in files.items():
                write_lines(folder / path, lines)
            annotations = annotate(folder, languages[self.langs[0]]) if annotate else ()
            names = [path.as_posix() for path in (*files, *(path.relative_to(folder) for path in annotations))]
            Manifest(
                kind,
                list(self.langs),
                settings,
                corpora,
                dataset,
                names,
                header=list(header.names),
                text_columns=list(header.text_columns),
                context_column_count=header.context_column_count,
                truncated=self._find_truncated_splits(stored),
                special_tokens=self.options.special_tokens,
            ).save(folder)
            report = Report(
                self.output.folder, vocab_sizes, _describe(stored, encoders), labels.counts if labels else {}
            )
        for corpus in report.corpora:
            for warning in corpus.warnings():
                logger.warning(warning)
        return report

    def _find_truncated_splits(self, stored: Sequence[_Stored]) -> dict[str, int]:
        """Of records and pairs. Training divides running text into samples of its own length."""
        length = self.output.max_length
        records = (column for column in stored if column.prefix.parent.name or len(column.part.prefixes) > 1)
        return {column.part.split: length for column in records if length and column.written.cut}

    def _languages(self, folder: Path, parts: Sequence[Part]) -> dict[str, Language]:
        if self.borrowed:
            return self.borrowed.save(folder)
        sides = [side for part in parts if _is_new_training_text(part) for side in part.source.sides()]
        languages: dict[str, Language] = {}
        for group in [[lang] for lang in self.langs] if self.options.separate else [self.langs]:
            texts = {lang: [side for side in sides if side.langs == [lang]] for lang in group}
            languages |= learn_languages(folder, texts, self.options, self.added_tokens, self.output.max_length)
        return languages

    def _write_part(self, folder: Path, part: Part, encoders: Mapping[str, Encoder]) -> list[_Stored]:
        source, max_length = part.source, self.output.max_length
        if part.is_training:
            logger.info(f"Encoding {len(source):,} lines of {layout.in_words(source.langs)}")
        written = binarize(
            source,
            [encoders[lang] for lang in source.langs],
            [folder / prefix for prefix in part.prefixes],
            max_length=max_length,
            drop_long=part.drop_long,
            drop_tokenless=part.is_running_text,
        )
        if not written[0].sentences and part.drop_long:
            raise UserError(
                f"Every training pair is longer than --max-length {max_length}. Raise it, or add --truncate."
            )
        if not written[0].sentences:
            raise UserError(f"{source.name} holds only characters that the tokenizer removes. Check the file.")
        columns = zip(source.langs, source.sides(), part.prefixes, written, strict=True)
        stored = [_Stored(part, *column) for column in columns]
        for column in stored if part.keeps_raw else ():
            lines = column.text.lines()
            if max_length and column.lang in part.openings:  # so that `mass evaluate` shows no more than training did
                lines = (encoders[column.lang].opening(line, max_length) for line in lines)
            write_lines(layout.raw_text_path(folder, part.split, column.lang), lines)
        return stored


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _is_new_training_text(part: Part) -> bool:
    return part.is_training and not part.repeats_pairs


def _write_dictionaries(
    folder: Path, stored: Sequence[_Stored], vocabs: Mapping[str, Vocab], *, recount: bool
) -> dict[str, int]:
    """A dictionary lies in the folder and beside each corpus. Returns the size of each distinct vocabulary."""
    sizes = {}
    training = [column for column in stored if _is_new_training_text(column.part)]
    for lang, vocab in vocabs.items():
        sharing = [other for other in vocabs if vocabs[other] == vocab]
        if recount:
            counts = [column.written.id_counts for column in training if column.lang in sharing]
            vocab = replace(vocab, counts=tuple(np.sum(counts, axis=0).tolist()))
        for place in {folder, *(folder / column.prefix.parent for column in stored if column.lang == lang)}:
            vocab.save(layout.dictionary_path(place, lang))
        sizes["+".join(sharing)] = len(vocab)
    return sizes


def _describe(stored: Sequence[_Stored], encoders: Mapping[str, Encoder]) -> list[CorpusReport]:
    parts = list(dict.fromkeys(column.part for column in stored))
    training = [part.source for part in parts if _is_new_training_text(part)]
    leaks = {part: count_leaks(part.source, training) for part in parts if not part.is_training}
    reports = []
    for column in stored:
        part, written, vocab = column.part, column.written, encoders[column.lang].vocab
        record_leaks, side_leaks = leaks.get(part, (None, {}))
        reports.append(
            CorpusReport(
                name=column.prefix.as_posix(),
                sentences=written.sentences - (part.documents - 1 if part.documents else 0),
                tokens=int(written.id_counts.sum()) - written.sentences,
                unknown=int(written.id_counts[vocab.unk]) if vocab.has_unk else 0,
                cut=written.cut,
                dropped_blank=part.blank + written.tokenless,
                dropped_long=len(part.source) - written.sentences - written.tokenless,
                seen_in_training=record_leaks,
                side_seen_in_training=side_leaks.get(column.lang, 0),
                dropped_unlabelled=part.unlabelled,
                unknown_text=_find_unknown_text(column, encoders[column.lang]),
                set_aside=part.set_aside,
                cut_on_purpose=column.lang in part.openings,
                documents=part.documents,
            )
        )
    return reports


def _find_unknown_text(column: _Stored, encoder: Encoder) -> UnknownText | None:
    examples = column.written.unknown_examples
    texts = [encoder.codec.find_unknown_texts(line, encoder.special_tokens) for _, line in examples]
    if not examples or (encoder.special_tokens and not any(texts)):  # the text itself spells the unknown token
        return None
    location = column.text.columns[0].locate(int(np.flatnonzero(column.text.chosen)[examples[0][0]]))
    return UnknownText(column.written.unknown_line_count, location, list(dict.fromkeys(chain(*texts))))
