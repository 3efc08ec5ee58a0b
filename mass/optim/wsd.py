"""`--lr-scheduler wsd`: warm up, hold, then decay linearly to zero at the end of training, however that is set."""

import math
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from mass.errors import UserError


@dataclass
class WsdConfig(FairseqDataclass):
    warmup_updates: int = field(default=0, metadata={"help": "raise the rate linearly for this many updates"})
    warmup_share: float = field(default=0.0, metadata={"help": "or for this first share of training"})
    decay_share: float = field(default=0.5, metadata={"help": "the last share of training, in which the rate falls"})
    # Declared as Any, because fairseq cannot read the newer spelling of a list's type.
    lr: Any = II("optimization.lr")  # noqa: RUF009
    max_update: int = II("optimization.max_update")
    max_epoch: int = II("optimization.max_epoch")
    stop_time_hours: float = II("optimization.stop_time_hours")


@register_lr_scheduler("wsd", dataclass=WsdConfig)
class WsdSchedule(FairseqLRScheduler):
    """The end is the nearest of `--max-update`, `--max-epoch` and `--stop-time-hours`."""

    def __init__(self, cfg: WsdConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        if not (cfg.max_update or cfg.max_epoch or cfg.stop_time_hours):
            raise UserError(
                "--lr-scheduler wsd needs to know the end: give --max-update, --max-epoch or --stop-time-hours."
            )
        if not 0 < cfg.decay_share <= 1:
            raise UserError(f"--decay-share must be above 0 and at most 1; found {cfg.decay_share}.")
        if not 0 <= cfg.warmup_share < 1:
            raise UserError(f"--warmup-share must be at least 0 and below 1; found {cfg.warmup_share}.")
        # Plain copies, because reading the configuration is slow.
        self._peak, self._warmup, self._decay_share = cfg.lr[0], cfg.warmup_updates, cfg.decay_share
        self._max_update, self._max_epoch = cfg.max_update or math.inf, cfg.max_epoch or math.inf
        self._warmup_share = cfg.warmup_share
        self.max_seconds = cfg.stop_time_hours * 3600 or math.inf
        # `mass.compat` keeps these two up to date, with values on which all processes agree.
        self.seconds, self.updates_per_epoch = 0.0, math.inf
        self.early_decay: list[int] | None = None  # its first and last update

    def progress(self, num_updates: int) -> float:
        """From 0 to 1."""
        total_updates = min(self._max_update, self._max_epoch * self.updates_per_epoch)
        return min(1.0, max(num_updates / total_updates, self.seconds / self.max_seconds))

    def step_update(self, num_updates: int) -> float:
        factor = min(1.0, (num_updates + 1) / (self._warmup + 1), (1 - self.progress(num_updates)) / self._decay_share)
        if self._warmup_share:
            factor = min(factor, self.progress(num_updates + 1) / self._warmup_share)
        if self.early_decay:
            first, last = self.early_decay
            factor *= max(0.0, (last - num_updates) / (last - first))
        self.optimizer.set_lr(self._peak * factor)
        return self._peak * factor

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "seconds": self.seconds, "early_decay": self.early_decay}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.seconds, self.early_decay = state_dict.get("seconds", 0.0), state_dict.get("early_decay")
