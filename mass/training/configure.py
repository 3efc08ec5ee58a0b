"""From the words of a fairseq-train command to its configuration, and to its task without any training."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from mass.errors import UserError
from mass.tasks.base import MassTask
from mass.training.flags import Flags, as_words
from mass.training.request import Request


def configuration(words: list[str]) -> Any:
    task = next((word for word in words if word.startswith("--task=")), "").replace("=", " ")

    def fail(message: str) -> NoReturn:
        raise UserError(f"{message}. `fairseq-train --user-dir mass {task} --help` lists the flags.")

    parser = options.get_training_parser()
    parser.error = fail  # its own prints several screens of usage
    args = options.parse_args_and_arch(parser, words)
    args.no_progress_bar = True  # ours spans the whole run
    return convert_namespace_to_omegaconf(args)


def planned_task(request: Request, flags: Flags) -> MassTask:
    """It knows its model and can give its steps. The optimizer and the batch size need not be settled yet."""
    start: Flags = {"reload-checkpoint": request.init} if request.init else {}
    # These bring the flags of any default optimizer and scheduler, which the user may have given.
    unsettled: Flags = {"optimizer": "muon", "lr-scheduler": "wsd"}
    unsettled |= {"max-tokens": "4096", "save-dir": str(request.folder)}
    if flags.get("lr-scheduler") == "polynomial_decay":  # fairseq rejects it without a length
        unsettled["total-num-update"] = "1"
    cfg = configuration([str(request.data.path), *as_words(unsettled | start | flags)])
    task = tasks.setup_task(cfg.task)
    task.spec = task.model_spec(cfg.model)
    return task


@contextmanager
def quietly() -> Iterator[None]:
    """For what the run itself will say again."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
