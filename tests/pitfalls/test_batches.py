"""Results that must not depend on what shares a batch."""

from argparse import Namespace
from pathlib import Path

import pytest
import torch
from harness import TOY, command, weights
from summarizers import BERT, bare_state_dict, stock_model

import mass
from mass.inference.folder import PRETOKENIZED, StoredModel, usual_directions
from mass.items.table import OBJECTIVES
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE
from mass.vocab import Vocab
from mass.zoo.presets import PRESETS

pytestmark = pytest.mark.pitfall

LETTERS = "abcdefghijklmnopqrstuvwxyz"
LINES = [" ".join((LETTERS * 4)[size : 2 * size]) for size in (6, 12, 40)]
TOYS = {preset.family: preset for preset in PRESETS.values() if preset.size == "toy"}


def random_model(preset, heads):
    torch.manual_seed(0)
    vocabs = {ANY_LANGUAGE: Vocab.of(dict.fromkeys(LETTERS, 1))}
    network = Network(spec := preset.blueprint.spec(vocabs, heads, ("x", "y", "z"))).requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)  # biases at 0 would hide padding
    tokenizers = {ANY_LANGUAGE: PRETOKENIZED}
    StoredModel(spec, network.state_dict(), vocabs, tokenizers, Path(), usual_directions(spec)).save(Path("model"))
    return mass.load("model", precision="fp32")


def assert_generates_alike(model):
    together = [best for (best,) in model.stream(LINES, min_length=4, max_length_b=6)]
    alone = [next(model.stream([line], min_length=4, max_length_b=6))[0] for line in LINES]
    assert [best.text for best in together] == [best.text for best in alone]
    assert [best.score for best in together] == pytest.approx([best.score for best in alone], abs=1e-4)
    assert len({best.score for best in alone}) == 3


@pytest.mark.parametrize("family", TOYS)
def test_a_line_gets_the_same_answer_alone_and_beside_longer_ones(family):
    preset = TOYS[family]
    if OBJECTIVES[preset.task].network in ("seq2seq", "causal", "prefix"):
        assert_generates_alike(random_model(preset, ["lm"]))
        return
    model = random_model(preset, ["cls"])
    together, alone = model.predict(LINES), [model.predict([line])[0] for line in LINES]
    assert [found.label for found in together] == [found.label for found in alone]
    assert [found.scores for found in together] == [pytest.approx(found.scores, abs=1e-4) for found in alone]
    assert len({found.scores["x"] for found in alone}) == 3


def test_so_does_a_line_of_the_summarizer(cli):
    BERT.save(Path("dict.txt"))
    stock, flags = stock_model()
    torch.save(
        {"args": Namespace(**flags, source_lang="a", target_lang="b"), "model": bare_state_dict(stock)}, "old.pt"
    )
    cli("convert old.pt --dicts . --to mass --out model").ok()
    assert_generates_alike(mass.load("model"))


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("pairs", ["--task=xmasked_seq2seq", "--arch=xtransformer", *TOY, "--mass_steps=a-a", "--memt_steps=a-b"]),
        ("labelled", ["--task=cls_mlm", "--arch=mass_cls_mlm_toy"]),  # a loss for each text beside one for each token
    ],
)
def test_two_accumulated_halves_make_the_update_of_the_whole_batch(cli, write, kind, flags):
    write({"text": "".join(f"{'xy'[size % 2]}\t{' '.join(LETTERS[:size])}\n" for size in (3, 8, 15, 26))})
    languages = ["--langs=a,b", "--pairs-as-mono"] * (kind == "pairs")
    cli(f"prepare {kind} --train text --valid text --subwords space --out data", *languages).ok()
    flags = [*flags, "--user-dir=mass", "--dropout=0", "--attention-dropout=0"]
    flags += ["--optimizer=adam", "--lr=1", "--adam-eps=1"]  # such a step is nearly the gradient
    flags += ["--precision=fp32", "--max-update=1", "--disable-validation", "--log-format=json", "--log-interval=1"]
    for size in 4, 2:
        batches = [f"--batch-size={size}", f"--update-freq={4 // size}"]
        (log,) = command("train", "data", *flags, *batches, f"--save-dir={size}").ok().logs("train_inner")
        assert float(log["gnorm"]) > 0.1
    torch.testing.assert_close(weights("2/checkpoint_last.pt"), weights("4/checkpoint_last.pt"), atol=1e-5, rtol=0)
