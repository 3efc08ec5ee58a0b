"""A split's predictions as files: GLUE's and SQuAD's own, and a table like GLUE's for everything else."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mass.data.cells import format_value
from mass.data.writer import write_table
from mass.errors import UserError
from mass.inference.spans import write_answers
from mass.store.folder import DataFolder

GLUE_NAMES = {
    name.lower(): name for name in ("CoLA", "SST-2", "MRPC", "STS-B", "QQP", "MNLI", "QNLI", "RTE", "WNLI", "AX")
}

_STS_RANGE = 0.0, 5.0
_SPECIAL_STARTS = tuple('"([{=+-@')  # of a quoted field, a list or a spreadsheet formula


def check_destination(out: Path, folder: DataFolder, split: str, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """Call it before the model runs."""
    if any(place.is_file() for place in (out, *out.parents)):
        raise UserError(f"--predictions {out} is a file, or lies in one. Name a folder.")
    for name in _file_names(folder, split):
        if (out / name).exists() and any(map((out / name).samefile, inputs)):
            raise UserError(f"The predictions would replace their own input, {out / name}. Name another folder.")
        if (out / name).exists() and not overwrite:
            raise UserError(f"{out / name} already exists. Name another folder, or replace it with --overwrite.")


def write_predictions(
    out: Path, folder: DataFolder, split: str, predictions: Sequence[Any], labels: Sequence[str]
) -> list[Path]:
    """`labels` are all the labels of the model."""
    if folder.kind == "squad":
        return write_answers(out, folder, split, predictions)
    if folder.dataset == "sts-b":
        predictions = [f"{min(max(score, _STS_RANGE[0]), _STS_RANGE[1]):.6g}" for score in predictions]
    elif folder.kind == "multilabel":
        predictions = list(map(choose_label_format(labels), predictions))
    ids: Sequence[object] = folder.record_ids(split) or range(len(predictions))
    (name,) = _file_names(folder, split)
    out.mkdir(parents=True, exist_ok=True)
    write_table(out / name, ("index", "prediction"), zip(ids, predictions, strict=True))
    return [out / name]


def _file_names(folder: DataFolder, split: str) -> list[str]:
    if folder.kind == "squad":
        return ["predictions.json", "nbest_predictions.json"]
    if folder.dataset == "mnli" and split == "test2":
        return ["AX.tsv"]
    if folder.dataset == "mnli":  # the split of a raw file is its name
        return ["MNLI-mm.tsv" if split in ("valid1", "test1") or "mismatched" in split else "MNLI-m.tsv"]
    return [f"{GLUE_NAMES.get(folder.dataset or '', 'predictions')}.tsv"]


def choose_label_format(labels: Sequence[str]) -> Callable[[Sequence[str]], str]:
    """Join a set of labels by commas, or write a JSON array if commas are ambiguous. `mass prepare` reads both."""
    if any("," in label or label.startswith(_SPECIAL_STARTS) for label in labels):
        return format_value
    return ",".join
