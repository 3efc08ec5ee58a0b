"""MASS on Multi30k's English. Stock fairseq has no such task, so it gets our examples as translations."""

from collections.abc import Iterator
from pathlib import Path

from common import PLUGIN, write_stock_dictionaries
from measuring import beside_stock, corpora
from measuring.processes import command
from measuring.results import Contest
from measuring.training import Plan
from measuring.workspace import Workspace

STEPS = ["--mass_steps=en-en", "--word_mask=0.5"]
_STOCK_FLAGS = ["--dataset-impl=raw", "--valid-subset=train"]  # it loads a split even when it does not validate


def measure(space: Workspace) -> Iterator[Contest]:
    size, data, stock_data = beside_stock.sizes(space)[0], space.scratch / "data", space.new_folder()
    texts = [
        f"--mono={lang}={corpora.write_lines(space.scratch / lang, space.multi30k_lines('train', lang))}"
        for lang in ("en", "de")
    ]
    command(["mass", "prepare", "parallel", "--langs=en,de", *texts, "--like", space.multi30k()[0], "--out", data])
    write_stock_dictionaries(data, stock_data)
    _write_as_translations(Plan(data, [*PLUGIN, *size.flags, *STEPS]), stock_data)
    yield beside_stock.contest(space, "Pre-training MASS", size, data, stock_data, STEPS, _STOCK_FLAGS)


def _write_as_translations(plan: Plan, folder: Path) -> None:
    """The first epoch as text: the masked sentences as sources, and their spans as targets."""
    batches, tokens = plan.batches(), plan.task.vocabs["en"].tokens
    sides = {"en": [batch.source for batch in batches], "de": [batch.decoder for batch in batches if batch.decoder]}
    for lang, packs in sides.items():
        # Stock fairseq adds an end token, so it gets one token less.
        lines = [" ".join(tokens[index] for index in ids[:-1]) for packed in packs for ids in packed.sequences()]
        corpora.write_lines(folder / f"train.en-de.{lang}", lines)
