"""The steps of `mass concepts`. Each writes a file that the next reads, so that it can be run alone, or edited."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from mass.concepts.graph import Graph
from mass.concepts.marks import MOST_STAGES
from mass.concepts.match import count_concepts, mark_corpus
from mass.concepts.stored import MARKS_PREFIX, Summary, fingerprint
from mass.concepts.triples import concept_of, read_links
from mass.concepts.words import Speller
from mass.data.files import expand_paths
from mass.data.options import ReadOptions
from mass.errors import UserError
from mass.example import Ints
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.corpus import CorpusWriter
from mass.store.folder import DataFolder
from mass.store.staging import staged_folder
from mass.text.lines import read_lines
from mass.utf8 import DEFAULT_ENCODING

logger = logging.getLogger(__name__)


STEPS = ("graph", "count", "basic", "stages", "match")
_FILES = dict(zip(STEPS, layout.CONCEPT_FILES, strict=False))

# The paper's counts, for BooksCorpus and Wikipedia. The defaults keep their proportion to the corpus.
_PUBLISHED_WORDS, _PUBLISHED_THRESHOLD, _PUBLISHED_MIN_COUNT = 3_300_000_000, 100_000, 10
_SHOWN, _SHOWN_AMONG = 6, 120  # concepts of a stage, spread over its most frequent


@dataclass(frozen=True)
class Options:
    graph: Sequence[Path] = ()
    encoding: str = DEFAULT_ENCODING
    sheet: str | None = None
    lang: str = "en"
    columns: Sequence[int] | None = None  # from 0
    split: str = "train"
    candidates: int = 5000
    threshold: int | None = None
    basic: int = 3000
    hops: int = 1
    stages: int = 4
    min_count: int | None = None
    workers: int | None = None
    overwrite: bool = False


def add_concepts(folder: DataFolder, options: Options, steps: Sequence[str] = STEPS) -> list[str]:
    """Run consecutive steps, and return the report's lines. What the later steps had written is removed."""
    if not 2 <= options.stages <= MOST_STAGES:
        raise UserError(f"--stages must be from 2 to {MOST_STAGES}; found {options.stages}.")
    lang = options.lang if folder.kind in ("parallel", "pairs") else ANY_LANGUAGE
    place = layout.concepts_folder(folder.path, lang)
    if foreign := {path.name for path in place.glob("[!.]*")}.difference(layout.CONCEPT_FILES):
        raise UserError(f"{place} holds {min(foreign)}, which `mass concepts` did not write. Move it away.")
    replaced = [path for step in STEPS[STEPS.index(steps[0]) :] if (path := place / _FILES[step]).exists()]
    if replaced and not options.overwrite:
        raise UserError(f"{replaced[0]} already exists. To replace it and the files made from it, add --overwrite.")
    summary = _summary_so_far(place, fingerprint(folder, options.split, lang), steps[0])
    with staged_folder(place, overwrite=True) as new:
        for earlier in STEPS[: STEPS.index(steps[0])]:
            name = _FILES[earlier]
            if not (place / name).is_file():
                raise UserError(f"The step {steps[0]} needs {place / name}. Run the step {earlier} first.")
            shutil.copyfile(place / name, new / name)
        builder = _Builder(folder, lang, options, summary, place, new)
        report = [line for step in steps for line in getattr(builder, f"run_{step}")()]
        summary.save(new)
    if later := STEPS[STEPS.index(steps[-1]) + 1 :]:
        logger.info(f"Still to run: --steps {','.join(later)}")
    return report


def _summary_so_far(place: Path, corpus: str, first_step: str) -> Summary:
    old = Summary.find(place)
    if not old or first_step in ("graph", "count"):
        return Summary(corpus)
    if old.corpus != corpus:
        raise UserError(f"The concepts in {place} were counted in other text. Start again from the step count.")
    return Summary(corpus, old.words, old.stages)


@dataclass
class _Builder:
    """A step sets its result. That of a step which is not run is read from the `old` folder when it is needed."""

    folder: DataFolder
    lang: str
    options: Options
    summary: Summary
    old: Path
    new: Path

    def run_graph(self) -> list[str]:
        paths, lang = expand_paths(self.options.graph), self.options.lang
        if not paths:
            raise UserError("Give the knowledge graph with --graph FILE.")
        read_options = ReadOptions(self.options.encoding, self.options.sheet)
        links = (read_links(path, lang, self.options.columns, read_options) for path in paths)
        self.graph = Graph.of(chain.from_iterable(links))
        if not self.graph.names:
            files = ", ".join(map(str, paths))
            raise UserError(f"{files} links no two different concepts. Check --lang ({lang}) and --columns.")
        self._write("graph", self.graph.links())
        return [f"graph: {len(self.graph.names):,} concepts, {len(self.graph.edges):,} links"]

    def run_count(self) -> list[str]:
        corpus, names = self.folder.monolingual(self.options.split, self.lang), self.graph.names
        counts, self.summary.words = count_concepts(corpus, self.speller, names, self.options.workers)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self.counts = {names[index]: int(counts[index]) for index in order.tolist()}
        if not self.counts:
            raise UserError(f"No concept of the graph occurs in {self.folder.path}. Are they in the same language?")
        self._write("count", self.counts.items())
        return [f"count: {len(self.counts):,} concepts occur in {self.summary.words:,} words"]

    def run_basic(self) -> list[str]:
        options, names = self.options, self.graph.names
        threshold = self._scaled(_PUBLISHED_THRESHOLD) if options.threshold is None else options.threshold
        counts = np.array([self.counts.get(name, 0) for name in names])
        self.basic = self.graph.basic(counts, options.candidates, threshold, options.basic)
        if not len(self.basic):
            raise UserError(
                f"None of the {min(options.candidates, len(names)):,} best-connected concepts is seen more than "
                f"{threshold:,} times. Lower --threshold, or raise --candidates."
            )
        self._write("basic", ((names[index],) for index in self.basic.tolist()))
        return [f"basic: {len(self.basic):,} well-connected concepts are seen more than {threshold:,} times"]

    def run_stages(self) -> list[str]:
        self.summary.stages = last = self.options.stages
        stages = self.graph.first_stages(self.basic, self.options.hops, last)
        self.stages = dict(zip(self.graph.names, stages.tolist(), strict=True))
        self._write("stages", self.stages.items())
        return [f"stages: {', '.join(f'{size:,}' for size in np.bincount(stages, minlength=last + 1)[1:])} concepts"]

    def run_match(self) -> list[str]:
        corpus, last = self.folder.monolingual(self.options.split, self.lang), self.summary.stages
        least = self.options.min_count or min(max(self._scaled(_PUBLISHED_MIN_COUNT), 1), _PUBLISHED_MIN_COUNT)
        lexicon = {name: self.stages.get(name, last) for name, count in self.counts.items() if count >= least}
        if not lexicon:
            raise UserError(f"No concept is seen {least:,} times or more. Lower --min-count.")
        covered = np.zeros(last + 1, np.int64)
        with CorpusWriter(self.new / MARKS_PREFIX, vocab_size=1 << 32) as writer:
            for marks, tokens in mark_corpus(corpus, self.speller, lexicon, last, self.options.workers):
                writer.write(marks)
                covered += tokens
        self.summary.is_matched = True
        return _table(list(self.stages.values()), lexicon, covered)

    @cached_property
    def speller(self) -> Speller:
        manifest = self.folder.manifest
        return Speller(self.folder.vocab(self.lang), manifest.tokenizers.get(self.lang) if manifest else None)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self._read("graph", "another concept", concept_of))

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(self._read("count", "its count", int))

    @cached_property
    def basic(self) -> Ints:
        path, places = self.old / _FILES["basic"], {name: place for place, name in enumerate(self.graph.names)}
        listed = {number: name for number, line in enumerate(read_lines(path), start=1) if (name := concept_of(line))}
        if not listed:
            raise UserError(f"{path} is empty. It needs one concept on each line.")
        for number, name in listed.items():
            if name not in places:
                raise UserError(f"{path}, line {number:,}: {name!r} is not a concept of the graph.")
        return np.array([places[name] for name in listed.values()])

    @cached_property
    def stages(self) -> dict[str, int]:
        allowed = {str(stage): stage for stage in range(1, self.summary.stages + 1)}
        return dict(self._read("stages", f"a stage from 1 to {len(allowed)}", allowed.__getitem__))

    def _read[Value](self, step: str, meaning: str, parse: Callable[[str], Value]) -> Iterator[tuple[str, Value]]:
        path = self.old / _FILES[step]
        for number, line in enumerate(read_lines(path), start=1):
            if line.strip():
                try:
                    name, value = line.strip().split("\t")
                    yield concept_of(name), parse(value)
                except (ValueError, KeyError):
                    raise UserError(f"{path}, line {number:,}: expected a concept, a tab and {meaning}.") from None

    def _scaled(self, published: int) -> int:
        return published * self.summary.words // _PUBLISHED_WORDS

    def _write(self, step: str, rows: Iterable[Iterable[object]]) -> None:
        with (self.new / _FILES[step]).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines("\t".join(map(str, row)) + "\n" for row in rows)


def _table(stages: Sequence[int], lexicon: dict[str, int], covered: Ints) -> list[str]:
    """The lexicon is in order of frequency."""
    sizes, shares = np.bincount(stages, minlength=len(covered)), covered.cumsum() / covered.sum()
    lines = ["stage  new concepts  in the text  eligible tokens  for example"]
    for stage in range(1, len(covered)):
        names = [name for name, first in lexicon.items() if first == stage]
        shown = names[: _SHOWN_AMONG : max(min(len(names), _SHOWN_AMONG) // _SHOWN, 1)][:_SHOWN]
        shown += ["every other word"] * (stage == len(covered) - 1)
        lines.append(f"{stage:5}  {sizes[stage]:12,}  {len(names):11,}  {shares[stage]:15.1%}  {', '.join(shown)}")
    return lines
