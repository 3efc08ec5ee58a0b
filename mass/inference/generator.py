"""Raw text in, raw text out: translations, summaries and a language model's continuations."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from mass.errors import UserError, flag_of
from mass.example import Ints
from mass.inference.loaded import Loaded
from mass.inference.runtime import choose_dtype
from mass.inference.texts import (
    UnknownTokenReporter,
    clean_text,
    format_length,
    is_blank,
    report_truncation,
    split_into_blocks,
)
from mass.search.ensemble import Ensemble
from mass.search.framing import check_generates
from mass.search.jobs import search_processes
from mass.search.options import SearchOptions
from mass.search.run import Hypothesis, search
from mass.spec import ONE_LANGUAGE, Route
from mass.text.codec import Codec, SpecialTokens

logger = logging.getLogger(__name__)

_FAST_PRUNE = 1.0  # chosen on validation BLEU
_CONTEXT_TOKENS = 8  # enough for a character that is spelled in bytes
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # the Unicode category Zs


@dataclass(frozen=True)
class Generation:
    text: str
    score: float  # mean natural-log probability of the tokens, the end token included; 0 for a blank line
    unknown_token_count: int = 0  # in the input


class Generating(Loaded):
    def generate(
        self, lines: Iterable[str], source: str | None = None, target: str | None = None, **options: Any
    ) -> list[str]:
        """The best output for each line. `options` are those of `stream`, such as `beam=5` and `fast=True`."""
        return [best.text for best, *_ in self.stream(lines, source, target, **options)]

    def stream(
        self, lines: Iterable[str], source: str | None = None, target: str | None = None, **options: Any
    ) -> Iterator[list[Generation]]:
        """The `nbest` outputs of each line, best first. Reads a block of lines at a time.

        `options` are `fast`, `special_tokens` and the fields of `SearchOptions`, which override the model's defaults.
        """
        blocks = split_into_blocks(lines)
        return (found for block in self.stream_blocks(blocks, source, target, **options) for found in block)

    def stream_blocks(
        self,
        blocks: Iterable[Sequence[str]],
        source: str | None = None,
        target: str | None = None,
        *,
        fast: bool = False,
        special_tokens: SpecialTokens = False,
        fork: bool = False,
        **settings: Any,
    ) -> Generator[list[list[Generation]], None, None]:
        """Like `stream`, but each block of lines is answered before the next is asked for.

        `fork` allows worker processes, which are faster than threads. It is for a program that has no other threads.
        """
        route, options = self.route(source, target), SearchOptions.from_defaults(self.spec.generation, **settings)
        for name in filter(settings.__contains__, options.idle()):
            logger.warning(f"{flag_of(name)} has no effect {'with' if options.sample else 'without'} --sample")
        if fast and options.prune is None and options.nbest == 1:
            options = replace(options, prune=_FAST_PRUNE)
        key = route, choose_dtype(self.precision, self.device, fast)
        reader, writer = self.codec(route.source), self.codec(route.target)
        if key not in self._ensembles:
            self._ensembles[key] = Ensemble(self.networks, *key)
        special_tokens = self.spec.input.special_tokens or special_tokens
        return _Run(self._ensembles[key], reader, writer, options, special_tokens).answer(blocks, fork)

    def route(self, source: str | None = None, target: str | None = None) -> Route:
        """The first trained direction that fits."""
        for model in self.models:
            check_generates(model.spec)
        for route in self.directions:
            if source in (None, route.source) and target in (None, route.target):
                return route
        if not self.directions:
            if len(self.models) > 1:
                raise UserError("These models have no trained direction in common, so they cannot form an ensemble.")
            raise UserError("This model was not trained to translate. Fine-tune it with `mass train --init`.")
        if self.directions == [ONE_LANGUAGE]:
            raise UserError("This model has no named languages. Leave out -s and -t.")
        asked = " ".join(f"{word} {lang}" for word, lang in (("from", source), ("to", target)) if lang)
        trained = ", ".join(f"{route.source} to {route.target}" for route in self.directions)
        raise UserError(f"This model was not trained to go {asked}. Its directions are: {trained}.")

    @cached_property
    def _ensembles(self) -> dict[tuple[Route, torch.dtype], Ensemble]:
        return {}


class _Source(NamedTuple):
    ids: Ints  # with the end token
    unknown_token_count: int
    trailing_space_count: int  # removed from the end of a prompt


@dataclass
class _Run:
    """One call's way from lines to their outputs."""

    ensemble: Ensemble
    reader: Codec
    writer: Codec
    options: SearchOptions
    special_tokens: SpecialTokens
    _has_met_limit: bool = False

    def answer(self, blocks: Iterable[Sequence[str]], fork: bool) -> Generator[list[list[Generation]], None, None]:
        first, ensemble, vocab = 1, self.ensemble, self.writer.vocab
        with search_processes(ensemble, vocab) if fork else nullcontext() as processes:
            for lines in blocks:
                sources = self._sources(lines, first)
                numbers, ids = list(sources), [source.ids for source in sources.values()]
                results = search(ensemble, vocab, ids, self.options, numbers, processes, self.reader.vocab)
                found = dict(zip(numbers, map(self._generations, results, sources.values(), numbers), strict=True))
                yield [found.get(number) or [Generation("", 0.0)] for number in range(first, first + len(lines))]
                first += len(lines)
        self._unknown_tokens.log_summary()

    @cached_property
    def _unknown_tokens(self) -> UnknownTokenReporter:
        return UnknownTokenReporter(self.reader, self.special_tokens)

    def _sources(self, lines: Sequence[str], first: int) -> dict[int, _Source]:
        """By line number, without the blank lines."""
        encoded = ((n, self._encode_source(clean_text(line, n - 1), n)) for n, line in enumerate(lines, start=first))
        return {number: source for number, source in encoded if source}

    def _encode_source(self, line: str, number: int) -> _Source | None:
        framing = self.ensemble.framing
        # A space belongs to the next word's token, so a prompt that ends in one is unlike any training text.
        prompt = line if framing.is_pair else line.rstrip(_SPACES)
        keep_end = framing.is_prompted or framing.frame.truncation_side == "left"
        text = self.reader.shorten(prompt, framing.longest_source, keep_end=keep_end)
        if "\r" in text.strip().replace("\r\n", ""):
            logger.warning(f"line {number:,} holds a carriage return, which does not count as a line end")
        if is_blank(line) or not (ids := self.reader.encode(text, self.special_tokens)):
            return None
        unknown_token_count = self._unknown_tokens.report(f"line {number:,}", text, ids)
        source, is_complete = np.array([*ids, self.reader.vocab.eos]), len(text) == len(prompt)
        kept = framing.truncate(source, self.options)
        if len(kept) < len(source) or not is_complete:
            if framing.is_prompted:
                effect = f"only the last {len(kept) - 1:,} are read, to leave room for the output"
                logger.warning(f"line {number:,} has {format_length(len(ids), is_complete)}; {effect}")
            else:
                max_length = framing.count_input_tokens(framing.source_room(len(source), self.options))
                report_truncation(number, framing.count_input_tokens(len(source)), max_length, is_exact=is_complete)
        return _Source(kept, unknown_token_count, len(line) - len(prompt))

    def _generations(self, best: Sequence[Hypothesis], source: _Source, number: int) -> list[Generation]:
        if not math.isfinite(best[0].score):
            raise UserError(
                f"Line {number:,} has no possible output: the options forbid every token, or the model's weights "
                "are NaN."
            )
        if any(hypothesis.hit_limit for hypothesis in best):
            self._report_limit(number, max(len(hypothesis.tokens) for hypothesis in best) - 1)
        generations = []
        for hypothesis in best:
            text = self._text(hypothesis.tokens[:-1].tolist(), source.ids)
            # The caller's prompt already has these spaces.
            text = text[: source.trailing_space_count].lstrip(" ") + text[source.trailing_space_count :]
            generations.append(Generation(text, hypothesis.mean_log_prob, source.unknown_token_count))
        return generations

    def _report_limit(self, number: int, limit: int) -> None:
        notice = f"the output for line {number:,} was ended at the length limit of {limit:,} tokens"
        if self.ensemble.framing.is_pair:
            logger.warning(notice)
        elif not self._has_met_limit:  # most continuations end this way
            logger.warning(f"{notice}, which --max-length-b sets. Later lines are not reported.")
        self._has_met_limit = True

    def _text(self, output: list[int], source: Ints) -> str:
        """A continuation is decoded behind its prompt, so that it starts with a space just where a new word does."""
        if not self.ensemble.framing.is_pair:
            context = source[:-1][-_CONTEXT_TOKENS:].tolist()
            before, whole = self.writer.decode(context), self.writer.decode(context + output)
            if whole.startswith(before):
                return whole.removeprefix(before)
        return self.writer.decode(output)
