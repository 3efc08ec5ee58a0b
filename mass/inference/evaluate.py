"""`mass evaluate` behind its flags: which of the three ways of scoring suits the model and the data."""

import logging
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mass.data.files import expand_paths, get_suffix
from mass.data.tables import open_table
from mass.errors import UserError, flag_of
from mass.evaluation.classes import ClassScores, class_table
from mass.evaluation.references import join_reference_pieces
from mass.evaluation.rouge import rouge
from mass.evaluation.score import Score, ready_to_score
from mass.evaluation.translation import bleu, chrf
from mass.inference.held_out import read_held_out
from mass.inference.judging import judge_split
from mass.inference.losses import Flags, choose_task, objective_scores, settings_for
from mass.inference.model import Model
from mass.inference.records import FileFormat, encode_and_report
from mass.inference.splits import Split
from mass.inference.submissions import check_destination, write_predictions
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES
from mass.prepare.columns import get_header_keys
from mass.prepare.pair_columns import PairColumns
from mass.spec import ONE_LANGUAGE, Route
from mass.store.folder import DataFolder
from mass.store.layout import input_folder
from mass.store.manifest import MANIFEST_FILE
from mass.store.questions import has_answers
from mass.text.lines import require_regular_file

logger = logging.getLogger(__name__)

_USUAL_SEED = 1  # fairseq's, so that the masks are those of validation


@dataclass(frozen=True)
class Request:
    """Up to `form`, a field's name is also its flag."""

    data: Sequence[Path]
    split: str | None = None
    task: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    tokens_per_sample: int | None = None
    predictions: Path | None = None
    overwrite: bool = False
    fast: bool = False
    stem: bool = False
    sentence_separator: str | None = None
    form: FileFormat = field(default_factory=FileFormat)
    search: Mapping[str, Any] = field(default_factory=dict)  # the fields of SearchOptions that the user gave
    trained: Flags = field(default_factory=dict)  # the flags of the model's training, where they are known


@dataclass(frozen=True)
class Report:
    record: dict[str, Any]  # for --json
    lines: list[str]  # for a reader

    @classmethod
    def of(cls, scores: Mapping[str, Score], by_label: dict[str, ClassScores] | None = None) -> "Report":
        report = cls({name: asdict(score) for name, score in scores.items()}, list(map(str, scores.values())))
        if by_label:
            report.record["per_class"] = {label: asdict(row) for label, row in by_label.items()}
            report.lines.append(class_table(by_label))
        return report


def evaluate(model: Model, request: Request) -> Report:
    folder = _find_data_directory(request.data)
    if not request.task and _generates_on(model, folder, request):
        return _compare_outputs(model, request)
    changed = [*request.search, *(name for name in ("fast", "stem", "sentence_separator") if getattr(request, name))]
    for name in (name for name in changed if name != "seed"):
        logger.warning(f"{flag_of(name)} has no effect, because nothing is generated")

    task = choose_task(model, folder.kind if folder else None, request.task, request.trained)
    objective, language = OBJECTIVES[task], model.input_language(request.source_lang)
    settings = settings_for(task, model.spec, request.trained, request.tokens_per_sample)
    route = Route(language, language)
    if objective.corpus == "pairs":
        route = model.route(request.source_lang, request.target_lang)
    split = _open_split(model, request, folder, objective.corpus, route)
    if objective.metrics:
        return _judge(model, request, split, settings)
    _refuse_predictions(request, f"--task {task} gives a loss")
    if (seed := request.search.get("seed")) is None:
        seed = int(request.trained.get("seed") or _USUAL_SEED)
    return Report.of(objective_scores(model, task, split, route, settings, seed))


def _find_data_directory(paths: Sequence[Path]) -> DataFolder | None:
    """Return the prepared data in `paths`, or None if they are raw files and directories of those."""
    for path in paths:
        if (path / MANIFEST_FILE).is_file() or any(path.glob("dict*.txt")) or input_folder(path, 0).is_dir():
            if len(paths) > 1:
                raise UserError(f"{path} is a data directory. Evaluate it on its own.")
            return DataFolder(path)
    return None


def _generates_on(model: Model, folder: DataFolder | None, request: Request) -> bool:
    """A model that was trained on pairs always does. Any other that can write does if the data holds pairs."""
    if model.spec.answer_head:
        return False
    if model.directions != [ONE_LANGUAGE]:
        return bool(model.directions) or (len(model.spec.languages) > 1 and bool(model.spec.decoder))
    if folder:
        return folder.kind in ("pairs", "parallel")
    if not request.data[0].exists() or model.spec.encoder.mask == "prefix":
        return True
    return bool(model.spec.decoder) and _contains_pairs(expand_paths(request.data[:1])[0], request)


def _contains_pairs(path: Path, request: Request) -> bool:
    """The column flags decide, then the header, and without one a tab in the first line."""
    form, langs = request.form, (request.source_lang or "src", request.target_lang or "tgt")
    if form.source_column or form.target_column or form.text_column:
        return not form.text_column
    if request.data[0].is_dir() and get_suffix(path)[1:] in langs:
        return True
    require_regular_file(path)
    is_pair_header = PairColumns(langs).is_header
    table = open_table(path, form.read_options, is_header=lambda keys: "text" in keys or is_pair_header(keys))
    if table.column_count < 2:
        return False
    return is_pair_header(get_header_keys(table)) if table.column_names else table.format == "tsv"


def _compare_outputs(model: Model, request: Request) -> Report:
    why = "the model generates from pairs"
    _refuse_predictions(request, f"{why}; `mass generate` writes its outputs")
    request.form.warn_of_unused(why, ["source_column", "target_column"])
    if request.tokens_per_sample:
        logger.warning(f"--tokens-per-sample has no effect, because {why}")
    source, target = request.source_lang, request.target_lang
    if model.directions == [ONE_LANGUAGE] and source and target:  # they name only the data's sides
        route, names = model.route(), Route(source, target)
    else:
        route = names = model.route(source, target)
    pairs = read_held_out(request.data, request.split, names, model.models[0], request.form)
    answers = model.stream(
        pairs.sources, *route, fast=request.fast, special_tokens=pairs.special_tokens, **request.search
    )
    progress = tqdm(answers, "generating", len(pairs.sources), leave=False, file=sys.stderr, disable=None)
    writer = model.codec(route.target)
    joined = join_reference_pieces(pairs.references, writer.vocab, writer.tokenizer)
    deque(encode_and_report(joined, writer, pairs.special_tokens, "reference"), maxlen=0)
    hypotheses, references = ready_to_score([best.text for best, *_ in progress], [joined])
    scores = {metric.__name__: metric(hypotheses, references, names.target) for metric in (bleu, chrf)}
    rouges = rouge(hypotheses, references, stem=request.stem, separator=request.sentence_separator)
    return Report(Report.of(scores | rouges.separately()).record, [*map(str, scores.values()), str(rouges)])


def _open_split(model: Model, request: Request, folder: DataFolder | None, kind: str, route: Route) -> Split:
    if folder:
        request.form.warn_of_unused(f"{folder.path} is already prepared")
        return Split.of_folder(folder, request.split or "valid", model, route)
    if request.split:
        raise UserError(f"--split picks from a data folder, and {request.data[0]} is not one.")
    for path in request.data:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a data folder or a file.")
    return Split.of_file(
        expand_paths(request.data), kind, model, route, request.form, needs_labels=not request.predictions
    )


def _judge(model: Model, request: Request, split: Split, settings: Settings) -> Report:
    if out := request.predictions:
        inputs = [] if split.folder.path.is_dir() else expand_paths(request.data)
        check_destination(out, split.folder, split.name, inputs, overwrite=request.overwrite)
    elif not _has_answers(split):
        raise UserError(
            f"There is nothing to score: the split {split.name!r} of {split.folder.path} has no labels. "
            "--predictions DIR writes the model's."
        )
    verdict = judge_split(model, split, settings)
    if out:
        paths = write_predictions(out, split.folder, split.name, verdict.predictions, _get_labels(model))
        logger.info(f"Wrote {len(verdict.predictions):,} predictions to {' and '.join(map(str, paths))}")
    return Report.of(verdict.scores, verdict.by_label)


def _get_labels(model: Model) -> list[str]:
    return [label for head in model.spec.heads.values() for label in head.labels]


def _has_answers(split: Split) -> bool:
    if split.folder.kind != "squad":
        split.folder.texts(split.name)  # says so if there is no such split
    return has_answers(split.folder, split.name)


def _refuse_predictions(request: Request, why: str) -> None:
    if request.predictions:
        raise UserError(f"--predictions is for labels, numbers, choices and answers, and {why}.")
