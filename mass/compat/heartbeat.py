"""`--heartbeat-timeout`: ends a training process whose update has stalled.

fairseq watches only distributed runs, and sends itself SIGINT. That cannot interrupt a blocked collective operation,
and `signals` would answer it by waiting for the end of the update.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fairseq.models import distributed_fairseq_model
from fairseq.trainer import Trainer

logger = logging.getLogger(__name__)


@contextmanager
def enforce_heartbeat_timeout(seconds: int) -> Iterator[None]:
    """Exit with status 1 if `seconds` pass between two training or validation steps. 0 or less sets no timeout."""
    if seconds <= 0:
        yield
        return

    def exit_process() -> None:
        logger.error(f"No progress within --heartbeat-timeout {seconds} seconds. The same command resumes.")
        os._exit(1)  # the main thread is blocked, so an exception would not reach it

    timer = threading.Timer(seconds, exit_process)

    def add_heartbeat(step: Callable[..., Any]) -> Callable[..., Any]:
        def run_step(*args: Any, **kwargs: Any) -> Any:
            nonlocal timer
            timer.cancel()
            timer = threading.Timer(seconds, exit_process)
            timer.start()
            return step(*args, **kwargs)

        return run_step

    steps, wrapper = (Trainer.train_step, Trainer.valid_step), distributed_fairseq_model.DistributedTimeoutWrapper
    Trainer.train_step, Trainer.valid_step = map(add_heartbeat, steps)
    distributed_fairseq_model.DistributedTimeoutWrapper = lambda module, timeout: module
    try:
        yield
    finally:
        timer.cancel()
        (Trainer.train_step, Trainer.valid_step), distributed_fairseq_model.DistributedTimeoutWrapper = steps, wrapper
