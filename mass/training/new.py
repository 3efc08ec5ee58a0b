"""The choices of a new run that translates."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from mass.errors import UserError
from mass.models._flags import flags_of_spec, is_xtransformer
from mass.objectives.mass import Masking
from mass.steps import Plan, StepName
from mass.tasks._metrics import METRICS
from mass.text.pieces import CONTINUED, WORD_START
from mass.training import fit
from mass.training.budget import Budget
from mass.training.flags import Flags, merge_flags, number
from mass.training.recipes import is_summary
from mass.training.record import Record
from mass.training.request import TASK, Request, plan_of
from mass.training.zoo import rate_flags, sizes_of
from mass.zoo import FROM_START
from mass.zoo.presets import PRESETS

logger = logging.getLogger(__name__)

_PUBLISHED_SIZE = fit.size_flags(fit.Size(6, 6, 512, 2048))


def new_run(
    request: Request, phase_flags: Flags | None = None, share: float = 1.0, past: fit.Past | None = None
) -> Record:
    """A phase brings its own defaults. It has this share of the run's limits, and sizes the model for all of them."""
    request = replace(request, flags=merge_flags(phase_flags or {}, request.flags))
    phase_flags = {name: request.flags[name] for name in phase_flags or () if name in request.flags}
    given, start = request.flags, request.start
    steps = request.step_flags()
    plan = plan_of(steps)
    vocabs = [request.data.vocab(lang) for lang in plan.langs]
    ratios = plan.settings(given.get("step-ratios"), "--step-ratios", zero_allowed=False)
    budget = Budget(request, _workload(request, ratios, request.training_split))
    _warn_of_unknown_subwords(request, plan)

    shape = _shape_flags(request, len(set(vocabs)) == 1)
    preset = PRESETS.get(given.get("arch") or "")
    fixed = start.spec if start else preset and preset.blueprint
    if shape and not fixed:
        shape |= fit.size_flags(budget.forecast(shape, 1 / share).size, given)
    run = budget.forecast(sizes_of(fixed) if fixed else shape or _PUBLISHED_SIZE)
    tuning = fit.recipe_flags(run, given, bool(start), past)
    if fixed and (preset or shape["arch"] == FROM_START):
        tuning = rate_flags(run, given, fixed, bool(start))

    def validation_tokens() -> float:
        return sum(_workload(request, {step: 1}, request.validation_split).target_tokens for step in plan.validation)

    defaults = {"task": TASK} | steps | shape | tuning | phase_flags
    if "disable-validation" not in phase_flags:
        defaults |= _metric_flags(request, plan)
    # The user's own length limit filters translation pairs, as in fairseq. Most articles would exceed it.
    filters_pairs = "max-source-positions" in given and "eval-rouge" not in defaults
    if not filters_pairs and "skip-invalid-size-inputs-valid-test" not in given:
        defaults["truncate-source"] = None
    return budget.record(defaults, run, validation_tokens)


def _shape_flags(request: Request, is_joint: bool) -> Flags:
    arch = request.flags.get("arch")
    if start := request.start:
        if arch not in (None, "xtransformer"):
            raise UserError("--init sets the architecture. Leave out --arch.")
        if is_xtransformer(start.spec):
            return {"arch": "xtransformer", **flags_of_spec(start.spec)}
        sides = zip(("source", "target"), start.spec.stacks.values(), strict=False)
        return {"arch": FROM_START, **{f"max-{side}-positions": str(stack.max_length) for side, stack in sides}}
    if arch == "xtransformer" or arch in PRESETS:  # as published, at its own size
        return {}
    return {"arch": "mass_translator"} | ({"share-all-embeddings": None} if is_joint else {})


def _workload(request: Request, ratios: Mapping[StepName, float], split: str) -> fit.Workload:
    """Shorter corpora repeat until the longest ends."""
    places = shares = source_length = target_length = searched_length = 0.0
    span_share = number(request.flags, "word-mask", Masking.ratio)
    for step, ratio in ratios.items():
        corpora, share = request.corpora(step, split), ratio / max(ratios.values())
        places, shares, length = max(places, len(corpora[0]) / share), shares + share, corpora[-1].sizes.mean()
        source_length += share * corpora[0].sizes.mean()
        target_length += share * (1 + length * span_share if step.kind == "mass" else length)
        searched_length += share * length * (step.kind == "bt")
    vocab_size = max(len(request.data.vocab(step.route.target)) for step in ratios)
    sentences, source_tokens, target_tokens = (round(places * n) for n in (shares, source_length, target_length))
    return fit.Workload(shares, sentences, source_tokens, target_tokens, vocab_size, searched_length / target_length)


def _metric_flags(request: Request, plan: Plan) -> Flags:
    """BLEU picks the best checkpoint whenever a translation is validated, and ROUGE if it is a summary."""
    steps = [step for step in plan.validation if not step.is_monolingual]
    if not steps:
        return {}
    metric = request.flags.get("best-checkpoint-metric")
    if not metric and "disable-validation" not in request.flags:
        lengths = (side.sizes.sum() for side in request.corpora(steps[0], request.validation_split))
        metric = "rouge" if is_summary(*lengths) else "bleu"
    family = next((name for name in METRICS if (metric or "bleu").rpartition(":")[2] in METRICS[name]), None)
    pairs = dict.fromkeys("-".join(step.route) for step in steps)
    flags: Flags = {"valid-lang-pairs": ",".join(pairs), f"eval-{family or 'bleu'}": None}
    return flags | ({"best-checkpoint-metric": family, "maximize-best-checkpoint-metric": None} if family else {})


def _warn_of_unknown_subwords(request: Request, plan: Plan) -> None:
    tokens = [] if request.data.manifest else request.data.vocab(plan.direction.source).tokens
    if sum(token.endswith(CONTINUED) or token.startswith(WORD_START) for token in tokens) > 1:
        logger.warning(
            f"{request.data.path} holds subwords but not the model that made them, so this model will read and write "
            "subwords. For raw text, start from `mass prepare`, or afterwards run "
            f"`mass convert {request.folder}/checkpoint_best.pt --dicts {request.data.path} --bpe-codes CODES`."
        )
