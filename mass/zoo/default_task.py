"""The one rule by which `mass train --init` and `mass evaluate` choose a task for a model and a kind of data."""

from mass.items.table import ANSWER_TASKS, OBJECTIVES
from mass.spec import ModelSpec

FINE_TUNING_TASKS = {OBJECTIVES[task].corpus: task for task in ANSWER_TASKS.values()}  # by the kind of data


def choose_default_task(spec: ModelSpec, kind: str, trained_task: str | None = None) -> str | None:
    """Return the task for the model `spec` on data of this `kind`, or None if the model translates that data.

    On unlabelled text, that is `trained_task` (the `--task` of the run that made the model) if it reads the data,
    and otherwise the objective with which this architecture is usually pre-trained.
    """
    if kind in FINE_TUNING_TASKS:
        return FINE_TUNING_TASKS[kind]
    if kind not in ("lines", "docs"):
        return None if spec.decoder else "prefix_lm"
    if trained_task in OBJECTIVES and OBJECTIVES[trained_task].reads(kind):
        return trained_task
    encoder = spec.encoder
    if spec.decoder:
        if encoder.positions == "relative" or kind == "lines":
            return "t5"
        return "gsg" if encoder.pre_norm and not spec.embedding.norm else "bart"  # mBART is pre-norm too
    if "pooled_word" in spec.heads:
        return "one_word"
    if kind == "docs" and "sp" in spec.heads:
        return "albert" if encoder.shared_layers else "bert"
    return {"causal": "lm", "two_way": "bilm"}.get(encoder.mask, "mlm")
