"""An encoder of the zoo, padded and shaped for fairseq's own `cross_lingual_lm` task."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.data.multi_corpus_sampled_dataset import MultiCorpusSampledDataset
from fairseq.models import BaseFairseqModel
from torch import Tensor

from mass import hardware
from mass.batch import Packed
from mass.errors import UserError
from mass.models.presets import switches_of
from mass.models.start import draw_first_weights, will_be_restored
from mass.nn.dropout import Dropout
from mass.nn.linear import linear
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE, ModelSpec
from mass.store import layout
from mass.vocab import Vocab
from mass.zoo import check_fit
from mass.zoo.presets import PRESETS

TASK = "cross_lingual_lm"
_SEED_MODULUS = 2**31  # numpy takes seeds below 2**32, and an index is added


class _EpochSeededDataset(MultiCorpusSampledDataset):
    """fairseq seeds a batch's masks with `seed` plus its first example's index, alike in every epoch."""

    def __init__(self, dataset: MultiCorpusSampledDataset, seed: int) -> None:
        super().__init__(dataset.datasets, dataset.sampling_func)
        self.seed = seed

    def set_epoch(self, epoch: int) -> None:
        for dataset in self.datasets.values():
            dataset.seed = (self.seed + (epoch - 1) * len(dataset)) % _SEED_MODULUS

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        """Persistent loader workers would keep the first epoch's seeds."""
        return False


def _vary_training_masks(task: Any) -> None:
    """Make fairseq's `task` draw new training masks in each epoch. Validation keeps its fixed masks."""
    load_stock_dataset, shard_count = task.load_dataset, len(utils.split_paths(task.args.data))

    def load_dataset(split: str, epoch: int = 1, **options: Any) -> None:
        # fairseq indexes the shards by `epoch`, so it cannot resume an epoch after the last shard's.
        load_stock_dataset(split, epoch=(epoch - 1) % shard_count + 1, **options)
        if split == task.args.train_subset:
            task.datasets[split] = _EpochSeededDataset(task.datasets[split], task.seed)

    task.load_dataset = load_dataset


class CrossLingualView(BaseFairseqModel):
    """The task gives each language a segment. Its checkpoints are laid out like all others of this plugin."""

    def __init__(self, spec: ModelSpec, pad: int) -> None:
        super().__init__()
        self.network, self.pad = Network(spec), pad

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "CrossLingualView":
        vocab = Vocab.load(layout.dictionary_path(Path(task.args.data), ANY_LANGUAGE))
        if hasattr(args, "mass_spec"):
            spec = ModelSpec.from_dict(args.mass_spec)
            spec.check_vocabulary(ANY_LANGUAGE, len(vocab), vocab.fingerprint, "The checkpoint")
            return cls(spec, task.dictionary.pad())
        if args.arch not in PRESETS:
            raise UserError(f"--task {TASK} needs an encoder of the zoo, such as --arch mass_xlmr_base.")
        if args.criterion != "legacy_masked_lm_loss" or not args.masked_lm_only:
            raise UserError(f"--task {TASK} needs --criterion legacy_masked_lm_loss --masked-lm-only.")
        blueprint = PRESETS[args.arch].blueprint.but(**switches_of(args))
        check_fit(blueprint, "mlm")
        if args.tokens_per_sample > blueprint.encoder.max_length:
            blueprint = blueprint.but(max_source_positions=args.tokens_per_sample)
        if blueprint.embedding.segments:
            blueprint = blueprint.but(segments=max(blueprint.embedding.segments, len(task.langs2id)))
        spec = blueprint.spec({ANY_LANGUAGE: vocab}, ["mlm"])
        args.mass_spec = spec.to_dict()
        _vary_training_masks(task)
        model = cls(spec, task.dictionary.pad())
        if not will_be_restored(model.network, args):
            draw_first_weights(model.network, args, {ANY_LANGUAGE: vocab})
        if not args.fp16:
            hardware.tune_memory()
            device = torch.device("cuda" if torch.cuda.is_available() and not args.cpu else "cpu")
            model.network.reduced_dtype = hardware.fastest_training_dtype(device)
        return model

    def forward(self, src_tokens: Tensor, segment_labels: Tensor, **_: Any) -> tuple[Tensor, dict[str, None]]:
        """`[B, L, V]` logits. The task does not say which positions it will score."""
        network, real = self.network, src_tokens != self.pad
        source = replace(Packed.from_padded(src_tokens, self.pad), segments=segment_labels[real])
        states = network.encoder_states(source, ANY_LANGUAGE, Dropout(self.training))[: len(source.tokens)]
        vectors = network.heads["mlm"](states, network.dtype).to(network.dtype)
        padded = vectors.new_zeros(real.numel(), vectors.shape[1]).index_copy(0, source.slots, vectors)
        logits = linear(padded, network.table(ANY_LANGUAGE), network.output_bias("mlm"))
        return logits.view(*real.shape, -1), {"sentence_logits": None}

    def max_positions(self) -> int:
        return self.network.spec.encoder.max_length
