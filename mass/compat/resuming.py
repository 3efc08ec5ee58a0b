"""What fairseq forgets between a checkpoint and its resume, so that the run would differ from an unbroken one."""

import ast
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairseq.optim.lr_scheduler.reduce_lr_on_plateau import ReduceLROnPlateauLRSchedule
from fairseq.trainer import Trainer

logger = logging.getLogger(__name__)

_HYPERPARAMETERS = ("betas", "eps", "weight_decay", "momentum", "lr_scale", "tensor_clip_norm")  # of a parameter group


def resume_exactly() -> None:
    save, load, begin_validation = Trainer.save_checkpoint, Trainer.load_checkpoint, Trainer.begin_valid_epoch
    patience_before: dict[str, Any] = {}  # the latest validation

    def note_patience(trainer: Trainer, epoch: int) -> None:
        nonlocal patience_before
        patience_before = dict(_patience())
        begin_validation(trainer, epoch)

    def save_with_counts(trainer: Trainer, filename: str, extra_state: dict[str, Any]) -> None:
        is_extra = extra_state.get("val_loss") is not None and not _was_due(trainer, extra_state["train_iterator"])
        counts: dict[str, Any] = {"patience": patience_before if is_extra else dict(_patience())}
        if isinstance(trainer.lr_scheduler, ReduceLROnPlateauLRSchedule):
            counts["bad_epochs"] = trainer.lr_scheduler.lr_scheduler.num_bad_epochs
        save(trainer, filename, extra_state | counts)

    def load_with_counts(
        trainer: Trainer,
        filename: str,
        reset_optimizer: bool = False,
        reset_lr_scheduler: bool = False,
        optimizer_overrides: Any = None,
        reset_meters: bool = False,
    ) -> Any:
        state = load(trainer, filename, reset_optimizer, reset_lr_scheduler, optimizer_overrides, reset_meters)
        if state and not reset_optimizer:
            if not reset_meters:
                _patience().update(state.get("patience", {}))
            if not reset_lr_scheduler and isinstance(trainer.lr_scheduler, ReduceLROnPlateauLRSchedule):
                _resume_plateau(trainer, state)
            if flag := _limit_reached(trainer):
                logger.info(f"{filename} has reached {flag}, so there is nothing left to train")
                trainer.cfg.optimization.max_epoch = -1  # fairseq would make one more update before it looked
        return state

    Trainer.save_checkpoint, Trainer.load_checkpoint = save_with_counts, load_with_counts
    Trainer.begin_valid_epoch = note_patience


@contextmanager
def keep_optimizer_flags(trainer: Trainer) -> Iterator[None]:
    """Around loading a checkpoint, whose parameter groups would replace `--weight-decay`, `--adam-betas` and others."""
    names = set(_HYPERPARAMETERS) - ast.literal_eval(trainer.cfg.checkpoint.optimizer_overrides).keys()
    configured = [{name: group[name] for name in names & group.keys()} for group in trainer.optimizer.param_groups]
    yield
    for group, values in zip(trainer.optimizer.param_groups, configured, strict=True):
        group.update(values)


def _was_due(trainer: Trainer, place: dict[str, Any]) -> bool:
    """Whether a longer run would validate here too. fairseq also validates wherever it meets a limit."""
    dataset, intervals = trainer.cfg.dataset, [trainer.cfg.dataset.validate_interval_updates]
    if place["iterations_in_epoch"]:
        intervals.append(trainer.cfg.checkpoint.save_interval_updates)
    elif (place["epoch"] - 1) % dataset.validate_interval == 0:
        return True
    return any(interval > 0 and trainer.get_num_updates() % interval == 0 for interval in intervals)


def _patience() -> dict[str, Any]:
    """fairseq counts `--patience` in attributes of a function."""
    command = sys.modules.get("fairseq_cli.train", sys.modules["__main__"])
    return vars(command.should_stop_early) if hasattr(command, "should_stop_early") else {}


def _resume_plateau(trainer: Trainer, state: dict[str, Any]) -> None:
    """An epoch's checkpoint is saved before the schedule hears of that epoch's score."""
    trainer.lr_scheduler.lr_scheduler.num_bad_epochs = state.get("bad_epochs", 0)
    place = state["train_iterator"]
    if place["iterations_in_epoch"] == 0:
        trainer.lr_step(place["epoch"] - 1, state.get("val_loss"))


def _limit_reached(trainer: Trainer) -> str | None:
    limits = trainer.cfg.optimization
    done = {
        "--max-update": (limits.max_update, trainer.get_num_updates()),
        "--stop-time-hours": (limits.stop_time_hours, trainer._previous_training_time / 3600),
        "--patience": (trainer.cfg.checkpoint.patience, _patience().get("num_runs", 0)),
    }
    return next((flag for flag, (limit, amount) in done.items() if 0 < limit <= amount), None)
