"""An encoder-decoder's updates, with the plugin and in stock fairseq."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common import PLUGIN, RECIPE, STOCK, transformer_flags

from measuring import limit
from measuring.processes import STOCK_SIDES
from measuring.results import Contest
from measuring.training import FAIRSEQ_TRAIN, TOY_UPDATES, WITH_MUON, Plan, Updates, fairseq_train, mass_train
from measuring.workspace import Workspace

_OF_FAIRSEQ_TRAIN = ("--optimizer", "--lr", "--no-save")  # `mass train` makes its own choices


@dataclass(frozen=True)
class Size:
    name: str
    shape: list[str]
    updates: Updates

    @property
    def flags(self) -> list[str]:
        # Without the rounding of batches, as in `mass train`, all sides get the same ones.
        return [*RECIPE, *self.shape, "--required-batch-size-multiple=1", self.updates.flag]


def sizes(space: Workspace) -> list[Size]:
    if space.toy:
        return [Size("toy", [*transformer_flags(1, 32, 64, 2), "--max-tokens=512"], TOY_UPDATES)]
    return [
        Size("small, 3 + 3 × 256", transformer_flags(3, 256, 1024, 4), Updates(2, 6)),
        Size("base, 6 + 6 × 512", transformer_flags(6, 512, 2048, 8), Updates(1, 2)),
    ]


def contest(
    space: Workspace,
    feature: str,
    size: Size,
    data: Path,
    stock_data: Path,
    steps: Sequence[str] = (),
    stock_flags: Sequence[str] = (),
) -> Contest:
    """`stock_data` holds the examples of these steps as translations."""
    flags, updates = [*size.flags, *steps], size.updates
    flags_by_name = {flag.partition("=")[0]: flag for flag in flags}  # `mass train` rejects a repeated flag
    own_choices = [flag for name, flag in flags_by_name.items() if name not in _OF_FAIRSEQ_TRAIN]
    ours = [
        updates.side(FAIRSEQ_TRAIN, fairseq_train(space, data, [*PLUGIN, *flags])),
        updates.side(WITH_MUON, mass_train(space, data, own_choices)),
    ]
    peers = [
        updates.side(name, fairseq_train(space, stock_data, [*STOCK, *size.flags, *stock_flags], env))
        for name, env in STOCK_SIDES.items()
    ]
    plan = Plan(data, [*PLUGIN, *flags])
    batches = plan.batches(updates.untimed + updates.timed)[updates.untimed :]
    tokens = sum(batch.predictions for batch in batches)
    assert all(side.amount == tokens for side in ours + peers), f"The batches differ: {tokens}, {ours + peers}"
    operations = plan.operations(batches) / tokens
    return Contest(feature, size.name, "target tokens", ours, peers, operations, limit.TRAINING_PRECISION)
