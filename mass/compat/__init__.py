"""Repairs to fairseq that only training with this plugin needs. Those that all commands need are in `_mass_shim`."""

import sys
import warnings
from collections.abc import Iterator
from itertools import islice
from types import TracebackType
from typing import Any

import torch
from fairseq.data.iterators import EpochBatchIterator
from fairseq.models import distributed_fairseq_model
from torch.utils.data import DataLoader

from mass.compat import checkpoints, fp16, literals, processes, resuming, schedules, signals, updates
from mass.errors import UserError


def apply() -> None:
    _report_user_errors_briefly()
    _allow_ddp_on_cpus()
    _end_loader_workers_with_their_epoch()
    schedules.honour_min_lr()
    schedules.tell_of_progress()
    checkpoints.save_atomically()
    fp16.resume_in_another_precision()
    literals.evaluate_only_values()
    processes.guard_fairseq_train()
    resuming.resume_exactly()
    updates.guard_updates()
    updates.keep_training_dummy_batch()
    updates.save_only_sound_weights()


def _report_user_errors_briefly() -> None:
    report_other = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, UserError):
            print(f"error: {error}", file=sys.stderr)
        else:
            report_other(kind, error, traceback)

    sys.excepthook = report


def _allow_ddp_on_cpus() -> None:
    """fairseq always names a GPU to torch's wrapper."""

    def wrap(module: torch.nn.Module, **options: Any) -> torch.nn.Module:
        if next(module.parameters()).is_cpu:
            options |= {"device_ids": None, "output_device": None}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="`broadcast_buffers` is deprecated")
            return torch.nn.parallel.DistributedDataParallel(module, **options)

    distributed_fairseq_model.DistributedDataParallel = wrap


class _EpochLoader(DataLoader):
    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"persistent_workers": False, "worker_init_fn": signals.obey_only_the_trainer}
        super().__init__(*args, **options)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = super().__iter__()
        yield from islice(batches, max(len(self) - 1, 0))
        yield from list(batches)  # workers end only when asked for one batch too many, which fairseq never does


def _end_loader_workers_with_their_epoch() -> None:
    """Each epoch has a new loader. The old ones' workers would pile up, and then take five seconds each to end."""
    start_epoch = EpochBatchIterator._get_iterator_for_epoch

    def start_with_our_loader(*args: Any, **kwargs: Any) -> Any:
        torch.utils.data.DataLoader = _EpochLoader  # type: ignore[misc]
        try:
            return start_epoch(*args, **kwargs)
        finally:
            torch.utils.data.DataLoader = DataLoader  # type: ignore[misc]

    EpochBatchIterator._get_iterator_for_epoch = start_with_our_loader
