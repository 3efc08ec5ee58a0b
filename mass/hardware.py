"""What is fastest on this machine. Choices follow the processor's features, not timings, so that runs repeat."""

import ctypes
import math
import os
import platform
from functools import cache

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_FEW_ROWS = 192  # with more, laying the weights out anew is a small part of a product
_SMALLEST_PACKED = 1 << 17  # weights; below this, calling oneDNN takes longer than it saves


def fastest_training_dtype(device: torch.device) -> torch.dtype:
    """bf16 only where the hardware multiplies in it: emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = _onednn_has_avx512() and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if native else torch.float32


@cache
def onednn_is_faster(dtype: torch.dtype) -> bool:
    """Whether to call oneDNN instead of torch's default library for matrix products on this CPU."""
    if dtype == torch.float32:
        return _onednn_has_avx512() and _is_amd()  # MKL leaves AVX-512 unused there
    return dtype == torch.bfloat16 and _onednn_has_avx512()


def most_packed_rows(dtype: torch.dtype, weights: int) -> float:
    """For inputs of up to this many rows, it pays to lay a matrix out once for oneDNN."""
    if onednn_is_faster(dtype):
        return math.inf
    mkl_repacks = dtype == torch.float32 and _onednn_has_vectors() and _is_amd()
    return _FEW_ROWS if mkl_repacks and weights >= _SMALLEST_PACKED else 0


def has_int8_products(device: torch.device) -> bool:
    """Whether oneDNN has vector kernels for them. Its fallback is a thousand times slower."""
    return device.type == "cpu" and _onednn_has_vectors()


def int8_weight_levels() -> int:
    """The largest magnitude for the weights of an int8 product. Without VNNI, sums of pairs must fit 16 bits."""
    return 127 if _has_vnni() else 63


def most_fbgemm_rows() -> int:
    """For int8 inputs of up to this many rows FBGEMM is faster: without VNNI, oneDNN lays its weights out each time.

    torch means to drop the quantized tensors through which FBGEMM gets its weights. oneDNN will then serve alone.
    """
    is_offered = hasattr(torch, "_make_per_channel_quantized_tensor") and torch.backends.quantized.engine == "x86"
    return _FEW_ROWS if is_offered and not _has_vnni() else 0


def _has_vnni() -> bool:
    return _onednn_has_avx512() and _capabilities().get("avx512_vnni", False)


def _is_amd() -> bool:
    return _capabilities().get("sse4a", False)  # no other maker has it


def _onednn_has_vectors() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def _onednn_has_avx512() -> bool:
    # The second question also obeys ONEDNN_MAX_CPU_ISA.
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _capabilities() -> dict[str, bool]:
    return getattr(torch.cpu, "get_capabilities", dict)()  # older releases of torch cannot say


def part_tokens(device: torch.device, model_dim: int) -> int | None:
    """How many tokens go through forward and backward together; a larger batch is accumulated from such parts.

    A CPU is at full speed long before a batch is large, so parts cap the memory at little cost. Each part passes
    over all weights, so wide models get larger ones; narrow models need little memory, and get larger ones too.
    """
    return round(3072 * max(model_dim / 256, 256 / model_dim)) if device.type == "cpu" else None


def tune_memory() -> None:
    """Call before the first matrix product."""
    # oneDNN would keep 1,024 compiled kernels of over half a megabyte each, and torch a second list of them.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "160")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    if platform.libc_ver()[0] == "glibc":
        # glibc would hand big blocks back to the system, only to fault them in again on the next update.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def release_free_memory() -> None:
    """What `tune_memory` keeps, for when much of it will not be needed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
