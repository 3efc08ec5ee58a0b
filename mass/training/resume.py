"""Whether a command continues the run in its folder, and with what."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES
from mass.models.start import open_start
from mass.spec import ANY_LANGUAGE, Route
from mass.store.card import CARD_FILE
from mass.store.compact import blocks
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.store.questions import open_questions
from mass.tasks.zoo import OTHER_NAMES
from mass.text.tokenizer import tokenizer_files
from mass.training import fit
from mass.training.flags import Flags, as_words, is_same_value, merge_flags, number
from mass.training.history import CURVES_FILE, METRICS_FILE
from mass.training.record import LAST_CHECKPOINT, RECORD_FILE, Record
from mass.training.request import KIND_FLAGS, STEP_FLAGS, TASK, Request, plan_of

# The saved optimizer state, or the best score so far, would mean something else under another value.
_SETTLED = (
    *("task", "optimizer", "lr-scheduler", "store-ema"),
    *("best-checkpoint-metric", "valid-lang-pairs", "valid-subset"),
)
_BATCHING = (
    *("max-tokens", "batch-size", "required-batch-size-multiple", "step-ratios"),
    *(prefix + field.name.replace("_", "-") for field in fields(Settings) for prefix in ("", "no-")),
)
_BATCH_LIMITS = {"batch-size": ("max-tokens", "max-tokens-valid"), "max-tokens": ("batch-size",)}  # -> alternatives
_WITHOUT_EFFECT = ("log-", "tensorboard-", "wandb-", "keep-", "heartbeat-", "num-workers")  # on the model; prefixes
_SCHEDULE_LENGTHS = ("total-num-update", "lr-period-updates")


def earlier_run(request: Request) -> Record | None:
    folder = request.folder
    record = Record.find(folder)
    if record and (folder / LAST_CHECKPOINT).exists():
        return record
    if record and not record.has_checkpoint and not record.reached:
        # It ended before its first checkpoint and restarts. Exported trained weights stay unless better ones come.
        return record if record.best.get("update") else None
    tokenizers = request.data.manifest.tokenizers.values() if request.data.manifest else ()
    precious = ["*.pt", "*.safetensors", "dict*.txt"]
    if not record:
        precious += [CARD_FILE, METRICS_FILE, CURVES_FILE, *chain.from_iterable(map(tokenizer_files, tokenizers))]
    if others := [path.name for pattern in precious for path in folder.glob(pattern)]:
        raise UserError(
            f"--save-dir {folder} holds {others[0]}, but no run that can be resumed ({RECORD_FILE} and "
            f"{LAST_CHECKPOINT}). Name a new folder; to start from weights in this one, add --init."
        )
    return None


def resume(record: Record, request: Request) -> bool:
    """Update the record for this command. False if the run has finished and the command asks for no more."""
    changed = _find_changed_flags(record, request)
    _check_same_run(record, request, changed)
    limits = request.limits or record.limits
    growth = min((limit / record.limits[name] for name, limit in limits.items() if name in record.limits), default=1)
    if reached := record.reached:
        growth = min(limit / max(reached[name], 1e-3) for name, limit in limits.items())
        if limits == record.limits or growth <= 1:
            if unused := {name: value for name, value in changed.items() if not name.startswith(_WITHOUT_EFFECT)}:
                raise UserError(
                    f"{request.folder} has finished training without {' '.join(as_words(unused))}. To apply it, "
                    "name a new --save-dir, or continue with a larger --budget, --max-update or --max-epoch."
                )
            return False
        if record.stopped_by != "budget" or record.last_epoch >= fit.MOST_EPOCHS:  # else it completes its few epochs
            record.last_epoch = math.ceil(reached["max-epoch"]) + min(record.last_epoch, fit.MOST_EPOCHS)
        updates, seconds, epochs = (growth * reached[name] for name in ("max-update", "budget", "max-epoch"))
        timed = seconds if "budget" in limits else None
        record.interval = max(record.interval, fit.validation_interval(updates, timed, epochs))
    record.given = merge_flags(record.given, request.lasting_flags)
    record.flags = merge_flags(_adapt_defaults(record, changed, growth, limits), request.lasting_flags)
    record.limits, record.reached = limits, {}
    return True


def _find_changed_flags(record: Record, request: Request) -> Flags:
    """Return the flags of `request` that the stored run lacks or has another value for. Steps are compared apart."""
    stored: Flags = {"best-checkpoint-metric": "loss", "valid-subset": "valid", "seed": "1"}
    stored |= record.flags
    return {
        name: value
        for name, value in request.lasting_flags.items()
        if name not in STEP_FLAGS and not (name in stored and is_same_value(stored[name], value))
    }


def _adapt_defaults(record: Record, changed: Flags, growth: float, limits: dict[str, float]) -> Flags:
    """Return the stored flags, where no default counteracts the `changed` flags or `limits` that grew by `growth`."""
    unused = {other for name in changed for other in _BATCH_LIMITS.get(name, ())} - record.given.keys()
    flags = {name: value for name, value in record.flags.items() if name not in unused}
    for name in flags.keys() & _SCHEDULE_LENGTHS - record.given.keys() if limits != record.limits else ():
        updates = growth * record.reached.get("max-update", number(flags, name))
        flags[name] = str(max(round(limits["max-update"] if limits.keys() == {"max-update"} else updates), 2))
    return flags


def _check_same_run(record: Record, request: Request, changed: Flags) -> None:
    folder, given = request.folder, request.flags
    advice = f"Name a new --save-dir, with --init {folder} to build on this model."
    if request.recipe and request.recipe != (record.recipe or "mt"):
        raise UserError(f"{folder} holds a run of another --recipe than {request.recipe}. {advice}")
    if given.keys() & STEP_FLAGS and record.flags["task"] == TASK:
        plan = plan_of(record.flags)
        asked, only_direction = plan_of(request.step_flags()), record.recipe and not given.keys() & KIND_FLAGS
        if asked.direction != plan.direction if only_direction else asked.training != plan.training:
            raise UserError(f"{folder} holds a run of another task ({', '.join(map(str, plan.training))}). {advice}")
    is_plateau = record.flags["lr-scheduler"] == "reduce_lr_on_plateau"  # which takes its rate from the checkpoint
    for name, value in changed.items():
        if name in _SETTLED or (name == "lr" and is_plateau):
            raise UserError(f"{folder} holds a run with another --{name}. {advice}")
        if name in _BATCHING and "reset-dataloader" not in given:
            stored = as_words({name: record.flags[name]})[0] if name in record.flags else f"no --{name}"
            raise UserError(
                f"Cannot resume with {as_words({name: value})[0]}: the checkpoint used {stored}, so its data iterator "
                "offset is invalid. Add --reset-dataloader to restart the iterator."
            )
    if data_fingerprint(request, record.flags) != record.data:
        raise UserError(f"{folder} holds a run on other data. {advice}")
    # The weights may have been deleted since, which is no reason to refuse the same command.
    if request.init and (request.init != record.init or Path(request.init).exists()):
        start = open_start(Path(request.init), "--init")
        if weights_fingerprint(start) != record.init_fingerprint:
            raise UserError(f"{folder} holds a run that began with other weights than --init. Name a new --save-dir.")


def data_fingerprint(request: Request, flags: Flags) -> str:
    """Of the dictionaries, the sentences' lengths, and a sample of the tokens. Stored in records: never change it."""
    langs, corpora = _training_text(replace(request, flags=flags | request.flags), flags)
    digest = hashlib.sha256("".join(request.data.vocab(lang).fingerprint for lang in langs).encode())
    for corpus in corpora:
        stride = len(corpus.ids) // 4_000_000 + 1
        for numbers in (corpus.sizes, corpus.ids[::stride]):
            for block in blocks(len(numbers)):
                digest.update(numbers[block].astype("<i4").data)
    return digest.hexdigest()


def _training_text(request: Request, flags: Flags) -> tuple[Sequence[str], Sequence[Corpus]]:
    data, split, task = request.data, request.training_split, str(flags["task"])
    if task == TASK:
        plan = plan_of(flags)
        return plan.langs, [corpus for step in plan.training for corpus in request.corpora(step, split)]
    objective = OBJECTIVES[OTHER_NAMES.get(task, task)]
    objective.check_kind(data)
    match objective.corpus:
        case "pairs":
            route = Route.asked(request.flags.get("source-lang"), request.flags.get("target-lang")) or data.direction()
            return route, data.parallel(split, *route)
        case "lines" | "docs":
            return [ANY_LANGUAGE], [data.monolingual(split, ANY_LANGUAGE)]
    first, answers, *others = _records(data, split)
    if answers.dtype == np.float32:
        answers = answers.view(np.int32)
    return [ANY_LANGUAGE], [first, Corpus.packed(answers.ravel(), np.array([answers.size])), *filter(None, others)]


def _records(data: DataFolder, split: str) -> tuple[Any, ...]:
    """The first texts, the answers, and any other texts."""
    if data.kind == "squad":
        stored = open_questions(data, split)
        return stored.questions, stored.places, stored.contexts
    if data.kind == "choices":
        context, choices, labels = data.choices(split)
        return context, labels, *choices
    if data.kind == "multilabel":  # as positions in a matrix of records and labels
        (first, second), names = data.texts(split), data.labels()
        sets = data.label_sets(split, names)
        return first, np.unique(np.arange(len(sets)).repeat(sets.sizes) * len(names) + sets.ids), second
    texts = data.scored(split) if data.kind == "scored" else data.labelled(split)
    return texts.first, texts.labels, texts.second


def weights_fingerprint(start: Checkpoint) -> str:
    digest = hashlib.sha256()
    for name in sorted(start.weights):
        digest.update(start.weights[name].flatten()[:256].float().numpy().tobytes())
    return digest.hexdigest()
