"""Fitting a new run to its limits, whatever its task."""

import logging
import time
from collections.abc import Callable
from typing import Any

import torch

from mass.training import fit
from mass.training.flags import Flags, merge_flags, number
from mass.training.record import Record
from mass.training.request import Request
from mass.training.resume import data_fingerprint, weights_fingerprint

logger = logging.getLogger(__name__)

_DEFAULT_BUDGET_SECONDS = 600
_FIXED_OVERHEAD_SECONDS = 2.2  # setting the trainer up, saving, drawing and exiting


def limits_or_default(request: Request) -> dict[str, float]:
    if not request.limits:
        logger.info(f"No --budget, --max-update or --max-epoch: training for {_DEFAULT_BUDGET_SECONDS // 60} minutes")
    return request.limits or {"budget": _DEFAULT_BUDGET_SECONDS}


def overhead_seconds(request: Request) -> float:
    """What a run spends outside the trainer's clock."""
    return time.monotonic() - request.started + _FIXED_OVERHEAD_SECONDS


def new_record(request: Request, defaults: Flags, **choices: Any) -> Record:
    flags, start = merge_flags(defaults, request.lasting_flags), request.start
    of_start = weights_fingerprint(start) if start else None
    choices |= {"given": request.lasting_flags, "loss_metric": "nll_loss"}
    return Record(data_fingerprint(request, flags), request.init, of_start, flags, **choices)


def gpus_of(given: Flags) -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() and "cpu" not in given else 0


class Budget:
    def __init__(self, request: Request, work: fit.Workload) -> None:
        self.request, self.work, self.limits = request, work, limits_or_default(request)
        self.machine = measure_machine(request.flags) if "budget" in self.limits else None
        self.overhead = overhead_seconds(request)

    def forecast(self, sizes: Flags, scale: float = 1.0) -> fit.Forecast:
        """For `scale` times the limits. What neither `sizes` nor the user's flags settle is chosen."""
        known = sizes | self.request.flags | {name: str(limit * scale) for name, limit in self.limits.items()}
        seconds = self.limits.get("budget")
        return fit.fit(self.work, known, seconds and max(seconds * scale - self.overhead, 1), self.machine)

    def record(self, defaults: Flags, run: fit.Forecast, validation_tokens: Callable[[], float]) -> Record:
        request, overhead, validation_seconds = self.request, self.overhead, 0.0
        if run.seconds and "disable-validation" not in request.flags:
            # A validation takes about as long as training on its text would.
            validation_seconds = validation_tokens() / run.tokens * run.seconds
            overhead += validation_seconds + run.seconds / 300  # the last one, and a long run's checkpoint averaging
        return new_record(
            request,
            defaults,
            limits=self.limits,
            last_epoch=fit.MOST_EPOCHS,
            min_epochs=1 if request.init else fit.compute_min_epochs(run, self.work),
            interval=fit.validation_interval(run.updates, run.seconds, run.epochs, validation_seconds),
            overhead_seconds=round(overhead, 2),
        )


def measure_machine(given: Flags) -> fit.Machine:
    on_gpu = gpus_of(given) > 0
    processes = int(number(given, "distributed-world-size", gpus_of(given))) if on_gpu else 1
    precision = "fp16" if "fp16" in given and on_gpu else "bf16" if "bf16" in given else given.get("precision")
    return fit.Machine.measure(torch.device("cuda" if on_gpu else "cpu"), precision or "auto", processes)
