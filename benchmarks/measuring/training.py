"""Timing fairseq's loop by its log, and knowing its batches beforehand."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import Run
from fairseq import tasks

import mass
from mass.batch import Batch
from mass.training.configure import configuration
from mass.training.logs import LOG_FILE
from measuring import limit
from measuring.processes import AS_STARTED, Environment, command
from measuring.results import Side
from measuring.workspace import Workspace

FAIRSEQ_TRAIN, MASS_TRAIN = "`fairseq-train`", "`mass train`"
WITH_MUON = f"{MASS_TRAIN}, with its Muon"  # an update costs more than with Adam, and achieves more
LOG_EACH_UPDATE = ["--log-format=json", "--log-interval=1"]


@dataclass(frozen=True)
class Updates:
    untimed: int
    timed: int

    @property
    def flag(self) -> str:
        return f"--max-update={self.untimed + self.timed}"

    def side(self, name: str, run: Run, counted: str = "wpb") -> Side:
        """`counted` is the field of the log that holds an update's amount."""
        log = logged_updates(run)
        assert len(log) == self.untimed + self.timed, f"{name} logged {len(log)} updates"
        amount = sum(float(entry[counted]) for _, entry in log[self.untimed :])
        return Side(name, log[-1][0] - log[self.untimed - 1][0], run.peak_megabytes, amount)


TOY_UPDATES = Updates(1, 1)


def logged_updates(run: Run) -> list[tuple[float, dict[str, Any]]]:
    return [(at, json.loads(line[line.index("{") :])) for at, line in run.lines if "| train_inner |" in line]


def fairseq_train(space: Workspace, data: Path, flags: Sequence[object], env: Environment = AS_STARTED) -> Run:
    # Checkpoints are removed at once, or the system would write them out while the next side runs.
    with TemporaryDirectory(dir=space.scratch) as folder:
        return command(["fairseq-train", data, *flags, *LOG_EACH_UPDATE, "--save-dir", folder], env)


def mass_train(space: Workspace, data: Path, flags: Sequence[object]) -> Run:
    """Its lines are those of its log file."""
    with TemporaryDirectory(dir=space.scratch) as folder:
        start = time.time()
        run = command(["mass", "train", data, *flags, *LOG_EACH_UPDATE, "--disable-validation", "--save-dir", folder])
        lines = [line for line in Path(folder, LOG_FILE).read_text("utf-8").split("\n") if " | INFO | " in line]
    stamped = [(datetime.fromisoformat(line.partition(" |")[0]).timestamp() - start, line) for line in lines]
    return Run(stamped, run.seconds, run.peak_megabytes)


class Plan:
    """What `fairseq-train` with the plugin will train on, in the order of its first epoch."""

    def __init__(self, data: Path, flags: Sequence[str]) -> None:
        mass.register()
        logging.disable(logging.WARNING)
        self.cfg = configuration([str(data), *flags])
        self.task = tasks.setup_task(self.cfg.task)
        self.task.plan_training(self.cfg.model)

    def batches(self, count: int | None = None) -> list[Batch]:
        dataset, sizes = self.task.dataset("train"), self.cfg.dataset
        dataset.part_tokens = None  # a batch for each update
        multiple, seed = sizes.required_batch_size_multiple, self.cfg.common.seed
        epoch = self.task.get_batch_iterator(
            dataset, sizes.max_tokens, sizes.batch_size, required_batch_size_multiple=multiple, seed=seed
        )
        return [batch for sample in islice(epoch.next_epoch_itr(shuffle=True), count) for batch in sample["parts"]]

    def operations(self, batches: Sequence[Batch]) -> float:
        """Forward and backward."""
        source = sum(len(batch.source.tokens) for batch in batches)
        decoder = sum(len(batch.decoder.tokens) for batch in batches if batch.decoder)
        predictions = sum(batch.predictions for batch in batches)
        return limit.TRAINING_PASSES * limit.forward_operations(self.task.spec, source, decoder, predictions)
