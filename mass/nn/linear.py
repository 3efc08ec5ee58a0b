"""Matrix products in the precision of their input, on the fastest library. Weights keep their own precision."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mass.hardware import onednn_is_faster

_LAYER_MATRICES = "layers"


def mark_layer_matrix(parameter: Tensor) -> None:
    """Optimizers get no names. This is the one attribute that fairseq copies to fp16's master weights."""
    parameter.param_group = _LAYER_MATRICES  # type: ignore[attr-defined]


def is_layer_matrix(parameter: Tensor) -> bool:
    return getattr(parameter, "param_group", None) == _LAYER_MATRICES


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` for `[T, in]` and `[out, in]`, outside autograd."""
    if weight.is_mkldnn or (x.is_cpu and onednn_is_faster(x.dtype)):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x` for `[T, out]` and `[T, in]`."""
    if x.dtype == torch.float32 and x.is_cpu and onednn_is_faster(x.dtype):
        # oneDNN's entry point copies a transposed first argument, so give it the narrower one.
        return project(x.T, grad.T).T if x.shape[1] < grad.shape[1] else project(grad.T, x.T)
    return grad.T @ x


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight = weight.to(x.dtype)
        ctx.save_for_backward(x, weight)
        return project(x, weight, None if bias is None else bias.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (grad,), (x, weight) = grads, ctx.saved_tensors
        # Autograd casts each gradient to its parameter's precision.
        return project(grad, weight.T), weight_gradient(grad, x), grad.sum(0) if ctx.needs_input_grad[2] else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Like `project`, with gradients."""
    if not torch.compiler.is_compiling() and x.is_cpu:
        return _Linear.apply(x, weight, bias)
    # A GPU waits for Python, so its backward pass should need none.
    return F.linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))


class Linear(nn.Linear):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__(in_features, out_features, bias)
        mark_layer_matrix(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
