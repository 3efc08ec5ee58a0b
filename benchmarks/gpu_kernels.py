"""The job of gpu.py that checks flash attention and compiled layers. It needs no trained model."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gpu_bench import Bench, compiled_graphs
from gpu_checks import DTYPES, are_small, describe_errors, loss_and_gradient, placed, relative_errors

from mass.batch import Batch, pack
from mass.nn.flash import flash_obstacle
from mass.nn.network import Network
from mass.objectives.translation import translation
from mass.spec import EmbeddingSpec, LanguageSpec, ModelSpec, Route, StackSpec, TrainingSpec
from mass.vocab import Vocab

KERNELS = {"plain": (False, False), "flash": (True, False), "compiled": (False, True), "both": (True, True)}
STACKS: dict[str, dict[str, Any]] = {
    "post-norm": {},
    "rotary": {"positions": "rotary", "pre_norm": True, "final_norm": True},
    "gated": {"activation": "gelu", "gated": True, "norm": "rms", "bias": False, "pre_norm": True, "final_norm": True},
}

_SHAPES = ((40, 2, 30), (7, 2, 300), (3, 17, 17), (1, 90, 90))  # sentences, and their least and greatest length
_NOISY = TrainingSpec(dropout=0.1, attention_dropout=0.1, activation_dropout=0.1)
_MOST_ERROR_GROWTH = 3  # over the plain kernels' in the same precision
_MOST_RECOMPUTING_ERROR = 0.02  # the kernels add in varying order; other dropout would give ten times this
_VOCAB, _ROUTE = Vocab.of({f"w{index}": 1 for index in range(500)}), Route("a", "b")


def against_cpu(bench: Bench, stack: str, precision: str) -> str:
    """Loss and gradients on batches of several shapes, which must not be compiled again."""
    precision = precision if precision in bench.precisions else "bf16"
    original = _network(StackSpec(layers=2, dim=128, ffn_dim=256, heads=2, **STACKS[stack]))
    obstacle = flash_obstacle(torch.device(bench.device), DTYPES[precision], original.spec.encoder.head_width)
    assert bench.toy or not obstacle, obstacle

    def network(kernels: str, training: TrainingSpec | None = None) -> Network:
        copy, (flash, compiled) = placed(original, bench.device, precision, training), KERNELS[kernels]
        copy.flash_from, copy.compiled = 1 if flash else None, compiled
        return copy

    worst, graphs, batches = dict.fromkeys(KERNELS, (0.0, 0.0)), [], [_batch(*shape) for shape in _SHAPES]
    for batch in batches:
        true = loss_and_gradient(placed(original, "cpu", "fp32"), batch)
        errors = {kernels: relative_errors(loss_and_gradient(network(kernels), batch), true) for kernels in KERNELS}
        print(f"{batch.source.shape}: {describe_errors(errors)}")
        for kernels, both in errors.items():
            assert are_small({precision: both}) and both[1] < _MOST_ERROR_GROWTH * errors["plain"][1], errors
            worst[kernels] = max(worst[kernels][0], both[0]), max(worst[kernels][1], both[1])
        graphs.append(compiled_graphs())
    assert graphs[0] == graphs[-1] > 0, f"graphs after each batch: {graphs}"

    results = []
    for training in (_NOISY, replace(_NOISY, recompute_layers=True)):
        torch.manual_seed(1)
        results.append(loss_and_gradient(network("both", training), batches[0]))
    recomputing = max(relative_errors(*results))
    assert recomputing < _MOST_RECOMPUTING_ERROR, f"recomputed layers differ by {recomputing}"
    return f"{describe_errors(worst)}; {graphs[0]} graphs; recomputed with dropout {recomputing:.1e}"


def _network(stack: StackSpec) -> Network:
    torch.manual_seed(0)
    languages = {name: LanguageSpec(len(_VOCAB), _VOCAB.fingerprint, name, name, name) for name in _ROUTE}
    return Network(ModelSpec(languages, EmbeddingSpec(dim=stack.dim), stack, stack))


def _batch(count: int, shortest: int, longest: int) -> Batch:
    rng = np.random.default_rng(count)

    def sentence() -> np.ndarray:
        return np.append(rng.choice(_VOCAB.ordinary, rng.integers(shortest - 1, longest)), _VOCAB.eos)

    return pack([translation(sentence(), sentence(), _VOCAB) for _ in range(count)], "mt", _ROUTE)
