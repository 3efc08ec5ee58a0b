"""Checkpoints in the layout of MASS-supNMT, built here from fairseq's own Transformer."""

import re
import sys
from argparse import Namespace
from fractions import Fraction
from types import ModuleType, SimpleNamespace

import pytest
import torch
from fairseq.models.transformer import TransformerModel
from harness import PLUGIN, command
from networks import VOCAB, batch, old_fairseq_state, sentences

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel
from mass.spec import Route
from mass.tasks._dictionary import MassDictionary
from mass.vocab import Vocab

SIZES = {"layers": 2, "embed_dim": 16, "ffn_embed_dim": 24, "attention_heads": 2}


def both_sides(**flags):
    return {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in flags.items()}


def original(**flags):
    """A stock model, and the checkpoint of an original one that reads `a` and writes `b` with the same weights."""
    steps = {"mt_steps": [], "memt_steps": ["a-b"], "mass_steps": [], "source_lang": None, "target_lang": None}
    limits = {"max_source_positions": 40, "max_target_positions": 50}
    args = Namespace(share_decoder_input_output_embed=True, **both_sides(**SIZES), **steps, **limits, **flags)
    dictionary = MassDictionary.of(VOCAB)
    torch.manual_seed(0)
    task = SimpleNamespace(source_dictionary=dictionary, target_dictionary=dictionary)
    stock = TransformerModel.build_model(args, task).eval().requires_grad_(False)
    for weight in stock.parameters():
        weight += 0.1 * torch.randn_like(weight)

    tensors = {
        re.sub("^decoder", "decoders.b", re.sub("^encoder", "encoders.a", key)): tensor
        for key, tensor in old_fairseq_state(stock).items()
        if "output_projection" not in key
    }
    args.arch, args.pred_probs = "xtransformer", torch.tensor([0.8, 0.1, 0.1])
    return stock, {"args": args, "model": tensors}


@pytest.fixture
def save(tmp_path, monkeypatch):
    def save(state):
        with monkeypatch.context() as patch:
            meters = ModuleType("fairseq.meters")
            meters.AverageMeter = type("AverageMeter", (), {"__module__": meters.__name__})
            patch.setitem(sys.modules, meters.__name__, meters)
            state = {**state, "extra_state": {"train_meters": {"loss": meters.AverageMeter()}}}
            torch.save(state, tmp_path / "original.pt", _use_new_zipfile_serialization=False)
        return tmp_path / "original.pt"

    for lang in "ab":
        VOCAB.save(tmp_path / f"dict.{lang}.txt")
    return save


def converted(path):
    convert(path, "mass", path.parent / "model", TextFiles(path.parent))
    return StoredModel.read(path.parent / "model")


def assert_same_loss(model, stock):
    (source,), (target,) = sentences([12]), sentences([7], seed=1)
    logits, _ = stock(torch.tensor(source)[None], torch.tensor([12]), torch.tensor(target).roll(1)[None])
    expected = torch.nn.functional.cross_entropy(logits[0], torch.tensor(target), reduction="sum")
    assert model.network()(batch([source], [target]))["lm"].nll.item() == pytest.approx(expected.item(), abs=1e-4)


@pytest.mark.parametrize(
    "flags", [{}, both_sides(learned_pos=True) | {"activation_fn": "gelu_accurate", "share_all_embeddings": True}]
)
def test_the_converted_model_computes_the_same(save, flags):
    stock, state = original(**flags)
    model = converted(save(state))
    assert_same_loss(model, stock)
    assert model.directions == [Route("a", "b")]
    assert (model.spec.encoder.max_length, model.spec.decoder.max_length) == (40, 50)
    assert sum(name.startswith("tables") for name in model.weights) == (1 if flags else 2)


def test_an_older_checkpoint_keeps_its_final_norms(save):
    stock, state = original(**both_sides(normalize_before=True))
    del state["args"].activation_fn
    for key in list(state["model"]):
        if key.startswith("encoders"):
            old = key.replace("self_attn_layer_norm", "layer_norms.0").replace("final_layer_norm", "layer_norms.1")
            state["model"][old] = state["model"].pop(key)
    state["model"]["decoders.b.version"] = state["model"]["encoders.a.version"] = torch.tensor([2.0])
    assert_same_loss(converted(save(state)), stock)


def test_a_table_shared_by_different_dictionaries_is_copied(save, tmp_path):
    stock, state = original(share_all_embeddings=True)
    Vocab.of(dict.fromkeys(reversed(VOCAB.word_ids), 1)).save(tmp_path / "dict.b.txt")
    assert_same_loss(converted(save(state)), stock)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decoders.b.embed_out": torch.ones(2)}, "decoders.b.embed_out, which has no place"),
        ({"encoders.a.layers.1.fc2.bias": None}, "lacks the tensor encoders.a.layers.1.fc2.bias"),
        ({"encoders.a.layers.1.fc2.bias": torch.ones(3)}, r"of shape \[3\]"),
        ({"encoders.a.embed_tokens.weight": torch.ones(7, 16)}, "7 a tokens, but dict.a.txt makes 100"),
        ({"encoders.a.embed_tokens.weight": None}, "lacks the tensors encoders"),
        ({"note": Fraction(1, 2)}, "holds fractions.Fraction, which is unsafe"),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_written(save, change, message, tmp_path):
    _, state = original()
    state["model"] = {key: value for key, value in (state["model"] | change).items() if value is not None}
    with pytest.raises(UserError, match=message):
        converted(save(state))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dict.a.txt", "dict.b.txt", "original.pt"]


def test_an_unconverted_checkpoint_points_to_mass_convert(save, tmp_path):
    path = save(original()[1])
    with pytest.raises(UserError, match="mass convert"):
        Checkpoint.read(path, "--reload-checkpoint")
    for name in "generate", "interactive", "validate":
        result = command(name, tmp_path, *PLUGIN, "-s", "a", "-t", "b", "--batch-size=1", "--path", path)
        assert "mass convert" in result.error()
