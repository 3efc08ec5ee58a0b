"""Faults for `harness.command(..., before=...)`, which sets them up inside the command's own process."""

import os
import resource
import signal
import sys
from functools import partial
from itertools import count


def kill_before(path, nth=1):
    """Just before this file is put in its place for the nth time."""
    return partial(_kill_before, str(path), nth)


def _kill_before(path, nth):
    seen = []

    def watch(event, arguments):
        if event == "os.rename" and str(arguments[1]) == path:
            seen.append(path)
            if len(seen) == nth:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def limit_files(size):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


def at_update(update, action, rank=0):
    """`action` runs in that rank's forward pass. The command has a process group of its own."""
    return partial(_at_update, update, action, rank)


def _at_update(update, action, rank):
    import torch.distributed

    from mass.tasks.base import MassTask

    def train_step(task, sample, model, criterion, optimizer, update_num, ignore_grad):
        if update_num + 1 == update and rank == (torch.distributed.is_initialized() and torch.distributed.get_rank()):
            action()
        return original(task, sample, model, criterion, optimizer, update_num, ignore_grad)

    os.setpgrp()
    original, MassTask.train_step = MassTask.train_step, train_step


def signal_all(number):
    """As a terminal or a job scheduler does."""
    return partial(os.killpg, 0, number)


def run_out_of_memory():
    raise RuntimeError("CUDA out of memory")


def in_fp16(overflows):
    """Lets `--fp16` run on a CPU. A gradient is infinite in the attempts in `overflows`, counted from 1."""
    return partial(_in_fp16, overflows)


def _in_fp16(overflows):
    import torch

    from mass.models import _trainer_flags
    from mass.tasks.base import MassTask

    def train_step(task, sample, model, *rest):
        result = original(task, sample, model, *rest)
        if next(attempts) in overflows:
            next(weight.grad for weight in model.parameters() if weight.grad is not None).view(-1)[0] = torch.inf
        return result

    attempts, choose = count(1), _trainer_flags._choose_precision
    original, MassTask.train_step = MassTask.train_step, train_step
    _trainer_flags._choose_precision = lambda args, _: choose(args, False)
    torch.Tensor.cuda, torch.cuda.current_device = lambda tensor: tensor, lambda: None


def signal_parent(number):
    return partial(_signal_parent, number)


def _signal_parent(number):
    os.kill(os.getppid(), number)


def on_two_devices(fault=None, start_method="fork"):
    """fairseq then starts two processes as it would for two GPUs, but by default by forking, which is quick."""
    return partial(_on_two_devices, fault, start_method)


def _on_two_devices(fault, start_method):
    import torch.multiprocessing

    torch.cuda.device_count = lambda: 2
    torch.multiprocessing.spawn = partial(torch.multiprocessing.start_processes, start_method=start_method)
    if fault:
        fault()


def simulate_clock(update_seconds, validation_seconds):
    """Stop the clocks of `mass train`, and advance them by these times for each update and each validation."""
    import time
    from types import SimpleNamespace

    import fairseq.trainer

    from mass.cli import train
    from mass.training import budget, supervisor

    def advance(seconds, method):
        def run_method(*args, **kwargs):
            clock.seconds += seconds
            return method(*args, **kwargs)

        return run_method

    clock, trainer = SimpleNamespace(seconds=time.monotonic()), fairseq.trainer.Trainer
    clock.time = clock.monotonic = lambda: clock.seconds
    fairseq.trainer.time = train.time = budget.time = supervisor.time = clock
    trainer.train_step = advance(update_seconds, trainer.train_step)
    trainer.begin_valid_epoch = advance(validation_seconds, trainer.begin_valid_epoch)
