"""The network as a fairseq model."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fairseq.models import BaseFairseqModel, register_model

from mass.batch import Batch
from mass.errors import UserError
from mass.models import _flags, cross_lingual, presets
from mass.nn.loss import Loss
from mass.nn.network import Network
from mass.spec import ModelSpec
from mass.zoo.presets import PRESETS


@register_model("mass")
class MassModel(BaseFairseqModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.network = Network(spec)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        _flags.add_model_flags(parser)
        presets.add_preset_flags(parser)

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> BaseFairseqModel:
        """The task stores the spec on `args`, where a checkpoint keeps it."""
        if getattr(args, "task", None) == cross_lingual.TASK:
            return cross_lingual.CrossLingualView.build_model(args, task)
        if not hasattr(args, "mass_spec"):
            usual = PRESETS[args.arch].task if args.arch in PRESETS else "xmasked_seq2seq"
            raise UserError(f"--arch {args.arch} needs one of this plugin's tasks, such as --task {usual}.")
        return cls(ModelSpec.from_dict(args.mass_spec))

    def forward(self, batch: Batch, smoothing: float = 0.0, count_correct: bool = False) -> dict[str, Loss]:
        """The loss is computed in here because DistributedDataParallel watches only this method."""
        return self.network(batch.to(next(self.parameters()).device), smoothing, count_correct)

    def max_positions(self) -> tuple[int, int]:
        return self.network.spec.max_lengths

    def set_num_updates(self, num_updates: int) -> None:
        """Nothing depends on it, and fairseq's version walks every module."""
