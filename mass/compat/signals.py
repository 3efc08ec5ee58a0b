"""SIGTERM and Ctrl-C end a run after its current update, with a checkpoint, in all its processes."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed_utils

logger = logging.getLogger(__name__)


@contextmanager
def saving_on_signals(command: dict[str, Any], wind_up: Callable[[], None] = lambda: None) -> Iterator[None]:
    """`command` holds the globals of fairseq's training loop. `wind_up` runs after such a checkpoint is saved."""
    validate_and_save = command["validate_and_save"]
    received: list[int] = []
    is_listening = False

    def after_update(cfg: Any, trainer: Any, task: Any, epochs: Any, *rest: Any) -> Any:
        nonlocal is_listening
        if cfg.checkpoint.no_save or cfg.checkpoint.no_last_checkpoints:
            return validate_and_save(cfg, trainer, task, epochs, *rest)
        if not is_listening:  # before the first update there is nothing to lose
            handlers.enter_context(_listening(received.append))
            is_listening = True
        scores, should_stop = validate_and_save(cfg, trainer, task, epochs, *rest)
        if not should_stop and (number := reduce_max(received[0] if received else 0, trainer)):
            checkpoint_utils.save_checkpoint(cfg.checkpoint, trainer, epochs, scores[0])
            wind_up()
            advice = " The same command resumes." if cfg.checkpoint.restore_file == "checkpoint_last.pt" else ""
            logger.info(f"Stopped and saved at update {trainer.get_num_updates():,}.{advice}")
            reduce_max(number, trainer)  # a launcher would end the process that is saving as soon as another had left
            sys.exit(128 + number)
        return scores, should_stop

    with ExitStack() as handlers:
        command["validate_and_save"] = after_update
        try:
            yield
        finally:
            command["validate_and_save"] = validate_and_save
    if received:  # it came during the last update
        sys.exit(128 + received[0])


@contextmanager
def passing_signals_on() -> Iterator[None]:
    """For the process that has started the trainers and only waits for them."""

    def pass_on(_: int) -> None:
        for trainer in multiprocessing.active_children():
            trainer.terminate()  # not SIGINT, which would be their second from a terminal

    with _listening(pass_on):
        yield


def obey_only_the_trainer(_worker: int) -> None:
    """For a loader's worker. Terminals and job schedulers signal every process, but the trainer still needs batches."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

        def end_with(trainer: int) -> None:
            while os.getppid() == trainer:
                if (sent := signal.sigtimedwait([signal.SIGTERM], 1)) and sent.si_pid == trainer:
                    break
            os._exit(0)

        threading.Thread(target=end_with, args=(parent.pid,), daemon=True).start()


@contextmanager
def _listening(note: Callable[[int], None]) -> Iterator[None]:
    """A second Ctrl-C does not wait. A second SIGTERM does, because `timeout` and launchers send several."""

    def handle(number: int, _: Any) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
        note(number)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, handle))
        yield


def reduce_max[Number: (int, float)](value: Number, trainer: Any) -> Number:
    """Return the maximum of `value` over all training processes, which must call this together."""
    if trainer.data_parallel_world_size == 1:
        return value
    values = torch.tensor([value], device=trainer.device)
    return type(value)(distributed_utils.all_reduce(values, trainer.data_parallel_process_group, op="max"))
