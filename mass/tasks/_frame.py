"""Steps of the MASS tasks for a model that expects other special tokens, such as BART or T5."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mass.example import Example
from mass.mix import Step
from mass.objectives.frame import framed, single_specials
from mass.spec import FrameSpec
from mass.vocab import Vocab


def in_frame(step: Step, frame: FrameSpec, vocabs: Mapping[str, Vocab]) -> Step:
    objective = partial(_framed, step.objective, frame, [vocabs[lang] for lang in step.route])
    sizes = np.maximum(step.source_sizes + (single_specials(frame) - 1), 1), step.target_sizes + frame.target_start
    return replace(step, objective=objective, sizes=sizes)


def _framed(make: Callable[..., Example], frame: FrameSpec, vocabs: list[Vocab], *texts: Any, **rng: Any) -> Example:
    return framed(make(*texts, **rng), frame, *vocabs)
