"""When a low rate ends training, and what a schedule hears of the run's progress."""

import math
from fractions import Fraction
from typing import Any

from fairseq import checkpoint_utils
from fairseq.trainer import Trainer

_NO_LIMIT = -1.0  # fairseq's default for --stop-min-lr


def honour_min_lr() -> None:
    """The old `--min-lr` is today's `--stop-min-lr`, except that a warm-up now starts at 0, below any limit.

    Both end a run between epochs. fairseq also looks after loading a checkpoint, which may be from inside one.
    """
    lr_step, load = Trainer.lr_step, checkpoint_utils.load_checkpoint

    def lr_step_with_limit(trainer: Trainer, *args: Any, **kwargs: Any) -> float:
        limits = [trainer.cfg.optimization.stop_min_lr, vars(trainer).pop("postponed_min_lr", _NO_LIMIT)]
        limit = getattr(trainer.task, "stop_below_lr", None)
        if limit and trainer.get_num_updates() > getattr(trainer.cfg.lr_scheduler, "warmup_updates", 0):
            limits.append(limit)
        trainer.cfg.optimization.stop_min_lr = max(limits)
        return lr_step(trainer, *args, **kwargs)

    def load_and_postpone(settings: Any, trainer: Trainer, **options: Any) -> Any:
        state, epochs = load(settings, trainer, **options)
        if epochs.iterations_in_epoch:
            limits = trainer.cfg.optimization
            trainer.postponed_min_lr, limits.stop_min_lr = limits.stop_min_lr, _NO_LIMIT
        return state, epochs

    Trainer.lr_step, checkpoint_utils.load_checkpoint = lr_step_with_limit, load_and_postpone


def tell_of_progress() -> None:
    """A scheduler hears only of updates. `wsd` and the concept curriculum also need the time and an epoch's length."""
    train_step, get_train_iterator = Trainer.train_step, Trainer.get_train_iterator

    def timed_train_step(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        log = train_step(trainer, *args, **kwargs)
        if hasattr(trainer.lr_scheduler, "seconds"):
            # Only right after an update is this the processes' common mean.
            trainer.lr_scheduler.seconds = float(trainer.cumulative_training_time())
            trainer.lr_step_update()
        if curriculum := getattr(trainer.task, "curriculum", None):
            curriculum.schedule.seconds = float(trainer.cumulative_training_time())
        return log

    def counted_train_iterator(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        batches = get_train_iterator(trainer, *args, **kwargs)
        updates = _compute_mean_epoch_updates(len(batches), trainer.cfg.optimization)
        if hasattr(trainer.lr_scheduler, "updates_per_epoch"):
            trainer.lr_scheduler.updates_per_epoch = updates
        if curriculum := getattr(trainer.task, "curriculum", None):
            curriculum.schedule.updates_per_epoch = updates
            curriculum.schedule.seconds = max(curriculum.schedule.seconds, float(trainer._previous_training_time))
        return batches

    Trainer.train_step, Trainer.get_train_iterator = timed_train_step, counted_train_iterator


def _compute_mean_epoch_updates(batch_count: int, optimization: Any) -> Fraction:
    """Return the mean number of updates in the epochs up to `--max-epoch`, exactly, so that a schedule ends at 0.

    `--update-freq 1,4` accumulates 1 batch in the first epoch and 4 in each later one.
    """
    round_count = math.floor if optimization.skip_remainder_batch else math.ceil
    epoch_count = optimization.max_epoch if optimization.max_epoch > 0 else 1
    counts = [max(round_count(batch_count / frequency), 1) for frequency in optimization.update_freq][:epoch_count]
    return Fraction(sum(counts) + counts[-1] * (epoch_count - len(counts)), epoch_count)
