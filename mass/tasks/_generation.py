"""What fairseq-generate, fairseq-interactive and the hub interface need from a task that has a direction."""

import gc
import logging
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from fairseq.data import LanguagePairDataset
from torch import Tensor

from mass.errors import UserError
from mass.evaluation.references import leaves_pieces
from mass.example import Ints
from mass.inference.inputs import input_limit
from mass.models.model import MassModel
from mass.models.view import RouteView
from mass.objectives.frame import single_specials
from mass.scoring import WordScorer, score_words
from mass.spec import Route
from mass.steps import STEP_FLAGS
from mass.store.corpus import Corpus
from mass.tasks._dataset import Sentences
from mass.tasks._dictionary import MassDictionary
from mass.tasks._search import FairseqSearch
from mass.tasks._subwords import DirectorySubwords
from mass.tasks._truncation import TruncatedCorpus, truncate_sentence
from mass.tasks.base import MassTask
from mass.text.codec import Codec
from mass.text.pieces import holds_pieces

logger = logging.getLogger(__name__)

_READ_TO_GENERATE = {  # of a task's flags
    *("data", "raw_text", "lazy_load", "lm_bias", "precision", "left_pad_source", "left_pad_target"),
    *("max_source_positions", "max_target_positions", "source_lang", "target_lang", "truncate_source"),
    *("langs", "source_langs", "target_langs", "valid_lang_pairs", *STEP_FLAGS),
}


def is_generating(args: Namespace) -> bool:
    """Only the generation commands have search flags."""
    return hasattr(args, "beam")


class GeneratingTask(MassTask):
    direction: Route

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        if parser.get_default("buffer_size") not in (None, SUPPRESS):
            # Left alone, fairseq-interactive would search its buffer line by line. This is fairseq-generate's default.
            parser.set_defaults(max_tokens=12000)

    def __init__(self, args: Namespace) -> None:
        super().__init__(args)
        self._lines_read = 0
        self._source_limit = args.max_source_positions
        if is_generating(args):
            if args.replace_unk is not None or args.retain_dropout:
                raise UserError(f"--replace-unk and --retain-dropout are not supported by --task {args.task}.")
            if args.score_reference and args.print_alignment:
                raise UserError("--print-alignment cannot be combined with --score-reference.")
            self.warn_of(dict.fromkeys(sorted(self.default_flags().keys() - _READ_TO_GENERATE), "when generating"))

    @cached_property
    def source_dictionary(self) -> MassDictionary:
        return MassDictionary.of(self.vocabs[self.direction.source])

    @cached_property
    def target_dictionary(self) -> MassDictionary:
        return MassDictionary.of(self.vocabs[self.direction.target])

    def build_model(self, args: Namespace, from_checkpoint: bool = False) -> MassModel:
        model = super().build_model(args, from_checkpoint)
        model.network.spec.check_route(self.direction)
        self._source_limit = min(self.max_positions()[0], input_limit(self.spec)) + 1 - single_specials(self.spec.frame)
        return model

    def load_dataset(self, split: str, combine: bool = False, task_cfg: Any = None, **options: Any) -> None:
        if not is_generating(self.args):
            super().load_dataset(split, combine, task_cfg, **options)
            return
        source, target = self.folder.source_and_reference(split, *self.direction)
        if target is None and (self.args.score_reference or self.args.prefix_size):
            raise UserError(f"--score-reference and --prefix-size need references, and the split {split!r} has none.")
        self._score_words()
        sources, targets = Sentences(self._truncate_sources(source)), Sentences(target) if target else None
        self.datasets[split] = self._padded(sources, sources.sizes, tgt=targets, tgt_sizes=targets and targets.sizes)

    def _truncate_sources(self, sources: Corpus) -> Corpus | TruncatedCorpus:
        """Every line gets its output, unless `--skip-invalid-size-inputs-valid-test` asks to omit the long ones."""
        too_long = np.flatnonzero(sources.sizes > self._source_limit)
        if not len(too_long) or self.args.skip_invalid_size_inputs_valid_test:
            return sources
        logger.warning(
            f"{len(too_long):,} of {len(sources):,} lines are truncated to {self._source_limit:,} tokens, "
            f"first line {too_long[0] + 1:,}"
        )
        return TruncatedCorpus(sources, self._source_limit, self.spec.frame)

    def _score_words(self) -> None:
        vocab, tokenizer = self.vocabs[self.direction.target], self.folder.tokenizer(self.direction.target)
        WordScorer.references_are_decoded = tokenizer is not None and not leaves_pieces(vocab, tokenizer)
        is_joined = self.args.post_process or self.args.bpe or self.folder.manifest
        if self.args.scoring == "bleu" and not is_joined and holds_pieces(vocab):
            score_words()  # fairseq's default scorer would count each piece as a word

    def build_dataset_for_inference(
        self, src_tokens: Sequence[Tensor], src_lengths: Sequence[int], constraints: Tensor | None = None
    ) -> LanguagePairDataset:
        """A line that is too long is cut, so that every line gets its answer."""
        sources = []
        for tokens in src_tokens:
            self._lines_read += 1
            if len(tokens) > self._source_limit:
                logger.warning(f"line {self._lines_read:,} has {len(tokens):,} tokens; cut to {self._source_limit:,}")
                tokens = torch.from_numpy(truncate_sentence(tokens.numpy(), self._source_limit, self.spec.frame))
            sources.append(tokens)
        return self._padded(sources, [len(tokens) for tokens in sources], constraints=constraints)

    def _padded(self, sources: Any, sizes: Any, **options: Any) -> LanguagePairDataset:
        return LanguagePairDataset(
            sources,
            sizes,
            self.source_dictionary,
            tgt_dict=self.target_dictionary,
            left_pad_source=self.args.left_pad_source,
            left_pad_target=self.args.left_pad_target,
            shuffle=False,
            **options,
        )

    def filter_indices_by_size(
        self, indices: Ints, dataset: Any, max_positions: Any = None, ignore_invalid_inputs: bool = False
    ) -> Ints:
        if is_generating(self.args) and not (ignore_invalid_inputs or self.args.score_reference):
            return indices  # the sources are truncated, and the search does not read the references
        _, too_long = dataset.filter_indices_by_size(indices, max_positions)
        if too_long and not ignore_invalid_inputs:
            raise UserError(
                f"Line {min(too_long) + 1:,} exceeds the limits of {max_positions[0]:,} source and "
                f"{max_positions[1]:,} target tokens. Shorten it, or give --skip-invalid-size-inputs-valid-test."
            )
        return super().filter_indices_by_size(indices, dataset, max_positions, ignore_invalid_inputs)

    def build_bpe(self, args: Any) -> Any:
        """Without `--bpe`, a folder from `mass prepare` takes raw text in and gives raw text out."""
        source = None if args else self.folder.tokenizer(self.direction.source)
        if source is None:
            return super().build_bpe(args)
        already_joined = getattr(self.args, "post_process", None)
        target = None if already_joined else self.folder.tokenizer(self.direction.target)
        return DirectorySubwords(Codec(source, self.vocabs[self.direction.source]), target)

    def build_generator(
        self,
        models: Sequence[MassModel],
        args: Any,
        seq_gen_cls: type | None = None,
        extra_gen_cls_kwargs: dict[str, Any] | None = None,
        prefix_allowed_tokens_fn: Callable[[int, Tensor], list[int]] | None = None,
    ) -> Any:
        customised = seq_gen_cls or prefix_allowed_tokens_fn or (extra_gen_cls_kwargs or {}).get("lm_model")
        if not customised and FairseqSearch.supports(args):
            networks, vocab = [model.network for model in models], self.vocabs[self.direction.target]
            nbest = getattr(args, "beam", 5)  # the hub interface hands out the whole beam
            if is_generating(self.args):
                nbest = min(nbest, args.nbest)
                gc.freeze()  # or each full collection would walk through all that torch and fairseq have loaded
            return FairseqSearch(networks, self.direction, vocab, self.source_dictionary.pad(), args, nbest)
        views = self._views(models, with_attention=bool(getattr(args, "print_alignment", False)))
        return super().build_generator(views, args, seq_gen_cls, extra_gen_cls_kwargs, prefix_allowed_tokens_fn)

    def inference_step(
        self,
        generator: Any,
        models: Sequence[MassModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[dict[str, Any]]]:
        if isinstance(generator, FairseqSearch):
            if prefix_tokens is None:
                return generator.generate(models, sample)
            generator = super().build_generator(self._views(models), generator.args)
        # The scorer of --score-reference uses the models it is given here, not those it was built with.
        return super().inference_step(generator, self._views(models), sample, prefix_tokens, constraints)

    def _views(self, models: Sequence[MassModel], with_attention: bool = False) -> list[RouteView]:
        dictionaries = self.source_dictionary, self.target_dictionary
        return [RouteView(model.network, self.direction, *dictionaries, with_attention) for model in models]
