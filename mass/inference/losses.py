"""An objective's loss, perplexity and accuracy on a whole split, with the examples that validation would make."""

import math
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from mass.errors import UserError
from mass.evaluation.score import Score
from mass.inference.inputs import batch_tokens
from mass.inference.loaded import Loaded
from mass.inference.splits import Split
from mass.items.settings import Settings
from mass.items.table import ANSWER_TASKS, OBJECTIVES, Text
from mass.mix import Mix, Step
from mass.search.ensemble import split_by_tokens
from mass.spec import ModelSpec, Route
from mass.vocab import Vocab
from mass.zoo import check_fit
from mass.zoo.blueprint import Blueprint
from mass.zoo.default_task import choose_default_task

Flags = Mapping[str, str | None]

_LARGEST_EXPONENT = 700  # of a float
_UNITS = {"loss": "nats"}


def choose_task(model: Loaded, kind: str | None, asked: str | None, trained: Flags) -> str:
    """For data of this kind, or for a raw file. The task that the model was `trained` with is preferred."""
    tasks = _suitable_tasks(model.spec, model.models[0].vocabs[model.input_language()])
    if not tasks:
        raise UserError("This model cannot be evaluated: it has no head that predicts tokens or answers.")
    if asked:
        if asked not in tasks:
            raise UserError(f"--task {asked} does not suit this model. It can be scored on: {', '.join(tasks)}.")
        return asked
    if not model.spec.answer_head:
        trained_task = trained.get("task")
        if kind is None and trained_task in tasks:
            return str(trained_task)
        if kind is None and "mlm" in tasks:
            return "mlm"  # a file need not be cut into sentences and documents
        if (default := choose_default_task(model.spec, kind or "docs", trained_task)) in tasks:
            return str(default)
        if trained_task in tasks:
            tasks.insert(0, str(trained_task))
    for task in tasks:
        if kind is None or OBJECTIVES[task].reads(kind):
            return task
    corpora = " or ".join(dict.fromkeys(f"`{OBJECTIVES[task].corpus}`" for task in tasks))
    raise UserError(f"The data is of the kind `{kind}`, and this model is scored on {corpora}. See `mass prepare`.")


def _suitable_tasks(spec: ModelSpec, vocab: Vocab) -> list[str]:
    """The objectives that a model can be scored on, with that of its answer head first."""
    return [task for task in dict.fromkeys([*ANSWER_TASKS.values(), *OBJECTIVES]) if _suits(task, spec, vocab)]


def _suits(task: str, spec: ModelSpec, vocab: Vocab) -> bool:
    objective = OBJECTIVES[task]
    try:
        check_fit(Blueprint.of(spec), task)
    except UserError:
        return False
    return spec.heads.keys() >= set(objective.usual_heads) and bool(vocab.sentinels or not objective.needs_sentinels)


def settings_for(task: str, spec: ModelSpec, trained: Flags, length: int | None) -> Settings:
    """`length` beats the flags that the model was `trained` with, which beat the task's defaults."""
    objective = OBJECTIVES[task]
    values: dict[str, Any] = {}
    given = {flag.replace("-", "_"): text for flag, text in trained.items()}
    for option in fields(Settings):
        kind: Any = type(option.default)
        for name in (
            {option.name, *option.metadata["aliases"]} & given.keys() if option.name in objective.options else ()
        ):
            values[option.name] = kind is bool or kind(given[name])
    settings = objective.resolve_settings(spec, values | ({"tokens_per_sample": length} if length else {}))
    return replace(settings, boundary_loss=settings.boundary_loss and "boundary" in spec.heads)


@torch.inference_mode()
def objective_scores(
    model: Loaded, task: str, split: Split, route: Route, settings: Settings, seed: int
) -> dict[str, Score]:
    """Each metric is a mean over all predictions, so it does not depend on the batches."""
    spec, (vocab, target_vocab) = model.spec, (model.models[0].vocabs[lang] for lang in route)
    labels = spec.heads["cls"].labels if "cls" in spec.heads else ()
    text = Text(split.folder, split.name, split.route, vocab, target_vocab, spec.frame, seed, labels)
    planned = OBJECTIVES[task].plan(text, settings)
    mix = Mix.for_validation([Step.planned(task, route, planned)], [np.arange(len(planned.items))], text.seed)
    sums: Counter[tuple[str, str]] = Counter()
    runs = split_by_tokens(mix.sizes(np.arange(len(mix))).tolist(), batch_tokens(model.device))
    for run in tqdm(runs, task, leave=False, file=sys.stderr, disable=None):
        (batch,) = mix.batches(range(run.start, run.stop))
        for head, loss in model.frozen(batch.to(model.device), count_correct=True).items():
            sums.update({(head, "nll"): loss.nll.item(), (head, "correct"): loss.correct.item()})
            sums[head, "count"] += len(batch.targets[head].values)

    def scores(heads: list[str], prefix: str = "") -> dict[str, Score]:
        nll, correct, count = (sum(sums[head, name] for head in heads) for name in ("nll", "correct", "count"))
        if not count or not math.isfinite(nll):
            raise UserError("There is no loss to report: the model's weights are NaN, or no token was predicted.")
        noise = f"|seed:{seed}" if planned.is_random else ""
        signature = f"task:{task}|tokens-per-sample:{settings.tokens_per_sample}{noise}|predictions:{count}"
        values = {"loss": nll / count, "perplexity": math.exp(min(nll / count, _LARGEST_EXPONENT))}
        if model.spec.heads[heads[0]].kind == "classes":
            del values["perplexity"]
        return {
            prefix + key: Score((prefix + key).replace("_", " ").capitalize(), value, signature, _UNITS.get(key, ""))
            for key, value in (values | {"accuracy": 100 * correct / count}).items()
        }

    main, *others = OBJECTIVES[task].heads(settings)
    if "lm_backward" in others:
        return scores([main, *others]) | scores([main], "forward_") | scores(others, "backward_")
    return scores([main]) | {key: score for head in others for key, score in scores([head], f"{head}_").items()}
