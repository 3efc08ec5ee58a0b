"""Tiny networks and batches for the tests."""

import re

import numpy as np
import torch

from mass.batch import pack
from mass.nn.network import Network
from mass.objectives.translation import translation
from mass.spec import EmbeddingSpec, LanguageSpec, ModelSpec, Route, StackSpec, TrainingSpec
from mass.vocab import Vocab

VOCAB = Vocab.of({f"w{index}": 1 for index in range(95)})
ROUTE = Route("a", "b")


def network(training=None, seed=0, **stack):
    torch.manual_seed(seed)
    sizes = StackSpec(**{"layers": 2, "dim": 32, "ffn_dim": 48, "heads": 4, **stack})
    languages = {name: LanguageSpec(len(VOCAB), VOCAB.fingerprint, name, name, name) for name in ROUTE}
    return Network(ModelSpec(languages, EmbeddingSpec(dim=32), sizes, sizes, training=training or TrainingSpec()))


def sentences(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [np.append(rng.integers(5, len(VOCAB), length - 1), VOCAB.eos) for length in lengths]


def batch(sources, targets):
    return pack([translation(s, t, VOCAB) for s, t in zip(sources, targets, strict=True)], "a-b", ROUTE)


def gradients(module):
    return {name: weight.grad.clone() for name, weight in module.named_parameters() if weight.grad is not None}


def talkative(seed=0, **stack):
    """A random network whose outputs depend on the source and end at various lengths."""
    model = network(seed=seed, **stack).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith(("out.weight", "down.weight", "query.weight")):
            weight *= 4  # or the tied table would make it repeat its input
    model.decoders[ROUTE.target].body.layers[-1].feed_forward.down.bias += 5 * model.table(ROUTE.target)[VOCAB.eos]
    return model


def old_fairseq_state(stock):
    """A stock model's tensors as fairseq 0.7 and 0.8 named them: queries, keys and values in one matrix."""
    state, tensors = stock.state_dict(), {}
    for key, tensor in state.items():
        if re.search(r"[kv]_proj|\.\d\.\w+_(weight|bias)", key):
            continue
        if "q_proj" in key:
            tensor = torch.cat([state[key.replace("q_proj", f"{part}_proj")] for part in "qkv"])
        tensors[key.replace("q_proj.", "in_proj_")] = tensor
    return tensors
