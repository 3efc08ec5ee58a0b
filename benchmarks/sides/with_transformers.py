"""Transformers: training, classifying and continuing."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from sides.search import Search
from sides.stopwatch import Timed, best_batch_size, best_pass
from sides.updating import Loop, Tensors, Work

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def train(name: str, kind: str, work: Work) -> dict[str, Timed]:
    """With the faster of its two attentions. `kind` ends the name of an `AutoModelFor…` class."""
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name)
    stacks = [module for module in model.modules() if isinstance(module, transformers.PreTrainedModel)]
    for stack in stacks:  # T5's have settings of their own
        stack.config.use_cache = False

    def score(inputs: Tensors, labels: Tensor) -> tuple[Tensor, Tensor]:
        return model(**inputs).logits.flatten(0, -2), labels.flatten()

    def choose(attention: str) -> None:
        for stack in stacks:
            stack.set_attn_implementation(attention)

    def trial(attention: str) -> float:
        choose(attention)
        return loop.update(loop.warm_up)

    loop = Loop(model, score, work)
    choose(min(("sdpa", "eager"), key=trial))
    return loop.timings("Transformers", (m for m in model.modules() if isinstance(m, GradientCheckpointingLayer)))


def classify(name: str, lines: Sequence[str], passes: int) -> Timed:
    """Its pipeline, on lines that are sorted by length."""
    pipeline = transformers.pipeline("text-classification", name, device="cpu")

    def answer(size: int, texts: Sequence[str]) -> list[str]:
        found: Any = pipeline(list(texts), batch_size=size, truncation=True)
        return [entry["label"] for entry in found]

    return best_batch_size(answer, lines, passes)


def go_on(name: str, prompts: Sequence[list[int]], search: Search, passes: int) -> Timed:
    """From ids to ids, with all prompts in one batch. They must be of one length."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    options = {"num_beams": search.beam, "min_new_tokens": search.min_length, "max_new_tokens": search.max_length_b}

    @torch.inference_mode()
    def answer(rows: Sequence[list[int]]) -> list[list[int]]:
        ids = torch.tensor(rows)
        return model.generate(ids, attention_mask=torch.ones_like(ids), **options)[:, ids.shape[1] :].tolist()

    return best_pass(answer, prompts, passes)
