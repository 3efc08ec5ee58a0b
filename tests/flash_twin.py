"""A plain CPU stand-in for torch's variable-length flash attention, with the CUDA kernel's demands on its input."""

from contextlib import contextmanager
from itertools import pairwise

import torch


def _attend(query, key, value, query_bounds, key_bounds, rate, causal, scale, seed):
    """Rows outside the bounds are NaN, since the kernel leaves them unwritten."""
    generator, mixed = torch.Generator().manual_seed(seed), torch.full_like(query, torch.nan, dtype=torch.float32)
    for rows, keys in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        rows, keys = slice(*rows), slice(*keys)
        scores = torch.einsum("qhd,khd->hqk", query[rows].float(), key[keys].float()) * scale
        if causal:  # aligned at the bottom right
            future = torch.ones(scores.shape[1:], dtype=torch.bool).triu(scores.shape[2] - scores.shape[1] + 1)
            scores = scores.masked_fill(future, -torch.inf)
        kept = (torch.rand(scores.shape, generator=generator) >= rate) / (1 - rate)
        mixed[rows] = torch.einsum("hqk,khd->qhd", scores.softmax(2) * kept, value[keys].float())
    return mixed.to(query.dtype)


def _check(query, key, value, query_bounds, key_bounds, longest_query, longest_key):
    if query.shape[2] % 8:
        raise RuntimeError("head_size must be a multiple of 8")
    assert len(query_bounds) == len(key_bounds)
    sides = (query, query_bounds, longest_query), (key, key_bounds, longest_key), (value, key_bounds, longest_key)
    for rows, bounds, longest in sides:
        assert rows.dtype == query.dtype and rows.dtype in (torch.bfloat16, torch.float16)
        assert rows.shape[1:] == query.shape[1:] and rows.stride(2) == 1
        assert rows.storage_offset() % 8 == rows.stride(0) % 8 == rows.stride(1) % 8 == 0
        assert bounds.dtype == torch.int32 and bounds.is_contiguous()
        assert bounds[0] == 0 and bounds[-1] == len(rows) and 0 < bounds.diff().min() <= bounds.diff().max() <= longest


@contextmanager
def flash_twin(forgets_causal=False, forgets_dropout=False):
    """Registered behind torch's own schema and derivative. Gives a list with each call's `(causal, rate)`."""
    calls = []

    def forward(query, key, value, query_bounds, key_bounds, longest_query, longest_key, rate, causal, _, *, scale):
        _check(query, key, value, query_bounds, key_bounds, longest_query, longest_key)
        calls.append((causal, rate))
        seed = torch.randint(1 << 30, ())
        causal = causal and not forgets_causal
        mixed = _attend(query, key, value, query_bounds, key_bounds, rate, causal, scale, int(seed))
        return mixed, torch.empty(0), seed, torch.empty(0), torch.empty(0)

    def backward(
        grad, query, key, value, _out, _sums, query_bounds, key_bounds, _q, _k, rate, causal, seed, _, *, scale
    ):
        seed = int(seed) + forgets_dropout
        inputs = [part.detach().requires_grad_() for part in (query, key, value)]
        with torch.enable_grad():
            return torch.autograd.grad(
                _attend(*inputs, query_bounds, key_bounds, rate, causal, scale, seed), inputs, grad
            )

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "AutogradCPU")
        yield calls
