"""Writes the model directory of a run, from the trainer's weights or from a checkpoint."""

import logging
from collections.abc import Callable
from pathlib import Path

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.folder import PRETOKENIZED, StoredModel
from mass.interop.pickles import load_pickle
from mass.tasks.base import MassTask
from mass.training.record import BEST_CHECKPOINT, LAST_CHECKPOINT, Record

logger = logging.getLogger(__name__)


def export_model(task: MassTask, checkpoint: Checkpoint, directory: Path) -> None:
    settings = task.folder.manifest.tokenizers if task.folder.manifest else {}
    tokenizers = {lang: settings.get(lang, PRETOKENIZED) for lang in checkpoint.spec.languages}
    model = StoredModel(checkpoint.spec, checkpoint.weights, task.vocabs, tokenizers, task.folder.path, task.directions)
    model.save(directory)


def ensure_model(directory: Path, record: Record, build_task: Callable[[], MassTask]) -> None:
    """Rebuild the model of a finished run if its files are missing or corrupt. Raise if no checkpoint has it."""
    try:
        StoredModel.read(directory)
    except (UserError, OSError):
        update = record.best.get("update", record.reached.get("max-update", 0))
        path, checkpoint = _find_checkpoint(directory, update)
        export_model(build_task(), checkpoint, directory)
        logger.warning(f"The model in {directory} was missing or corrupt, and has been rebuilt from {path.name}.")


def _find_checkpoint(directory: Path, update: float) -> tuple[Path, Checkpoint]:
    for path in filter(Path.exists, (directory / BEST_CHECKPOINT, directory / LAST_CHECKPOINT)):
        state = load_pickle(path, "--save-dir")
        if state["optimizer_history"][-1]["num_updates"] == update:
            state["model"] = state["extra_state"].get("ema", state["model"])
            return path, Checkpoint.of(state, path, "--save-dir")
    raise UserError(
        f"The model in {directory} is missing or corrupt, and no checkpoint holds its weights of update {update:,.0f}. "
        f"Train into a new --save-dir; --init {directory / LAST_CHECKPOINT} starts from the last weights."
    )
