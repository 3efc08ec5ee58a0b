"""Runs fairseq's trainer for a request, with its log in the model folder."""

import contextlib
import logging
import shlex
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from fairseq import tasks
from fairseq.distributed import utils as distributed_utils

import mass
from mass.compat.checkpoints import training_in
from mass.compat.processes import launch
from mass.errors import UserError
from mass.store.lock import LOCK_FILE
from mass.training.configure import configuration, quietly
from mass.training.export import ensure_model
from mass.training.flags import Flags, as_words, merge_flags
from mass.training.logs import LOG_FILE, log_to_directory
from mass.training.phases import FIRST_PHASE_FOLDER, runs
from mass.training.record import Record
from mass.training.report import describe_chance_level, describe_result, describe_undertraining
from mass.training.request import COUNT_LIMITS, Request
from mass.training.supervisor import Supervisor

logger = logging.getLogger(__name__)

_NEVER = "1000000"  # epochs
_BY_EPOCH = {"validate-interval", "save-interval", "keep-last-epochs"}


def train(request: Request, print_command: bool = False) -> str:
    """Return a line that sums up the result. On return, the directory holds a model."""
    mass.register()
    folder = request.folder
    with _removed_if_unused(folder), training_in(folder):
        if (folder / FIRST_PHASE_FOLDER / LOCK_FILE).exists():
            with training_in(folder / FIRST_PHASE_FOLDER):  # tidies up after a kill, even if that phase has finished
                pass
        has_trained = False
        for phase, record in runs(request, _rehearse):
            with contextlib.nullcontext() if phase.folder == folder else training_in(phase.folder):
                _run(phase, record, print_command)
            has_trained = True
        finished = Record.find(folder)
        if not finished or not finished.reached:  # only rank 0 writes, and it may be on another machine
            raise UserError(f"Training left no model in {folder}. It must be shared with --distributed-rank 0.")
        ensure_model(folder, finished, lambda: tasks.setup_task(configuration(_command_line(finished, request)).task))
    if has_trained:
        first_phase = Record.find(folder / FIRST_PHASE_FOLDER) if finished.earlier else None
        result = describe_result(folder, finished, first_phase)
    else:
        result = f"{folder} has already finished training. A larger budget or limit continues it."
        if print_command:
            logger.info(_format_command(_command_line(finished, request)))
    return " ".join(filter(None, (result, describe_chance_level(finished), describe_undertraining(finished))))


def _run(request: Request, record: Record, print_command: bool) -> None:
    words = _command_line(record, request)
    launch(configuration(words), partial(_supervised, record=record, words=words, print_command=print_command))


def _format_command(words: list[str]) -> str:
    return f"Equivalent command:\n{shlex.join(['fairseq-train', *words])}"


def _rehearse(request: Request, record: Record) -> None:
    """Check a run's flags and data, so that a mistake need not wait for the run before it."""
    cfg = configuration(_command_line(record, request))
    with quietly():
        task = tasks.setup_task(cfg.task)
        task.plan_training(cfg.model)
        for split in cfg.dataset.valid_subset.split(","):
            task.load_dataset(split)


def _command_line(record: Record, request: Request) -> list[str]:
    flags = merge_flags(record.flags, request.flags)
    if flags.get("best-checkpoint-metric", "loss") == "loss":
        flags["best-checkpoint-metric"] = record.loss_metric
    limits: Flags = {name: str(round(record.limits[name])) for name in COUNT_LIMITS if name in record.limits}
    if budget := record.limits.get("budget"):
        limits = limits or {"max-epoch": str(record.last_epoch)}  # a generous budget on little data ends early
        limits["stop-time-hours"] = f"{max(budget - record.overhead_seconds, 0.1) / 3600:.6f}"

    # An epoch may last seconds or days, so validate by updates, unless something counts on epochs.
    saving: Flags = {}
    if not flags.keys() & _BY_EPOCH:
        saving["no-epoch-checkpoints"] = None
        if flags["lr-scheduler"] != "reduce_lr_on_plateau":
            interval = (
                flags.get("save-interval-updates") or flags.get("validate-interval-updates") or str(record.interval)
            )
            saving |= dict.fromkeys(("save-interval-updates", "validate-interval-updates"), interval)
            saving |= dict.fromkeys(("save-interval", "validate-interval"), limits.get("max-epoch", _NEVER))
            saving["keep-interval-updates"] = "2"
    places: Flags = {"user-dir": "mass", "save-dir": str(request.folder)}
    init: Flags = {"reload-checkpoint": record.init} if record.init else {}
    return [str(request.data.path), *as_words(places | saving | flags | init | limits)]


def _supervised(cfg: Any, record: Record, words: list[str], print_command: bool) -> None:
    """The main function of each training process."""
    is_master = distributed_utils.is_master(cfg.distributed_training)
    with log_to_directory(Path(cfg.checkpoint.save_dir), is_master):
        if is_master:
            logger.info(_format_command(words), extra={"is_detail": not print_command})
        Supervisor(cfg, record).run()


@contextlib.contextmanager
def _removed_if_unused(folder: Path) -> Iterator[None]:
    """A folder that was made for a mistaken command does not stay."""
    is_new = not folder.exists()
    try:
        yield
    except UserError:
        if is_new and all(path.is_dir() or path.name == LOG_FILE for path in folder.rglob("*")):
            shutil.rmtree(folder)
        raise
