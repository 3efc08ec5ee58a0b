from types import SimpleNamespace

import pytest
import torch
from harness import train

from mass.nn.linear import Linear
from mass.optim.muon import MassMuon, orthogonalize


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_orthogonalizing_keeps_the_directions_and_evens_out_their_sizes(dtype):
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(3, rows, 32)).Q for rows in (32, 96))
    matrices = 1e-3 * left * torch.logspace(0, -1.5, 32) @ right.mT
    in_their_basis = left.mT @ orthogonalize(matrices, dtype).float() @ right
    sizes = in_their_basis.diagonal(dim1=1, dim2=2)
    assert 0.6 < sizes.min() <= sizes.max() < 1.3
    assert (in_their_basis - torch.diag_embed(sizes)).abs().max() < 0.08


@pytest.mark.parametrize("rank", [1, 8, 64])
def test_iterating_on_gram_matrices_equals_the_plain_iteration(rank):
    torch.manual_seed(0)
    matrices = torch.randn(3, 64, rank) @ torch.randn(3, rank, 256)
    plain = orthogonalize(matrices.double(), torch.float64)
    assert (orthogonalize(matrices, torch.float32) - plain).norm() < 1e-3 * plain.norm()


@pytest.mark.parametrize("shape", [(24, 64), (64, 24)])
def test_muon_moves_matrices_by_adams_usual_size_and_the_rest_by_adam(shape):
    torch.manual_seed(0)
    layer = Linear(*shape)
    settings = {"lr": [0.01], "adam_betas": "(0.9, 0.98)", "adam_eps": 1e-8, "weight_decay": 0.0}
    optimizer = MassMuon(SimpleNamespace(**settings, muon_momentum=0.95, muon_lr_scale=2.0), layer.parameters())
    before = [weight.detach().clone() for weight in layer.parameters()]
    grads = [torch.randn_like(weight) * 100 for weight in layer.parameters()]
    layer.weight.grad, layer.bias.grad = (grad.clone() for grad in grads)
    optimizer.step()
    matrix_move, bias_move = (weight.detach() - old for weight, old in zip(layer.parameters(), before, strict=True))
    u, _, vt = torch.linalg.svd(grads[0], full_matrices=False)
    assert torch.cosine_similarity(matrix_move.flatten(), -(u @ vt).flatten(), dim=0) > 0.97
    assert matrix_move.square().mean().sqrt().item() == pytest.approx(0.01 * 2 * 0.2, rel=0.2)
    torch.testing.assert_close(bias_move, -0.01 * grads[1].sign())


@pytest.mark.parametrize("end", ["--max-update=10", "--max-epoch=2"])
def test_wsd_warms_up_holds_and_reaches_zero_at_the_end(data, tmp_path, end):
    schedule = ["--lr-scheduler=wsd", "--warmup-updates=3", "--decay-share=0.4", "--lr=0.004", end]
    run = train(data, tmp_path, "--mt_steps=en-zh", "--batch-size=80", "--max-tokens=9000", *schedule).ok()
    rates = [float(log["lr"]) * 1000 for log in run.logs("train_inner")]  # each is the rate of the next update
    assert rates == pytest.approx([2, 3, 4, 4, 4, 4, 3, 2, 1, 0])
