"""`run.json`: what a run was started with, so that the same command can resume it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mass.store.versioned import read_versioned, write_versioned
from mass.training.flags import Flags, get_canonical_name
from mass.training.scores import SELECTION_SCORE, Scores, convert_scores

RECORD_FILE, LAST_CHECKPOINT, BEST_CHECKPOINT = "run.json", "checkpoint_last.pt", "checkpoint_best.pt"
FORMAT_VERSION = 2


@dataclass
class Record:
    data: str  # a fingerprint, so that the folder may move
    init: str | None  # as it was typed
    init_fingerprint: str | None
    flags: Flags  # for fairseq-train, without the limits
    limits: dict[str, float]  # "budget" in seconds, "max-update", "max-epoch"
    last_epoch: int  # where a run ends that has only a budget
    interval: int  # updates between validations
    overhead_seconds: float  # the part of the budget that is spent outside the trainer's clock
    validation_updates: float = 0.0  # if set, a budget leaves the time of so many updates for the last validation
    best: Scores = field(default_factory=dict)  # of the weights in the model directory
    initial: Scores = field(default_factory=dict)  # of the weights of --init, before the first update
    best_trained: Scores = field(default_factory=dict)  # like `best`, without the initial weights
    loss_metric: str = "loss"  # fairseq's name for --best-checkpoint-metric loss; in version 1, the smoothed loss
    min_epochs: int = 0  # with fewer, the model is undertrained; in a recipe, of both phases together
    seconds_per_epoch: float = 0.0  # measured
    has_new_head: bool = False  # whether `initial` was scored with a randomly initialized head
    has_improved: bool = False  # whether `best_trained` is better than `initial`
    stopped_by: str | None = None  # the key of the limit that ended the run, if one did
    improved_at: int = 0  # an update
    has_checkpoint: bool = False  # if so and it is missing, the user has removed it
    reached: dict[str, float] = field(default_factory=dict)  # keyed like `limits`; empty until the run has finished
    recipe: str | None = None  # if the run is a phase of one
    whole: dict[str, float] = field(default_factory=dict)  # in a first phase, the limits of both phases together
    given: Flags = field(default_factory=dict)  # the user's flags; in a first phase, those for both phases
    earlier: dict[str, float] = field(default_factory=dict)  # in a last phase, what the first one reached

    @property
    def metric(self) -> str:
        """The validation metric that selects the best weights."""
        return self.flags.get("best-checkpoint-metric") or "loss"

    @property
    def is_regression(self) -> bool:
        return self.flags.get("task") == "regression"

    def save(self, folder: Path) -> None:
        write_versioned(folder / RECORD_FILE, FORMAT_VERSION, asdict(self))

    @classmethod
    def find(cls, folder: Path) -> "Record | None":
        remedy = f"Train into a new --save-dir, with --init {folder}."
        return read_versioned(folder / RECORD_FILE, FORMAT_VERSION, cls._from_stored, remedy)

    @classmethod
    def _from_stored(cls, **fields: Any) -> "Record":
        record = cls(**fields)
        if "loss_metric" not in fields:  # version 1 stored fairseq's statistics, and some flags under an alias
            for flags in (record.flags, record.given):
                for name in list(flags):
                    flags[get_canonical_name(name)] = flags.pop(name)
            if best := record.best:
                record.best = convert_scores(best, record.is_regression) | {SELECTION_SCORE: best[record.metric]}
                record.best_trained = record.best
        return record
