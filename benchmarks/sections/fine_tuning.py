"""Fine-tuning DistilBERT beside Transformers, on short sentences and on pairs. The second of two epochs is timed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import torch
import transformers
from measuring import corpora, limit
from measuring.beside_torch import peer_sides
from measuring.processes import command
from measuring.results import Contest, Side
from measuring.training import FAIRSEQ_TRAIN, MASS_TRAIN, Plan, Updates, fairseq_train, mass_train
from measuring.workspace import Workspace
from sides import with_transformers

from mass.prepare.glue import read_glue
from mass.prepare.records import Record

MODEL = "distilbert/distilbert-base-uncased"
TASKS = [("SST-2", corpora.SST2, 4), ("MRPC", corpora.MRPC, 3)]  # with the number of batches
_LENGTH = 128
_FOR_FAIRSEQ = [  # what `mass train` chooses, as far as it takes time
    *("--user-dir=mass", "--task=cls", "--arch=mass_start", f"--reload-checkpoint={MODEL}", "--optimizer=adamw"),
    *("--lr=5e-5", "--clip-norm=1", "--required-batch-size-multiple=1", "--disable-validation", "--no-save"),
]

Batches = Sequence[Sequence[Record[Any]]]


def measure(space: Workspace) -> Iterator[Contest]:
    tokenizer, size = transformers.AutoTokenizer.from_pretrained(MODEL), 2 if space.toy else 32
    for task, file, count in space.some(TASKS):
        records = sorted(read_glue(space.data / file, task.lower()), key=lambda r: len(tokenizer(*r.texts).input_ids))
        # From short to long, as grouping the whole set by length would give them. Padding could not be less.
        grouped = list(batched(records, size))[:-1]
        batches = [grouped[int((index + 0.5) * len(grouped) / count)] for index in range(count)]
        yield _contest(space, task, batches, tokenizer)


def _contest(space: Workspace, task: str, batches: Batches, tokenizer: Any) -> Contest:
    folder, records = space.new_folder(), [record for batch in batches for record in batch]
    text = corpora.write_lines(folder / "text.tsv", ["\t".join([str(r.label), *r.texts]) for r in records])
    data = folder / "data"
    command(["mass", "prepare", "labelled", "--train", text, "--valid", text, "--like", MODEL, "--out", data])

    updates, flags = Updates(len(batches), len(batches)), ["--max-epoch=2", f"--batch-size={len(batches[0])}"]
    ours = [
        updates.side(MASS_TRAIN, mass_train(space, data, [*flags, "--init", MODEL, "--save-interval=2"]), "bsz"),
        updates.side(FAIRSEQ_TRAIN, fairseq_train(space, data, flags + _FOR_FAIRSEQ), "bsz"),
    ]
    assert all(side.amount == len(records) for side in ours)

    def peers_with(padding: str, compiles: bool) -> list[Side]:
        padded = [_tensors(batch, tokenizer, padding) for batch in (batches[len(batches) // 2], *batches)]
        peer = partial(with_transformers.train, MODEL, "SequenceClassification")
        return peer_sides(space, peer, padded, len(records), compiles, clips=True)

    peers = peers_with("longest", compiles=True)
    if task == "MRPC":  # as in Transformers' own example
        peers += [replace(side, name=f"{side.name}, padded to {_LENGTH}") for side in peers_with("max_length", False)]
    plan = Plan(data, flags + _FOR_FAIRSEQ)
    epoch = plan.batches()
    size = f"{task}, {len(records)} × {sum(len(batch.source.tokens) for batch in epoch) / len(records):.0f} tokens"
    operations = plan.operations(epoch) / len(records)
    return Contest("Fine-tuning DistilBERT", size, "examples", ours, peers, operations, limit.TRAINING_PRECISION)


def _tensors(batch: Sequence[Record[Any]], tokenizer: Any, padding: str) -> dict[str, torch.Tensor]:
    columns = map(list, zip(*(record.texts for record in batch), strict=True))
    encoded = tokenizer(*columns, padding=padding, truncation=True, max_length=_LENGTH, return_tensors="pt")
    labels = torch.tensor([record.label == "1" for record in batch]).long()
    return {"input_ids": encoded.input_ids, "attention_mask": encoded.attention_mask, "labels": labels}
