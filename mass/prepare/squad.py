"""`mass prepare squad`: questions whose answers are stretches of a context."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pathlib import Path

import numpy as np

from mass.data.files import expand_paths
from mass.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from mass.errors import UserError
from mass.prepare.duplicates import compute_keys
from mass.prepare.parts import Part
from mass.prepare.questions import read_held_out_questions, read_training_questions
from mass.prepare.report import Report
from mass.prepare.source import Segment, Source, join_names
from mass.prepare.splitter import select_validation
from mass.prepare.vocabulary import Language, VocabOptions
from mass.prepare.writer import FolderWriter, Output
from mass.spec import ANY_LANGUAGE
from mass.store.questions import KIND, Question, Questions, RawText, corpus_names
from mass.text.lines import require_regular_file
from mass.text.offsets import Locator


def prepare_squad(
    paths: Mapping[str, Sequence[Path]],
    options: VocabOptions,
    output: Output,
    limit: int | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Report:
    if options.special_tokens:
        raise UserError("Answers are spans of the text as it is written, so leave out --special-tokens.")
    if output.max_length is not None:
        raise UserError("Contexts are stored whole, so leave out --max-length. Training cuts them into windows.")
    options = replace(options, splits_punctuation=True)  # or the last token of the answer 1999 might be `99.`
    files = {split: expand_paths(own) for split, own in paths.items()}
    writer = FolderWriter([ANY_LANGUAGE], chain(*files.values()), options, output)
    for path in chain(*files.values()):
        require_regular_file(path)
    splits = {"train": read_training_questions(*files["train"], limit=limit, options=read_options)}
    if "valid" not in files:
        splits["train"], splits["valid"] = _split_questions(splits["train"], join_names(files["train"]))
    for split, own in files.items():
        if split != "train":
            splits[split] = read_held_out_questions(*own, needs_answers=split == "valid", options=read_options)

    parts = []
    for split, questions in splits.items():
        raw, name = RawText.of(questions), join_names(files.get(split, files["train"]))
        units = (f"{split} question", f"{split} context")
        for corpus, texts, unit in zip(corpus_names(split), (raw.questions, raw.contexts), units, strict=True):
            segment = Segment.from_texts(name, texts, unit).require_text("questions and their contexts")
            source = Source.from_segments([ANY_LANGUAGE], [[segment]])
            parts.append(Part(split, source, [Path(corpus)], set_aside=split not in files))
    return writer.write(KIND, parts, annotate=partial(_locate_answers, splits))


def _split_questions(questions: Sequence[Question], name: str) -> tuple[list[Question], list[Question]]:
    """Split by whole contexts, so that validation asks about no text that training has seen."""
    contexts = RawText.of(questions).contexts
    context_keys = dict(zip(contexts, compute_keys(map(str.strip, contexts)).tolist(), strict=True))
    if len(set(context_keys.values())) < 2:
        raise UserError(f"{name}: one paragraph is too few to set some aside for validation. Add more, or --valid.")
    mask = select_validation([np.array([context_keys[question.context] for question in questions])], name)
    return list(compress(questions, ~mask)), list(compress(questions, mask))


def _locate_answers(splits: Mapping[str, Sequence[Question]], folder: Path, language: Language) -> Iterator[Path]:
    locate = Locator(language.tokenizer, language.vocab)
    for split, questions in splits.items():
        yield from Questions.encode(questions, locate).save_side_files(folder, split)
