"""`--recipe`: the phases of a run on parallel and monolingual text, as flags for each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mass.errors import UserError
from mass.spec import Route
from mass.steps import Kind, StepName
from mass.store.folder import DataFolder
from mass.training.fit import Past
from mass.training.flags import Flags

RECIPES = ("mt", "mass", "mass+bt", "unsupervised")
_SUMMARY_RATIO = 2.5  # sources this many times as long as their targets are being summarized

# One model for both languages, so that what monolingual text teaches reaches translation.
SHARING: Flags = dict.fromkeys(("share-encoders", "share-decoders", "language-embeddings"))
_MASKING: Flags = {"word-mask": "0.5"}


@dataclass(frozen=True)
class Phases:
    first: Flags
    last: Flags
    first_share: float  # of the budget, updates or epochs
    repeats: float | None = None  # if the last phase only goes on with a step of the first: its repeats in an epoch

    def past(self, first_epochs: float) -> Past:
        return Past(first_epochs * (self.repeats or 1), same_objective=self.repeats is not None)


@dataclass(frozen=True)
class Holdings:
    """The training text that a data folder has for one direction."""

    route: Route
    pairs: int
    monolingual: Mapping[str, int]  # sentences, for the languages that have any
    is_joint: bool
    is_summary: bool
    can_validate: bool  # on pairs

    @classmethod
    def of(cls, data: DataFolder, route: Route, training_split: str, validation_split: str) -> "Holdings":
        pairs = data.parallel(training_split, *route) if data.has_parallel(training_split, *route) else None
        langs = [lang for lang in route if data.has_monolingual(training_split, lang)]
        return cls(
            route,
            len(pairs[0]) if pairs else 0,
            {lang: len(data.monolingual(training_split, lang)) for lang in langs},
            is_joint=data.vocab(route.source).fingerprint == data.vocab(route.target).fingerprint,
            is_summary=pairs is not None and is_summary(*(side.sizes.sum() for side in pairs)),
            can_validate=data.has_parallel(validation_split, *route),
        )

    def best_recipe(self) -> str | None:
        """By the comparisons in docs/translation.md. None leaves MASS alone."""
        if not self.pairs:
            return "unsupervised" if len(self.monolingual) == 2 and self.is_joint else None
        if not self.monolingual:
            return "mt"
        # The way back takes half of the time, and an article cannot be written back from its summary.
        return "mass+bt" if self.monolingual.get(self.route.target, 0) > self.pairs and not self.is_summary else "mass"


def is_summary(source_tokens: float, target_tokens: float) -> bool:
    return bool(source_tokens > _SUMMARY_RATIO * target_tokens)


def phases(recipe: str, text: Holdings) -> Phases:
    """For the recipes that pre-train."""
    _check_text(recipe, text)
    forward, backward = text.route, Route(*reversed(text.route))
    mass = [StepName("mass", Route(lang, lang)) for lang in text.monolingual]
    back_translation = [StepName("bt", route) for route in (forward, backward) if route.target in text.monolingual]
    one_way, both_ways = [StepName("mt", forward)], [StepName("mt", forward), StepName("mt", backward)]
    scored: Flags = {"source-lang": forward.source, "target-lang": forward.target} if text.can_validate else {}

    if recipe == "unsupervised":
        denoising = [step._replace(kind="ae") for step in mass]
        last = _step_flags(denoising + back_translation, text) | {"bt-own-tokens": None}
        # The loss of a round trip is lowest when nothing is translated, so it must not choose the weights.
        return Phases(_step_flags(mass, text) | _MASKING, last | (scored or {"disable-validation": None}), 0.3)
    if recipe == "mass+bt":
        last = _step_flags(both_ways + back_translation, text) | scored
        return Phases(_step_flags(both_ways + mass, text) | _MASKING | scored, last, 0.3)
    # The way back teaches a little more about scarce pairs, and would halve the time for plentiful ones.
    scarcity = max(text.monolingual.values()) / text.pairs
    first = _step_flags((both_ways if scarcity > 1 and not text.is_summary else one_way) + mass, text)
    return Phases(first | _MASKING | scored, _step_flags(one_way, text) | scored, 0.92, math.sqrt(max(scarcity, 1)))


def _check_text(recipe: str, text: Holdings) -> None:
    source, target = text.route
    needed = {"mass": [], "mass+bt": [target], "unsupervised": [source, target]}[recipe]
    missing = [lang for lang in needed if lang not in text.monolingual] or ([] if text.monolingual else [target])
    if missing:
        raise UserError(
            f"--recipe {recipe} needs monolingual {missing[0]} text. Add it with `mass prepare parallel --mono "
            f"{missing[0]}=FILE`, or use that side of the pairs with --pairs-as-mono."
        )
    if recipe != "unsupervised" and not text.pairs:
        raise UserError(f"--recipe {recipe} needs {source}-{target} pairs. Without any, use --recipe unsupervised.")
    if recipe == "unsupervised" and not text.is_joint:
        raise UserError("--recipe unsupervised needs one vocabulary for both languages. Leave out --separate-vocab.")


def _step_flags(steps: list[StepName], text: Holdings) -> Flags:
    """A corpus is sampled by the square root of its size, so a small one is neither drowned nor repeated endlessly."""
    sizes = {step: text.monolingual[step.route.target] if step.is_monolingual else text.pairs for step in steps}
    ratios = {step: f"{math.sqrt(size / max(sizes.values())):.2g}" for step, size in sizes.items()}
    listed: dict[Kind, list[str]] = {}
    for step in steps:
        listed.setdefault(step.kind, []).append(str(step).rpartition(":")[2])
    flags: Flags = {f"{kind}-steps": ",".join(names) for kind, names in listed.items()}
    uneven = ",".join(f"{step}={ratio}" for step, ratio in ratios.items() if ratio != "1")
    return flags | ({"step-ratios": uneven} if uneven else {})
