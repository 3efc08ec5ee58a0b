"""The output layer and label-smoothed cross-entropy in one, so that the `[T, V]` logits never exist.

With e = smoothing / (V - 1), as in fairseq, a row's loss is
    (1 - smoothing - e) * nll + e * (V * logsumexp(logits) - sum(logits)).
The sum of the logits is a product with the summed word table, so it costs no pass over them.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mass.nn.linear import project, weight_gradient

_CPU_CHUNK_ROWS = 512  # enough for full-speed products; more only leaves the cache
_ROW_GRANULE = 64
_GPU_CHUNK_LOGITS = 1 << 27
_GPU_COLUMN_GRANULE = 8  # a GPU's fast products need rows of logits that start at multiples of 16 bytes
_SMALLEST_PROBABILITY = 1e-30


class Loss(NamedTuple):
    """Sums over the predictions, in nats. Only `total` has a gradient."""

    total: Tensor
    nll: Tensor
    correct: Tensor  # zero unless counting was asked for
    logits: Tensor | None = None  # unless they are a whole vocabulary's


def token_loss(
    states: Tensor,
    table: Tensor,
    targets: Tensor,
    dtype: torch.dtype,
    smoothing: float,
    count_correct: bool = False,
    bias: Tensor | None = None,
) -> Loss:
    """For `[T, D]` states, a `[V, D]` word table and `[T]` ids, with the products in `dtype`."""
    with_gradients = torch.is_grad_enabled()
    return Loss(*_TokenLoss.apply(states, table, bias, targets, dtype, smoothing, count_correct, with_gradients))


class _TokenLoss(torch.autograd.Function):
    """Works out the gradients during the forward pass, chunk by chunk, while the logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        table: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        dtype: torch.dtype,
        smoothing: float,
        count_correct: bool,
        with_gradients: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        size, vocab_size = len(states), len(table)
        spread = smoothing / (vocab_size - 1)
        rows = _CPU_CHUNK_ROWS * (1 if states.is_cpu else max(1, _GPU_CHUNK_LOGITS // vocab_size // _CPU_CHUNK_ROWS))
        # Rows of zeros leave the last chunk few possible shapes (see Grid), and add nothing to the table's gradient.
        filler = -size % _ROW_GRANULE
        inputs, labels = F.pad(states.to(dtype), (0, 0, 0, filler)), F.pad(targets, (0, filler))[:, None]
        weight, shift = table.to(dtype), None if bias is None else bias.to(dtype)
        if extra := 0 if states.is_cpu else -vocab_size % _GPU_COLUMN_GRANULE:
            shift = F.pad(weight.new_zeros(vocab_size) if shift is None else shift, (0, extra), value=-torch.inf)
            weight = F.pad(weight, (0, 0, 0, extra))
        table_grad = torch.zeros_like(table, dtype=torch.float32) if with_gradients else None
        bias_grad = None if bias is None else torch.full_like(bias, -spread * size, dtype=torch.float32)
        states_grads, statistics = [], []

        for start, x, target in zip(range(0, size, rows), inputs.split(rows), labels.split(rows), strict=True):
            logits = project(x, weight, shift)
            target_logit = logits.gather(1, target).float()
            correct = logits.argmax(1, keepdim=True) == target if count_correct else torch.zeros_like(target)
            if table_grad is None:
                nll = _exact_nll(logits, target)
            else:
                logits, nll = _softmax_gradient(logits, target, smoothing + spread)
                states_grads.append(project(logits, weight.T))
                table_grad += weight_gradient(logits, x)[:vocab_size]
                if bias_grad is not None:
                    bias_grad += logits[: size - start].sum(0)[:vocab_size]
            statistics.append(torch.cat([nll, nll + target_logit, correct], dim=1))

        nll, normalizers, correct = (column.sum() for column in torch.cat(statistics)[:size].unbind(1))
        table_sum, states_sum = table.sum(0, dtype=torch.float32), states.sum(0, dtype=torch.float32)
        total = (1 - smoothing - spread) * nll + spread * (vocab_size * normalizers - table_sum @ states_sum)
        if bias is not None:
            total -= spread * size * bias.sum(dtype=torch.float32)
        if table_grad is not None:
            ctx.save_for_backward(
                torch.cat(states_grads)[:size] - spread * table_sum, table_grad.sub_(spread * states_sum), bias_grad
            )
        ctx.mark_non_differentiable(nll, correct)
        return total, nll, correct

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        # The incoming gradient carries the step's weight, fp16's loss scale, and zero for a dummy batch.
        return *(None if grad is None else grad * grads[0] for grad in ctx.saved_tensors), *[None] * 5


def _exact_nll(logits: Tensor, target: Tensor) -> Tensor:
    return -logits.float().log_softmax(1).gather(1, target)


def _softmax_gradient(logits: Tensor, target: Tensor, target_excess: float) -> tuple[Tensor, Tensor]:
    """`softmax(logits)` with `1 - target_excess` taken from the target's entry, and each row's nll."""
    probabilities = logits.softmax(1)
    hit = probabilities.gather(1, target).float()
    # On a CPU the softmax is the only pass over the logits, unless a probability has underflowed.
    reliable = logits.is_cpu and logits.dtype != torch.float16 and bool(hit.min() > _SMALLEST_PROBABILITY)
    nll = -hit.log() if reliable else _exact_nll(logits, target)
    # Sum the misses instead of taking 1 - hit, which bf16 rounds to zero once the model is sure.
    cells = torch.arange(len(target), device=target.device)[:, None], target  # scatter_ would convert all of bf16
    probabilities[cells] = probabilities.new_zeros(())  # a plain 0 would wait for a GPU
    probabilities[cells] = (target_excess - probabilities.sum(1, keepdim=True).float()).to(logits.dtype)
    return probabilities, nll
