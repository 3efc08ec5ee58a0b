"""`--optimizer bert_adam`: AdamW as the first PyTorch BERT had it, to repeat results that were obtained with it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.optim import register_optimizer
from torch import Tensor

from mass.optim.adam import AdamW, AdamWConfig, MassAdamW, decay_groups


@dataclass
class BertAdamConfig(AdamWConfig):
    adam_eps: float = field(default=1e-6, metadata={"help": "epsilon for Adam optimizer"})
    tensor_clip_norm: float = field(default=1.0, metadata={"help": "clip each tensor's gradient; 0 turns it off"})


class _BertAdam(AdamW):
    first_step = 1e9  # the bias correction divides by 1 - beta ** step, which is then 1

    def update_group(self, group: dict[str, Any], parameters: list[Tensor], divisor: Tensor) -> None:
        if (limit := group["tensor_clip_norm"]) > 0:
            grads: Any = [parameter.grad for parameter in parameters]
            norms = torch.stack(torch._foreach_norm(grads)) / divisor
            torch._foreach_mul_(grads, (limit / (norms + 1e-6)).clamp(max=1).unbind())
        super().update_group(group, parameters, divisor)


# Checkpoints record the class name and refuse to resume under another: never rename it.
@register_optimizer("bert_adam", dataclass=BertAdamConfig)
class MassBertAdam(MassAdamW):
    """The moments are not corrected for their start at zero, and each tensor's gradient is clipped by itself."""

    def build(self, params: Iterable[Tensor]) -> AdamW:
        return _BertAdam(decay_groups(list(params)), self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return super().optimizer_config | {"tensor_clip_norm": self.cfg.tensor_clip_norm}
