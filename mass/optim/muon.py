"""`--optimizer muon`: orthogonalized momentum for the layers' matrices (Jordan et al. 2024), AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.optim import register_optimizer
from torch import Tensor

from mass.hardware import fastest_training_dtype
from mass.nn.linear import is_layer_matrix
from mass.optim.adam import AdamW, FusedAdamConfig, MassFusedAdam, decay_groups

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the paper's quintic
_ITERATIONS = 4  # one fewer than the paper's, for a start that is scaled more tightly
_ADAM_UPDATE_SIZE = 0.2  # the usual root mean square of Adam's update, so that the rate does not depend on the shape


@dataclass
class MuonConfig(FusedAdamConfig):
    muon_momentum: float = field(default=0.9, metadata={"help": "momentum of the layers' matrices"})
    muon_lr_scale: float = field(default=0.25, metadata={"help": "their rate, relative to --lr"})


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of each `[rows, columns]` matrix near 1. There must be no more rows than columns."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    gram = x @ x.mT
    # The Gram matrix bounds the largest singular value more tightly than the matrix's own norm does.
    bound = gram.float().norm(dim=(1, 2), keepdim=True) + 1e-12
    x, gram = x * bound.rsqrt().to(dtype), gram / bound.to(dtype)
    # Wide matrices are cheaper to iterate on through their square Gram matrices, where bf16's errors would grow.
    by_squares = dtype == torch.float32 and x.shape[2] >= 2 * x.shape[1]
    factor = _polynomial(gram)
    product = factor if by_squares else factor @ x
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor if by_squares else product @ product.mT
        factor = _polynomial(gram)
        product = factor @ product
    return product @ x if by_squares else product


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    result = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    result.diagonal(dim1=1, dim2=2).add_(a)
    return result


class _Muon(AdamW):
    def update_group(self, group: dict[str, Any], parameters: list[Tensor], divisor: Tensor) -> None:
        if not group["muon"]:
            super().update_group(group, parameters, divisor)
            return
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        grads: Any = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_div_(grads, divisor)
        torch._foreach_lerp_(momenta, grads, 1 - group["momentum"])
        torch._foreach_lerp_(grads, momenta, group["momentum"])  # Nesterov's look ahead
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])

        by_shape = defaultdict(list)
        for parameter, grad in zip(parameters, grads, strict=True):
            wide = (parameter.T, grad.T) if parameter.shape[0] > parameter.shape[1] else (parameter, grad)
            by_shape[wide[0].shape].append(wide)
        for (_, columns), pairs in by_shape.items():
            updates = orthogonalize(torch.stack([grad for _, grad in pairs]), fastest_training_dtype(divisor.device))
            rate = group["lr"] * group["lr_scale"] * _ADAM_UPDATE_SIZE * columns**0.5
            for (weight, _), update in zip(pairs, updates.float(), strict=True):
                weight.add_(update, alpha=-rate)


# Checkpoints record the class name and refuse to resume under another: never rename it.
@register_optimizer("muon", dataclass=MuonConfig)
class MassMuon(MassFusedAdam):
    """`--weight-decay` spares biases and norms."""

    def build(self, params: Iterable[Tensor]) -> AdamW:
        params = list(params)
        others = [parameter for parameter in params if not is_layer_matrix(parameter)]
        muon = {"muon": True, "momentum": self.cfg.muon_momentum, "lr_scale": self.cfg.muon_lr_scale}
        groups = [
            {"params": [parameter for parameter in params if is_layer_matrix(parameter)], **muon},
            *decay_groups(others),
        ]
        return _Muon(groups, {**self.optimizer_config, "muon": False})

    @property
    def supports_flat_params(self) -> bool:
        return False
