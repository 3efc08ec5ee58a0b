"""Where and in what precision a stored model runs."""

import torch

from mass import hardware
from mass.errors import UserError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.int8}


def choose_device(name: str | None) -> torch.device:
    """By default a GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"--device must be cpu, cuda or cuda:N; found {name!r}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"--device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return device


def choose_dtype(precision: str, device: torch.device, fast: bool) -> torch.dtype:
    """Of the matrix products. "auto" is fp32 or, if `fast`, the quickest that the hardware has."""
    if precision == "auto":
        if not fast:
            return torch.float32
        return torch.int8 if hardware.has_int8_products(device) else hardware.fastest_training_dtype(device)
    if precision not in _DTYPES:
        raise UserError(f"--precision must be auto, {', '.join(_DTYPES)}; found {precision!r}.")
    if precision == "int8" and not hardware.has_int8_products(device):
        raise UserError("--precision int8 needs --device cpu and an x86 processor with AVX2. Use --precision auto.")
    if precision == "fp16" and device.type == "cpu":
        raise UserError("--precision fp16 needs a GPU. Use --precision auto.")
    return _DTYPES[precision]
