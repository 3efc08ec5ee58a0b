"""Dropout that costs one multiplication.

On a CPU, drawing a fresh random number for every activation takes about as long as the layers themselves. So each
forward pass draws one long mask, and each use takes a window of it at a random offset. Within a tensor the entries
are independent, as usual; two tensors get shifts of one mask that change with every pass.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_OFFSETS = 1 << 16
_LEVELS = 1 << 16  # the mask is cut from 16-bit random numbers


class Dropout:
    """The dropout of one forward pass. All randomness comes from torch's generator, which fairseq seeds."""

    def __init__(self, active: bool) -> None:
        self.active = active
        self._seed = int(torch.randint(1 << 62, ())) if active else 0
        self._masks: dict[tuple[float, torch.dtype], Tensor] = {}

    def __call__(self, x: Tensor, rate: float, *, inplace: bool = False) -> Tensor:
        if not self.active or rate == 0:
            return x
        if torch.compiler.is_compiling() or not x.is_cpu:  # in this order: older torch cannot trace `is_cpu`
            return F.dropout(x, rate)
        offset = int(torch.randint(_OFFSETS, ()))
        mask = self._mask(rate, x.dtype, x.numel() + _OFFSETS)[offset : offset + x.numel()].view(x.shape)
        return x.mul_(mask) if inplace else x * mask

    def _mask(self, rate: float, dtype: torch.dtype, size: int) -> Tensor:
        mask = self._masks.get((rate, dtype))
        if mask is None or len(mask) < size:
            # A longer mask starts like the shorter one, so a recomputed layer finds the same window.
            draws = np.random.SFC64(self._seed).random_raw(size // 4 + 1).view(np.uint16)
            # Fit the rate to the scale as bf16 rounds it, or the mean would drift.
            scale = float(torch.tensor(1 / (1 - rate), dtype=dtype))
            kept = draws <= round(_LEVELS / scale) - 1
            mask = self._masks[rate, dtype] = torch.from_numpy(kept.view(np.uint8)).to(dtype).mul_(scale)
        return mask
