"""Starts the processes of a training run, for `mass train` and fairseq-train alike."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fairseq.distributed import utils as distributed_utils
from fairseq.distributed.utils import call_main, infer_init_method
from torch.multiprocessing import ProcessExitedException

from mass.compat.checkpoints import explaining_a_full_disk, training_in
from mass.compat.heartbeat import enforce_heartbeat_timeout
from mass.compat.signals import passing_signals_on, saving_on_signals
from mass.errors import UserError
from mass.store.lock import LOCK_FILE
from mass.workers import exit_with_parent

Main = Callable[[Any], None]


def guard_fairseq_train() -> None:
    def call(cfg: Any, main: Main, **options: Any) -> None:
        if "validate_and_save" in getattr(main, "__globals__", {}):  # other commands start this way too
            launch(cfg, partial(_fairseq_train, main))
        else:
            call_main(cfg, main, **options)

    distributed_utils.call_main = call


def launch(cfg: Any, main: Main) -> None:
    """Runs `main` here, or in one process per GPU."""
    settings = cfg.distributed_training
    _check_device_count(settings)
    infer_init_method(settings)
    if settings.distributed_init_method is None or settings.distributed_no_spawn:
        call_main(cfg, partial(_run, main))
        return
    try:
        with passing_signals_on():
            call_main(cfg, partial(_run_spawned, main))
    except ProcessExitedException as error:
        if error.exit_code < 0:
            raise UserError(f"Training {error}.") from None
        sys.exit(error.exit_code)  # the process has said why


def _check_device_count(settings: Any) -> None:
    """fairseq spawns one process per GPU. Without a GPU it would spawn none, and exit with status 0."""
    gpu_count, world_size = torch.cuda.device_count(), settings.distributed_world_size
    if settings.distributed_init_method is not None:
        if gpu_count or settings.distributed_no_spawn:
            return
        request = f"--distributed-init-method with --distributed-world-size {world_size}"
    else:
        has_launcher = "WORLD_SIZE" in os.environ or settings.distributed_port > 0  # torchrun or Slurm
        if has_launcher or world_size <= max(gpu_count, 1):
            return
        request = f"--distributed-world-size {world_size}"
    raise UserError(
        f"{request} starts one process per GPU, and torch finds {gpu_count} GPUs. Remove the --distributed flags: one "
        "process uses all CPU cores. For several CPU processes, run fairseq-train under torchrun."
    )


def _run(main: Main, cfg: Any) -> None:
    timeout = cfg.distributed_training.heartbeat_timeout
    with explaining_a_full_disk(Path(cfg.checkpoint.save_dir)), enforce_heartbeat_timeout(timeout):
        main(cfg)


def _run_spawned(main: Main, cfg: Any) -> None:
    exit_with_parent()
    multiprocessing.set_start_method(None, force=True)  # or each epoch's loader workers would be spawned too
    try:
        _run(main, cfg)
    except UserError as error:
        sys.exit(f"error: {error}")  # raised, it would arrive inside a traceback


def _fairseq_train(main: Main, cfg: Any) -> None:
    with saving_on_signals(main.__globals__), ExitStack() as stack:
        if distributed_utils.is_master(cfg.distributed_training) and not cfg.checkpoint.no_save:
            _spare_a_lone_best(cfg.checkpoint)
            stack.enter_context(training_in(Path(cfg.checkpoint.save_dir)))
        main(cfg)


def _spare_a_lone_best(settings: Any) -> None:
    """fairseq would start afresh and replace it. A kill in the middle of the first save leaves one too, and a lock."""
    folder = Path(settings.save_dir)
    best, last = (folder / f"checkpoint_{name}{settings.checkpoint_suffix}.pt" for name in ("best", "last"))
    starts_afresh = settings.restore_file == "checkpoint_last.pt" and not last.exists()
    if starts_afresh and best.exists() and not (folder / LOCK_FILE).exists():
        raise UserError(
            f"A new run would replace {best}, and there is no {last.name} to resume. Name a new --save-dir, or "
            f"continue from it with --restore-file {best}."
        )
