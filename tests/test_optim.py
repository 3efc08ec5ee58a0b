from types import SimpleNamespace

import pytest
import torch
from fairseq.optim import FP16Optimizer
from fairseq.optim.adam import FairseqAdam
from omegaconf import OmegaConf

from mass.optim.adam import MassFusedAdam

SETTINGS = {"lr": [0.01], "adam_betas": "(0.9, 0.98)", "adam_eps": 1e-12, "weight_decay": 0.1, "fp16_adam_stats": False}


def parameters(dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.nn.Parameter(torch.randn(shape).to(dtype)) for shape in [(5, 7), (7,), (3,)]]


def update(optimizer, weights, seed, clip):
    """As fairseq's trainer does it. The last parameter is never used."""
    torch.manual_seed(seed)
    optimizer.zero_grad()
    optimizer.backward(sum((weight.float() * torch.randn(weight.shape) * 10**seed).sum() for weight in weights[:2]))
    optimizer.multiply_grads(1 / 20)
    norm = optimizer.clip_grad_norm(clip)
    optimizer.step()
    return norm


@pytest.mark.parametrize("clip", [0.0, 1.0])
def test_updates_and_norms_equal_fairseqs_adam(clip):
    ours, stock = parameters(), parameters()
    fused, plain = MassFusedAdam(SimpleNamespace(**SETTINGS), ours), FairseqAdam(SimpleNamespace(**SETTINGS), stock)
    for seed in range(3):
        torch.testing.assert_close(update(fused, ours, seed, clip), update(plain, stock, seed, clip))
        torch.testing.assert_close(ours, stock)


def test_under_fairseqs_fp16_wrapper_an_overflow_skips_one_update():
    scaling = {"fp16_init_scale": 128, "fp16_scale_window": 100, "fp16_scale_tolerance": 0, "min_loss_scale": 1e-4}
    cfg = OmegaConf.create({"optimizer": {}, "common": {**scaling, "threshold_loss_scale": None, "bf16": False}})
    halves, full = parameters(torch.float16), parameters()
    masters = FP16Optimizer.build_fp32_params(cfg.common, halves, flatten=False)
    wrapped = FP16Optimizer(cfg, halves, MassFusedAdam(SimpleNamespace(**SETTINGS), masters), masters)
    plain = FairseqAdam(SimpleNamespace(**SETTINGS), full)
    with pytest.raises(OverflowError):
        update(wrapped, halves, seed=5, clip=1.0)
    for seed in range(2):
        assert update(wrapped, halves, seed, 1.0).item() == pytest.approx(
            update(plain, full, seed, 1.0).item(), rel=1e-2
        )
    torch.testing.assert_close([half.float() for half in halves[:2]], full[:2], atol=3e-3, rtol=0, check_dtype=False)
