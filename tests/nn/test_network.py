from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import ROUTE, VOCAB, batch, gradients, network, sentences

from mass.batch import pack
from mass.example import Example, Target
from mass.nn import linear
from mass.nn.dropout import Dropout
from mass.nn.loss import token_loss
from mass.nn.network import Network
from mass.nn.rotary import rotate_, rotations
from mass.spec import LanguageSpec, ModelSpec, Route, TrainingSpec

LENGTHS = list(range(3, 30))
NOISY = TrainingSpec(dropout=0.2, attention_dropout=0.1, activation_dropout=0.3)


def backward(model, one_batch, seed=0, scale=1.0):
    torch.manual_seed(seed)
    model.zero_grad()
    total = model(one_batch, 0.1)["lm"].total
    (total * scale).backward()
    return total.item(), torch.cat([gradient.flatten().float() for gradient in gradients(model).values()]) / scale


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.fixture
def pairs():
    return batch(sentences(LENGTHS), sentences(LENGTHS[::-1], seed=1))


def test_both_matrix_libraries_agree(pairs, monkeypatch):
    results = []
    for use_onednn in (False, True):
        monkeypatch.setattr(linear, "onednn_is_faster", lambda dtype, answer=use_onednn: answer)
        results.append(backward(network(), pairs))
    assert results[0][0] == pytest.approx(results[1][0], rel=1e-6)
    assert relative_error(results[0][1], results[1][1]) < 1e-5


@pytest.mark.parametrize("lengths", [LENGTHS, [130, 100]], ids=["short", "long"])
@pytest.mark.parametrize("pre_norm", [False, True])
def test_bf16_products_stay_close_to_fp32(lengths, pre_norm):
    model, pairs = network(pre_norm=pre_norm), batch(sentences(lengths), sentences(lengths, seed=1))
    loss, gradient = backward(model, pairs)
    model.reduced_dtype = torch.bfloat16
    reduced_loss, reduced_gradient = backward(model, pairs)
    assert reduced_loss == pytest.approx(loss, rel=2e-3)
    assert 1e-4 < relative_error(reduced_gradient, gradient) < 0.05
    assert {weight.grad.dtype for weight in model.parameters() if weight.grad is not None} == {torch.float32}


def test_halved_weights_work_with_a_loss_scale(pairs):
    loss, gradient = backward(network(), pairs)
    half_loss, half_gradient = backward(network().half(), pairs, scale=8.0)
    assert half_loss == pytest.approx(loss, rel=2e-3)
    assert relative_error(half_gradient, gradient) < 0.02


def test_two_halves_accumulate_to_the_whole():
    sources, targets = sentences([3, 11, 6, 20]), sentences([9, 2, 14, 7], seed=1)
    _, whole = backward(network(), batch(sources, targets))
    halves = [backward(network(), batch(sources[half], targets[half]))[1] for half in (slice(2), slice(2, 4))]
    assert relative_error(halves[0] + halves[1], whole) < 1e-5


def test_the_decoder_uses_the_positions_it_is_given():
    source, target = sentences([8, 3])

    def loss(positions):
        example = Example(source, {"lm": Target(target)}, target, positions)
        return network()(pack([example], "", ROUTE))["lm"].total.item()

    assert loss(None) == loss(np.arange(3))
    assert loss(None) != pytest.approx(loss(np.arange(4, 7)), abs=1e-3)


def test_an_encoder_alone_predicts_at_chosen_positions():
    spec = network().spec
    languages = {"to": LanguageSpec(len(VOCAB), VOCAB.fingerprint, "to", "to", None)}  # also a method's name
    model = Network(replace(spec, languages=languages, decoder=None))
    first, second = sentences([5, 9])
    examples = [
        Example(tokens, {"lm": Target(tokens[at], np.array(at))}) for tokens, at in [(first, [1]), (second, [0, 7])]
    ]
    together, *alone = (
        model(pack(some, "", Route("to", "to")))["lm"].nll.item() for some in (examples, *zip(examples, strict=True))
    )
    assert together == pytest.approx(sum(alone), rel=1e-5)


def test_a_decoder_may_be_wider_than_the_word_table(pairs):
    spec = network().spec
    model = Network(replace(spec, decoder=replace(spec.decoder, dim=48)))
    assert backward(model, pairs)[1].isfinite().all()
    assert model.decoders["b"].adapter.weight.grad.shape == (32, 48)


def test_a_hidden_mask_is_not_attended_to_and_never_gives_nan():
    model = network(TrainingSpec(hidden_token=VOCAB.mask), positions="none")
    plain, target = sentences([6, 4])
    with_masks = np.insert(plain, [1, 3], VOCAB.mask)
    assert backward(model, batch([with_masks], [target]))[0] == pytest.approx(
        backward(model, batch([plain], [target]))[0]
    )
    assert backward(model, batch([np.full(3, VOCAB.mask), plain], [target, target]))[1].isfinite().all()
    visible = network(positions="none")
    assert backward(visible, batch([with_masks], [target]))[0] != backward(visible, batch([plain], [target]))[0]


def test_dropout_follows_torchs_seed_and_survives_recomputation(pairs):
    loss, gradient = backward(network(NOISY), pairs)
    assert backward(network(NOISY), pairs, seed=1)[0] != loss
    recomputed_loss, recomputed = backward(network(replace(NOISY, recompute_layers=True)), pairs)
    assert recomputed_loss == loss
    assert relative_error(recomputed, gradient) < 1e-6
    assert backward(network(NOISY).eval(), pairs)[0] == backward(network(), pairs)[0]


@pytest.mark.parametrize("setting", ["dropout", "attention_dropout", "activation_dropout", "decoder_layerdrop"])
def test_each_kind_of_dropout_acts(pairs, setting):
    assert backward(network(TrainingSpec(**{setting: 0.9})), pairs)[0] != backward(network(), pairs)[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_dropout_masks_have_the_rate_keep_the_mean_and_are_unrelated(dtype, rate):
    torch.manual_seed(0)
    dropout, ones = Dropout(active=True), torch.ones(2000, 500, dtype=dtype)
    first, second = (dropout(ones, rate).float() for _ in range(2))
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.002)
    for one, other in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(torch.corrcoef(torch.stack([one.flatten(), other.flatten()]))[0, 1]) < 0.005


@pytest.mark.parametrize("scale", [0.1, 30.0], ids=["usual", "probabilities underflow"])
def test_the_fused_loss_equals_the_plain_one_over_several_chunks(scale):
    torch.manual_seed(0)
    states, table = torch.randn(1100, 16, requires_grad=True), (torch.randn(50, 16) * scale).requires_grad_()
    targets = torch.randint(50, (1100,))
    plain = torch.nn.functional.cross_entropy(states @ table.T, targets, reduction="sum", label_smoothing=0.1 * 50 / 49)
    fused = token_loss(states, table, targets, torch.float32, 0.1).total
    assert fused.item() == pytest.approx(plain.item(), rel=1e-5)
    for found, expected in zip(*(torch.autograd.grad(3 * x, (states, table)) for x in (fused, plain)), strict=True):
        assert relative_error(found, expected) < 1e-5
    with torch.no_grad():
        assert token_loss(states, table, targets, torch.float32, 0.1).total.item() == pytest.approx(
            plain.item(), rel=1e-5
        )


def test_a_spec_survives_as_plain_values():
    spec = network(NOISY).spec
    assert ModelSpec.from_dict(spec.to_dict()) == spec


def test_rotary_positions_depend_only_on_distance_and_have_the_right_gradient():
    source, target = sentences([8, 5])
    model = network(positions="rotary", gated=True, activation="gelu")

    def loss(positions):
        return model(pack([Example(source, {"lm": Target(target)}, target, positions)], "", ROUTE))["lm"].total.item()

    assert loss(np.arange(7, 12)) == pytest.approx(loss(None), rel=1e-5)
    assert loss(np.arange(0, 15, 3)) != pytest.approx(loss(None), rel=1e-5)

    qkv, weights = torch.randn(6, 24, requires_grad=True), torch.randn(6, 24)
    turns = rotations(torch.arange(6), head_dim=4)
    even, odd = qkv[:, :16].view(6, 4, 2, 2).unbind(3)
    turned = torch.stack([even * turns.real - odd * turns.imag, even * turns.imag + odd * turns.real], dim=3)
    plain, fast = torch.cat([turned.flatten(1), qkv[:, 16:]], dim=1), rotate_(qkv.clone(), turns)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad((x * weights).sum(), qkv) for x in (fast, plain)))
