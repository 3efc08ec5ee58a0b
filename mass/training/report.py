"""Scores as text, and the last line of `mass train`: the result, the gain over `--init`, and any undertraining."""

from pathlib import Path

from mass.items.table import SCORES
from mass.tasks._metrics import METRICS
from mass.training.flags import format_duration
from mass.training.record import Record
from mass.training.scores import SELECTION_SCORE, Scores

_METRIC_TITLES = {
    "nll_loss": "loss",
    "ppl": "perplexity",
    "f1": "F1",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "mean_f1": "mean F1",
    "matthews": "Matthews correlation",
    "spearman": "Spearman",
    "pearson": "Pearson",
    "mse": "MSE",
    "sp_accuracy": "sentence-pair accuracy",
    "cls_accuracy": "classification accuracy",
    **{name: name.upper() for name in METRICS},
}
_SCORE_FORMATS = {
    **dict.fromkeys(METRICS, ".2f"),
    **dict.fromkeys((*SCORES, "sp_accuracy", "cls_accuracy"), ".1f"),
    "mse": ".4g",
    "loss": ".3f",
}
_UNDERTRAINED_FRACTION = 2 / 3  # of the required epochs
_BUDGET_MARGIN = 1.2  # on the measured training time, for validation and checkpoints


def get_metric_title(name: str) -> str:
    return _METRIC_TITLES.get(name, name.replace("_", " "))


def format_scores(scores: Scores, metric: str) -> str:
    """Return the usual metrics among `scores`, and the selection `metric` in any case."""
    formats = {metric: ".2f"} if metric not in _SCORE_FORMATS else {}
    formats |= _SCORE_FORMATS
    return ", ".join(f"{get_metric_title(name)} {scores[name]:{formats[name]}}" for name in formats if name in scores)


def format_epochs(epochs: float) -> str:
    """Two significant digits below one epoch, and one decimal above."""
    return f"{float(f'{epochs:.2g}' if epochs < 1 else f'{epochs:.1f}'):g}"


def describe_result(directory: Path, record: Record, first_phase: Record | None = None) -> str:
    """Return the result of the finished run `record`. `first_phase` is the run before it in a recipe."""
    if not record.best:
        return f"{directory}: the weights of update {record.reached['max-update']:,.0f}, without validation."
    metric = record.metric
    result = f"{directory}: validation {format_scores(record.best, metric)} at update {record.best['update']:,.0f}"
    if not record.initial:
        return f"{result}."

    def format_comparison(scores: Scores) -> str:
        return format_scores({name: scores[name] for name in (metric, "loss") if name in scores}, metric)

    follows_training = bool(record.earlier) and not (first_phase and first_phase.best.get("update") == 0)
    subject, origin = ("Phase 2", "phase 1") if follows_training else ("Training", "--init")
    if first_phase and first_phase.initial and first_phase.metric == metric:
        before = f"before training: {format_comparison(first_phase.initial)}"
    else:
        before = f"before {subject.lower()}: {format_comparison(record.initial)}"
    failure = f"{subject} did not improve the validation {get_metric_title(metric)}"
    if record.best["update"] == 0:
        trained = record.best_trained
        after = f"best after {subject.lower()}: {format_comparison(trained)} at update {trained['update']:,.0f}"
        result += f" ({before})" if follows_training and first_phase and first_phase.initial else ""
        advice = " A lower --lr may help." if _has_degraded(record) else ""
        return f"{result}. {failure}, so the model keeps the initial weights from {origin} ({after}).{advice}"
    return f"{result} ({before})." + ("" if record.has_improved else f" {failure}.")


def describe_chance_level(record: Record) -> str | None:
    """If a classifier or regressor has learned nothing, say so: with unbalanced classes its accuracy may look good."""
    correlation = record.best.get("matthews", record.best.get("pearson", 1))
    return None if correlation > 0 else "The model's validation predictions are no better than chance."


def describe_undertraining(record: Record) -> str | None:
    """If a limit ended the finished run `record` far too early, say so, and which budget would suffice."""
    done = {name: amount + record.earlier.get(name, 0) for name, amount in record.reached.items()}
    epochs, required = done["max-epoch"], float(record.min_epochs)
    # Where the budget cut short a count that the user asked for, that count is the goal.
    counts = [
        (limit + record.earlier.get(name, 0)) * epochs / done[name]
        for name, limit in record.limits.items()
        if name != "budget" and record.stopped_by == "budget"
    ]
    goal = min(counts, default=required)
    if epochs >= _UNDERTRAINED_FRACTION * min(required, goal) or not _may_improve(record):
        return None
    seconds = done["budget"] + _BUDGET_MARGIN * (goal - epochs) * record.seconds_per_epoch + record.overhead_seconds
    cause, advice = "the budget", f"--budget {format_duration(seconds)}"
    if record.stopped_by != "budget":
        cause, advice = f"--{record.stopped_by}", f"{advice} instead"
    return (
        f"The model is undertrained: {cause} ended training after {format_epochs(epochs)} of the {format_epochs(goal)} "
        f"epoch{'s' * (goal != 1)} that it needs. At the measured speed, the same command with {advice} completes it."
    )


def _may_improve(record: Record) -> bool:
    """False if the run stopped by itself, degraded, peaked early, is perfect, or fine-tuned for the user's epochs."""
    if not record.stopped_by or (record.stopped_by == "max-epoch" and record.init_fingerprint) or _has_degraded(record):
        return False
    best = record.best_trained
    is_perfect = record.metric in (*METRICS, *SCORES) and best.get(SELECTION_SCORE) == 100
    peaked_early = record.reached["max-epoch"] > 1 and 0 < best.get("update", 0) < record.reached["max-update"] / 2
    return not is_perfect and not peaked_early


def _has_degraded(record: Record) -> bool:
    """Whether training made a model that could already do the task worse, by its metric and by its loss."""
    keeps_initial = record.best.get("update") == 0
    return keeps_initial and not record.has_new_head and record.best_trained["loss"] > record.best["loss"]
