"""Lets the host wait for a GPU once in an update: when the gradients are ready, to learn whether they are finite."""

from fairseq.trainer import Trainer
from torch import Tensor

from mass.criterions.heads import fetch
from mass.tasks.base import MassTask


def fetch_statistics_with_the_norm() -> None:
    """fairseq would read the norm and the logs again and again, and so also wait for the optimizer's step."""
    clip = Trainer.clip_grad_norm

    def clip_and_fetch(trainer: Trainer, clip_norm: float) -> Tensor:
        if not isinstance(trainer.task, MassTask):
            return clip(trainer, clip_norm)
        logs, trainer.task.unread_logs = trainer.task.unread_logs, []
        result = {"norm": clip(trainer, clip_norm)}
        fetch([result, *logs])
        return result["norm"]

    Trainer.clip_grad_norm = clip_and_fetch
