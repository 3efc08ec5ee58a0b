"""What a run shows while it lasts: the progress bar, a line for each validation, and its history."""

import logging
import time
from pathlib import Path

from tqdm import tqdm

from mass.training import fit
from mass.training.history import History
from mass.training.record import Record
from mass.training.report import format_epochs, format_scores
from mass.training.scores import Scores

logger = logging.getLogger(__name__)

_UPDATES_PER_ROW = 20
_SECONDS_PER_DRAWING = 120


def get_planned_epochs(record: Record) -> float | None:
    """Return the epoch limit of the run, unless it is only the upper bound of a `--budget`."""
    has_default_epochs = record.limits.keys() == {"budget"} and record.last_epoch < fit.MOST_EPOCHS
    return record.limits.get("max-epoch", record.last_epoch if has_default_epochs else None)


class Progress:
    def __init__(self, directory: Path, record: Record, update: int, epochs: float, fraction: float) -> None:
        """A resumed run starts at `update`, after `epochs` epochs, with `fraction` of its nearest limit used."""
        self.history = History(directory, update, record.metric, record.is_regression)
        self.record, self.planned_epochs = record, get_planned_epochs(record)
        limit = " of the budget " if record.limits.keys() == {"budget"} and not self.planned_epochs else ""
        layout = f"{{percentage:3.0f}}%{limit}|{{bar}}| {{elapsed}}, {{remaining}} left{{postfix}}"
        self.bar = tqdm(total=1.0, initial=fraction, bar_format=layout, disable=None, smoothing=0, leave=False)
        self.position: dict[str, float] = {"update": update, "epoch": int(epochs) + 1, "seconds": 0.0}
        self.notes: dict[str, float] = {}  # on the last update
        self.losses: list[float] = []
        self.epochs, self.fraction, self.learning_rate, self.drawn_at = epochs, fraction, 0.0, time.monotonic()

    def report_update(self, position: dict[str, float], epochs: float, fraction: float) -> None:
        """`position` starts the rows of metrics.jsonl. `epochs` is fractional, and `fraction` is of the limit."""
        self.position, self.epochs, self.fraction = position, epochs, fraction
        self.bar.update(fraction - self.bar.n)

    def report_loss(self, loss: float | None, learning_rate: float, notes: dict[str, float]) -> None:
        self.learning_rate, self.notes = learning_rate, notes
        if loss is not None:
            self.losses.append(loss)
        if self.position["update"] % _UPDATES_PER_ROW == 0:
            self._add_training_row()

    def report_validation(self, scores: Scores) -> None:
        update = self.position["update"]
        if update not in self.history.series("valid", "update")[0]:  # a resume may repeat the last one
            self.history.add({"split": "valid", **self.position, **scores})
        start = "before phase 2" if self.record.earlier else "before training"
        when = f"{self._format_epoch()}, update {update:,}" if update else start
        logger.info(f"{when}: validation {format_scores(scores, self.record.metric)}")
        if time.monotonic() - self.drawn_at > _SECONDS_PER_DRAWING and self.fraction < 1:
            self.history.draw()
            self.drawn_at = time.monotonic()

    def close(self) -> None:
        self._add_training_row()
        self.bar.close()
        if self.history.rows:
            self.history.draw()

    def _format_epoch(self) -> str:
        return f"epoch {format_epochs(self.epochs)}" + (f" of {self.planned_epochs:g}" if self.planned_epochs else "")

    def _add_training_row(self) -> None:
        if self.losses:
            loss, self.losses = round(sum(self.losses) / len(self.losses), 4), []
            self.history.add({"split": "train", **self.position, "loss": loss, "lr": self.learning_rate, **self.notes})
            self.bar.set_postfix_str(f"{self._format_epoch()}, loss {loss:.2f}", refresh=False)
