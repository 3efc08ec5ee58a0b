"""`--task xmasked_seq2seq`: MASS, denoising, translation and back-translation steps over several languages."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from fairseq.tasks import register_task
from torch import Tensor

from mass.batch import Batch
from mass.criterions.heads import Log, MassCriterion
from mass.errors import UserError
from mass.mix import Step
from mass.models.start import allow_input_length
from mass.nn.network import Network
from mass.objectives.frame import single_specials
from mass.search.back_translation import BackTranslator
from mass.spec import FrameSpec, ModelSpec, Route
from mass.steps import KINDS, Plan, StepName
from mass.tasks._curriculum import Hiding
from mass.tasks._flags import add_flag
from mass.tasks._generation import GeneratingTask
from mass.tasks._metrics import METRICS, ScoredSet, log_scores, metric_names
from mass.tasks._steps import KINDS_OF_FLAG, StepMaker, add_step_flags, step_corpora
from mass.tasks._truncation import truncate_corpus
from mass.tasks._weights import Lambdas

logger = logging.getLogger(__name__)

_LISTS = {
    "langs": "the languages, each with a dictionary; by default those of the steps",
    "source-langs": "the languages that get an encoder",
    "target-langs": "the languages that get a decoder",
    "mass-steps": "MASS on monolingual text: en-en,zh-zh",
    "memt-steps": "translation from a masked source: en-zh,zh-en",
    "mt-steps": "plain translation: zh-en",
    "ae-steps": "denoising of monolingual text: en,zh",
    "bt-steps": "back-translation of monolingual text, by the model itself: en-zh-en,zh-en-zh",
    "bmt-steps": "translation on the synthetic pairs of --bmt-data: zh-en",
    "valid-lang-pairs": "what validation scores: zh-en, or en-en for the MASS loss; by default the steps",
    "step-weights": "factors on the steps' losses, by kind or name: mass=0.5,memt:en-zh=2",
    "step-ratios": "the steps' sentences per batch, relative to one another: mt=0.25",
}


@register_task("xmasked_seq2seq")
class XMaskedSeq2SeqTask(GeneratingTask):
    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        for name, text in _LISTS.items():
            add_flag(parser, name, default="", metavar="A,B", help=text)
        parser.add_argument("-s", "--source-lang", default=None, metavar="LANG", help="the language to translate from")
        parser.add_argument("-t", "--target-lang", default=None, metavar="LANG", help="the language to translate into")
        text = "truncate a pair's source to --max-source-positions instead of skipping the pair"
        add_flag(parser, "truncate-source", action="store_true", help=text)
        add_step_flags(parser)
        for kind in KINDS:
            text = f"a factor on the loss of {kind} steps, or a schedule such as 0:1,1000:0"
            add_flag(parser, f"lambda-{kind}", default="1", metavar="X", help=text)
        for family in METRICS:
            text = f"also validate by {family.upper()}, logged as `{family}`"
            add_flag(parser, f"eval-{family}", action="store_true", help=text)
        add_flag(parser, "eval-beam", type=int, default=1, metavar="N", help="for --eval-bleu and --eval-rouge")
        add_flag(parser, "lm-bias", action="store_true", help="accepted for the original's scripts; has no effect")

    def __init__(self, args: Namespace) -> None:
        super().__init__(args)
        manifest = self.folder.manifest
        self.plan = Plan.from_flags(vars(args), manifest.direction if manifest else None)
        self.direction = self.plan.direction
        self.vocabs = {lang: self.folder.vocab(lang) for lang in self.plan.langs}
        self._maker = StepMaker(args, self.folder, self.vocabs)
        self._lambdas = Lambdas(args, self.plan.training)
        self._back_translators: dict[str, BackTranslator] = {}  # by step name
        self._families = [family for family in METRICS if getattr(args, f"eval_{family}")]
        self._beam = args.eval_beam
        if self._beam < 1:
            raise UserError(f"--eval-beam must be at least 1; found {self._beam}.")
        self._scored_sets: dict[str, dict[str, ScoredSet]] = {}  # split -> step name -> its sentences
        if args.lm_bias:
            logger.warning("--lm-bias has no effect, and had none in the original MASS")

    def model_spec(self, args: Namespace) -> ModelSpec:
        spec = self.spec_with_decoder(args, self.plan.sources, self.plan.targets)
        if spec.frame != FrameSpec() and any(step.kind == "bt" for step in self.plan.training):
            raise UserError(f"--bt_steps does not work with --arch {args.arch}. Give synthetic pairs with --bmt_steps.")
        routes = {route for step in self.plan.training if step.kind != "mass" for route in step.routes}
        exits = Counter((source, spec.languages[t].decoder, spec.languages[t].table) for source, t in routes)
        if max(exits.values(), default=0) > 1 and not spec.embedding.languages:
            raise UserError(
                "With --share-decoders and --share-all-embeddings, nothing tells the model which of several "
                "languages to write. Add --language-embeddings."
            )
        if spec.frame.max_length:
            corpora = (
                step_corpora(self.folder, name, self.training_split, self.args.bmt_data) for name in self.plan.training
            )
            longest = max(int(source.sizes.max()) for source, *_ in corpora) - 1 + single_specials(spec.frame)
            spec = allow_input_length(spec, min(longest, self.max_positions()[0]))
        length = self.get_truncation_length(spec, [self.training_split]) if self.plan.translations else None
        return replace(spec, training=replace(spec.training, sample_length=length))

    @property
    def directions(self) -> list[Route]:
        return list(self.plan.translations)

    def idle_flags(self) -> dict[str, str]:
        kinds = {step.kind for step in (*self.plan.training, *self.plan.validation)}
        why = f"on the steps {', '.join(map(str, self.plan.training))}"
        idle = {name: why for name, served in KINDS_OF_FLAG.items() if kinds.isdisjoint(served)}
        if not self._families:
            idle["eval_beam"] = "without --eval-bleu or --eval-rouge"
        return super().idle_flags() | idle

    def metrics(self) -> list[str]:
        scores = metric_names(self._families, ["-".join(route) for route in self._scored_steps()])
        return [*super().metrics(), *(f"{name}:loss" for name in self.plan.validation), *scores]

    def steps(self, split: str, training: bool) -> list[Step]:
        names = self.plan.training if training else self.plan.validation
        for name in names:
            if name.kind == "bt" and str(name) not in self._back_translators:  # one serves all splits
                self._back_translators[str(name)] = self._maker.back_translator(name, self.training_split)
        if not training:
            self._load_scored_sets(split)
            return [self._truncate_step(name, self._maker.step(name, split), training) for name in names]
        weights = self.plan.settings(self.args.step_weights, "--step-weights", zero_allowed=True)
        ratios = self.plan.settings(self.args.step_ratios, "--step-ratios", zero_allowed=False)
        steps = {name: self._maker.step(name, split, weights[name], ratios[name]) for name in names}
        steps = {name: self._truncate_step(name, step, training) for name, step in steps.items()}
        return self._maker.with_subword_dropout(steps, min(self.max_positions()))

    def _get_text_limits(self) -> tuple[int, int]:
        """Return the longest stored source and target that fit the model once its special tokens are added."""
        (source_limit, target_limit), frame = self.max_positions(), self.spec.frame
        return source_limit + 1 - single_specials(frame), target_limit - frame.target_start

    def _truncate_step(self, name: StepName, step: Step, training: bool) -> Step:
        """Apply `--truncate-source`. A truncated target would teach an early stop, so only validation has them."""
        if not self.args.truncate_source or (training and name.is_monolingual):
            return step
        limits = [min(self._get_text_limits())] * len(step.corpora) if name.is_monolingual else self._get_text_limits()
        corpora = list(step.corpora)
        for side in range(1 if training else len(corpora)):
            corpora[side] = truncate_corpus(corpora[side], limits[side], FrameSpec() if side else self.spec.frame)
        if count := np.count_nonzero(step.source_sizes > limits[0]):
            logger.info(f"{name}: {count:,} of {len(corpora[0]):,} sources are truncated to {limits[0]:,} tokens")
        return replace(step, corpora=tuple(corpora))

    def hiding(self, step: Step) -> Hiding | None:
        if self.args.subword_dropout:
            raise UserError("--subword-dropout moves the tokens that --concept-curriculum points at. Give one of them.")
        return Hiding(self.folder, self._maker.masking.ratio) if step.name.startswith("mass:") else None

    def train_step(
        self,
        sample: dict[str, Any],
        model: Any,
        criterion: MassCriterion,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Tensor, int, Log]:
        sample = self.in_stage(sample, update_num)  # now, because it may make the parts anew
        parts = self._back_translated(self._lambdas.apply(sample["parts"], update_num), model.network)
        return super().train_step(sample | {"parts": parts}, model, criterion, optimizer, update_num, ignore_grad)

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: MassCriterion) -> tuple[Tensor, int, Log]:
        parts = self._back_translated(sample["parts"], model.network)
        loss, size, log = super().valid_step(sample | {"parts": parts}, model, criterion)
        for name, scored_set in self._scored_sets.get(sample["split"], {}).items():
            log |= scored_set.counts(model.network, sample["steps"][name])
        return loss, size, log

    def reduce_metrics(self, logging_outputs: Sequence[Log], criterion: MassCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        log_scores(logging_outputs)

    def _back_translated(self, parts: Sequence[Batch], network: Network) -> list[Batch]:
        result: list[Batch] = []
        for name, group in groupby(parts, lambda part: part.name):
            translator, own = self._back_translators.get(name), list(group)
            result += translator(network, own) if translator else own
        return result

    def _scored_steps(self) -> dict[Route, str]:
        return {name.route: str(name) for name in self.plan.validation if not name.is_monolingual}

    def _load_scored_sets(self, split: str) -> None:
        if not self._families:
            return
        if not self._scored_steps():
            raise UserError(
                f"--eval-{self._families[0]} needs a translation to score. Name one with --valid-lang-pairs."
            )
        self._scored_sets[split] = {
            name: ScoredSet.load(self.folder, split, route, self._beam, self._families, self.spec)
            for route, name in self._scored_steps().items()
        }
