"""AdamW in one pass over the weights, with the gradients' scaling and clipping folded in."""

import ast
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.adam import FairseqAdamConfig
from torch import Tensor


class AdamW(torch.optim.Optimizer):
    """torch's fused kernel without torch.optim.AdamW, whose first use imports the compiler: 0.7 s and 70 MB."""

    first_step = 0.0

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Optimizer.load_state_dict)

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, {**defaults, "fused": True})  # makes torch load the step counts onto the GPU

    @torch.no_grad()
    def update(self, divisor: Tensor) -> None:
        """One step on the gradients divided by `divisor`. Parameters without a gradient stay as they are."""
        for group in self.param_groups:
            if parameters := [parameter for parameter in group["params"] if parameter.grad is not None]:
                self.update_group(group, parameters, divisor)

    def update_group(self, group: dict[str, Any], parameters: list[Tensor], divisor: Tensor) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = parameter.new_full((), self.first_step, dtype=torch.float32)
                state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(parameter), torch.zeros_like(parameter)
        means, squares, steps = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        torch._foreach_add_(steps, 1)
        grads: Any = [parameter.grad for parameter in parameters]
        options = {"lr": group["lr"], "eps": group["eps"], "weight_decay": group["weight_decay"]}
        options |= {"beta1": group["betas"][0], "beta2": group["betas"][1], "amsgrad": False, "maximize": False}
        torch._fused_adamw_(parameters, grads, means, squares, [], steps, grad_scale=divisor, **options)


def decay_groups(parameters: Sequence[Tensor]) -> list[dict[str, Any]]:
    """Weight decay spares biases and norms."""
    return [
        {"params": [parameter for parameter in parameters if parameter.dim() > 1]},
        {"params": [parameter for parameter in parameters if parameter.dim() <= 1], "weight_decay": 0.0},
    ]


@dataclass
class FusedAdamConfig(FairseqAdamConfig):
    pass


# Checkpoints record the class name and refuse to resume under another: never rename it.
@register_optimizer("fused_adam", dataclass=FusedAdamConfig)
class MassFusedAdam(FairseqOptimizer):
    """fairseq's `adam`, except that epsilon is added after the bias correction, as in torch."""

    def __init__(self, cfg: FusedAdamConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = self.build(params)
        self._factor: float | Tensor = 1.0  # what the gradients still have to be multiplied by

    def build(self, params: Iterable[Tensor]) -> AdamW:
        return AdamW(params, self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        betas = self.cfg.adam_betas
        return {
            "lr": self.cfg.lr[0],
            "betas": tuple(map(float, ast.literal_eval(betas) if isinstance(betas, str) else betas)),
            "eps": self.cfg.adam_eps,
            "weight_decay": self.cfg.weight_decay,
        }

    @property
    def supports_flat_params(self) -> bool:
        return True

    def multiply_grads(self, c: float | Tensor) -> None:
        self._factor = self._factor * c

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        grads = [parameter.grad for parameter in self.params if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(grads, foreach=True) * self._factor
        if aggregate_norm_fn is not None:
            norm = aggregate_norm_fn(norm)
        if max_norm > 0:
            self.multiply_grads((max_norm / (norm + 1e-6)).clamp(max=1))
        return norm

    def step(self, closure: None = None, scale: float = 1.0, groups: None = None) -> None:
        # Copying a number to a GPU would wait for it.
        divisor = next(self.params).new_empty((), dtype=torch.float32).fill_(scale / self._factor)
        self._optimizer.update(divisor)
        self._factor = 1.0

    def zero_grad(self) -> None:
        self._factor = 1.0
        for parameter in self.params:
            parameter.grad = None


@dataclass
class AdamWConfig(FairseqAdamConfig):
    pass


@register_optimizer("adamw", dataclass=AdamWConfig)
class MassAdamW(MassFusedAdam):
    """`--weight-decay` spares biases and norms."""

    def build(self, params: Iterable[Tensor]) -> AdamW:
        return AdamW(decay_groups(list(params)), self.optimizer_config)

    @property
    def supports_flat_params(self) -> bool:
        return False
