"""`--lambda_KIND`: a factor on the loss of a kind of step, which may change during training."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mass.batch import Batch
from mass.errors import UserError
from mass.steps import StepName


@dataclass(frozen=True)
class Ramp:
    """Straight lines between points, and level beyond them."""

    updates: Sequence[float]
    values: Sequence[float]

    @classmethod
    def parse(cls, text: str, flag: str) -> "Ramp":
        try:
            points = [point.split(":") for point in (text if ":" in text else f"0:{text}").split(",")]
            updates, values = zip(*((int(update), float(value)) for update, value in points), strict=True)
            if all(np.diff(updates) > 0) and all(0 <= value < math.inf for value in values):
                return cls(updates, values)
        except ValueError:
            pass
        raise UserError(
            f"{flag} needs a number of 0 or more, or such numbers at rising updates, as in 0:1,1000:0; found {text!r}."
        )

    def at(self, update: float) -> float:
        return float(np.interp(update, self.updates, self.values))


class Lambdas:
    def __init__(self, args: Namespace, steps: Sequence[StepName]) -> None:
        flags = {str(step): f"lambda_{step.kind}" for step in steps}
        self.ramps = {name: Ramp.parse(getattr(args, flag), f"--{flag}") for name, flag in flags.items()}
        for update in sorted({update for ramp in self.ramps.values() for update in ramp.updates}):
            if not any(ramp.at(update) for ramp in self.ramps.values()):
                raise UserError(f"At update {update:,} the --lambda of every step is 0, so nothing would be trained.")

    def apply(self, parts: Sequence[Batch], update: int) -> list[Batch]:
        """Steps at 0 are skipped. One part always stays, because every process must run a backward pass."""
        weighted = [replace(part, weight=part.weight * self.ramps[part.name].at(update)) for part in parts]
        return [part for part in weighted if part.weight] or weighted[:1]
