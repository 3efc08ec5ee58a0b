"""The toy task: are more than half of some random bits, plus one, set?"""

import numpy as np
import pytest
import torch
from networks import VOCAB

from mass.batch import pack
from mass.example import Example, Target
from mass.nn.network import Network
from mass.nn.weights import draw_normal
from mass.objectives.frame import single
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE
from mass.zoo.presets import PRESETS

BITS, UPDATES = 14, 120  # with 100 bits it takes thousands of updates


def fresh_batch(rng, size, frame):
    bits = rng.integers(2, size=(size, BITS))
    labels = (bits.sum(1) > BITS // 2 + 1).astype(np.int64)
    examples = [
        Example(single(VOCAB.ordinary[row], VOCAB, frame), {"cls": Target(label)})
        for row, label in zip(bits, labels[:, None], strict=True)
    ]
    return pack(examples, "cls", ONE_LANGUAGE)


@pytest.mark.parametrize("family", ["text_cnn", "pooled_cnn", "transformer_cls"])
def test_it_is_learned(family):
    torch.manual_seed(0)
    blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(dropout=0.0, attention_dropout=0.0)
    network, rng = Network(blueprint.spec({ANY_LANGUAGE: VOCAB}, ["cls"], ("no", "yes"))), np.random.default_rng(0)
    if blueprint.encoder.kind == "transformer":
        draw_normal(network, 0.02)
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min((done + 1) / 10, 1 - done / UPDATES))
    for _ in range(UPDATES):
        optimizer.zero_grad()
        network(fresh_batch(rng, 32, blueprint.frame))["cls"].total.backward()
        optimizer.step()
        schedule.step()
    result = network.eval()(fresh_batch(rng, 500, blueprint.frame))["cls"]
    assert result.correct / 500 > 0.93  # always saying no scores 0.79
    assert result.nll / 500 < 0.25  # and knowing only that share, 0.52
