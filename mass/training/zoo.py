"""The choices of a new run with one of the zoo's objectives."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from mass.errors import UserError
from mass.items.table import OBJECTIVES
from mass.mix import Mix, Step
from mass.models.presets import NOT_ROTARY
from mass.spec import ModelSpec
from mass.tasks.zoo import OTHER_NAMES, usual_arch
from mass.training import fit
from mass.training.budget import Budget
from mass.training.configure import planned_task, quietly
from mass.training.flags import Flags, merge_flags
from mass.training.record import Record
from mass.training.request import TASK, Request
from mass.training.tuning import new_tuning_run
from mass.zoo import FROM_START
from mass.zoo.blueprint import Blueprint
from mass.zoo.default_task import FINE_TUNING_TASKS, choose_default_task
from mass.zoo.presets import PRESETS

logger = logging.getLogger(__name__)

_USUAL_TASKS = {"lines": "mlm", "docs": "bert", **FINE_TUNING_TASKS}
_DATASET_METRICS = {"cola": "matthews", "sts-b": "spearman"}  # by which these data sets are published
# A correlation ignores the scale of the predictions, and the loss of cls_mlm is that of its masked tokens.
_TASK_METRICS = {"regression": "mse", "cls_mlm": "cls_accuracy"}
_RATE_SHARE = 0.5  # of translation's rate, from scratch; post-norm and convolutional stacks take half as much
_CHOOSE_THE_SHAPE = ("arch", "encoder", "positions", "pre_norm", "no_pre_norm", *NOT_ROTARY)
_SAMPLE = 64  # examples that show how long the objective's are


def zoo_task(request: Request) -> str | None:
    """By the flags, the preset, the starting weights or the data, in this order. None for a run that translates."""
    given, kind = request.flags, request.data.kind
    if kind == "docs" and "concept-curriculum" in given:  # it has no sentence pairs
        kind = "lines"
    if task := given.get("task"):
        if task != TASK and OTHER_NAMES.get(task, task) not in OBJECTIVES:
            raise UserError(f"mass train does not know --task {task}. It trains {', '.join([TASK, *OBJECTIVES])}.")
        return None if task == TASK else OTHER_NAMES.get(task, task)
    if request.recipe or request.names_steps:
        return None
    if preset := PRESETS.get(given.get("arch") or ""):
        if kind in FINE_TUNING_TASKS and OBJECTIVES[preset.task].corpus != kind:
            return FINE_TUNING_TASKS[kind]
        translates = kind not in _USUAL_TASKS and OBJECTIVES[preset.task].corpus != "pairs" and preset.blueprint.decoder
        return None if translates else preset.task
    if kind in FINE_TUNING_TASKS or not request.start:
        return _USUAL_TASKS.get(kind)
    earlier = Record.find(Path(str(request.init)))
    return choose_default_task(request.start.spec, kind, earlier.flags.get("task") if earlier else None)


def shape_of(request: Request, task: str) -> Flags:
    return {
        "task": task,
        "arch": request.flags.get("arch") or (FROM_START if request.init else usual_arch(task)),
    }


def new_zoo_run(request: Request, name: str) -> Record:
    given, shape = request.flags, shape_of(request, name)
    if request.recipe:
        raise UserError(f"--recipe is for translation, and does not go with --task {name}.")
    shape |= _quick_start(request, name)
    with quietly():
        task = planned_task(request, shape | given)
        spec, (step,) = task.spec, task.steps(request.training_split, training=True)
    metrics = _DATASET_METRICS.get(request.data.dataset or ""), _TASK_METRICS.get(name), *OBJECTIVES[name].metrics
    if metric := next((metric for metric in metrics if metric in task.metrics()), None):
        shape["best-checkpoint-metric"] = metric

    def validation_steps() -> list[Step]:
        with quietly():
            return [] if "disable-validation" in given else task.steps(request.validation_split, training=False)

    if task.is_judged and (request.init or spec.encoder.kind == "text_cnn"):
        return new_tuning_run(request, shape, spec, step, validation_steps())
    budget = Budget(request, _workload(step, spec))
    if "arch" not in given and not request.init and spec.encoder.kind == "transformer":
        sizes = fit.size_flags(budget.forecast({} if spec.decoder else {"decoder-layers": "0"}).size, given)
        shape |= {flag: size for flag, size in sizes.items() if spec.decoder or flag.startswith("encoder")}
        run = budget.forecast(sizes)
    else:
        run = budget.forecast(sizes_of(spec))
    # --max-tokens also limits the length of an example, in validation too.
    valid = validation_steps()
    max_length = max(int(sizes.max()) for each in (step, *valid) for sizes in (each.source_sizes, each.target_sizes))
    run = replace(run, batch_tokens=max(run.batch_tokens, max_length))
    defaults = shape | rate_flags(run, given, spec, bool(request.init))
    return budget.record(defaults, run, lambda: _workload(valid[0], spec).target_tokens)


def _quick_start(request: Request, task: str) -> Flags:
    """With BERT's learned positions, masked LM stays at the loss of word frequencies for thousands of updates."""
    is_chosen = request.init or any(name.replace("-", "_") in _CHOOSE_THE_SHAPE for name in request.flags)
    if is_chosen or OBJECTIVES[task].usual_heads[0] != "mlm":
        return {}
    logger.info(
        "Using rotary positions and pre-norm, which converge faster than BERT's. "
        "For a model that can be exported to Hugging Face, name an --arch of `mass zoo`."
    )
    return {"positions": "rotary", "pre-norm": None}


def sizes_of(model: ModelSpec | Blueprint) -> Flags:
    """For the forecast alone. A recurrent or convolutional layer costs about as much as a narrow transformer's."""
    stack = model.encoder
    ffn_dim = stack.ffn_dim * (1.5 if stack.gated else 1) if stack.kind == "transformer" else 2 * stack.dim
    return fit.size_flags(fit.Size(stack.layers, model.decoder.layers if model.decoder else 0, stack.dim, int(ffn_dim)))


def rate_flags(run: fit.Forecast, given: Flags, model: ModelSpec | Blueprint, fine_tuning: bool) -> Flags:
    """As for translation, but without label smoothing, and at rates that these networks bear."""
    stack = model.encoder
    given = {"criterion": "cross_entropy"} | ({"optimizer": "adamw"} if fine_tuning else {}) | given
    flags = merge_flags(fit.recipe_flags(run, given, fine_tuning=False), {"criterion": given["criterion"]})
    rate = float(flags["lr"] or 0)
    if fine_tuning:
        # BERT's 5e-5 at its width. T5's weights are larger, and so must be their steps.
        rate = min(5e-5 * (768 / run.size.dim) ** 2, 2e-3) * (1 if stack.scale_scores else 4)
        del flags["dropout"]  # the weights are used to theirs
        flags |= {"weight-decay": "0.01"} if "weight-decay" in flags else {}
    else:
        rate *= _RATE_SHARE if stack.pre_norm or stack.is_recurrent else _RATE_SHARE / 2
        flags["attention-dropout"] = "0"
    if "warmup-updates" in flags:
        flags["warmup-updates"] = str(max(int(flags["warmup-updates"] or 0), min(math.ceil(run.updates / 10), 2000)))
    return flags | {"lr": f"{rate:.2g}"}


def _workload(step: Step, spec: ModelSpec) -> fit.Workload:
    """Without a decoder every token counts as a target, and the vocabulary only by the share that is predicted."""
    count = len(step.source_sizes)
    sample = np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.int64)
    (batch,) = Mix.for_validation([step], [sample], seed=1).batches(list(range(len(sample))))
    source = round(step.source_sizes.sum() * len(batch.source.tokens) / step.source_sizes[sample].sum())
    of_tokens = [target for name, target in batch.targets.items() if spec.heads[name].scores_tokens]
    predicted = sum(len(target.values) for target in of_tokens)
    share, vocab_size = predicted / len(batch.source.tokens), spec.outputs[0].vocab_size
    if spec.decoder:
        return fit.Workload(1, count, source, round(source * share), vocab_size)
    return fit.Workload(1, count, source, source, round(vocab_size * share))
