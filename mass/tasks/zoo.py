"""A task for each objective of the zoo. They differ only in their row of the table."""

import logging
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, get_args

import torch
from fairseq import metrics
from fairseq.tasks import register_task
from torch import Tensor

from mass.criterions.heads import Log, MassCriterion
from mass.errors import UserError
from mass.items.settings import WINDOW_SETTINGS, Settings
from mass.items.table import OBJECTIVES, Objective, Text
from mass.items.windows import fit_window_settings
from mass.mix import Step
from mass.models.presets import is_preset, switches_of
from mass.models.start import InitialSpec, allow_input_length, find_initial_spec, inherit_settings
from mass.spec import ONE_LANGUAGE, ModelSpec, Route, TrainingSpec
from mass.store.questions import has_answers, open_questions
from mass.tasks._curriculum import Hiding
from mass.tasks._data_spec import fit_spec_to_data
from mass.tasks._generation import GeneratingTask, is_generating
from mass.tasks._judging import Tally
from mass.vocab import SENTINELS
from mass.zoo import FROM_START, adapted, check_fit
from mass.zoo.presets import PRESETS, usual_preset

logger = logging.getLogger(__name__)

OTHER_NAMES = {"bert_cls": "cls"}
# Of one micro-batch, by device type. It bounds the memory of attention when a batch holds long texts.
_MAX_PADDED_TOKENS = {"cpu": 4096, "cuda": 16384}


def usual_arch(task: str) -> str:
    """A fine-tuning task without presets of its own takes the classifier's, or for many labels a TextCNN."""
    if task == "multilabel":
        return "mass_text_cnn_base"
    return usual_preset(task if any(preset.task == task for preset in PRESETS.values()) else "cls").arch


class ZooTask(GeneratingTask):
    name: ClassVar[str]
    objective: ClassVar[Objective]
    items, item_place = "examples", "as example"
    frames_its_examples = validates_accuracy = True

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        # No flag has a default, because it would hide the preset's.
        parser.set_defaults(max_source_positions=None, max_target_positions=None)
        for option in fields(Settings):
            if option.name in cls.objective.options:
                names = [option.name, *option.metadata.get("aliases", ())]
                flags = dict.fromkeys(f"--{s}" for name in names for s in (name.replace("_", "-"), name))
                kind = next(
                    kind for kind in (*get_args(option.type), option.type, str) if kind in (bool, int, float, str)
                )
                form: dict[str, Any] = {"type": kind, "choices": option.metadata.get("choices")}
                form = {"action": BooleanOptionalAction} if kind is bool else form
                parser.add_argument(*flags, default=None, **form, help=option.metadata["help"].replace("%", "%%"))
        if cls.objective.corpus == "pairs":
            parser.add_argument("-s", "--source-lang", default=None, metavar="LANG", help="of the first text")
            parser.add_argument("-t", "--target-lang", default=None, metavar="LANG", help="of the second text")

    def __init__(self, args: Namespace) -> None:
        if is_generating(args) and self.name != "mt":
            raise UserError(f"--task {self.name} has no test pairs for fairseq to generate from. Use `mass generate`.")
        super().__init__(args)
        self.is_judged = bool(self.objective.metrics)
        if self.is_judged and args.max_valid_steps is not None:
            raise UserError(f"--task {self.name} scores the whole validation split. Remove --max-valid-steps.")
        self._tallies: dict[str, Tally] = {}  # by split
        self._scores: dict[str, float] = {}  # of a pass that has just ended
        self.direction = self._route()
        self.vocabs = {lang: self.folder.vocab(lang) for lang in self.direction}
        if self.objective.needs_sentinels:
            if spelled := SENTINELS.keys() & self.vocabs[self.direction.source].word_ids.keys():
                raise UserError(
                    f"The text has the word {min(spelled)}, which --task {self.name} would take for a sentinel. "
                    "Prepare it with --subwords sentencepiece, which splits such words."
                )
            self.vocabs = {lang: vocab.with_sentinels() for lang, vocab in self.vocabs.items()}

    def _route(self) -> Route:
        self.objective.check_kind(self.folder)
        if self.objective.corpus != "pairs":
            return ONE_LANGUAGE
        route = Route.asked(self.args.source_lang, self.args.target_lang) or self.folder.direction()
        self.args.source_lang, self.args.target_lang = route  # so that checkpoints remember it
        return route

    @property
    def directions(self) -> list[Route]:
        return [self.direction] if self.objective.network in ("seq2seq", "causal", "prefix") else []

    def max_positions(self) -> tuple[int, int]:
        return self.spec.max_lengths

    def model_spec(self, args: Namespace) -> ModelSpec:
        if not is_preset(args):
            usual = usual_arch(self.name)
            raise UserError(f"--task {self.name} needs a preset, such as --arch {usual}. `mass zoo` lists them.")
        initial = find_initial_spec(args)
        is_from_start = args.arch == FROM_START
        start = adapted(initial.spec, self.name) if initial and is_from_start else PRESETS[args.arch].blueprint
        if self.objective.network == "any" and start.encoder.mask == "prefix":
            start = start.but(encoder_mask="full")  # or the first position would never see a second text
        blueprint = start.but(**switches_of(args))
        check_fit(blueprint, self.name)
        if self.objective.network == "prefix" and len(set(self.vocabs.values())) > 1:
            raise UserError("A prefix LM reads both texts with one table. Prepare them without --separate-vocab.")
        labels = self.folder.labels() if self.objective.corpus in ("labelled", "multilabel") else ()
        heads = self.objective.heads(Settings(**{**self.objective.defaults, **self._get_given_settings()}))
        spec = blueprint.spec(self.vocabs, heads, labels, [self.direction.source], [self.direction.target])
        spec = inherit_settings(spec, initial, self.vocabs[self.direction.target])
        if self.objective.corpus in ("lines", "docs") or self.args.tokens_per_sample:
            spec = allow_input_length(spec, self._resolve_settings(spec).tokens_per_sample)
        if self.objective.is_supervised:
            spec = fit_spec_to_data(spec, self.folder, self.training_split, initial)
        return replace(spec, training=self._store_lengths(spec, initial))

    def _store_lengths(self, spec: ModelSpec, initial: InitialSpec | None) -> TrainingSpec:
        """Return `spec.training` with the lengths to which training and inference both truncate inputs."""
        given = self._get_given_settings()
        if self.objective.corpus in ("lines", "docs"):
            return spec.training
        if self.objective.corpus == "pairs":
            if initial and initial.is_resumed:
                length = initial.spec.training.sample_length  # None in a run that predates this field
                return replace(spec.training, sample_length=length and given.get("tokens_per_sample", length))
            # A prefix LM's sample holds both texts, so a limit on each does not bound it.
            truncated = self.get_truncation_length(spec, [self.training_split]) if spec.decoder else None
            length = min(filter(None, [spec.max_input_length, self.args.max_tokens, truncated]))
            return replace(spec.training, sample_length=given.get("tokens_per_sample", length))
        if initial and initial.is_resumed and initial.spec.training.sample_length:
            settings = self._resolve_settings(initial.spec)  # the data iterator's offset depends on them
        else:
            settings = self._resolve_settings(spec)
            splits = [self.training_split, *self.args.valid_subset.split(",")]
            sample_length = min(filter(None, [settings.tokens_per_sample, self.get_truncation_length(spec, splits)]))
            fitted: dict[str, Any] = {"tokens_per_sample": sample_length}
            if "span" in spec.heads:
                fitted |= fit_window_settings(open_questions(self.folder, self.training_split), sample_length)
            settings = replace(settings, **(fitted | given))
        windows = {name: getattr(settings, name) for name in WINDOW_SETTINGS if "span" in spec.heads}
        return replace(spec.training, sample_length=settings.tokens_per_sample, **windows)

    def metrics(self) -> list[str]:
        heads = self.spec.heads
        if self.is_judged:
            has_f1 = "cls" not in heads or len(heads["cls"].labels) == 2
            return ["loss", "nll_loss", *(name for name in self.objective.metrics if name != "f1" or has_f1)]
        return [
            *super().metrics(),
            "accuracy",
            *(f"{h}_{m}" for h in heads for m in ("loss", "accuracy") if len(heads) > 1),
        ]

    def _get_given_settings(self) -> dict[str, Any]:
        """Return the settings of the command line, over those of the preset."""
        preset, options = PRESETS.get(getattr(self.args, "arch", "")), self.objective.options
        of_preset = {name: value for name, value in preset.settings.items() if name in options} if preset else {}
        return of_preset | {name: value for name in options if (value := getattr(self.args, name)) is not None}

    def _resolve_settings(self, spec: ModelSpec) -> Settings:
        given = self._get_given_settings()
        settings = self.objective.resolve_settings(spec, given)
        if not (self.objective.truncates_records and self.args.max_tokens):
            return settings
        # A record that does not fit in a batch would be skipped, so a default length is at most --max-tokens.
        fixed = {*given, *(["tokens_per_sample"] if spec.training.sample_length else [])}
        lengths = {
            name: getattr(settings, name) for name in ("tokens_per_sample", "target_length") if name not in fixed
        }
        return replace(settings, **{name: min(length, self.args.max_tokens) for name, length in lengths.items()})

    def steps(self, split: str, training: bool) -> list[Step]:
        spec, objective = self.spec, self.objective
        settings = self._resolve_settings(spec)
        vocab, target_vocab = (self.vocabs[lang] for lang in self.direction)
        text = Text(self.folder, split, self.direction, vocab, target_vocab, spec.frame, self.args.seed)
        if spec.answer_head:
            head = spec.heads[spec.answer_head]
            text = replace(text, labels=head.labels, training=training, may_be_empty=head.may_be_empty)
        if objective.network == "prefix":
            text = replace(text, drops_long_sources=spec.training.sample_length is None)
        plan = objective.plan(text, settings)
        if objective.is_supervised and not has_answers(self.folder, split):
            raise UserError(f"The split {split!r} in {self.folder.path} has no labels, so it cannot be validated.")
        step = Step.planned(self.name, self.direction, plan, settings.mask_copies, shuffled=objective.is_supervised)
        if step.shuffled and spec.encoder.kind == "transformer":
            step = replace(step, max_padded_tokens=_MAX_PADDED_TOKENS[self.device.type])
        return [step]

    def hiding(self, step: Step) -> Hiding | None:
        (items,), settings = step.corpora, self._resolve_settings(self.spec)
        margin = int(settings.boundary_loss)
        return Hiding(self.folder, settings.mask_share, items.of, (margin, margin)) if items.reader_of else None

    @torch.no_grad()
    def valid_step(
        self, sample: dict[str, Any], model: torch.nn.Module, criterion: MassCriterion
    ) -> tuple[Tensor, int, Log]:
        if not self.is_judged:
            return super().valid_step(sample, model, criterion)
        model.eval()
        split, (batch,), log = sample["split"], sample["parts"], criterion.empty_log(sample["steps"])
        answers: list[Tensor] = []
        loss = criterion(model, batch, log, answers)
        dataset = self.datasets[split]
        tally = self._tallies.setdefault(split, Tally(dataset.steps[0].judge, len(dataset)))
        self._scores = tally.add(sample["steps"][self.name], batch, *answers)
        return loss, log["sample_size"], log

    def reduce_metrics(self, logging_outputs: Sequence[Log], criterion: MassCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        for name, score in self._scores.items():
            metrics.log_scalar(name, score, round=None if name == "mse" else 3)  # mse is on the labels' scale
        self._scores = {}


for _name, _row in ({name: name for name in OBJECTIVES} | OTHER_NAMES).items():
    register_task(_name)(type(f"ZooTask_{_name}", (ZooTask,), {"name": _row, "objective": OBJECTIVES[_row]}))
