"""Sums the heads' losses, which the model computes itself, and logs them step by step."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion
from torch import Tensor, nn

from mass.batch import Batch
from mass.errors import UserError
from mass.spec import HeadSpec

Log = dict[str, Any]

_REPLACED = ("label_smoothed_cross_entropy", "cross_entropy", "masked_lm")
_LOSS, _SIZE, _NLL, _TOKENS = ":loss", ":size", ":nll_loss", ":ntokens"
_HEAD = "head "  # starts the keys of a head's own sums


# Checkpoints record the class name and refuse to resume under another: never rename it.
class MassCriterion(FairseqCriterion):
    """Stands in for fairseq's token-level criterions, with the same loss and gradients."""

    def __init__(self, task: Any, cfg: Any) -> None:
        super().__init__(task)
        name = getattr(cfg, "_name", None) or cfg.criterion
        if name not in _REPLACED:
            raise UserError(f"--criterion {name} does not work with this task. Use one of: {', '.join(_REPLACED)}.")
        if getattr(cfg, "ignore_prefix_size", 0):
            raise UserError("--ignore-prefix-size does not work with this task: its targets have no prefix.")
        self.smoothing = getattr(cfg, "label_smoothing", 0.0)
        if not 0 <= self.smoothing < 1:
            raise UserError(f"--label-smoothing must be at least 0 and below 1; found {self.smoothing}.")
        self.per_sentence = getattr(cfg, "sentence_avg", False)
        self.report_accuracy = getattr(cfg, "report_accuracy", False)
        self.heads = task.spec.heads
        if self.smoothing and "number" in self.heads:
            raise UserError("--label-smoothing does not apply to a number. Remove the flag.")

    @property
    def count_correct(self) -> bool:
        """Finding the likeliest token takes a pass over the logits, so training does it only on request."""
        return self.report_accuracy or (self.task.validates_accuracy and not torch.is_grad_enabled())

    def _logs_accuracy(self, head: HeadSpec) -> bool:
        if self.task.is_judged:  # then validation has its metrics from the judge
            return head.kind in ("classes", "choice") and torch.is_grad_enabled()
        return self.count_correct or head.kind == "classes"

    def empty_log(self, step_names: Collection[str]) -> Log:
        """fairseq adds the processes' logs by position and by type, so every log has every key, with the same type."""
        counts = ["ntokens", "nsentences", "sample_size", *(name + _SIZE for name in step_names)]
        sums = [name + _LOSS for name in step_names]
        if len(step_names) > 1:
            counts += [name + _TOKENS for name in step_names]
            sums += [name + _NLL for name in step_names]
        for name, head in self.heads.items():
            counts.append(f"{_HEAD}{name} count")
            sums += [f"{_HEAD}{name} nll", *[f"{_HEAD}{name} correct"] * self._logs_accuracy(head)]
        return dict.fromkeys(counts, 0) | {key: torch.zeros((), device=self.task.device) for key in sums}

    def forward(self, model: nn.Module, batch: Batch, log: Log, answers: list[Tensor] | None = None) -> Tensor:
        """The batch's weighted loss. Its statistics are added to `log`, and the main head's logits to `answers`."""
        losses = model(batch, self.smoothing, self.count_correct)
        total = torch.stack([loss.total for loss in losses.values()]).sum()
        if answers is not None:
            answers.append(next(iter(losses.values())).logits)
        size = batch.sentences if self.per_sentence else batch.predictions
        log[batch.name + _LOSS] += total.detach()
        log[batch.name + _SIZE] += size
        if batch.name + _NLL in log:
            log[batch.name + _NLL] += next(iter(losses.values())).nll
            log[batch.name + _TOKENS] += batch.predictions
        log["ntokens"] += batch.predictions
        log["nsentences"] += batch.sentences
        log["sample_size"] += size
        for name, loss in losses.items():
            log[f"{_HEAD}{name} count"] += batch.targets[name].count
            log[f"{_HEAD}{name} nll"] += loss.nll
            if f"{_HEAD}{name} correct" in log:
                log[f"{_HEAD}{name} correct"] += loss.correct
        return total * batch.weight

    @classmethod
    def reduce_metrics(cls, logging_outputs: Sequence[Log]) -> None:
        """`loss` is the sum of the steps' means, as in the original MASS."""
        fetch(logging_outputs)
        sums = {key: float(sum(log[key] for log in logging_outputs)) for key in logging_outputs[0]}
        metrics.log_derived("loss", _sum_of_step_losses, priority=1)
        if not sums["ntokens"]:
            return
        heads = [key.split()[1] for key in sums if key.startswith(_HEAD) and key.endswith(" count") and sums[key]]
        _log_heads(sums, heads if "lm_backward" in heads else heads[:1], "nll_loss", "accuracy")
        if heads[0] != "number":
            metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))
        for head in heads if len(heads) > 1 else ():
            _log_heads(sums, [head], f"{head}_loss", f"{head}_accuracy")
        for key in sums:
            if key.endswith(_LOSS) and (size := sums[key.removesuffix(_LOSS) + _SIZE]):
                metrics.log_scalar(key, sums[key] / size / _unit(heads[0]), size, priority=30, round=3)
            elif key.endswith(_NLL) and (count := sums[key.removesuffix(_NLL) + _TOKENS]):
                metrics.log_scalar(key, sums[key] / count / _unit(heads[0]), count, priority=31, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def fetch(logs: Sequence[Log]) -> None:
    """Move the logs' numbers from a GPU to the host, in place and in one transfer."""
    places = [(log, key) for log in logs for key, value in log.items() if torch.is_tensor(value) and not value.is_cpu]
    if places:
        numbers = torch.stack([log[key].reshape(()) for log, key in places]).cpu()
        for (log, key), number in zip(places, numbers, strict=True):
            log[key] = number


def _unit(head: str) -> float:
    """Losses are in bits, like fairseq's. A squared error stays as it is."""
    return 1.0 if head == "number" else math.log(2)


def _log_heads(sums: Mapping[str, float], heads: Sequence[str], loss_name: str, accuracy_name: str) -> None:
    """Log the means over all predictions of `heads`."""
    count, nll = (sum(sums[f"{_HEAD}{head} {name}"] for head in heads) for name in ("count", "nll"))
    metrics.log_scalar(loss_name, nll / count / _unit(heads[0]), count, round=3)
    if f"{_HEAD}{heads[0]} correct" in sums:
        correct = sum(sums[f"{_HEAD}{head} correct"] for head in heads)
        metrics.log_scalar(accuracy_name, 100 * correct / count, count, round=3)


def _sum_of_step_losses(meters: Mapping[str, Any]) -> float:
    return round(sum(meter.avg or 0.0 for key, meter in meters.items() if key.endswith(_LOSS)), 3)
