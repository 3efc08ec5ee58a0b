"""The concept curriculum in training: its flags, its data set, and its log.

The stage depends on the update count, which the loader's workers run ahead of. They mask for the stage that the
trainer last announced, and the trainer makes a batch again if that was the wrong one. So the result is exact, and
costs the trainer only the few batches that were waiting when the stage changed.
"""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq import metrics
from numpy.random import Generator

from mass.concepts.marks import eligible
from mass.concepts.schedule import PUBLISHED_CYCLES, Schedule
from mass.concepts.select import select_units
from mass.concepts.stored import has_spans, open_spans
from mass.criterions.heads import Log
from mass.errors import UserError
from mass.example import Example, Ints
from mass.mix import Step
from mass.objectives.select import Flags, text_ids
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.tasks._dataset import MixDataset
from mass.tasks._flags import add_flag
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

_KEY = "curriculum "  # starts its keys in a batch's log
_TIMINGS = {  # each with its least value
    "concept-cycles": (1, f"go through the stages N times in the whole run (default: {PUBLISHED_CYCLES})"),
    "concept-phase-updates": (1, "or change the stage every N updates"),
    "concept-stage": (0, "or stay in this stage; 0 is plain masking"),
}


def add_curriculum_flags(parser: ArgumentParser) -> None:
    add_flag(parser, "concept-curriculum", action="store_true", help="mask by the stages that `mass concepts` made")
    for name, (_, text) in _TIMINGS.items():
        add_flag(parser, name, type=int, metavar="N", help=text)


class Hiding(NamedTuple):
    """What a task tells the curriculum of a step whose objective takes a `chosen` selection."""

    folder: DataFolder
    share: float  # of the tokens
    cut: Callable[[Corpus], Any] = lambda corpus: corpus  # into the step's items
    spared: tuple[int, int] = (0, 0)  # tokens at the start and at the end that must stay


@dataclass
class _Tally:
    """Of one batch. fairseq adds up those of an update."""

    stage: int = 0
    batches: int = 0
    text: int = 0  # tokens
    hidden: int = 0


@dataclass(frozen=True)
class _Concepts:
    """Of one step."""

    marks: Any  # those of each item
    is_text: Flags
    share: float
    spared: tuple[int, int]

    def step(self, plain: Step, stage: int, tally: _Tally) -> Step:
        def make(tokens: Ints, marks: Ints, rng: Generator) -> Example:
            text, chosen = int(np.count_nonzero(self.is_text[tokens])), None
            if stage:
                marks[: self.spared[0]] = marks[len(marks) - self.spared[1] :] = 0
                chosen = select_units(eligible(marks, stage), self.share * text, rng)
            example = plain.objective(tokens, rng=rng, chosen=chosen)
            tally.text += text
            tally.hidden += int(np.count_nonzero(self.is_text[next(iter(example.targets.values())).values]))
            return example

        sizes = plain.source_sizes, plain.target_sizes
        return replace(plain, corpora=(*plain.corpora, self.marks), objective=make, sizes=sizes)


@dataclass(frozen=True)
class Staging:
    concepts: Mapping[str, _Concepts]  # by the name of the step
    last: int  # stage

    def steps(self, plain: Sequence[Step], stage: int, tally: _Tally | None = None) -> list[Step]:
        tally = tally or _Tally()
        return [self.concepts[s.name].step(s, stage, tally) if s.name in self.concepts else s for s in plain]


class StagedDataset(MixDataset):
    def __init__(self, plain: MixDataset, staging: Staging) -> None:
        self.__dict__ = dict(vars(plain))  # its first epoch is planned already
        self.staging = staging
        self.announced = torch.zeros((), dtype=torch.int64).share_memory_()  # the stage

    def collater(self, places: list[int]) -> dict[str, Any]:
        if not places:
            return {}
        tally = _Tally(int(self.announced), batches=1)
        mix = replace(self.mix, steps=self.staging.steps(self.steps, tally.stage, tally))
        return self.sample(mix, places) | {"places": np.array(places), "tally": tally}


@dataclass
class Curriculum:
    schedule: Schedule
    only_stage: int | None
    latest: dict[str, float] = field(default_factory=dict)  # what the last update logged

    @classmethod
    def from_flags(cls, args: Namespace) -> "Curriculum | None":
        """A command that only runs a model has no limits."""
        flags = {name.replace("_", "-"): value for name, value in vars(args).items() if value is not None}
        given = [name for name in _TIMINGS if name in flags]
        if not flags.get("concept-curriculum"):
            if given:
                raise UserError(f"--{given[0]} needs --concept-curriculum.")
            return None
        if len(given) > 1:
            raise UserError(f"--{given[0]} and --{given[1]} each settle when the stage changes. Give one of them.")
        for name in given:
            if flags[name] < _TIMINGS[name][0]:
                raise UserError(f"--{name} must be at least {_TIMINGS[name][0]}; found {flags[name]}.")
        limits = flags.get("max-update", 0), flags.get("max-epoch", 0), flags.get("stop-time-hours", 0) * 3600
        schedule = Schedule(flags.get("concept-phase-updates"), flags.get("concept-cycles", PUBLISHED_CYCLES), *limits)
        return cls(schedule, flags.get("concept-stage"))

    def staging(
        self, steps: Sequence[Step], hiding: Callable[[Step], Hiding | None], split: str, vocabs: Mapping[str, Vocab]
    ) -> Staging:
        hidings = [(step, found) for step in steps if (found := hiding(step))]
        if not hidings:
            raise UserError(
                "--concept-curriculum serves the tasks mlm, span_mlm, whole_word_mlm, t5 and masked_s2s, and "
                "--mass_steps. Choose one of them, or remove the flag."
            )
        # One language with concepts is enough. With none, opening the first says what to do.
        matched = [(step, how) for step, how in hidings if has_spans(how.folder, step.route.source)] or hidings[:1]
        concepts, lasts = {}, set()
        for step, how in matched:
            spans, is_text = open_spans(how.folder, split, step.route.source), text_ids(vocabs[step.route.source])
            concepts[step.name] = _Concepts(how.cut(spans.marks), is_text, how.share, how.spared)
            lasts.add(spans.stages)
        if plain := [step.name for step, _ in hidings if step.name not in concepts]:
            logger.warning(f"{', '.join(plain)} keeps plain masking, because its language has no concepts")
        if len(lasts) > 1:
            raise UserError("The languages' curricula differ in length. Run `mass concepts` with the same --stages.")
        (last,) = lasts
        if (self.only_stage or 0) > last:
            raise UserError(f"--concept-stage must be from 0 to {last}; found {self.only_stage}.")
        return Staging(concepts, last)

    def in_stage(self, sample: dict[str, Any], dataset: StagedDataset, updates: int) -> dict[str, Any]:
        stage = self.schedule.stage(updates, dataset.staging.last) if self.only_stage is None else self.only_stage
        if stage != self.latest.get("stage"):
            self.latest["stage"] = stage
            kind = f"stage {stage} of {dataset.staging.last}" if stage else "plain masking"
            logger.info(f"concept curriculum: {kind} from update {updates + 1:,}")
        dataset.announced.fill_(stage)
        # A process that has run out of batches may be given one of validation, whose gradient is ignored.
        is_ready = "tally" not in sample or sample["tally"].stage == stage
        return sample if is_ready else dataset.collater(sample["places"].tolist())

    @staticmethod
    def log_of(sample: dict[str, Any]) -> Log:
        return {_KEY + name: count for name, count in vars(sample.get("tally", _Tally())).items()}

    def reduce_metrics(self, logs: Sequence[Log]) -> None:
        total = _Tally(**{name: int(sum(log.get(_KEY + name, 0) for log in logs)) for name in vars(_Tally())})
        if total.batches:  # validation has none
            metrics.log_scalar("stage", total.stage / total.batches, weight=0, priority=40, round=0)
        if total.text:
            self.latest["masked_share"] = share = round(100 * total.hidden / total.text, 2)
            metrics.log_scalar("masked_share", share, weight=total.text, priority=41, round=2)
