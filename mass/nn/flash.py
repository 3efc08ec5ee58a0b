"""FlashAttention (Dao 2023) on sequences that lie end to end, with no padded grid."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mass.batch import Packed
from mass.nn.grid import Grid

# The kernel works on tiles of up to 128 positions, so short sequences leave most of its work empty.
WORTHWHILE_LENGTH = 64
MOST_SEQUENCES = 65535  # the kernel spends an axis of CUDA's launch grid on them

_TRIAL_LENGTHS, _OTHER_TRIAL_LENGTHS = (5, 150, 1, 33), (140, 3, 20, 1)
_TRIAL_HEADS, _TRIAL_SCALE, _TRIAL_RATE = 2, 0.1, 0.5
_MOST_ERROR = 0.03  # relative; rounding to bf16 gives about a tenth of this


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, queries: Grid, keys: Grid, rate: float, causal: bool, scale: float
) -> Tensor:
    """All are `[T, H, head width]`. The kernel would leave filler rows and their gradients unwritten."""
    assert not queries.filler and not keys.filler
    # torch's public `varlen_attn` has no dropout, and prefers cuDNN, which compiles for every new shape.
    return torch.ops.aten._flash_attention_forward.default(
        query,
        key,
        value,
        queries.bounds,
        keys.bounds,
        queries.shape[1],
        keys.shape[1],
        rate,
        causal,
        False,
        scale=scale,
    )[0]


@cache
def flash_obstacle(device: torch.device, dtype: torch.dtype, head_width: int) -> str | None:
    """Why the kernel cannot be used. That depends on the card and on torch's build, so it is tried out."""
    if device.type == "cpu":
        return "it needs a GPU"
    if dtype not in (torch.bfloat16, torch.float16):
        return "it needs bf16 or fp16"
    try:
        with torch.enable_grad():
            errors = _trial_errors(device, dtype, head_width)
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None if all(error < _MOST_ERROR for error in errors) else "its results differ from plain attention's"


def _trial_errors(device: torch.device, dtype: torch.dtype, head_width: int) -> list[float]:
    generator, errors = torch.Generator().manual_seed(0), []

    def sequences(lengths: tuple[int, ...], parts: int) -> tuple[Grid, Tensor, Tensor]:
        """Their grid, each row's sequence, and random rows that `dtype` holds exactly."""
        packed = Packed.of([np.zeros(length, np.int64) for length in lengths])
        rows = torch.randn(sum(lengths), parts, _TRIAL_HEADS, head_width, generator=generator).to(dtype).float()
        return Grid(packed.map(lambda x: x.to(device))), packed.slots // packed.shape[1], rows.requires_grad_()

    for key_lengths, causal in ((_TRIAL_LENGTHS, True), (_TRIAL_LENGTHS, False), (_OTHER_TRIAL_LENGTHS, False)):
        (queries, askers, q), (keys, owners, kv) = sequences(_TRIAL_LENGTHS, 1), sequences(key_lengths, 2)
        visible = askers[:, None] == owners
        query, key, value = (part.transpose(0, 1) for rows in (q, kv) for part in rows.unbind(1))
        mask = visible.tril() if causal else visible
        plain = F.scaled_dot_product_attention(query, key, value, mask, scale=_TRIAL_SCALE).transpose(0, 1)
        query, key, value = (part for rows in (q, kv) for part in rows.to(device, dtype).unbind(1))
        fast = flash_attention(query, key, value, queries, keys, 0.0, causal, _TRIAL_SCALE).float().cpu()
        expected, found = ((x.detach(), *torch.autograd.grad(x, (q, kv), plain.detach())) for x in (plain, fast))
        errors += [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]

        # The output is linear in the values, so these sums are equal if both passes drop the same weights.
        query, key, value = (part.detach().requires_grad_() for part in (query, key, value))
        dropped = flash_attention(query, key, value, queries, keys, _TRIAL_RATE, causal, _TRIAL_SCALE)
        (grad,) = torch.autograd.grad(dropped, value, dropped.detach())
        ratio = (grad.float() * value.detach()).sum() / dropped.detach().float().square().sum()
        errors.append(abs(float(ratio) - 1))
    return errors
