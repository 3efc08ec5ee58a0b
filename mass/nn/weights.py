"""Building a network from stored weights."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mass.errors import UserError
from mass.nn.network import Network
from mass.spec import ModelSpec


class _NoRandomDraws(TorchFunctionMode):
    """Drawing a large model's first weights takes longer than loading its real ones."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__.endswith("uniform_"):
            return args[0] if args else kwargs["tensor"]
        return (torch.zeros if func is torch.randn else func)(*args, **kwargs)


def blank_network(spec: ModelSpec) -> Network:
    """Its weights are arbitrary, and torch's random generator is left alone."""
    with _NoRandomDraws():
        return Network(spec)


def draw_normal(network: Network, std: float, deep: bool = False) -> None:
    """BERT's start: every matrix and table from one normal distribution, and the biases at zero.

    `deep` narrows it for the last projection of each block, by the root of the number of blocks (Radford et al. 2019).
    """
    for name, parameter in network.named_parameters():
        if parameter.dim() > 1:
            stack = network.spec.stacks.get(name.partition("s.")[0])
            is_last = deep and name.endswith((".out.weight", ".down.weight"))
            nn.init.normal_(parameter, std=std / (2 * stack.layers) ** 0.5 if stack and is_last else std)
        elif name.endswith(".bias"):
            nn.init.zeros_(parameter)


def check_weights(network: Network, weights: Mapping[str, Tensor], origin: str) -> None:
    """There must be a tensor for every parameter, and no other. `origin` names the weights in messages."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    for name, shape in shapes.items():
        if name not in weights:
            raise UserError(f"{origin} lacks the tensor {name}.")
        if (found := weights[name].shape) != shape:
            raise UserError(f"{origin} has {name} of shape {list(found)}, but its settings imply {list(shape)}.")
    if unused := weights.keys() - shapes.keys():
        raise UserError(f"{origin} has the tensor {min(unused)}, which has no place in its model.")
