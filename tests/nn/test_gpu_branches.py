"""The branches that only a GPU takes, run on the CPU. This checks their arithmetic, not CUDA."""

import pytest
import torch
from networks import VOCAB, batch, gradients, network, sentences

from mass.nn.loss import token_loss


def on_both_branches(monkeypatch, work):
    expected = work()
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: False))
        return work(), expected


@pytest.mark.parametrize("stack", [{}, {"positions": "rotary"}, {"positions": "relative", "norm": "rms"}])
def test_a_network_has_the_same_loss_and_gradients(monkeypatch, stack):
    def work():
        model = network(**stack)
        loss = model(batch(sentences([3, 9, 6]), sentences([7, 2, 5], seed=1)), 0.1)["lm"].total
        loss.backward()
        return loss, gradients(model)

    torch.testing.assert_close(*on_both_branches(monkeypatch, work), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("has_bias", [False, True])
def test_columns_that_round_up_the_vocabulary_change_nothing(monkeypatch, has_bias):
    assert len(VOCAB) % 8

    def work():
        torch.manual_seed(0)
        # Logits below zero, so that a column of zeros would win.
        states, table = torch.rand(70, 8).requires_grad_(), (-torch.rand(len(VOCAB), 8)).requires_grad_()
        bias = (-torch.rand(len(VOCAB))).requires_grad_() if has_bias else None
        targets = (states @ table.T).argmax(1)
        loss = token_loss(states, table, targets, torch.float32, 0.1, count_correct=True, bias=bias)
        return loss[:3], torch.autograd.grad(loss.total, [states, table, *[bias] * has_bias])

    torch.testing.assert_close(*on_both_branches(monkeypatch, work), atol=1e-4, rtol=1e-4)
