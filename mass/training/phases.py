"""The runs that a command still has to make: one, or the two phases of a recipe, which share its limits."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from mass.errors import UserError
from mass.models.start import open_start
from mass.steps import Kind
from mass.tasks._steps import KINDS_OF_FLAG
from mass.training.budget import limits_or_default
from mass.training.flags import merge_flags
from mass.training.new import new_run
from mass.training.recipes import SHARING, Holdings, Phases, phases
from mass.training.record import Record
from mass.training.request import Request
from mass.training.resume import earlier_run, resume
from mass.training.zoo import new_zoo_run, zoo_task

logger = logging.getLogger(__name__)

FIRST_PHASE_FOLDER = "pretrained"
_FIRST_PHASE_ONLY = ("arch", "encoder-embed-path", "decoder-embed-path")  # the last phase takes these from its start
_TRANSLATION_ONLY = (  # MASS alone has no direction, and no score but its loss
    *("source-lang", "target-lang", "valid-lang-pairs", "eval-bleu", "eval-rouge", "eval-beam"),
    *("best-checkpoint-metric", "maximize-best-checkpoint-metric"),
)
_LAST_PHASE_SECONDS = 20  # at least, or a third of a shorter budget: starting and validating take a few

Run = tuple[Request, Record]


def runs(request: Request, rehearse: Callable[[Request, Record], None]) -> Iterator[Run]:
    """Each run must have finished before the next is asked for. `rehearse` raises what a run would at its start."""
    if record := earlier_run(request):
        request = _last_phase(request, record.earlier) if record.earlier else request
        if resume(record, request):
            yield request, record
        return

    request = _after_download(request)
    if task := zoo_task(request):
        yield request, new_zoo_run(request, task)
        return

    first_folder = request.folder / FIRST_PHASE_FOLDER
    found = Record.find(first_folder)
    record = earlier_run(replace(request, folder=first_folder)) if found and found.whole else None
    if record:
        request = replace(
            request, limits=request.limits or record.whole, flags=merge_flags(record.given, request.flags)
        )
    recipe, text = _recipe(request, record)
    if text is None:
        yield request, new_run(request)
        return

    plan, request = phases(recipe, text), replace(request, limits=limits_or_default(request))
    if named := sorted(request.flags.keys() & {"step-ratios", "step-weights"}):
        raise UserError(
            f"--{named[0]} names steps, and those of --recipe {recipe} change. Give the step flags instead."
        )
    sharing = {} if request.init else SHARING
    rehearsed = replace(request, flags={name: value for name, value in request.flags.items() if not _masks(name)})
    rehearse(rehearsed, new_run(rehearsed, plan.last | sharing))

    first = _first_phase(replace(request, folder=first_folder), plan)
    if record is None and earlier_run(first):
        raise UserError(f"{first_folder} holds another run, and the recipe needs that folder. Name a new --save-dir.")
    if record is None or resume(record, first):
        logger.info(f"Recipe {recipe}, phase 1 of 2")
        record = record or new_run(first, plan.first | sharing, plan.first_share)
        yield first, replace(record, recipe=recipe, whole=request.limits, given=request.lasting_flags)

    record = Record.find(first_folder)
    assert record is not None
    logger.info(f"Recipe {recipe}, phase 2 of 2")
    last = _last_phase(replace(request, started=time.monotonic()), record.reached)
    last_record = new_run(replace(last, init=str(first_folder)), plan.last, past=plan.past(record.reached["max-epoch"]))
    last_record.recipe, last_record.earlier, last_record.min_epochs = recipe, record.reached, record.min_epochs
    last_record.init_fingerprint = record.init_fingerprint  # so that the command resumes with the user's --init or none
    yield last, last_record


def _after_download(request: Request) -> Request:
    """Fetching a start by name may take longer than the whole budget, so the clock stands still meanwhile."""
    if not request.init or Path(request.init).exists():
        return request
    began = time.monotonic()
    open_start(Path(request.init), "--init")
    return replace(request, started=request.started + time.monotonic() - began)


def _recipe(request: Request, begun: Record | None) -> tuple[str, Holdings | None]:
    """With the text for it, unless the run has only one phase."""
    recipe, route = request.recipe or (begun and begun.recipe), request.direction()
    if recipe and not route:
        raise UserError(f"--recipe {recipe} needs a pair of languages and no step flags. Name them with -s and -t.")
    if not route or (request.init and not recipe):
        return "mt", None
    text = Holdings.of(request.data, route, request.training_split, request.validation_split)
    if recipe == "mt" and not text.pairs:
        raise UserError(f"--recipe mt needs {'-'.join(route)} pairs. Without any, use --recipe unsupervised.")
    if begun and recipe != begun.recipe:
        raise UserError(f"{request.folder} holds a run of another --recipe than {recipe}. Name a new --save-dir.")
    recipe = recipe or text.best_recipe() or "mt"
    return recipe, None if recipe == "mt" else text


def _first_phase(request: Request, plan: Phases) -> Request:
    def share(name: str, limit: float) -> float:
        return min(limit * plan.first_share, limit - (min(_LAST_PHASE_SECONDS, limit / 3) if name == "budget" else 1))

    left_out = _flags_for("ae", "bt").union(() if "source-lang" in plan.first else _TRANSLATION_ONLY)
    return replace(
        request,
        limits=_rounded({name: share(name, limit) for name, limit in request.limits.items()}),
        flags={name: value for name, value in request.flags.items() if name not in left_out},
    )


def _last_phase(request: Request, earlier: Mapping[str, float]) -> Request:
    return replace(
        request,
        limits=_rounded({name: limit - earlier[name] for name, limit in request.limits.items()}),
        flags={
            name: value for name, value in request.flags.items() if name not in _FIRST_PHASE_ONLY and not _masks(name)
        },
    )


def _masks(flag: str) -> bool:
    """Whether it needs a MASS step, which only the first phase has."""
    return flag.startswith("concept-") or flag in _flags_for("mass")


def _flags_for(*kinds: Kind) -> set[str]:
    return {name.replace("_", "-") for name, served in KINDS_OF_FLAG.items() if set(served) & set(kinds)}


def _rounded(limits: Mapping[str, float]) -> dict[str, float]:
    return {name: max(1, round(limit, 1 if name == "budget" else 0)) for name, limit in limits.items()}
