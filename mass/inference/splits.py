"""Held-out text as a model's token ids: a data folder that shares its vocabulary, or a raw file read like one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mass.inference.held_out import read_raw_pairs
from mass.inference.loaded import Loaded
from mass.inference.records import FileFormat, RawRecords, encoded
from mass.prepare.questions import read_held_out_questions
from mass.prepare.running_text import TextColumns
from mass.spec import ONE_LANGUAGE, Route
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.store.manifest import Manifest
from mass.store.questions import QuestionFile, Questions
from mass.text.lines import require_regular_file
from mass.text.sentences import split_sentences

_OBEYED = {"lines": ["text_column"], "docs": ["text_column"], "pairs": ["source_column", "target_column"], "squad": []}


class RawText(DataFolder):
    """The one split of a folder of this kind, encoded when it is asked for."""

    def __init__(self, paths: Sequence[Path], kind: str, model: Loaded, route: Route, form: FileFormat) -> None:
        super().__init__(paths[0].parent)
        tokenizers = {lang: dict(model.models[0].tokenizers[lang]) for lang in route}
        self.path, self.manifest = paths[0], Manifest(kind, list(tokenizers), tokenizers, {})
        self._paths, self._model, self._form = paths, model, form

    def monolingual(self, split: str, lang: str) -> Corpus:
        return encoded(chain.from_iterable(self._read_lines(path, lang) for path in self._paths), self._model, lang)

    def parallel(self, split: str, source: str, target: str) -> tuple[Corpus, Corpus]:
        pairs = read_raw_pairs(self._paths, Route(source, target), self._form)
        return encoded(pairs.sources, self._model, source), encoded(pairs.references, self._model, target)

    def _read_lines(self, path: Path, lang: str) -> Iterable[str]:
        """In `docs`, a blank line ends each file, and each row of a table."""
        file = TextColumns(self._form.text_column, self._form.read_options).open_file(path, lang)
        if self.kind != "docs":
            return file.read_lines()
        if file.table:
            return chain.from_iterable([*split_sentences(document), ""] for document in file.read_lines())
        return chain(file.read_lines(), [""] * (path != self._paths[-1]))


@dataclass(frozen=True)
class Split:
    folder: DataFolder
    name: str
    route: Route  # as the data names the model's languages

    @classmethod
    def of_file(
        cls,
        paths: Sequence[Path],
        kind: str,
        model: Loaded,
        route: Route,
        form: FileFormat,
        *,
        needs_labels: bool = True,
    ) -> "Split":
        for path in paths:
            require_regular_file(path)
        name = paths[0].name
        if kind not in _OBEYED:
            return cls(RawRecords(paths, kind, model, form, needs_labels=needs_labels), name, route)
        form.warn_of_unused(f"the file is read as `{kind}`", _OBEYED[kind])
        if kind != "squad":
            return cls(RawText(paths, kind, model, route, form), name, route)
        questions = read_held_out_questions(*paths, options=form.read_options)
        return cls(
            QuestionFile(paths[0], Questions.encode(questions, model.codec(model.input_language()).locate)), name, route
        )

    @classmethod
    def of_folder(cls, folder: DataFolder, name: str, model: Loaded, route: Route) -> "Split":
        stored, theirs = model.models[0], ONE_LANGUAGE
        if folder.kind in ("pairs", "parallel"):
            theirs = folder.direction() if route == ONE_LANGUAGE else route
        stored.check_tokenizers(folder)
        for ours, lang in zip(route, theirs, strict=True):
            stored_vocab, vocab = stored.vocabs[ours], folder.vocab(lang)
            # Tokens that the model gained later, such as sentinels, change no id.
            if stored_vocab.tokens[: len(vocab)] != vocab.tokens:
                stored.spec.check_vocabulary(ours, len(vocab), vocab.fingerprint, f"The model in {stored.name}")
        return cls(folder, name, theirs)
