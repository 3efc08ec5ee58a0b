"""The choices of a new run that learns answers in a few epochs: BERT's recipe, scaled to the model and the data."""

import math
from collections.abc import Sequence

import numpy as np

from mass.mix import Step
from mass.spec import ModelSpec, StackSpec
from mass.training import fit
from mass.training.budget import gpus_of, measure_machine, new_record, overhead_seconds
from mass.training.flags import Flags, number, parse_update_frequencies
from mass.training.record import Record
from mass.training.request import Request

_BASE_SIZE, _BASE_RATE, _BASE_EPOCHS = 12 * 768, 3e-5, 3  # BERT-base, by its layers times its width
_HIGHEST_RATE = 1e-3
_FEWEST_UPDATES, _MOST_EPOCHS = 300, 30
_MOST_HURRIED_EXAMPLES = 16_000
_WARMUP_SHARE, _MOST_CNN_WARMUP_UPDATES = 0.1, 100
_FORWARD_SHARE = 0.35  # of the time that training on a token takes
_MAX_NEW_HEAD_VALIDATION_FRACTION = 0.2  # of --budget
# Writing the weights and the optimizer's state takes as long as training on this many tokens, whatever the model.
_SAVING_TOKENS_ON_CPU, _SAVING_TOKENS_ON_GPU = 4_000, 100_000
_SAVING_SECONDS_PER_WEIGHT = 4e-8
_TRAINING_PER_PAUSE = 5  # training lasts at least this many times as long as validating and saving
_FEWEST_UPDATES_BETWEEN, _MOST_UPDATES_BETWEEN = 20, 2000


def new_tuning_run(request: Request, shape: Flags, spec: ModelSpec, training: Step, valid: Sequence[Step]) -> Record:
    given = request.flags
    is_hurried = _is_hurried(request, spec, training)
    haste = 2 if is_hurried else 1  # more steps, and longer ones
    batch: Flags = {} if "max-tokens" in given else {"batch-size": str(_batch_size(spec) // haste)}
    epoch_updates = _count_epoch_updates(training, batch | given)
    per_epoch = epoch_updates[-1]
    epochs = _epochs(spec.encoder, per_epoch)
    limits = request.limits or {"max-epoch": epochs}

    def count_updates(epoch_count: int) -> int:
        return sum(epoch_updates[:epoch_count]) + per_epoch * max(epoch_count - len(epoch_updates), 0)

    counts = [limits.get("max-update"), count_updates(int(limits.get("max-epoch", 0)))]
    updates = min(filter(None, counts), default=count_updates(epochs))

    tokens_per_update = training.source_sizes.sum() / per_epoch
    validating = _FORWARD_SHARE * sum(step.source_sizes.sum() for step in valid) / tokens_per_update
    saving = (_SAVING_TOKENS_ON_GPU if gpus_of(given) else _SAVING_TOKENS_ON_CPU) / tokens_per_update
    flags = _optimizer_flags(given, min(haste * _rate(spec.encoder), _HIGHEST_RATE), updates)
    if is_hurried and "dropout" not in given:  # there is nothing to overfit
        flags |= {"dropout": "0", "attention-dropout": "0"}
    if spec.encoder.kind == "text_cnn" and not request.init and given.get("optimizer", "muon") == "muon":
        flags = _new_cnn_flags(given, updates)
    if _should_skip_initial_validation(request, spec, training, float(validating * tokens_per_update)):
        flags["validate-after-updates"] = "1"
    weights = _size(spec).weights(spec.outputs[0].vocab_size)
    return new_record(
        request,
        shape | batch | flags | {"criterion": "cross_entropy", "required-batch-size-multiple": "1"},
        limits=limits,
        last_epoch=epochs,
        min_epochs=epochs,
        interval=_interval(per_epoch, validating + saving),
        overhead_seconds=round(overhead_seconds(request) + _SAVING_SECONDS_PER_WEIGHT * weights, 2),
        validation_updates=round(float(validating), 2),
    )


def _is_hurried(request: Request, spec: ModelSpec, step: Step) -> bool:
    """Answer spans take thousands of examples to learn. Whether `--budget` allows only few, and none twice."""
    if spec.answer_head != "span" or "budget" not in request.limits or spec.encoder.kind != "transformer":
        return False
    example_count = _estimate_budget_tokens(request, spec, step) / step.source_sizes.mean()
    return bool(example_count < min(len(step.source_sizes), _MOST_HURRIED_EXAMPLES))


def _should_skip_initial_validation(request: Request, spec: ModelSpec, step: Step, validation_cost: float) -> bool:
    """A new head scores at chance, which is not worth much of `--budget`. `validation_cost` is in training tokens."""
    has_new_head = request.start is not None and spec.answer_head not in request.start.spec.heads
    if not has_new_head or "budget" not in request.limits or spec.encoder.kind != "transformer":
        return False
    return validation_cost > _MAX_NEW_HEAD_VALIDATION_FRACTION * _estimate_budget_tokens(request, spec, step)


def _estimate_budget_tokens(request: Request, spec: ModelSpec, step: Step) -> float:
    """Return the number of tokens of `step` that a transformer can train on within `--budget`."""
    count, tokens = len(step.source_sizes), int(step.source_sizes.sum())
    work, batch_tokens = fit.Workload(1, count, tokens, tokens, vocab_size=0), _batch_size(spec) * tokens / count
    return request.limits["budget"] * measure_machine(request.flags).tokens_per_second(_size(spec), work, batch_tokens)


def _batch_size(spec: ModelSpec) -> int:
    return 16 if spec.answer_head in ("choice", "span") else 32


def _count_epoch_updates(step: Step, flags: Flags) -> list[int]:
    """Return the updates in an epoch for each value of `--update-freq`.

    Exact for `--batch-size`. In random order, a batch of `--max-tokens` nearly always holds a long example.
    """
    long_example = float(np.quantile(step.source_sizes, 0.95))
    sizes = number(flags, "batch-size", math.inf), number(flags, "max-tokens", math.inf) // long_example
    processes = number(flags, "distributed-world-size", gpus_of(flags))
    batch_count = len(step.source_sizes) / (max(min(sizes), 1) * max(processes, 1))
    return [max(math.ceil(batch_count / frequency), 1) for frequency in parse_update_frequencies(flags)]


def _smallness(stack: StackSpec) -> float:
    return _BASE_SIZE / (stack.layers * stack.dim)


def _epochs(stack: StackSpec, updates_per_epoch: int) -> int:
    """3 down to DistilBERT, 8 for BERT-tiny, and more where that would make few updates."""
    for_model = round(_BASE_EPOCHS * max(_smallness(stack) / 2, 1) ** (1 / 3))
    return min(max(for_model, math.ceil(_FEWEST_UPDATES / updates_per_epoch)), _MOST_EPOCHS)


def _rate(stack: StackSpec) -> float:
    """1.4e-5 for BERT-large, 5e-5 for DistilBERT, 4.4e-4 for BERT-tiny. T5's weights are larger, and so its steps."""
    if stack.kind != "transformer":
        return _HIGHEST_RATE
    return _BASE_RATE * _smallness(stack) ** 0.75 * (1 if stack.scale_scores else 4)


def _optimizer_flags(given: Flags, rate: float, updates: float) -> Flags:
    """A flag that only suits a default is left out when that default is replaced."""
    optimizer, scheduler = given.get("optimizer", "adamw"), given.get("lr-scheduler", "wsd")
    flags: Flags = {"optimizer": optimizer, "lr": f"{rate:.2g}"}
    if optimizer in fit.ADAMS:
        flags |= {"adam-betas": "(0.9,0.999)", "weight-decay": "0.01"}
    if optimizer != "bert_adam":  # it clips each tensor by itself
        flags["clip-norm"] = "1.0"
    if scheduler != "wsd":
        return flags | fit.schedule_flags(given, _WARMUP_SHARE * updates, updates)
    share = fit.get_warmup_share(given, updates)
    decay = 1 - (_WARMUP_SHARE if share is None else share)
    return flags | {"lr-scheduler": scheduler, "decay-share": f"{decay:g}", "warmup-share": str(_WARMUP_SHARE)}


def _new_cnn_flags(given: Flags, updates: float) -> Flags:
    """Without weights to preserve, a TextCNN does better with Muon at a high rate. Chosen on Reuters."""
    flags: Flags = {"optimizer": "muon", "lr": "0.004", "adam-betas": "(0.9,0.98)", "weight-decay": "0.05"}
    flags |= {"clip-norm": "1.0", "dropout": "0.2"}
    return flags | fit.schedule_flags(given, min(_WARMUP_SHARE * updates, _MOST_CNN_WARMUP_UPDATES), updates)


def _interval(updates_per_epoch: int, pause: float) -> int:
    """In updates, like `pause`: an epoch, several if it is short beside the pause, or a part of a very long one."""
    shortest = max(_TRAINING_PER_PAUSE * pause, _FEWEST_UPDATES_BETWEEN)
    if updates_per_epoch < shortest:
        return math.ceil(shortest / updates_per_epoch) * updates_per_epoch
    return math.ceil(updates_per_epoch / max(updates_per_epoch // max(shortest, _MOST_UPDATES_BETWEEN), 1))


def _size(spec: ModelSpec) -> fit.Size:
    return fit.Size(spec.encoder.layers, 0, spec.encoder.dim, spec.encoder.ffn_dim)
