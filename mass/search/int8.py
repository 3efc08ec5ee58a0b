"""Matrix products in 8-bit integers. Every row of the weights and of the input has its own scale, so a result does
not depend on its batch.
"""

import warnings
from collections.abc import Callable
from threading import Lock

import torch
from torch import Tensor

from mass import hardware

Product = Callable[[Tensor], Tensor]

_INPUT_LEVELS = 127  # on either side of zero; the kernels want unsigned input, so this is also where zero lies
_FILTERS_LOCK = Lock()  # two threads that overlapped would leave the caller's warnings silenced


def int8_product(weight: Tensor, bias: Tensor | None) -> Product:
    # Trained models have huge features that meet tiny weights, and would take all of a row's levels. So the columns
    # of the weights are brought to one size, and each feature is scaled by what its column had.
    importance = torch.linalg.vector_norm(weight, dim=0).clamp_min_(1e-12)
    weight = weight / importance
    steps = _largest(weight).div_(hardware.int8_weight_levels())
    rounded, few_rows = (weight.div_(steps).round_().to(torch.int8), steps.view(-1)), hardware.most_fbgemm_rows()
    for_many = _with_onednn(*rounded)
    for_few = _with_fbgemm(*rounded) if few_rows else for_many

    def product(x: Tensor) -> Tensor:
        x = x * importance
        sizes = _largest(x)
        y = (for_few if len(x) <= few_rows else for_many)(x.div_(sizes))
        return y.mul_(sizes) if bias is None else torch.addcmul(bias, y, sizes, out=y)

    return product


def _largest(rows: Tensor) -> Tensor:
    """`[rows, 1]` magnitudes."""
    return rows.abs().amax(1, keepdim=True).clamp_min_(1e-12)


# Each takes the weights' integers and each row's step. Its product takes numbers from -1 to 1, and may overwrite them.
def _with_onednn(levels: Tensor, steps: Tensor) -> Product:
    packed, zeros = torch.ops.onednn.qlinear_prepack(levels, None), torch.zeros(len(levels), dtype=torch.long)
    shift = torch.full(levels.shape[1:], _INPUT_LEVELS + 0.5)  # the half makes the conversion round to nearest

    def multiply(x: Tensor) -> Tensor:
        rounded = torch.add(shift, x, alpha=_INPUT_LEVELS, out=x).int().byte()  # quicker than in one conversion
        arguments = rounded, 1 / _INPUT_LEVELS, _INPUT_LEVELS, packed, steps, zeros
        return torch.ops.onednn.qlinear_pointwise(*arguments, None, 1.0, 0, torch.float32, "none", [], "")

    return multiply


def _with_fbgemm(levels: Tensor, steps: Tensor) -> Product:
    with (
        _FILTERS_LOCK,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):  # see `hardware.most_fbgemm_rows`
        quantized = torch._make_per_channel_quantized_tensor(
            levels, steps, torch.zeros(len(levels), dtype=torch.long), 0
        )
    packed = torch.ops.quantized.linear_prepack(quantized, None)
    kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda x: kernel(x, 1 / _INPUT_LEVELS, _INPUT_LEVELS, packed)
