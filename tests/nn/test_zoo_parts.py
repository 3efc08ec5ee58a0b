"""What each kind of encoder may see, and the parts against their definitions."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import VOCAB, gradients, sentences

from mass.batch import Packed, pack
from mass.example import Example, Target
from mass.nn.dropout import Dropout
from mass.nn.grid import Grid
from mass.nn.heads import pool
from mass.nn.loss import token_loss
from mass.nn.network import Network
from mass.nn.norm import RmsNorm
from mass.nn.relative import buckets
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE
from mass.zoo.presets import PRESETS

ENCODERS = {
    "bert": ("bert", {}),
    "albert": ("albert", {}),
    "realformer": ("realformer", {}),
    "gpt2": ("gpt2", {}),
    "relative": ("t5_v1_1", {"decoder": "none"}),
    "causal relative": ("t5", {"decoder": "none", "encoder_mask": "causal"}),
    "causal residual": ("gpt2", {"residual_attention": True, "positions": "rotary"}),
    "prefix": ("prefix_lm", {}),
    "lstm": ("lstm_lm", {}),
    "gru": ("gru_lm", {}),
    "rnn": ("lstm_lm", {"encoder": "rnn"}),
    "bigru": ("gru_lm", {"encoder_mask": "full"}),
    "elmo": ("elmo", {}),
    "cnn": ("gated_cnn", {}),
    "centred cnn": ("gated_cnn", {"encoder_mask": "full", "kernel_size": 3}),
}


def encoder(name, heads=("lm",), **changes):
    family, flags = ENCODERS[name]
    blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(**flags).but(tie_output=False, **changes)
    torch.manual_seed(0)
    network = Network(blueprint.spec({ANY_LANGUAGE: VOCAB}, heads, ("a", "b", "c"))).eval()
    for key, weight in network.named_parameters():
        if "relative" in key:
            torch.nn.init.normal_(weight)
    return network


@torch.no_grad()
def states(network, texts, second_texts=()):
    source = Packed.of(texts, second_texts=second_texts)
    rows = network.encoder_states(source, ANY_LANGUAGE, Dropout(active=False))[: len(source.tokens)]
    return rows.split([len(text) for text in texts])


def changed_by(network, place, second_text=None):
    """`[L, D]`: which states differ when one token does."""
    (text,) = sentences([12])
    other = text.copy()
    other[place] = 5 + (text[place] + 1) % 90
    before, after = (states(network, [tokens], [second_text])[0] for tokens in (text, other))
    return before != after


@pytest.mark.parametrize("name", ENCODERS)
def test_states_depend_on_neither_padding_nor_neighbours(name):
    network, texts, seconds = encoder(name), sentences([6, 130, 12, 1, 40]), [3, 100, None, None, 20]
    for text, second, together in zip(texts, seconds, states(network, texts, seconds), strict=True):
        torch.testing.assert_close(together, states(network, [text], [second])[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "causal relative", "causal residual", "lstm", "gru", "rnn", "cnn"])
def test_a_causal_encoder_sees_only_the_past(name):
    assert changed_by(encoder(name), 7).any(1).tolist() == [False] * 7 + [True] * 5


def test_a_prefix_is_read_whole_and_the_rest_in_order():
    network = encoder("prefix")
    assert changed_by(network, 4, second_text=5).any(1).all()
    assert changed_by(network, 5, second_text=5).any(1).tolist() == [False] * 5 + [True] * 7
    assert changed_by(network, 8, second_text=5).any(1).tolist() == [False] * 8 + [True] * 4


def test_each_half_of_a_bi_lm_is_blind_to_its_targets():
    network = encoder("elmo", ("lm", "lm_backward"))
    changed = changed_by(network, 7).float()
    forward, backward = (network.heads[head](changed, torch.float32).any(1).tolist() for head in network.spec.heads)
    assert forward == [False] * 7 + [True] * 5
    assert backward == [True] * 8 + [False] * 4


def test_nine_gated_convolutions_see_28_tokens():
    network, (text,) = encoder("cnn", encoder_layers=9).double(), sentences([40])
    other = np.concatenate([[VOCAB.bos], text[1:]])
    assert (states(network, [text])[0] != states(network, [other])[0]).any(1).tolist() == [True] * 28 + [False] * 12


def test_stacked_recurrent_layers_equal_torchs_bidirectional_ones():
    network, texts = encoder("bigru"), sentences([5, 9])
    body = network.encoders[ANY_LANGUAGE].body
    plain = torch.nn.GRU(64, 32, 2, bidirectional=True)
    for suffix, layers in (("", body.layers), ("_reverse", body.backward_layers)):
        for index, layer in enumerate(layers):
            for key, weight in layer.named_parameters():
                getattr(plain, f"{key[:-1]}{index}{suffix}").data = weight.data
    for text, ours in zip(texts, states(network, texts), strict=True):
        torch.testing.assert_close(ours, plain(network.words(torch.from_numpy(text), ANY_LANGUAGE, "encoder"))[0])


def test_residual_attention_adds_up_the_scores():
    network, (text,) = encoder("realformer", encoder_layers=3), sentences([9])
    stack = network.encoders[ANY_LANGUAGE]
    x = stack.embedding(network.words(torch.from_numpy(text), ANY_LANGUAGE, "encoder"), torch.arange(9))
    scores = 0
    for layer in stack.body.layers:
        attention, feed_forward = layer.self_attention, layer.feed_forward
        query, key, value = attention.qkv(x).view(9, 3, 2, 32).permute(1, 2, 0, 3)
        scores = scores + query @ key.mT / 32**0.5
        x = attention.norm(x + attention.out((scores.softmax(2) @ value).transpose(0, 1).flatten(1)))
        x = feed_forward.norm(x + feed_forward.down(F.gelu(feed_forward.up(x))))
    torch.testing.assert_close(states(network, [text])[0], x, atol=1e-5, rtol=1e-4)


def masked_batch(lengths, seed=0):
    examples = []
    for text in sentences(lengths, seed):
        at = np.arange(1, len(text), 3)
        targets = {"mlm": Target(text[at], at), "cls": Target(text[:1] % 3, weight=len(at))}
        examples.append(Example(text, targets))
    return examples


def total_gradients(network, *parts):
    network.zero_grad()
    torch.manual_seed(1)
    for examples in parts:
        sum(loss.total for loss in network(pack(examples, "step", ONE_LANGUAGE)).values()).backward()
    return gradients(network)


def whole_last_layer(network, source, language, dropout, grid, rows):
    return Network.encoder_states(network, source, language, dropout, grid)[rows]


@pytest.mark.parametrize("name", ["bert", "albert", "realformer", "relative", "bigru", "centred cnn"])
def test_two_heads_give_the_same_update_however_a_batch_is_split_or_computed(name, monkeypatch):
    network, examples = encoder(name, ("mlm", "cls"), pooling="first"), masked_batch([5, 70, 12, 20])
    whole = total_gradients(network, examples)
    torch.testing.assert_close(total_gradients(network, examples[:1], examples[1:]), whole, atol=2e-4, rtol=1e-3)
    monkeypatch.setattr(network, "encoder_states", partial(whole_last_layer, network))
    torch.testing.assert_close(total_gradients(network, examples), whole, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["albert", "realformer"])
def test_recomputed_layers_give_the_same_gradients(name):
    settings, examples = {"encoder_layers": 3, "dropout": 0.1}, masked_batch([5, 30])
    plain, recomputed = (
        total_gradients(encoder(name, ("mlm", "cls"), **settings, checkpoint_activations=on).train(), examples)
        for on in (False, True)
    )
    torch.testing.assert_close(recomputed, plain)


def test_relative_buckets():
    offsets = torch.tensor([0, -1, 1, -20, 20, -200])
    assert buckets(offsets, causal=False).tolist() == [0, 1, 17, 10, 26, 15]
    assert buckets(offsets, causal=True).tolist() == [0, 1, 0, 17, 0, 31]


@pytest.mark.parametrize(
    ("pooling", "expected"), [("first", [1, 4]), ("last", [3, 2]), ("mean", [2, 3]), ("max", [3, 4])]
)
def test_pooling_ignores_padding(pooling, expected):
    rows = torch.tensor([[9.0, 9], [9, 9], [9, 9], [1, 4], [3, 2]])
    grid = Grid(Packed.of(sentences([3, 2])))
    pooled = rows[grid.edge_rows(pooling == "last")] if pooling in ("first", "last") else pool(rows, grid, pooling)
    assert pooled[1].tolist() == expected


def test_rms_norm_has_the_gradients_of_torchs():
    norm, x, mix = RmsNorm(8, eps=1e-6), torch.randn(5, 8, requires_grad=True), torch.randn(5, 8)
    torch.nn.init.normal_(norm.weight)
    ours, plain = (
        (y, *torch.autograd.grad((y * mix).sum(), [x, norm.weight]))
        for y in (norm(x), F.rms_norm(x, [8], norm.weight, 1e-6))
    )
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_fused_loss_with_a_bias_equals_the_plain_one(smoothing):
    x, table, bias = (torch.randn(*shape, requires_grad=True) for shape in ((530, 8), (20, 8), (20,)))
    targets = torch.randint(20, (530,))
    # torch spreads the smoothing over all classes, and fairseq over the wrong ones.
    plain = F.cross_entropy(F.linear(x, table, bias), targets, reduction="sum", label_smoothing=smoothing * 20 / 19)
    fused = token_loss(x, table, targets, torch.float32, smoothing, bias=bias).total
    results = [(loss, *torch.autograd.grad(loss, [x, table, bias])) for loss in (fused, plain)]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
