"""A task's examples as text, made by the very steps that training would take."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mass
from mass.errors import UserError
from mass.example import Example, Ints, seeded_rng
from mass.mix import Step
from mass.spec import HeadSpec, ModelSpec
from mass.tasks.base import MassTask
from mass.training.configure import planned_task
from mass.training.flags import Flags
from mass.training.request import TASK, Request
from mass.training.zoo import shape_of, zoo_task
from mass.vocab import Vocab
from mass.zoo import FROM_START


def preview(data: Path, split: str, count: int, init: str | None, flags: Flags) -> list[str]:
    if count < 1:
        raise UserError(f"--count must be at least 1; found {count}.")
    mass.register()
    with tempfile.TemporaryDirectory() as no_run:
        request = Request.of(data, Path(no_run), None, init, None, None, flags, 0)
        shape: Flags = {"arch": FROM_START if init else "xtransformer"}
        if flags.get("task") not in ("masked_s2s", "translation_mass"):
            name = zoo_task(request)
            shape = shape_of(request, name) if name else shape | {"task": TASK} | request.step_flags()
        task = planned_task(request, shape | flags)
    task.warn_of(task.idle_flags())
    shown, seed = [], task.args.seed
    for step, title in _titled_steps(task, split):
        size = len(step.source_sizes)
        for index in seeded_rng(seed, step.name, 0, -1).choice(size, min(count, size), replace=False).tolist():
            example = step.example(index, seed, 1, index)
            lines = _lines(example, task.spec, *(task.vocabs[lang] for lang in step.route))
            shown.append("\n".join([f"{title}, example {index + 1:,}", *(f"  {k:<13}{v}" for k, v in lines)]))
    return shown


def _titled_steps(task: MassTask, split: str) -> list[tuple[Step, str]]:
    """With the concept curriculum, a step comes once for each stage."""
    steps = task.framed_steps(split, training=True)
    if not task.curriculum or not (staging := task.staging(steps, split)):
        return [(step, step.name) for step in steps]
    only, titled = task.curriculum.only_stage, [(s, s.name) for s in steps if s.name not in staging.concepts]
    for stage in range(staging.last + 1) if only is None else [only]:
        titled += [(s, f"{s.name}, stage {stage}") for s in staging.steps(steps, stage) if s.name in staging.concepts]
    return titled


def _lines(example: Example, spec: ModelSpec, source: Vocab, target: Vocab) -> Iterator[tuple[str, str]]:
    def words(ids: Ints, vocab: Vocab) -> list[str]:
        return [vocab.tokens[index] for index in ids.tolist()]

    read = words(example.tokens, source)
    if example.decoder_tokens is not None:
        for place in np.flatnonzero(np.isin(example.tokens, [source.mask] * source.has_mask + [*source.sentinels])):
            read[place] = f"⟦{read[place]}⟧"
    rest = [] if example.decoder_tokens is None else [("decoder", " ".join(words(example.decoder_tokens, target)))]
    for name, wanted in example.targets.items():
        if (head := spec.heads[name]).kind == "span":
            first, last = wanted.values[0].tolist()
            rest.append(("answer", " ".join(read[first : last + 1])))
            read[first] = f"⟦{read[first]}"
            read[last] += "⟧"
        elif not head.scores_tokens:
            rest.append((name, _answer(head, wanted.values[0])))
        elif wanted.at is None or example.decoder_tokens is not None or wanted.spans is not None:
            rest.append(("predicts" if name == "lm" else name, " ".join(words(wanted.values, target))))
        else:
            for place, word in zip(wanted.at.tolist(), words(wanted.values, target), strict=True):
                read[place] = f"⟦{read[place]}→{word}⟧"
    yield "reads", " ".join(read)
    yield from (("or", " ".join(words(tokens, source))) for tokens, _ in example.rivals)
    yield from rest


def _answer(head: HeadSpec, value: Any) -> str:
    if head.kind == "labels":
        return " ".join(head.labels[place] for place in np.flatnonzero(value)) or "(none)"
    return head.labels[value] if head.kind == "classes" else f"{value:.15g}"
