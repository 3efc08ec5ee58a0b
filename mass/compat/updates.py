"""Updates that go wrong: by divergence, for lack of memory, or by fairseq's count of an epoch's last batches."""

import contextlib
import math
from typing import Any

import fairseq.trainer
from fairseq.trainer import Trainer

from mass.errors import UserError

_MOST_SKIPPED = 10  # updates in a row, after which it is not one unlucky batch that lacks memory
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory")  # on a GPU and on a CPU
_UNTOUCHED = "The checkpoints saved so far are untouched."


def guard_updates() -> None:
    train_step, detector = Trainer.train_step, fairseq.trainer.NanDetector
    skipped = 0

    def checked_train_step(trainer: Trainer, samples: list[Any], raise_oom: bool = False) -> Any:
        nonlocal skipped
        if not _is_ours(trainer):
            return train_step(trainer, samples, raise_oom)
        # An empty batch pads a process's share of the epoch. fairseq would leave the real ones before it uncounted.
        samples = [sample for sample in samples if sample] or samples
        # A process that skipped a batch would leave the others waiting for its gradients.
        raise_oom = raise_oom or trainer.data_parallel_world_size > 1 or skipped >= _MOST_SKIPPED
        update = trainer.get_num_updates() + 1
        try:
            log = train_step(trainer, samples, raise_oom)
        except FloatingPointError as error:
            raise _diverged(trainer, update, str(error).splitlines()[0]) from None
        except RuntimeError as error:
            if not any(words in str(error) for words in _OUT_OF_MEMORY):
                raise
            raise UserError(
                f"Out of memory at update {update:,}. Lower --max-tokens or --batch-size, and raise --update-freq to "
                f"match; to resume so, add --reset-dataloader once. {_UNTOUCHED}"
            ) from None
        skipped = skipped + 1 if log is None else 0
        return log

    Trainer.train_step = checked_train_step
    # The detector would run the update again, and fail on a model that returns losses.
    fairseq.trainer.NanDetector = lambda model: (
        contextlib.nullcontext() if hasattr(model, "network") else detector(model)
    )


def keep_training_dummy_batch() -> None:
    """A process without a batch runs a dummy one. After validation that would be a batch of the validation steps."""
    get_valid_iterator, train_step = Trainer.get_valid_iterator, Trainer.train_step

    def get_iterator_after_saving_batch(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        vars(trainer).setdefault("training_dummy_batch", trainer._dummy_batch)
        return get_valid_iterator(trainer, *args, **kwargs)

    def train_step_after_restoring_batch(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        trainer.reset_dummy_batch(vars(trainer).pop("training_dummy_batch", trainer._dummy_batch))
        return train_step(trainer, *args, **kwargs)

    Trainer.get_valid_iterator, Trainer.train_step = get_iterator_after_saving_batch, train_step_after_restoring_batch


def save_only_sound_weights() -> None:
    """fairseq notices ruined weights only by a later update's gradients, and may have saved them by then."""
    valid_step, save = Trainer.valid_step, Trainer.save_checkpoint

    def checked_valid_step(trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        log = valid_step(trainer, *args, **kwargs)
        if _is_ours(trainer) and not math.isfinite(log.get("loss", 0)):
            raise _diverged(trainer, trainer.get_num_updates(), f"the validation loss is {log['loss']}")
        return log

    def checked_save(trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if _is_ours(trainer) and not all(weight.isfinite().all() for weight in trainer.get_model().parameters()):
            raise _diverged(trainer, trainer.get_num_updates(), "some weights are not finite")
        save(trainer, *args, **kwargs)

    Trainer.valid_step, Trainer.save_checkpoint = checked_valid_step, checked_save


def _is_ours(trainer: Trainer) -> bool:
    return hasattr(trainer.get_model(), "network")


def _diverged(trainer: Trainer, update: int, cause: str) -> UserError:
    advice = "Use --bf16 instead of --fp16, or lower --lr" if trainer.cfg.common.fp16 else "Lower --lr"
    if trainer.cfg.common.memory_efficient_fp16:
        advice = "Use --bf16 --reset-optimizer instead of --memory-efficient-fp16, or lower --lr"
    return UserError(f"Training diverged at update {update:,} ({cause}). {advice}. {_UNTOUCHED}")
