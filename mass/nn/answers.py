"""The losses of the heads that answer for a whole example: a class, labels, a number, a choice or a span."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mass.batch import PackedTarget
from mass.nn.grid import Grid
from mass.nn.loss import Loss
from mass.nn.regression import standardize_labels, unstandardize_outputs
from mass.spec import HeadSpec


def answer_loss(head: HeadSpec, logits: Tensor, target: PackedTarget, grid: Grid, smoothing: float) -> Loss:
    """For fp32 logits, shaped as `Network.answer_logits` gives them. A number's loss is in standardized units."""
    kind, values = head.kind, target.values
    if kind == "number":
        nll = losses = (logits[:, 0] - standardize_labels(head, values)).square()
        correct = torch.zeros_like(nll)
    elif kind == "labels":
        nll = F.binary_cross_entropy_with_logits(logits, values, reduction="none").sum(1)
        losses = nll + smoothing * (logits * (2 * values - 1)).sum(1)  # each target moves that far towards the other
        correct = ((logits >= 0) == (values > 0)).all(1)
    elif kind == "span":
        scores = grid.pad(F.pad(logits, (0, 0, 0, grid.filler))).transpose(1, 2)  # [B, 2, L]
        losses, nll, correct = _one_of(scores, values, smoothing, grid.real[:, None])
        losses, nll, correct = losses.mean(1), nll.mean(1), correct.all(1)
    else:
        losses, nll, correct = _one_of(logits.view(len(values), -1), values, smoothing)
    if target.weights is not None:  # an example of no weight has no true answer
        losses, nll, correct = losses * target.weights, nll * (target.weights > 0), correct * (target.weights > 0)
    return Loss(losses.sum(), nll.detach().sum(), correct.sum().float(), unstandardize_outputs(head, logits.detach()))


def _one_of(scores: Tensor, right: Tensor, smoothing: float, real: Tensor | None = None) -> tuple[Tensor, ...]:
    """Cross-entropy over the `real` entries of the last axis: smoothed as in fairseq, plain, and whether it is met."""
    real = torch.ones_like(scores, dtype=torch.bool) if real is None else real
    scores = scores.masked_fill(~real, -torch.inf)
    surprises = -scores.log_softmax(-1).masked_fill(~real, 0)
    nll, spread = surprises.gather(-1, right[..., None])[..., 0], smoothing / (real.sum(-1) - 1).clamp_min(1)
    return (1 - smoothing - spread) * nll + spread * surprises.sum(-1), nll, scores.argmax(-1) == right
