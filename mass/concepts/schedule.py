"""Which stage an update belongs to. Stage 0 is the task's plain masking."""

import math
from dataclasses import dataclass

PUBLISHED_CYCLES, PUBLISHED_PHASE_UPDATES = 2, 100_000


@dataclass
class Schedule:
    """Phases of `phase_updates`, or else `cycles` rounds that end with the nearest limit. A limit of 0 is none."""

    phase_updates: int | None = None
    cycles: int = PUBLISHED_CYCLES
    max_update: int = 0
    max_epoch: int = 0
    max_seconds: float = 0
    # `mass.compat` keeps these two up to date, with values on which all processes agree.
    seconds: float = 0
    updates_per_epoch: int = 0

    def stage(self, updates: int, last: int) -> int:
        """Of the update that follows this many."""
        if self.phase_updates or not (self.max_update or self.max_epoch or self.max_seconds):
            return updates // (self.phase_updates or PUBLISHED_PHASE_UPDATES) % (last + 1)
        phases = self.cycles * (last + 1)
        progress = (
            (updates, self.max_update),
            (updates, self.max_epoch * self.updates_per_epoch),
            (self.seconds, self.max_seconds),
        )
        phase = max((math.floor(done * phases // limit) for done, limit in progress if limit), default=0)
        return min(phase, phases - 1) % (last + 1)
