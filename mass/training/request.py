"""What the user asked of `mass train`."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.models.start import open_start
from mass.spec import Route
from mass.steps import KINDS, Plan, StepName
from mass.store.corpus import Corpus
from mass.store.folder import DataFolder
from mass.tasks._steps import step_corpora
from mass.training.flags import SMOOTHED_CRITERION, Flags, number, parse_numbers
from mass.training.recipes import RECIPES

TASK = "xmasked_seq2seq"
COUNT_LIMITS = ("max-update", "max-epoch")
KIND_FLAGS = {f"{kind}-steps" for kind in KINDS}
STEP_FLAGS = {*KIND_FLAGS, "source-lang", "target-lang"}
_PLAN_FLAGS = (*sorted(STEP_FLAGS), "langs", "source-langs", "target-langs", "valid-lang-pairs")
_REPLACED = {
    "reload-checkpoint": "--init",
    "load-from-pretrained-model": "--init",
    "finetune-from-model": "--init",
    "restore-file": "--init",
    "continue-once": "--init",
    "reset-optimizer": "--init, with a new --save-dir,",
    "stop-time-hours": "--budget",
}
_NEEDED_TO_RESUME = (
    *("no-save", "no-last-checkpoints", "no-save-optimizer-state", "checkpoint-suffix"),
    *("write-checkpoints-asynchronously", "save-async"),  # writes only the first of a state's names, and in place
)
_MINIMUM_VALUES = {"lr": 0, "weight-decay": 0, "seed": 0, "batch-size": 1, "max-tokens": 1}  # fairseq checks none
# A resumed run does not inherit these: they act once, or describe the machine.
_PASSING = ("reset-", "distributed-", "cpu", "fp16", "bf16", "precision", "flash-", "compile", "disable-validation")


@dataclass(frozen=True)
class Request:
    data: DataFolder
    folder: Path
    init: str | None
    recipe: str | None
    limits: dict[str, float]  # "budget" in seconds, "max-update", "max-epoch"
    flags: Flags  # the rest, for fairseq-train
    started: float  # on time.monotonic's clock

    @classmethod
    def of(
        cls,
        data: Path,
        folder: Path,
        budget: float | None,
        init: str | None,
        recipe: str | None,
        device: str | None,
        flags: Flags,
        started: float,
    ) -> "Request":
        for name in flags:
            if name in _REPLACED:
                raise UserError(f"mass train takes {_REPLACED[name]} in place of --{name}.")
            if name in _NEEDED_TO_RESUME:
                raise UserError(f"mass train needs checkpoint_last.pt to resume, so it does not take --{name}.")
        if flags.keys() & {"h", "help"}:  # from a --config file; fairseq would print its help and exit with status 0
            raise UserError("--help does not belong in a --config file. Remove it.")
        if recipe and recipe not in RECIPES:
            raise UserError(f"--recipe must be one of {', '.join(RECIPES)}; found {recipe!r}.")
        if recipe and (steps := sorted(flags.keys() & KIND_FLAGS)):
            raise UserError(f"--recipe chooses the steps, so it does not go with --{steps[0]}. Give one of them.")
        limits = {name: number(flags, name) for name in COUNT_LIMITS if name in flags}
        for name, limit in limits.items():
            if limit < 1 or not limit.is_integer():
                raise UserError(f"--{name} must be a whole number of at least 1; found {flags[name]}.")
        for name, minimum in _MINIMUM_VALUES.items():
            if not all(minimum <= value < math.inf for value in parse_numbers(flags, name, default=minimum)):
                raise UserError(f"--{name} must be a number of at least {minimum}; found {flags[name]}.")
        flags = {name: value for name, value in flags.items() if name not in limits}
        if "label-smoothing" in flags:  # only this criterion has the flag
            flags = {"criterion": SMOOTHED_CRITERION, **flags}
        flags |= _get_device_flags(device, flags)
        folder_of_data = DataFolder(data, prefer_text="raw-text" in flags)
        limits |= {"budget": budget} if budget else {}
        return cls(folder_of_data, folder, init, recipe, limits, flags, started)

    @cached_property
    def start(self) -> Checkpoint | None:
        return open_start(Path(self.init), "--init", self.data) if self.init else None

    @property
    def names_steps(self) -> bool:
        return bool(self.flags.keys() & KIND_FLAGS)

    @property
    def training_split(self) -> str:
        return self.flags.get("train-subset") or "train"

    @property
    def validation_split(self) -> str:
        return (self.flags.get("valid-subset") or "valid").split(",")[0]

    @property
    def lasting_flags(self) -> Flags:
        return {name: value for name, value in self.flags.items() if not name.startswith(_PASSING)}

    def step_flags(self) -> Flags:
        """By default, translation from the folder's first language to its second, or MASS if it has no pairs."""
        data, chosen = self.data, {name: self.flags[name] for name in _PLAN_FLAGS if name in self.flags}
        if chosen.keys() & STEP_FLAGS:
            return chosen
        corpora = [path.name.split(".")[1:-1] for path in sorted(data.path.glob("train.*.idx"))]
        pairs = [name[0].split("-") for name in corpora if len(name) == 2 and not name[0].endswith("-None")]
        monolingual = [name[-1] for name in corpora if len(name) == 1 or name[0].endswith("-None")]
        if pairs:
            return chosen | {"mt-steps": "-".join(data.manifest.langs[:2] if data.manifest else pairs[0])}
        if not monolingual:
            raise UserError(f"{data.path} holds no binarized training text. `mass prepare` makes a data folder.")
        return chosen | {"mass-steps": ",".join(f"{lang}-{lang}" for lang in monolingual)}

    def direction(self) -> Route | None:
        """The one that a recipe would train. None if the steps are given, or if there is no pair of languages."""
        if self.names_steps:
            return None
        plan = plan_of(self.step_flags())
        if plan.translations:
            return plan.direction
        langs = self.data.manifest.langs if self.data.manifest else plan.langs
        return Route(*langs) if len(langs) == 2 else None

    def corpora(self, step: StepName, split: str) -> tuple[Corpus, ...]:
        return step_corpora(self.data, step, split, self.flags.get("bmt-data"))


def _get_device_flags(device: str | None, flags: Flags) -> Flags:
    """Return fairseq's flags for `--device`, after checking it against the user's other `flags`."""
    if device not in (None, "cpu", "cuda"):
        raise UserError(f"--device must be cpu or cuda; found {device!r}.")
    if device == "cuda" and "cpu" in flags:
        raise UserError("--cpu contradicts --device cuda. Give one of them.")
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda: torch finds no GPU.")
    if device != "cpu" and "cpu" not in flags:
        return {}
    if number(flags, "distributed-world-size", 1) != 1:
        raise UserError(
            f"--distributed-world-size {flags['distributed-world-size']} needs GPUs: on a CPU, mass train uses all "
            "cores in one process. For several CPU processes, run fairseq-train under torchrun."
        )
    return {"cpu": None, "distributed-world-size": "1"}  # fairseq would start a process per GPU even with --cpu


def plan_of(flags: Flags) -> Plan:
    return Plan.from_flags({name.replace("-", "_"): value for name, value in flags.items()})
