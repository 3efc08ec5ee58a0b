"""`--task masked_s2s`: the pre-training of the summarization program of MASS, on long samples of running text."""

from argparse import ArgumentParser, Namespace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

from fairseq.tasks import register_task

from mass.concepts.stored import open_spans
from mass.errors import UserError
from mass.mix import Step
from mass.objectives.block_spans import BLOCK, SHORTEST_SAMPLE, block_spans
from mass.objectives.corrupt import corruption_from_flag
from mass.spec import ANY_LANGUAGE, ModelSpec, Route
from mass.store.folder import DataFolder
from mass.store.samples import BreakMode, Cut
from mass.tasks._curriculum import Hiding
from mass.tasks._dictionary import MassDictionary
from mass.tasks._flags import add_flag
from mass.tasks._generation import is_generating
from mass.tasks.base import MassTask

_RELEASED_POSITIONS = 512
_STEP = "mass"


@register_task("masked_s2s")
class MaskedS2STask(MassTask):
    items, item_place = "samples", "as sample"

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        add_flag(
            parser,
            "sample-break-mode",
            choices=get_args(BreakMode),
            default="none",
            help="cut samples anywhere, between sentences, between sentences and at blank lines, or at every sentence",
        )
        add_flag(parser, "tokens-per-sample", type=int, default=512, metavar="N", help="the length of a sample")
        add_flag(parser, "mask-s2s-prob", type=float, default=0.15, help=f"the share to hide of each {BLOCK} tokens")
        add_flag(
            parser,
            "mask-s2s-mask-keep-rand",
            default="0.8,0.1,0.1",
            metavar="M,K,R",
            help="mask, keep or randomize each hidden token in the encoder",
        )
        parser.set_defaults(max_source_positions=None, max_target_positions=None)  # they follow the sample length

    @classmethod
    def data_paths(cls, data: str) -> list[Path]:
        """Shards. The first also holds the validation text."""
        return [Path(path) for path in data.split(":") if path] or [Path(data)]

    def __init__(self, args: Namespace) -> None:
        if is_generating(args):
            raise UserError("--task masked_s2s cannot generate. Fine-tune with --task translation_mass, and use that.")
        super().__init__(args)
        if args.tokens_per_sample < SHORTEST_SAMPLE:
            raise UserError(f"--tokens-per-sample must be at least {SHORTEST_SAMPLE}; found {args.tokens_per_sample}.")
        if not 0 < args.mask_s2s_prob <= 1:
            raise UserError(f"--mask-s2s-prob must be above 0 and at most 1; found {args.mask_s2s_prob}.")
        self.vocabs = {ANY_LANGUAGE: self.folder.vocab(ANY_LANGUAGE)}
        self.cut = Cut(args.sample_break_mode, args.tokens_per_sample, SHORTEST_SAMPLE)
        self.objective = partial(
            block_spans,
            vocab=self.vocabs[ANY_LANGUAGE],
            share=args.mask_s2s_prob,
            chances=corruption_from_flag(args.mask_s2s_mask_keep_rand, "--mask-s2s-mask-keep-rand"),
        )
        self.shards = self.data_paths(args.data)
        self._shard = 0  # that the training set comes from

    @cached_property
    def target_dictionary(self) -> MassDictionary:
        return MassDictionary.of(self.vocabs[ANY_LANGUAGE])

    @property
    def source_dictionary(self) -> MassDictionary:
        return self.target_dictionary

    def max_positions(self) -> tuple[int, int]:
        """Short samples still give tables of the usual length, so that fine-tuning can read whole articles."""
        usual = max(_RELEASED_POSITIONS, self.args.tokens_per_sample)
        return self.args.max_source_positions or usual, self.args.max_target_positions or usual

    def model_spec(self, args: Namespace) -> ModelSpec:
        args.max_source_positions, args.max_target_positions = self.max_positions()
        return self.spec_with_decoder(args, [ANY_LANGUAGE], [ANY_LANGUAGE])

    def has_sharded_data(self, split: str) -> bool:
        return len(self.shards) > 1

    def load_dataset(self, split: str, combine: bool = False, task_cfg: Any = None, **options: Any) -> None:
        shard = (options.get("epoch", 1) - 1) % len(self.shards)
        if split == self.args.train_subset and shard != self._shard:
            self._shard = shard
            self.datasets.pop(split, None)
        super().load_dataset(split, combine, task_cfg, **options)

    def steps(self, split: str, training: bool) -> list[Step]:
        folder = self._shard_folder(self._shard if training else 0)
        text = folder.monolingual(split, ANY_LANGUAGE)
        if text.sizes.max() <= 1 or not len(samples := self.cut.apply(text)):
            raise UserError(f"The split {split!r} of {folder.path} has only empty lines, so there is nothing to mask.")
        return [Step(_STEP, Route(ANY_LANGUAGE, ANY_LANGUAGE), (samples,), self.objective)]

    def hiding(self, step: Step) -> Hiding:
        return Hiding(self._shard_folder(self._shard), self.args.mask_s2s_prob, self.cut.apply, spared=(1, 0))

    def check_training_data(self) -> None:
        source_limit, target_limit = self.max_positions()
        limits = {
            "--max-source-positions": source_limit,
            "--max-target-positions": target_limit,
            "--max-tokens": self.args.max_tokens,
        }
        for flag, limit in limits.items():
            if limit and limit < self.cut.longest and self.cut.mode != "eos":
                raise UserError(f"{flag} {limit} leaves no room for --tokens-per-sample {self.cut.longest}.")
        super().check_training_data()
        for shard in range(1, len(self.shards)):  # now, and not some epochs into training
            folder = self._shard_folder(shard)
            folder.monolingual(self.training_split, ANY_LANGUAGE)
            if self.curriculum:
                open_spans(folder, self.training_split, ANY_LANGUAGE)

    def _shard_folder(self, shard: int) -> DataFolder:
        """Later shards are opened anew, so that only one of them is mapped at a time."""
        folder = DataFolder(self.shards[shard], self.folder.prefer_text) if shard else self.folder
        if folder.vocab(ANY_LANGUAGE) != self.vocabs[ANY_LANGUAGE]:
            raise UserError(
                f"The shards {self.folder.path} and {folder.path} have different dictionaries. "
                "Binarize all with the same --srcdict."
            )
        return folder
