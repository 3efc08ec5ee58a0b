"""The two kinds of norm."""

from typing import Any

import torch
from torch import Tensor, nn

from mass.spec import StackSpec


class RmsNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or not (x.is_cpu and torch.is_grad_enabled()):
            return super().forward(x)
        return _RmsNorm.apply(x, self.weight, self.eps)


class _RmsNorm(torch.autograd.Function):
    """torch has no fused kernel for a CPU, and autograd would pass over the rows a dozen times."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        scales = torch.linalg.vector_norm(x, dim=1, keepdim=True).square_().div_(x.shape[1]).add_(eps).rsqrt_()
        unit = x * scales
        ctx.save_for_backward(unit, weight, scales)
        return unit * weight

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        (grad,), (unit, weight, scales) = grads, ctx.saved_tensors
        products = grad * unit
        along = (products @ weight)[:, None].div_(-len(weight))
        return (grad * weight).addcmul_(unit, along).mul_(scales), products.sum(0), None


def make_norm(spec: StackSpec, dim: int | None = None) -> nn.Module:
    return (RmsNorm if spec.norm == "rms" else nn.LayerNorm)(dim or spec.dim, eps=spec.norm_eps)
