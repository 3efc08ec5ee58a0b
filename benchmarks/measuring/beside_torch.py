"""Our updates beside those of a bare loop in torch, on the same batches."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from sides.stopwatch import Timed
from sides.updating import IGNORED, Tensors, Work
from torch import Tensor

from mass.batch import Batch, Packed
from measuring import limit
from measuring.processes import TUNED, apart
from measuring.results import Contest, Side
from measuring.training import FAIRSEQ_TRAIN, TOY_UPDATES, WITH_MUON, Plan, Updates, fairseq_train, mass_train
from measuring.workspace import Workspace

HAS_COMPILER = shutil.which("g++") is not None
SMALL_TRANSFORMER = (
    "--encoder-layers=4 --encoder-embed-dim=256 --encoder-ffn-embed-dim=1024 --encoder-attention-heads=4"
)
_USUAL_UPDATES = Updates(1, 6)

Peer = Callable[[Work], dict[str, Timed]]  # a function of sides/, with all other arguments given


def peer_sides(
    space: Workspace, peer: Peer, batches: Sequence[Tensors], amount: float, compiles: bool = True, clips: bool = False
) -> list[Side]:
    """The first batch only warms up."""
    torch.save(list(batches), path := space.new_folder() / "batches.pt")
    work = Work(path, limit.TRAINING_PRECISION == "bf16", compiles and HAS_COMPILER, clips)
    timings = apart(partial(peer, work), TUNED)
    return [Side(name, timed.seconds, timed.peak_megabytes, amount) for name, timed in timings.items()]


@dataclass(frozen=True)
class Pretraining:
    feature: str
    size: str
    flags: str  # of the task and the model
    updates: Updates = _USUAL_UPDATES
    batch_tokens: int = 2048
    compiles: bool = True
    with_mass_train: bool = False  # it runs the same loop for every preset

    def contest(self, space: Workspace, make_peer: Callable[[Plan], Peer]) -> Contest:
        data, updates = space.reviews(), TOY_UPDATES if space.toy else self.updates
        shared = [*self.flags.split(), "--tokens-per-sample=128", "--required-batch-size-multiple=1", updates.flag]
        shared.append(f"--max-tokens={256 if space.toy else self.batch_tokens}")
        flags = ["--user-dir=mass", *shared, "--optimizer=adamw", "--lr=1e-4", "--disable-validation", "--no-save"]
        plan = Plan(data, flags)
        warm_up, *batches = plan.batches(updates.untimed + updates.timed)[updates.untimed - 1 :]
        tokens = sum(len(side.tokens) for batch in batches for side in (batch.source, batch.decoder) if side)

        ours = [updates.side(FAIRSEQ_TRAIN, fairseq_train(space, data, flags))]
        if self.with_mass_train:
            ours.append(updates.side(WITH_MUON, mass_train(space, data, shared)))
        assert all(side.amount == sum(batch.predictions for batch in batches) for side in ours), "The batches differ"
        ours = [Side(side.name, side.seconds, side.peak_megabytes, tokens) for side in ours]

        pad = plan.task.source_dictionary.pad()
        padded = [_padded_batch(batch, pad) for batch in (warm_up, *batches)]
        peers = peer_sides(space, make_peer(plan), padded, tokens, self.compiles)
        operations = plan.operations(batches) / tokens
        return Contest(self.feature, self.size, "tokens", ours, peers, operations, limit.TRAINING_PRECISION)


def _padded_batch(batch: Batch, pad: int) -> Tensors:
    source, decoder, (target,) = batch.source, batch.decoder, batch.targets.values()
    tensors, labels = {"input_ids": _padded(source, source.tokens, pad)}, target.values
    if decoder:
        tensors["decoder_input_ids"] = _padded(decoder, decoder.tokens, pad)
    if decoder or target.at is not None:  # a causal model needs no mask for padding on the right
        tensors["attention_mask"] = _padded(source, torch.ones_like(source.tokens), 0)
    if target.at is not None:
        labels = torch.full_like((decoder or source).tokens, IGNORED).index_copy(0, target.at, labels)
    return tensors | {"labels": _padded(decoder or source, labels, IGNORED)}


def _padded(packed: Packed, values: Tensor, filler: int) -> Tensor:
    return torch.full(packed.shape, filler).view(-1).index_copy(0, packed.slots, values).view(packed.shape)
