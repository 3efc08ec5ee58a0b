"""What a section measures, and its file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from sides.stopwatch import Timed

from mass.store.atomic import write_file


@dataclass(frozen=True)
class Side:
    """One program at one setting."""

    name: str
    seconds: float
    peak_megabytes: float
    amount: float = 1  # of the contest's unit, done in that time
    is_int8: bool = False  # it is compared only with its like
    quality: str = ""

    @property
    def rate(self) -> float:
        return self.amount / self.seconds


def compared(
    timings: Mapping[str, Timed],
    expected: Sequence[str],
    is_int8: bool = False,
    score: Callable[[Sequence[str]], str] | None = None,
) -> list[Side]:
    """Their quality is the share of their outputs that are as expected, after a score if there is one."""
    sides = []
    for name, timed in timings.items():
        same = fmean(one.strip() == other.strip() for one, other in zip(timed.outputs, expected, strict=True))
        quality = f"{score(timed.outputs)}, {same:.0%} same" if score else f"{same:.0%} same"
        sides.append(Side(name, timed.seconds, timed.peak_megabytes, len(expected), is_int8, quality))
    return sides


@dataclass(frozen=True)
class Contest:
    """One job, done by all sides."""

    feature: str
    input: str
    unit: str | None  # None shows the seconds instead of a rate
    ours: list[Side]
    peers: list[Side]
    operations: float | None = None  # of the products with weights, for one unit
    limit: str = "fp32"  # a key of the report's limits


@dataclass(frozen=True)
class Report:
    """One run of one section."""

    section: str
    machine: str
    date: str
    seconds: float
    limits: dict[str, float]  # operations a second of the best matrix product, by precision
    contests: list[Contest]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps(asdict(self), indent=1).encode())

    @classmethod
    def read(cls, path: Path) -> "Report":
        fields = json.loads(path.read_bytes())
        contests = [
            Contest(**contest | {key: [Side(**side) for side in contest[key]] for key in ("ours", "peers")})
            for contest in fields["contests"]
        ]
        return cls(**fields | {"contests": contests})
