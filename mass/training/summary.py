"""The settings of a run in standard terms, as the terminal shows them before the first update."""

from collections.abc import Iterable
from typing import Any

import torch

from mass.spec import ANY_LANGUAGE, SHARED, ModelSpec
from mass.steps import StepName
from mass.tasks.zoo import ZooTask
from mass.training.flags import format_duration
from mass.training.progress import get_planned_epochs
from mass.training.record import Record
from mass.training.report import get_metric_title

_TASK_TITLES = {
    "bert": "masked language modeling with next sentence prediction",
    "albert": "masked language modeling with sentence order prediction",
    "mlm": "masked language modeling",
    "span_mlm": "masked language modeling on spans",
    "whole_word_mlm": "masked language modeling on whole words",
    "one_word": "masked word prediction",
    "lm": "causal language modeling",
    "bilm": "bidirectional language modeling",
    "prefix_lm": "prefix language modeling",
    "t5": "span corruption",
    "gsg": "gap sentence generation",
    "bart": "denoising",
    "regression": "regression",
    "multilabel": "multi-label classification",
    "multiple_choice": "multiple choice",
    "answer_span": "extractive question answering",
}
_STEP_TITLES = {
    "mt": "translation",
    "memt": "translation from a masked source",
    "mass": "MASS pre-training",
    "ae": "denoising",
    "bt": "back-translation",
    "bmt": "translation of synthetic pairs",
}
_STACK_TITLES = {"transformer": "Transformer", "text_cnn": "TextCNN", "gated_cnn": "gated CNN"}
_OPTIMIZER_TITLES = {"muon": "Muon", "adamw": "AdamW", "adam": "Adam", "fused_adam": "Adam", "bert_adam": "BertAdam"}
_HEAD_TITLES = {
    "lm": "language modeling",
    "lm_backward": "backward language modeling",
    "mlm": "masked language modeling",
    "sp": "sentence-pair",
    "pooled_word": "masked word",
    "cls": "classification",
    "labels": "multi-label",
    "number": "regression",
    "span": "answer span",
}
_PART_TITLES = {"encoders": "encoder", "decoders": "decoder", "tables": "embedding matrix"}


def describe_settings(trainer: Any, record: Record) -> str:
    cfg, task, network = trainer.cfg, trainer.task, trainer.get_model().network
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    rows = {
        "Task": _describe_task(task),
        "Data": _describe_data(task, cfg),
        "Model": f"{_describe_architecture(network.spec)}, {_format_count(parameter_count)} parameters",
        "Weights": _describe_initial_weights(trainer, record),
        "Optimizer": _describe_optimizer(cfg, record),
        "Batch size": _describe_batch(cfg),
        "Regularization": _describe_regularization(cfg, network.spec),
        "Limit": _describe_limits(record),
        "Validation": _describe_validation(cfg),
        "Device": _describe_device(trainer),
    }
    return "\n".join(f"{f'{title}:':<16}{text}" for title, text in rows.items())


def _describe_task(task: Any) -> str:
    if isinstance(task, ZooTask):
        return f"{_TASK_TITLES.get(task.name, task.objective.summary)} (--task {task.name})"
    steps: dict[str, list[StepName]] = {}
    for step in task.plan.training:
        steps.setdefault(_STEP_TITLES[step.kind], []).append(step)
    return ", ".join(
        f"{title} ({', '.join(' to '.join(dict.fromkeys(step.route)) for step in group)})"
        for title, group in steps.items()
    )


def _describe_data(task: Any, cfg: Any) -> str:
    splits = {"training": cfg.dataset.train_subset, "validation": cfg.dataset.valid_subset.split(",")[0]}
    counts = [
        f"{sum(int(mask.sum()) for mask in task.datasets[split].usable):,} {title}"
        for title, split in splits.items()
        if split in task.datasets
    ]
    return f"{' and '.join(counts)} examples"


def _describe_architecture(spec: ModelSpec) -> str:
    encoder = spec.encoder
    layers = _format_quantity(encoder.layers, "layer")
    if spec.decoder:
        layers = f"{encoder.layers} encoder and {spec.decoder.layers} decoder layers"
    return f"{_STACK_TITLES.get(encoder.kind, encoder.kind.upper())}, {layers}, hidden size {encoder.dim}"


def _format_quantity(count: float, unit: str) -> str:
    return f"{count:,.0f} {unit}{'' if count == 1 else 's'}"


def _format_count(count: int) -> str:
    return f"{count / 1e6:,.1f}M" if count >= 1e6 else f"{count:,}"


def _describe_initial_weights(trainer: Any, record: Record) -> str:
    if update := trainer.get_num_updates():
        return f"resumed from update {update:,}"
    if not (transfer := trainer.task.transfer):
        return "randomly initialized"
    changes = {"new": transfer.new, "unused": transfer.dropped}
    listed = [f"{title}: {_describe_parts(parts)}" for title, parts in changes.items() if parts]
    return "; ".join([f"from {record.init}", *listed])


def _describe_parts(parts: Iterable[str]) -> str:
    """`["encoders.en", "heads.cls"]` gives "en encoder, classification head"."""
    titles = []
    for part in parts:
        group, _, name = part.partition(".")
        if group == "heads":
            titles.append(f"{_HEAD_TITLES.get(name, name)} head")
        else:
            language = name.partition("-")[0]
            prefix = "" if language in ("", ANY_LANGUAGE, SHARED) else f"{language} "
            suffix = " of the output layer" if name.endswith("-output") else ""
            titles.append(prefix + _PART_TITLES.get(group, group.replace("_", " ")) + suffix)
    return ", ".join(dict.fromkeys(titles))


def _describe_optimizer(cfg: Any, record: Record) -> str:
    flags, name = record.flags, str(record.flags["optimizer"])
    settings = [_OPTIMIZER_TITLES.get(name, name), f"learning rate {cfg.optimization.lr[0]:g}"]
    if share := getattr(cfg.lr_scheduler, "warmup_share", 0):
        settings.append(f"warm-up for {100 * share:g}%")
    if updates := getattr(cfg.lr_scheduler, "warmup_updates", 0):
        settings.append(f"warm-up for {_format_quantity(updates, 'update')}")
    if flags["lr-scheduler"] == "wsd":
        settings.append(f"linear decay in the last {cfg.lr_scheduler.decay_share:.0%}")
    else:
        settings.append(f"{flags['lr-scheduler']} schedule")
    return ", ".join(settings)


def _describe_batch(cfg: Any) -> str:
    limits = {"examples": cfg.dataset.batch_size, "tokens": cfg.dataset.max_tokens}
    text = " or ".join(f"{limit:,} {unit}" for unit, limit in limits.items() if limit)
    if max(frequencies := cfg.optimization.update_freq) > 1:
        text += f", gradient accumulation over {', then '.join(map(str, frequencies))} batches"
    return text


def _describe_regularization(cfg: Any, spec: ModelSpec) -> str:
    values = {
        "dropout": spec.training.dropout,
        "label smoothing": getattr(cfg.criterion, "label_smoothing", 0),
        "weight decay": getattr(cfg.optimizer, "weight_decay", 0),
    }
    return ", ".join(f"{name} {value:g}" for name, value in values.items() if value or name == "dropout")


def _describe_limits(record: Record) -> str:
    counts = {"update": record.limits.get("max-update"), "epoch": get_planned_epochs(record)}
    limits = [_format_quantity(count, unit) for unit, count in counts.items() if count]
    if budget := record.limits.get("budget"):
        limits.append(f"a budget of {format_duration(budget)}")
    return " or ".join(limits)


def _describe_validation(cfg: Any) -> str:
    dataset = cfg.dataset
    if dataset.disable_validation:
        return "none; keeps the last weights"
    count, unit = dataset.validate_interval_updates, "update"
    if count <= 0:
        count, unit = dataset.validate_interval, "epoch"
    interval = unit if count == 1 else _format_quantity(count, unit)
    metric, weights = get_metric_title(cfg.checkpoint.best_checkpoint_metric), "EMA " * cfg.ema.store_ema + "weights"
    return f"every {interval} and at the end; keeps the {weights} with the best {metric}"


def _describe_device(trainer: Any) -> str:
    dtype = torch.float16 if trainer.cfg.common.fp16 else trainer.get_model().network.reduced_dtype or torch.float32
    count = trainer.data_parallel_world_size if trainer.cuda else torch.get_num_threads()
    unit = torch.cuda.get_device_name() + " GPU" if trainer.cuda else "CPU thread"
    return f"{_format_quantity(count, unit)}, {str(dtype).removeprefix('torch.')}"
