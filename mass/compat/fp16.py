"""Lets a run that was saved under `--fp16` resume without it, as the error for a lasting overflow advises."""

from collections.abc import Sequence
from typing import Any

from fairseq.optim import FP16Optimizer
from fairseq.trainer import Trainer
from torch import Tensor


def resume_in_another_precision() -> None:
    """fairseq would take its fp16 wrapper for another optimizer, and demand that the run start again at update 0."""
    build = Trainer._build_optimizer

    def build_for_saved_state(trainer: Trainer) -> None:
        build(trainer)
        optimizer, (*_, saved) = trainer.optimizer, trainer._optim_history or [{}]
        if saved.get("optimizer_name") == FP16Optimizer.__name__ and not hasattr(optimizer, "fp32_params"):
            saved["optimizer_name"], load = type(optimizer).__name__, optimizer.load_state_dict
            optimizer.load_state_dict = lambda state, *rest: load(_by_parameter(state, list(optimizer.params)), *rest)

    Trainer._build_optimizer = build_for_saved_state


def _by_parameter(saved: dict[str, Any], parameters: Sequence[Tensor]) -> dict[str, Any]:
    """Unless told otherwise, the wrapper shows its optimizer all weights as one vector."""
    groups, sizes = saved["param_groups"], [parameter.numel() for parameter in parameters]
    if [group["params"] for group in groups] != [[0]]:
        return saved

    def share(value: Any, place: int) -> Any:
        if not isinstance(value, Tensor):
            return value
        start = sum(sizes[:place])
        return (value[start : start + sizes[place]].view_as(parameters[place]) if value.dim() else value).clone()

    whole, places = saved["state"].get(0, {}), list(range(len(parameters)))
    state = {place: {name: share(value, place) for name, value in whole.items()} for place in places}
    return {"state": state, "param_groups": [groups[0] | {"params": places}]}
