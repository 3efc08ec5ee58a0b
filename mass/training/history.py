"""A run's metrics, as `metrics.jsonl` and `curves.png`."""

import contextlib
import json
from pathlib import Path
from typing import Any

from mass.store.atomic import replace_file, write_file
from mass.training.scores import convert_scores

METRICS_FILE, CURVES_FILE = "metrics.jsonl", "curves.png"


class History:
    def __init__(self, folder: Path, resumed_at: int, metric: str, is_regression: bool) -> None:
        """Rows after the update that the run resumes from describe weights that were lost, and are dropped."""
        self.folder, self.metric = folder, metric
        self.rows: list[dict[str, Any]] = []
        if (folder / METRICS_FILE).is_file():
            for line in (folder / METRICS_FILE).read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a kill may cut the last line
                    self.rows.append(json.loads(line))
        self.rows = [
            convert_scores(row, is_regression) if "nll_loss" in row else row  # rows of version 1 are in bits
            for row in self.rows
            if row["update"] <= resumed_at
        ]
        write_file(folder / METRICS_FILE, "".join(f"{json.dumps(row)}\n" for row in self.rows).encode())

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        with (self.folder / METRICS_FILE).open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(row)}\n")

    def series(self, split: str, metric: str) -> tuple[list[int], list[float]]:
        rows = [row for row in self.rows if row["split"] == split and metric in row]
        return [row["update"] for row in rows], [row[metric] for row in rows]

    def draw(self) -> None:
        from matplotlib.figure import Figure  # not pyplot, which looks for a screen

        panels = {"loss": "loss", "bleu": "BLEU", "rouge": "ROUGE", "accuracy": "accuracy"}
        if not self.metric.endswith("loss"):
            panels.setdefault(self.metric, self.metric.replace("_", " "))
        panels["lr"] = "learning rate"
        panels = {metric: title for metric, title in panels.items() if any(metric in row for row in self.rows)}
        figure = Figure(figsize=(4.2 * len(panels), 3.4))
        figure.subplots_adjust(left=0.06, right=0.98, bottom=0.15, wspace=0.25)
        for axes, (metric, title) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            for split, style in (("train", "C0-"), ("valid", "C1o-")):
                if (points := self.series(split, metric))[0]:
                    axes.plot(*points, style, label=split)
            axes.set(title=title, xlabel="update")
            axes.set_xlim(left=0)
            axes.grid(alpha=0.3)
            axes.legend()
        replace_file(self.folder / CURVES_FILE, lambda partial: figure.savefig(partial, format="png", dpi=100))
