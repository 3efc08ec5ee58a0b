"""The machine's best matrix product, and the products that a network cannot do without."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

from mass import hardware
from mass.nn.weights import blank_network
from mass.spec import ModelSpec

HAS_INT8 = hardware.has_int8_products(torch.device("cpu"))
TRAINING_PRECISION = "bf16" if hardware.fastest_training_dtype(torch.device("cpu")) == torch.bfloat16 else "fp32"
TRAINING_PASSES = 3  # backward has two products for each of forward's

_ROWS, _WIDTH, _TRIALS = 2048, 1024, 10
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def product_rates() -> dict[str, float]:
    """Operations a second by precision, with the faster of torch's libraries."""
    libraries: list[Callable[..., object]] = [F.linear]
    if torch.backends.mkldnn.is_available():
        libraries.append(lambda x, weight: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], ""))
    rates = {}
    for precision in dict.fromkeys(["fp32", TRAINING_PRECISION]):
        x, weight = (torch.randn(rows, _WIDTH, dtype=_DTYPES[precision]) for rows in (_ROWS, _WIDTH))
        seconds = []
        for product in libraries * _TRIALS:
            start = time.perf_counter()
            product(x, weight)
            seconds.append(time.perf_counter() - start)
        rates[precision] = 2 * _ROWS * _WIDTH**2 / min(seconds)
    return rates


def forward_operations(spec: ModelSpec, source: float, decoder: float, predictions: float) -> float:
    """Of the products with weights, for these numbers of tokens. Attention's own products are not counted."""
    network = blank_network(spec)
    body = next(network.encoders.children()).get_submodule("body")
    total = source * matrix_weights(body) + predictions * matrix_weights(network.heads)
    if spec.decoder:
        body = next(network.decoders.children()).get_submodule("body")
        from_source = matrix_weights(body, "key_value")
        total += source * from_source + decoder * (matrix_weights(body) - from_source)
    elif spec.encoder.kind == "transformer":  # after attending, the last layer needs only the rows that predict
        last = body.get_submodule(f"layers.{spec.encoder.layers - 1}")
        total -= (source - predictions) * (matrix_weights(last) - matrix_weights(last, "qkv"))
    if spec.scores_tokens:
        total += predictions * spec.outputs[0].vocab_size * spec.output_dim
    return 2 * total


def matrix_weights(module: nn.Module, name_part: str = "") -> int:
    return sum(weight.numel() for name, weight in module.named_parameters() if weight.dim() > 1 and name_part in name)
