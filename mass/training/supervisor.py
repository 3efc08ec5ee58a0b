"""Stands beside fairseq's training loop: ends a run that has stopped improving, and exports the best weights."""

import gc
import logging
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, metrics
from fairseq_cli import train as fairseq_train

from mass.compat.resuming import keep_optimizer_flags
from mass.compat.signals import reduce_max, saving_on_signals
from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.items.table import SCORES
from mass.optim.wsd import WsdSchedule
from mass.tasks._metrics import METRICS
from mass.tasks.zoo import ZooTask
from mass.training.ema import initialize_ema, use_ema_weights, warm_up_ema_decay
from mass.training.export import export_model
from mass.training.flags import format_duration
from mass.training.progress import Progress
from mass.training.record import BEST_CHECKPOINT, LAST_CHECKPOINT, Record
from mass.training.report import format_scores, get_metric_title
from mass.training.scores import SELECTION_SCORE, Scores, convert_loss, convert_scores
from mass.training.summary import describe_settings

logger = logging.getLogger(__name__)

_PATIENCE = 4  # validations without a new best, after which the rate is annealed and the run ends
_EARLY_DECAY_SHARE = 0.2  # of the updates so far
_FEWEST_UPDATES_TO_AVERAGE = 3000  # a shorter run is still improving quickly
_MAX_INITIAL_VALIDATION_FRACTION = 0.75  # of the training time; a slower validation overruns the budget
_LIMIT_NAMES = ("max-update", "max-epoch", "budget")


class Supervisor:
    """Every process has one, and they decide alike. Only the first process shows and writes anything.

    An update's results are written before its checkpoint, so that whatever a kill cuts short is done again on resuming.
    """

    def __init__(self, cfg: Any, record: Record) -> None:
        self.cfg, self.record, self.folder = cfg, record, Path(cfg.checkpoint.save_dir)
        self.metric, self.subsets = cfg.checkpoint.best_checkpoint_metric, cfg.dataset.valid_subset.split(",")
        self.sign = 1 if cfg.checkpoint.maximize_best_checkpoint_metric else -1
        limits = cfg.optimization
        self.limits: tuple[float, ...] = limits.max_update, limits.max_epoch, limits.stop_time_hours * 3600
        self.seconds = self.limits[2]  # for training and the last validation together
        self.progress: Progress | None = None
        self.scores: Scores = {}  # of the current weights, if they have been validated
        self.selection_score: float | None = None  # their value of fairseq's --best-checkpoint-metric
        self.adapts_ema_decay = cfg.ema.store_ema and "ema-decay" not in record.flags
        self.epochs_done, self.is_saved = 0.0, True

    def run(self) -> None:
        """Leaves the process fit for another run."""
        self._load, checkpoint_utils.load_checkpoint = checkpoint_utils.load_checkpoint, self._start
        self._validate_and_save, fairseq_train.validate_and_save = fairseq_train.validate_and_save, self._after_update
        self._score, fairseq_train.validate = fairseq_train.validate, self._validate_and_judge
        try:
            with saving_on_signals(vars(fairseq_train), self._wind_up):
                fairseq_train.main(self.cfg)
                self._finish()
        finally:
            checkpoint_utils.load_checkpoint, fairseq_train.validate_and_save = self._load, self._validate_and_save
            fairseq_train.validate = self._score
            for function in (checkpoint_utils.save_checkpoint, fairseq_train.should_stop_early):
                vars(function).clear()  # fairseq keeps the best score on these
            gc.unfreeze()

    def _start(self, settings: Any, trainer: Any, **options: Any) -> Any:
        """In place of `load_checkpoint`, the last thing before the loop."""
        with keep_optimizer_flags(trainer) if (self.folder / LAST_CHECKPOINT).exists() else nullcontext():
            state, self.epochs = self._load(settings, trainer, **options)
        self.trainer, update = trainer, trainer.get_num_updates()
        self.epochs_done = self.epochs.epoch - 1 + self.epochs.n / len(self.epochs)
        trainer.task.post_validate = self._note_scores
        if isinstance(schedule := trainer.lr_scheduler, WsdSchedule) and schedule.early_decay:
            if update < schedule.early_decay[1]:
                self.cfg.optimization.max_update = schedule.early_decay[1]
            else:  # that ended the run, and the user has asked for more
                schedule.early_decay = None
                self.record.improved_at = update
        if not update and trainer.get_lr() <= self.cfg.optimization.stop_min_lr:
            raise UserError(
                f"--stop-min-lr {self.cfg.optimization.stop_min_lr:g} would end training before the first update, "
                f"whose learning rate is {trainer.get_lr():g}. Use --min-lr, which waits until after the warm-up."
            )
        initialize_ema(trainer)
        if self.adapts_ema_decay:
            warm_up_ema_decay(trainer)
        if trainer.is_data_parallel_master:
            self.record.save(self.folder)  # only now, so that flags which fairseq refuses are never kept
            logger.info(describe_settings(trainer, self.record))
            self.progress = Progress(self.folder, self.record, update, self.epochs_done, self._share())
        if self.record.init and not update and self._may_validate():
            if not self.record.best:  # else the run restarts, having stopped before its first checkpoint
                self._validate_initial_weights()
            if self.record.initial:
                checkpoint_utils.save_checkpoint.best = self.record.initial[SELECTION_SCORE]
        # For the throughput of this command's updates, without start-up, validation and checkpoints.
        self.first_epoch, self.update_seconds, self.update_started = self.epochs_done, 0.0, time.monotonic()
        return state, self.epochs

    def _validate_initial_weights(self) -> None:
        """Make them the best model and the best checkpoint so far. The time counts against the budget."""
        trainer, record, started = self.trainer, self.record, time.monotonic()
        self._validate()
        record.best = record.initial = self._get_stored_scores()
        record.has_new_head = any(part.startswith("heads.") for part in trainer.task.transfer.new)
        trainer.consolidate_optimizer()
        if self.progress:
            self.progress.report_validation(self.scores)
            iterator = {"version": 2, "epoch": 1, "iterations_in_epoch": 0, "shuffle": True}  # it has no state yet
            state = {"train_iterator": iterator, "val_loss": None, "best": self.selection_score}
            trainer.save_checkpoint(str(self.folder / BEST_CHECKPOINT), state)
        self._export()
        self.scores = {}

        # The schedule follows the trainer's clock, so this time would otherwise be taken from the warm-up.
        seconds = reduce_max(time.monotonic() - started, trainer)
        trainer._start_time += seconds
        if self.seconds:
            if self.progress and seconds > self.seconds * _MAX_INITIAL_VALIDATION_FRACTION:
                logger.warning(
                    f"Validating the initial weights took {format_duration(seconds)}, so this run will exceed its "
                    "--budget. --validate-after-updates 1 skips that validation."
                )
            seconds = min(seconds, self.seconds * _MAX_INITIAL_VALIDATION_FRACTION)
            self.seconds -= seconds
            self.limits = _set_time_limit(self.cfg, trainer, self.limits, self.seconds)
            if trainer.task.curriculum:
                trainer.task.curriculum.schedule.max_seconds = self.seconds
        record.overhead_seconds = round(record.overhead_seconds + seconds, 2)
        if self.progress:
            record.save(self.folder)

    def _after_update(self, cfg: Any, trainer: Any, task: Any, epochs: Any, subsets: Any, end_of_epoch: bool) -> Any:
        """In place of `validate_and_save`."""
        self.epochs, self.epochs_done = epochs, epochs.epoch - 1 + epochs.n / len(epochs)
        self.update_seconds += time.monotonic() - self.update_started
        self.record.seconds_per_epoch = self.update_seconds / (self.epochs_done - self.first_epoch)
        if self.record.validation_updates and "budget" in self.record.limits:
            self._leave_time_to_validate()
        if self.adapts_ema_decay:
            warm_up_ema_decay(trainer)
        if self.progress:
            seconds = round(float(trainer.cumulative_training_time()), 1)
            position = {"update": trainer.get_num_updates(), "epoch": epochs.epoch, "seconds": seconds}
            self.progress.report_update(position, self.epochs_done, self._share())
            meter = metrics.get_meter("default", "nll_loss")  # absent while fp16 overflows
            loss = convert_loss(meter.val, self.record.is_regression) if meter else None
            self.progress.report_loss(loss, trainer.get_lr(), task.curriculum.latest if task.curriculum else {})
        self.scores = {}
        results, should_stop = self._validate_and_save(cfg, trainer, task, epochs, subsets, end_of_epoch)
        self.is_saved = should_stop or (bool(self.scores) and end_of_epoch)
        if end_of_epoch and not self.scores and self._may_overfit_unseen():
            self._validate_and_judge(cfg, trainer, task, epochs, subsets[:1])
        self._note_first_checkpoint()
        self.update_started = time.monotonic()
        return results, should_stop

    def _validate_and_judge(self, *arguments: Any) -> Any:
        """In place of `validate`."""
        with use_ema_weights(self.trainer):
            results = self._score(*arguments)
        self._keep_if_best()
        self._anneal_if_stuck()
        return results

    def _note_first_checkpoint(self) -> None:
        if self.progress and not self.record.has_checkpoint and (self.folder / LAST_CHECKPOINT).exists():
            self.record.has_checkpoint = True
            self.record.save(self.folder)

    def _wind_up(self) -> None:
        """After a signal has been answered with a checkpoint."""
        self._note_first_checkpoint()
        if self.cfg.dataset.disable_validation:
            self._export()
        if self.progress:
            self.progress.close()

    def _leave_time_to_validate(self) -> None:
        """By the speed so far. Training keeps at least half of the time."""
        trainer = self.trainer
        per_update = float(trainer.cumulative_training_time()) / max(trainer.get_num_updates(), 1)
        seconds = max(self.seconds - self.record.validation_updates * per_update, self.seconds / 2)
        self.limits = _set_time_limit(self.cfg, trainer, self.limits, seconds)

    def _finish(self) -> None:
        """fairseq neither validates nor saves when it leaves its loop between epochs."""
        trainer, update = self.trainer, self.trainer.get_num_updates()
        used = zip(_LIMIT_NAMES, self._get_limit_fractions(), strict=True)
        self.record.stopped_by = next((name for name, fraction in used if fraction >= 1), None)
        if self.cfg.dataset.disable_validation:
            self.record.best, self.record.best_trained, self.record.initial = {}, {}, {}
            self._export()
        elif not self.scores:
            self._validate()
            self._keep_if_best()
        if not self.is_saved:
            checkpoint_utils.save_checkpoint(self.cfg.checkpoint, trainer, self.epochs, self.selection_score)
        if self.progress:
            self.progress.close()
            may_average = trainer.data_parallel_world_size == 1 and not self.cfg.ema.store_ema
            if self.scores and update >= _FEWEST_UPDATES_TO_AVERAGE and may_average:
                self._try_average()
            spent = float(trainer.cumulative_training_time()) + self.record.overhead_seconds
            self.record.reached = {"max-update": update, "max-epoch": self.epochs_done, "budget": spent}
            self.record.save(self.folder)

    def _get_limit_fractions(self) -> list[float]:
        """Return the used fraction of each limit in `_LIMIT_NAMES`; 0 if it is not set."""
        done = self.trainer.get_num_updates(), self.epochs_done, float(self.trainer.cumulative_training_time())
        return [amount / limit if limit else 0 for amount, limit in zip(done, self.limits, strict=True)]

    def _share(self) -> float:
        return min(1.0, max(self._get_limit_fractions()))

    def _may_validate(self) -> bool:
        dataset = self.cfg.dataset
        return not dataset.disable_validation and self.trainer.get_num_updates() >= dataset.validate_after_updates

    def _may_overfit_unseen(self) -> bool:
        """A small corpus can be learned by heart before the first validation, so look after epochs 1, 2, 4, ... too."""
        by_loss = isinstance(self.trainer.task, ZooTask) and self.metric in ("loss", "nll_loss")
        is_early = self.trainer.get_num_updates() < self.cfg.dataset.validate_interval_updates
        return by_loss and is_early and self.epochs.epoch.bit_count() == 1 and self._may_validate()

    def _validate(self) -> None:
        self.scores = {}
        with use_ema_weights(self.trainer):
            self._score(self.cfg, self.trainer, self.trainer.task, self.epochs, self.subsets[:1])

    def _note_scores(self, model: Any, stats: dict[str, Any], _: Any) -> None:
        if not self.scores:  # the first subset decides
            names = [name for name in stats if name.endswith(("loss", "mse", *SCORES, *METRICS, self.metric))]
            statistics = {name: float(stats[name]) for name in names if not name.startswith("best_")}
            self.scores = convert_scores(statistics, self.record.is_regression)
            self.selection_score = statistics[self.metric]

    def _get_stored_scores(self) -> Scores:
        assert self.selection_score is not None
        return self.scores | {"update": self.trainer.get_num_updates(), SELECTION_SCORE: self.selection_score}

    def _get_gain(self, other: Scores) -> float:
        """Return how much better the current weights are than those with the scores `other`; 1 if it is empty."""
        return self.sign * (self._get_stored_scores()[SELECTION_SCORE] - other[SELECTION_SCORE]) if other else 1.0

    def _record_best_trained(self) -> None:
        self.record.best_trained = self._get_stored_scores()
        self.record.has_improved = self._get_gain(self.record.initial) > 0

    def _keep_if_best(self) -> None:
        """A tie goes to the later weights, as in fairseq.

        So does every validation of a curriculum: its stages leave the plain masking that validation scores on purpose.
        """
        record, is_forced = self.record, bool(self.trainer.task.curriculum)
        if self.progress:
            self.progress.report_validation(self.scores)
        # Early stopping ignores the initial weights, which often stay ahead until the learning rate decays.
        if (gain := 1 if is_forced else self._get_gain(record.best_trained)) >= 0:
            self._record_best_trained()
            if gain > 0:
                record.improved_at = self.trainer.get_num_updates()
        if is_forced or self._get_gain(record.best) >= 0:
            record.best = self._get_stored_scores()
            self._export()
        elif self.progress:
            record.save(self.folder)

    def _anneal_if_stuck(self) -> None:
        schedule, update = self.trainer.lr_scheduler, self.trainer.get_num_updates()
        wait = _PATIENCE * (self.cfg.dataset.validate_interval_updates or len(self.epochs))
        may_end = isinstance(schedule, WsdSchedule) and not schedule.early_decay and "budget" in self.record.limits
        may_end = may_end and "patience" not in self.record.flags  # the user's early stopping replaces this one
        if may_end and update - self.record.improved_at >= wait and self._share() < 1 - _EARLY_DECAY_SHARE:
            last = update + max(1, round(_EARLY_DECAY_SHARE * update))
            schedule.early_decay = [update, last]
            self.cfg.optimization.max_update = last
            if self.progress:
                metric = get_metric_title(self.metric)
                logger.info(f"The {metric} has stopped improving; the learning rate decays to 0 by update {last:,}")

    def _try_average(self) -> None:
        """The mean of the last weights and the checkpoint before them is kept if it validates better."""
        saved = checkpoint_utils.checkpoint_paths(str(self.folder), r"checkpoint_\d+_(\d+)\.pt", keep_match=True)
        earlier = [Path(path) for path, at in saved if at < self.trainer.get_num_updates()]
        if not earlier:
            return
        other = Checkpoint.read(earlier[0], "--save-dir").weights
        with torch.no_grad():
            for name, weight in self.trainer.get_model().network.state_dict().items():
                weight.lerp_(other[name].to(weight), 0.5)
        self._validate()
        is_better = self._get_gain(self.record.best) > 0
        result = f"validation {format_scores(self.scores, self.record.metric)}; {'kept' if is_better else 'no better'}"
        logger.info(f"Checkpoint averaging with {earlier[0].name}: {result}")
        if is_better:
            self._record_best_trained()
            self.record.best = self.record.best_trained
            self._export()

    def _export(self) -> None:
        if not self.trainer.is_data_parallel_master:
            return
        network = self.trainer.get_model().network
        with use_ema_weights(self.trainer):
            export_model(self.trainer.task, Checkpoint(network.spec, network.state_dict()), self.folder)
        self.record.save(self.folder)


def _set_time_limit(cfg: Any, trainer: Any, limits: tuple[Any, ...], seconds: float) -> tuple[Any, ...]:
    """End training and its learning rate schedule after `seconds`. Return `limits` with this time limit."""
    cfg.optimization.stop_time_hours = seconds / 3600
    if isinstance(trainer.lr_scheduler, WsdSchedule):
        trainer.lr_scheduler.max_seconds = seconds
    return (*limits[:2], seconds)
