"""torch.compile for functions of rows, so that one graph serves every layer and every batch shape."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

# This fusion depends on the number of rows, so a batch on the other side of its limits would be compiled anew.
_OPTIONS: dict[str, Any] = {"triton.mix_order_reduction": False}


def call_compiled[Result](function: Callable[..., Result], *args: Any) -> Result:
    """The tensors among `args` are `[rows, ...]`, and only the number of rows may vary."""
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    if tensors[0].shape[0] < 2:  # torch would make graphs for exactly that size
        return function(*args)
    compiled = _compiled(function)
    for tensor in tensors:
        torch._dynamo.maybe_mark_dynamic(tensor, 0)
    return compiled(*args)


def compiler_obstacle(device: torch.device) -> str | None:
    """Why nothing can be compiled for this device, such as a missing Triton or C compiler."""
    try:
        call_compiled(_doubled, torch.ones(2, device=device))
    except (RuntimeError, ImportError) as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None


def _doubled(x: Tensor) -> Tensor:
    return 2 * x


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(function, dynamic=False, options=_OPTIONS)
    # It would cut each graph at DistributedDataParallel's buckets. Ours are small enough to overlap with the exchange.
    torch._dynamo.config.optimize_ddp = False
    return compiled
