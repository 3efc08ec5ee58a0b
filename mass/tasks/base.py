"""What all tasks share: building the model, mixing steps into data sets, and the update."""

import contextlib
import gc
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import LegacyFairseqTask
from numpy.typing import NDArray
from torch import Tensor

from mass import hardware
from mass.criterions.heads import Log, MassCriterion
from mass.errors import UserError, flag_of
from mass.mix import Step
from mass.models._flags import spec_from_flags
from mass.models._trainer_flags import FOR_TRAINING
from mass.models.model import MassModel
from mass.models.presets import idle_model_flags, is_preset, refuse_preset_flags, switches_of
from mass.models.start import find_initial_spec, inherit_settings, load_start_weights
from mass.nn.transfer import Transfer
from mass.objectives.frame import single_specials
from mass.prepare.tokens import count_tokens
from mass.spec import FrameSpec, ModelSpec, Route
from mass.store.folder import DataFolder
from mass.tasks import _flags
from mass.tasks._curriculum import Curriculum, Hiding, StagedDataset, Staging, add_curriculum_flags
from mass.tasks._dataset import MixDataset
from mass.tasks._dictionary import MassDictionary
from mass.tasks._frame import in_frame
from mass.tasks._generation_defaults import drop_conflicting_lengths
from mass.tasks._kernels import choose_kernels
from mass.tasks._mixed_data import check_not_overwritten
from mass.vocab import Vocab
from mass.zoo import FROM_START
from mass.zoo.blueprint import Blueprint
from mass.zoo.presets import PRESETS

logger = logging.getLogger(__name__)

_SHRINKING_SCHEDULERS = ("fixed", "cosine", "triangular", "reduce_lr_on_plateau")
_SCHEDULERS_WITH_MIN_LR = ("cosine", "step")


class MassTask(LegacyFairseqTask):
    """A named task fills `vocabs`, and says which model it needs and which steps it takes on a split."""

    vocabs: dict[str, Vocab]
    spec: ModelSpec  # once the model is planned or loaded
    frames_its_examples = False  # otherwise they are given the special tokens that the model expects
    validates_accuracy = False
    is_judged = False  # validation scores the answers of a whole split together
    items, item_place = "sentences", "on line"  # for messages

    def model_spec(self, args: Namespace) -> ModelSpec:
        raise NotImplementedError

    def steps(self, split: str, training: bool) -> list[Step]:
        raise NotImplementedError

    def hiding(self, step: Step) -> Hiding | None:
        """None unless the concept curriculum can choose what this training step hides."""
        return None

    @property
    def directions(self) -> list[Route]:
        """In which the trained model can generate."""
        return []

    def spec_with_decoder(self, args: Namespace, sources: Collection[str], targets: Collection[str]) -> ModelSpec:
        """For the tasks that translate, from any architecture."""
        initial, target_vocab = find_initial_spec(args), self.vocabs[next(iter(targets))]
        if not is_preset(args):
            refuse_preset_flags(args)
            return inherit_settings(spec_from_flags(args, self.vocabs, sources, targets), initial, target_vocab)
        start = Blueprint.of(initial.spec) if initial and args.arch == FROM_START else PRESETS[args.arch].blueprint
        blueprint = start.but(**switches_of(args)) if start.decoder else start
        if not blueprint.decoder:
            raise UserError(f"--task {self.args.task} needs an encoder and a decoder, and this model has no decoder.")
        vocabs = {name: vocab for name, vocab in self.vocabs.items() if name in {*sources, *targets}}
        return inherit_settings(blueprint.spec(vocabs, ["lm"], (), sources, targets), initial, target_vocab)

    def get_truncation_length(self, spec: ModelSpec, splits: Sequence[str]) -> int | None:
        """If `mass prepare` truncated one of `splits`, return its `--max-length` with the special tokens of `spec`."""
        truncated = self.folder.manifest.truncated if self.folder.manifest else {}
        length = next((truncated[split] for split in splits if split in truncated), None)
        return length and min(length - 1 + single_specials(spec.frame), spec.encoder.max_length)

    def metrics(self) -> list[str]:
        """What validation logs."""
        return ["loss", "nll_loss", "ppl", *(["accuracy"] if getattr(self.args, "report_accuracy", False) else [])]

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        _flags.add_common_flags(parser)
        add_curriculum_flags(parser)

    @classmethod
    def default_flags(cls) -> dict[str, Any]:
        parser = ArgumentParser()
        cls.add_args(parser)
        return vars(parser.parse_args([""]))

    @classmethod
    def setup_task(cls, args: Namespace, **_: Any) -> Self:
        """A checkpoint lacks the flags that are newer than it."""
        vars(args).update(cls.default_flags() | vars(args))
        return cls(args)

    @classmethod
    def data_paths(cls, data: str) -> list[Path]:
        """The folders that the `data` argument names. The first has the dictionaries."""
        return [Path(data)]

    @classmethod
    def load_dictionary(cls, filename: str) -> MassDictionary:
        return MassDictionary.of(Vocab.load(Path(filename)))

    @classmethod
    def build_dictionary(
        cls, filenames: Sequence[str], workers: int = 1, threshold: int = -1, nwords: int = -1, padding_factor: int = 8
    ) -> MassDictionary:
        dictionary = MassDictionary()
        for filename in filenames:
            for token, count in count_tokens(Path(filename), workers).items():
                dictionary.add_symbol(token, count)
        dictionary.finalize(threshold=threshold, nwords=nwords, padding_factor=padding_factor)
        return dictionary

    def __init__(self, args: Namespace) -> None:
        super().__init__(args)
        prefer_text = args.raw_text or args.dataset_impl == "raw"
        self.folder = DataFolder(self.data_paths(args.data)[0], prefer_text)
        self.device = torch.device("cuda" if torch.cuda.is_available() and not args.cpu else "cpu")
        self.curriculum = Curriculum.from_flags(args)
        self.unread_logs: list[Log] = []  # of this update; see `_waits`
        self.transfer: Transfer | None = None  # what the model took from --reload-checkpoint
        hardware.tune_memory()

    def has_sharded_data(self, split: str) -> bool:
        return False

    def max_positions(self) -> tuple[int, int]:
        return self.args.max_source_positions, self.args.max_target_positions

    @property
    def training_split(self) -> str:
        return self.args.train_subset.removesuffix(FOR_TRAINING)

    @property
    def stop_below_lr(self) -> float | None:
        """Read by the patch in `mass.compat`."""
        return None if self.args.lr_scheduler in _SCHEDULERS_WITH_MIN_LR else self.args.min_lr

    def build_model(self, args: Namespace, from_checkpoint: bool = False) -> MassModel:
        arch = getattr(args, "arch", None)
        if ARCH_MODEL_REGISTRY.get(arch) is not MassModel:
            raise UserError(
                f"--task {self.args.task} needs an architecture of this plugin, such as --arch xtransformer."
            )
        if from_checkpoint:
            model = self._model_for_inference(args)
        else:
            self.plan_training(args)
            args.mass_spec = self.spec.to_dict()
            model = super().build_model(args)
            self.transfer = load_start_weights(model.network, self.args, self.vocabs, self.folder)
        choose_kernels(model.network, self.args, self.device, training=not from_checkpoint)
        return model

    def _model_for_inference(self, args: Namespace) -> MassModel:
        """Every route that was trained, whatever this command line lists."""
        if not hasattr(args, "mass_spec"):
            raise UserError("This checkpoint was not written by fairseq-train with a model of this plugin.")
        model = super().build_model(args, from_checkpoint=True)
        self.spec = model.network.spec
        for name, vocab in self.vocabs.items():
            self.spec.check_vocabulary(name, len(vocab), vocab.fingerprint, "The checkpoint")
        return model

    def plan_training(self, model_args: Namespace) -> None:
        check_not_overwritten(self.folder)
        spec, manifest = self.model_spec(model_args), self.folder.manifest
        self.spec = replace(spec, input=replace(spec.input, special_tokens=bool(manifest and manifest.special_tokens)))
        self.check_training_data()
        self.spec = drop_conflicting_lengths(self.spec, self.folder, self.training_split, self.directions)
        self.warn_of(self.idle_flags())

    def idle_flags(self) -> dict[str, str]:
        """Those that this training does not obey, each with the end of a sentence that says why."""
        idle = dict.fromkeys(("left_pad_source", "left_pad_target"), "in training, which has no padding")
        if self.args.lr_scheduler not in _SHRINKING_SCHEDULERS:
            idle["lr_shrink"] = f"with --lr-scheduler {self.args.lr_scheduler}"
        return idle | idle_model_flags(self.spec)

    def warn_of(self, idle: Mapping[str, str]) -> None:
        """A flag at its default, such as a dropout of 0, asks for nothing."""
        defaults = self.default_flags()
        for name, why in idle.items():
            if getattr(self.args, name, None) not in (None, defaults.get(name, 0)):
                logger.warning(f"{flag_of(name)} has no effect {why}")

    def check_training_data(self) -> None:
        """fairseq would read the training split only after building the model and its optimizer."""
        self.load_dataset(self.args.train_subset, combine=True)
        metric, known = self.args.best_checkpoint_metric, self.metrics()
        if metric not in known and not self.args.disable_validation:
            raise UserError(f"--best-checkpoint-metric {metric} is not computed. Choose from: {', '.join(known)}.")

    def build_criterion(self, args: Any) -> MassCriterion:
        return MassCriterion(self, args)

    def load_dataset(self, split: str, combine: bool = False, task_cfg: Any = None, **_: Any) -> None:
        if combine and (extra := next(self.folder.path.glob(f"{split}1.*"), None)):
            raise UserError(
                f"--task {self.args.task} does not join splits, and would ignore {extra}. Binarize the text as one "
                "file, or list validation sets with --valid-subset."
            )
        # Only fairseq-validate passes `task_cfg`, and it scores each sentence once even on the training split.
        training = split == self.args.train_subset and task_cfg is None
        if split in self.datasets or (self.args.disable_validation and not training and task_cfg is None):
            return
        steps = self.framed_steps(split.removesuffix(FOR_TRAINING), training)
        usable = [self._usable(step, split, training) for step in steps]
        part_tokens = hardware.part_tokens(self.device, self.spec.encoder.dim) if training else None
        dataset = MixDataset(split, steps, usable, self.args.seed, training, part_tokens)
        staging = self.staging(steps, self.training_split) if training else None
        self.datasets[split] = StagedDataset(dataset, staging) if staging else dataset

    def staging(self, steps: Sequence[Step], split: str) -> Staging | None:
        return self.curriculum.staging(steps, self.hiding, split, self.vocabs) if self.curriculum else None

    def in_stage(self, sample: dict[str, Any], updates: int) -> dict[str, Any]:
        dataset = self.datasets.get(self.args.train_subset)
        return self.curriculum.in_stage(sample, dataset, updates) if self.curriculum else sample

    def framed_steps(self, split: str, training: bool) -> list[Step]:
        steps = self.steps(split, training)
        if self.frames_its_examples or self.spec.frame == FrameSpec():
            return steps
        return [in_frame(step, self.spec.frame, self.vocabs) for step in steps]

    def _usable(self, step: Step, split: str, training: bool) -> NDArray[np.bool_]:
        """Training skips what is too long, as fairseq does. Validation does so only when told to."""
        # fairseq leaves --max-tokens-valid as text.
        max_tokens = int((self.args.max_tokens if training else self.args.max_tokens_valid) or 0)
        source_limit, target_limit = (min(limit, max_tokens or limit) for limit in self.max_positions())
        fits = step.fits(source_limit, target_limit)
        if not fits.all():
            problem = (
                f"{step.name}: {np.count_nonzero(~fits):,} of the {len(fits):,} {self.items} of {split!r} exceed "
                f"{source_limit:,} source or {target_limit:,} target tokens, "
                f"first {self.item_place} {fits.argmin() + 1:,}"
            )
            advice = "Raise --max-source-positions, --max-target-positions or --max-tokens"
            if not fits.any() or step.judge:
                raise UserError(f"{problem}. {advice}.")
            if not training and not self.args.skip_invalid_size_inputs_valid_test:
                raise UserError(f"{problem}. {advice}, or give --skip-invalid-size-inputs-valid-test.")
            logger.warning(f"{problem}; skipping them")
        logger.info(f"{step.name}: {np.count_nonzero(fits):,} {self.items} in {split!r}", extra={"is_detail": True})
        return fits

    def begin_epoch(self, epoch: int, model: MassModel) -> None:
        # Everything that importing and setting up created stays; the collector need not walk it again and again.
        if not gc.get_freeze_count():
            gc.freeze()

    def train_step(
        self,
        sample: dict[str, Any],
        model: torch.nn.Module,
        criterion: MassCriterion,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Tensor, int, Log]:
        """Forward and backward part by part, so that memory peaks at one part."""
        sample = self.in_stage(sample, update_num)
        log = criterion.empty_log(sample["steps"]) | (self.curriculum.log_of(sample) if self.curriculum else {})
        for batch in sample["parts"]:
            # DistributedDataParallel must exchange gradients once, after the last part.
            wait = batch is not sample["parts"][-1] and hasattr(model, "no_sync")
            with model.no_sync() if wait else contextlib.nullcontext():  # type: ignore[operator]
                loss = criterion(model, batch, log)
                optimizer.backward(loss * 0 if ignore_grad else loss)
        self.unread_logs.append(log)
        return loss, log["sample_size"], log

    def reduce_metrics(self, logging_outputs: Sequence[Log], criterion: MassCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        if self.curriculum:
            self.curriculum.reduce_metrics(logging_outputs)

    @torch.no_grad()
    def valid_step(
        self, sample: dict[str, Any], model: torch.nn.Module, criterion: MassCriterion
    ) -> tuple[Tensor, int, Log]:
        model.eval()
        log = criterion.empty_log(sample["steps"])
        loss = torch.stack([criterion(model, batch, log) for batch in sample["parts"]]).sum()
        return loss, log["sample_size"], log
