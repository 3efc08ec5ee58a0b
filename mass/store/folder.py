"""Reading a data folder, whichever program wrote it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.spec import ANY_LANGUAGE, Route
from mass.store import layout
from mass.store.card import Card
from mass.store.checks import check_ids, other_dictionary, require_aligned
from mass.store.corpus import Corpus, idx_path
from mass.store.labels import fingerprint, in_order, read_names, read_numbers, read_sets
from mass.store.manifest import Manifest
from mass.text.lines import read_lines
from mass.text.tokenizer import Tokenizer, load_tokenizer
from mass.vocab import Vocab

TEXT_KINDS = ("labelled", "scored", "multilabel")  # whose texts also serve as `lines`
_PAIR_FILE = re.compile(r".+\.([^.-]+)-([^.-]+)\.\1(\.idx)?")  # the source side


class Labelled(NamedTuple):
    first: Corpus
    second: Corpus | None
    labels: NDArray[Any]  # [records] class ids or scores


class Choices(NamedTuple):
    context: Corpus
    choices: tuple[Corpus, ...]
    labels: NDArray[np.int64] | None  # [records]


class DataFolder:
    def __init__(self, path: Path, prefer_text: bool = False) -> None:
        if not path.is_dir():
            raise UserError(f"The data folder {path} does not exist.")
        self.path, self.prefer_text = path, prefer_text
        self.manifest = Manifest.find(path)
        self._vocabs: dict[str, Vocab] = {}
        self._corpora: dict[Path, Corpus] = {}

    @cached_property
    def kind(self) -> str:
        """The KIND of `mass prepare` that wrote the folder, or that would have."""
        if self.manifest:
            return self.manifest.kind
        if layout.input_folder(self.path, 0).is_dir():
            return self._kind_of_records()
        if prefix := self._monolingual_prefix("train", ANY_LANGUAGE):
            return "docs" if len(self._read(prefix, ANY_LANGUAGE).documents()) > 1 else "lines"
        return "parallel" if any(self.path.glob("dict.*.txt")) else "lines"

    @property
    def dataset(self) -> str | None:
        """The name of a GLUE task, or "swag"."""
        return self.manifest.dataset if self.manifest else None

    def dictionary_path(self, lang: str) -> Path:
        usual, of_input = (layout.dictionary_path(at, lang) for at in (self.path, layout.input_folder(self.path, 0)))
        return of_input if of_input.is_file() and not usual.is_file() else usual

    def vocab(self, lang: str) -> Vocab:
        if lang not in self._vocabs:
            path = self.dictionary_path(lang)
            if not path.is_file():
                found = ", ".join(sorted(other.name for other in self.path.glob("dict*.txt"))) or "no dictionary"
                user = "Text without a language" if lang == ANY_LANGUAGE else f"The language {lang}"
                raise UserError(f"{user} needs the dictionary {path}, but the folder holds {found}.")
            self._vocabs[lang] = Vocab.load(path)
        return self._vocabs[lang]

    def tokenizer(self, lang: str) -> Tokenizer | None:
        """None for a folder that was made from text that was already tokenized."""
        described = self.manifest or Card.find(self.path)  # a model folder is all the data fairseq-interactive needs
        if described is None or lang not in described.tokenizers:
            return None
        return load_tokenizer(self.path, described.tokenizers[lang])

    def direction(self) -> Route:
        """The one that the folder was made for, or else the one in the names of its files."""
        if self.manifest and self.manifest.direction:
            return self.manifest.direction
        if (card := Card.find(self.path)) and card.directions:
            return card.directions[0]
        matches = (_PAIR_FILE.fullmatch(path.name) for path in self.path.iterdir())
        pairs = {Route(match[1], match[2]) for match in matches if match and match[2] != "None"}
        if len(pairs) != 1:
            found = " and ".join(sorted(map("-".join, pairs))) or "no pairs"
            raise UserError(f"{self.path} holds {found}, so it does not show the direction. Give -s and -t.")
        return pairs.pop()

    def has_monolingual(self, split: str, lang: str) -> bool:
        is_of_records = self._has_record_texts(lang)
        return (self._input_prefix(split, 0) if is_of_records else self._monolingual_prefix(split, lang)) is not None

    def has_parallel(self, split: str, source: str, target: str) -> bool:
        return all(self._pair_prefixes(split, source, target))

    def monolingual(self, split: str, lang: str) -> Corpus:
        if self._has_record_texts(lang):
            return Corpus.joined(self._inputs(split))
        usual, prefix = layout.monolingual_prefix(self.path, split, lang), self._monolingual_prefix(split, lang)
        if prefix is None and lang == ANY_LANGUAGE:
            raise UserError(
                f"There is no text for the split {split!r}: {idx_path(usual)} does not exist. "
                "Add it with `mass prepare lines`, or `fairseq-preprocess --only-source` without --source-lang."
            )
        if prefix is None:
            raise UserError(
                f"There is no monolingual {lang} text for the split {split!r}: {idx_path(usual)} does not exist. "
                f"Add it with `mass prepare parallel --mono {lang}=FILE` or `fairseq-preprocess --only-source`."
            )
        return self._open(prefix, lang)

    def parallel(self, split: str, source: str, target: str) -> tuple[Corpus, Corpus]:
        source_side, target_side = self.source_and_reference(split, source, target)
        if target_side is None:
            raise UserError(f"The {source}-{target} text of the split {split!r} in {self.path} has no {target} side.")
        return source_side, target_side

    def source_and_reference(self, split: str, source: str, target: str) -> tuple[Corpus, Corpus | None]:
        """The target side may be absent."""
        source_prefix, target_prefix = self._pair_prefixes(split, source, target)
        if source_prefix is None:
            usual = idx_path(layout.parallel_prefix(self.path, split, min((source, target), (target, source)), source))
            raise UserError(f"There is no {source}-{target} text for the split {split!r}: {usual} does not exist.")
        source_side = self._open(source_prefix, source)
        if target_prefix is None:
            return source_side, None
        target_side = self._open(target_prefix, target)
        require_aligned(source_prefix, len(source_side), target_prefix, len(target_side))
        return source_side, target_side

    def labels(self) -> tuple[str, ...]:
        """Those that a model gets. Classes are sorted.

        The labels of multi-label data come by frequency, as in their dictionary. The test split adds none.
        """
        if self.kind != "multilabel":
            return in_order(self._label_names)
        if not (self.manifest and self.has_labels("test")):  # fairseq-preprocess lists only those of training
            return tuple(self._label_names)
        known = {*self.labels_in("train"), *self.labels_in("valid")}
        return tuple(name for name in self._label_names if name in known)

    def labels_in(self, split: str) -> tuple[str, ...]:
        """Those that occur in a split."""
        used = np.unique(self.label_sets(split, self._label_names).ids)
        return tuple(self._label_names[place] for place in used)

    def has_labels(self, split: str) -> bool:
        if self.kind in ("scored", "choices"):
            return layout.numbers_path(self.path, split).is_file()
        return self._label_prefix(split) is not None

    def record_ids(self, split: str) -> list[str] | None:
        """What a submission calls each record."""
        path = layout.record_ids_path(self.path, split)
        return list(read_lines(path)) if path.is_file() else None

    def texts(self, split: str) -> tuple[Corpus, Corpus | None]:
        """The one or two texts of each record, or its context. A test split may have nothing else."""
        first, *others = self._inputs(split)
        return first, others[0] if others and self.kind != "choices" else None

    def labelled(self, split: str, names: Sequence[str] | None = None) -> Labelled:
        """A label's id is its position in `names`, so that a model's labels are matched by name."""
        sets = self.label_sets(split, self.labels() if names is None else names, one_each=True)
        return Labelled(*self.texts(split), sets.ids)

    def label_sets(self, split: str, names: Sequence[str], *, one_each: bool = False) -> Corpus:
        """Each record's positions in `names`."""
        first, prefix, own = self._inputs(split)[0], self._label_prefix(split), self._label_names
        if prefix is None:
            raise self._no_labels(split)
        if self._is_text(prefix):
            met: dict[str, int] = {}
            rows = ([line.strip()] if one_each else line.split() for line in read_lines(prefix))
            sets = Corpus.of([met.setdefault(name, len(met)) for name in row] for row in rows)
            own = list(met)
        else:
            self._check_fingerprint(prefix, fingerprint(own), layout.dictionary_path(prefix.parent, ANY_LANGUAGE))
            is_ours = self.manifest is not None and prefix.relative_to(self.path).as_posix() in self.manifest.corpora
            sets = read_sets(prefix, len(own), self._label_prefix("train"), is_ours=is_ours)
        if one_each and len(wrong := np.flatnonzero(sets.sizes != 1)):
            raise UserError(
                f"{prefix}, line {wrong[0] + 1:,}: found {sets.sizes[wrong[0]]} words instead of a label. "
                "For fairseq-preprocess, write one word on each line; `mass prepare labelled` allows spaces."
            )
        self._require_one_each(first, prefix, len(sets))
        ids = {name: index for index, name in enumerate(names)}
        if unknown := [own[place] for place in np.unique(sets.ids) if own[place] not in ids]:
            raise UserError(f"{prefix} has the label {unknown[0]!r}, which is not among {', '.join(ids)}.")
        return replace(sets, ids=np.array([ids.get(name, -1) for name in own], np.int64)[sets.ids])

    def scored(self, split: str) -> Labelled:
        return Labelled(*self.texts(split), self.read_scores(split).astype(np.float32))

    def choices(self, split: str) -> Choices:
        context, *choices = self._inputs(split)
        if not self.has_labels(split):
            return Choices(context, tuple(choices), None)
        numbers = self.read_scores(split)
        if len(wrong := np.flatnonzero(~np.isin(numbers, range(len(choices))))):
            raise UserError(
                f"{layout.numbers_path(self.path, split)}, line {wrong[0] + 1:,}: found {numbers[wrong[0]]:g}, "
                f"but the choices are numbered from 0 to {len(choices) - 1}."
            )
        return Choices(context, tuple(choices), numbers.astype(np.int64))

    def _has_record_texts(self, lang: str) -> bool:
        return lang == ANY_LANGUAGE and self.kind in TEXT_KINDS

    def _kind_of_records(self) -> str:
        if layout.input_folder(self.path, 2).is_dir():
            return "choices"
        if (prefix := self._label_prefix("train")) is None:
            return "scored" if any(layout.label_folder(self.path).glob("*.label")) else "labelled"
        return "labelled" if self._is_text(prefix) or (Corpus.open(prefix).sizes == 2).all() else "multilabel"

    def _inputs(self, split: str) -> list[Corpus]:
        corpora: list[Corpus] = []
        for place in count():
            if (prefix := self._input_prefix(split, place)) is None:
                break
            corpora.append(self._open_input(prefix))
            self._require_one_each(corpora[0], prefix, len(corpora[-1]))
        if not corpora or self._input_prefix("train", place):
            usual = layout.monolingual_prefix(layout.input_folder(self.path, place), split, ANY_LANGUAGE)
            kind = self.kind if self.kind in (*TEXT_KINDS, "choices") else "labelled"
            raise UserError(
                f"There is no labelled text for the split {split!r}: {idx_path(usual)} does not exist. "
                f"`mass prepare {kind}` writes it."
            )
        return corpora

    def _require_one_each(self, first: Corpus, other: Path, other_count: int) -> None:
        require_aligned(first.prefix or layout.input_folder(self.path, 0), len(first), other, other_count)

    def _no_labels(self, split: str) -> UserError:
        return UserError(f"The split {split!r} in {self.path} has no labels. Use another, or `mass predict`.")

    def read_scores(self, split: str) -> NDArray[np.float64]:
        """Return each record's score, or the index of its correct choice, at full precision."""
        first, path = self._inputs(split)[0], layout.numbers_path(self.path, split)
        if not path.is_file():
            raise self._no_labels(split)
        numbers = read_numbers(path)
        self._require_one_each(first, path, len(numbers))
        return numbers

    @cached_property
    def _label_names(self) -> list[str]:
        return read_names(layout.dictionary_path(layout.label_folder(self.path), ANY_LANGUAGE))

    def _label_prefix(self, split: str) -> Path | None:
        return self._monolingual_prefix(split, ANY_LANGUAGE, layout.label_folder(self.path))

    def _input_prefix(self, split: str, place: int) -> Path | None:
        return self._monolingual_prefix(split, ANY_LANGUAGE, layout.input_folder(self.path, place))

    def _open_input(self, prefix: Path) -> Corpus:
        own, common = layout.dictionary_path(prefix.parent, ANY_LANGUAGE), self.dictionary_path(ANY_LANGUAGE)
        if prefix not in self._corpora and own != common and Vocab.load(own) != self.vocab(ANY_LANGUAGE):
            raise UserError(f"{own} differs from {common}. Binarize that text again with `--srcdict {common}`.")
        return self._open(prefix, ANY_LANGUAGE)

    def _monolingual_prefix(self, split: str, lang: str, folder: Path | None = None) -> Path | None:
        namings = layout.monolingual_prefix, layout.only_source_prefix
        return self._find(*(naming(folder or self.path, split, lang) for naming in namings))

    def _pair_prefixes(self, split: str, source: str, target: str) -> list[Path | None]:
        """A pair's files may be named in either order."""
        pairs = [(source, target), (target, source)]
        sides = [[self._find(layout.parallel_prefix(self.path, split, p, lang)) for lang in pairs[0]] for p in pairs]
        return max(sides, key=lambda side: (side[0] is not None, side[1] is not None))

    def _find(self, *prefixes: Path) -> Path | None:
        return next((prefix for prefix in prefixes if idx_path(prefix).is_file() or prefix.is_file()), None)

    def _is_text(self, prefix: Path) -> bool:
        return prefix.is_file() and (self.prefer_text or not idx_path(prefix).is_file())

    def _read(self, prefix: Path, lang: str) -> Corpus:
        if not self._is_text(prefix):
            return Corpus.open(prefix)
        vocab = self.vocab(lang)
        return Corpus.of(vocab.encode(line.split()) for line in read_lines(prefix))

    def _open(self, prefix: Path, lang: str) -> Corpus:
        if prefix not in self._corpora:
            corpus, vocab, dictionary = self._read(prefix, lang), self.vocab(lang), self.dictionary_path(lang)
            self._check_fingerprint(prefix, vocab.fingerprint, dictionary)
            check_ids(
                corpus, prefix, vocab, dictionary, may_have_masks=bool(self.manifest and self.manifest.special_tokens)
            )
            self._corpora[prefix] = corpus
        return self._corpora[prefix]

    def _check_fingerprint(self, prefix: Path, found: str, dictionary: Path) -> None:
        if self.manifest and self.manifest.corpora.get(prefix.relative_to(self.path).as_posix(), found) != found:
            raise UserError(
                f"{other_dictionary(prefix, dictionary)}. Put the original dictionary back, or prepare the data again."
            )
