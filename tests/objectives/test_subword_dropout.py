from functools import partial

import numpy as np
import pytest

from mass.objectives.subword_dropout import WithSubwordDropout, split_tokens, token_halves
from mass.objectives.translation import translation
from mass.vocab import Vocab


@pytest.mark.parametrize(
    ("counts", "continued", "sentence", "expected"),
    [
        ({"▁rainbow": 1, "▁rain": 9, "bow": 9, "▁r": 2, "ainbow": 1, "▁is": 5}, "", "▁rainbow ▁is", "▁rain bow ▁is"),
        ({"rainbow@@": 1, "rain@@": 9, "bow@@": 9, "bow": 9, "s": 5}, "@@", "rainbow@@ s", "rain@@ bow@@ s"),
    ],
)
def test_a_split_token_spells_the_same(counts, continued, sentence, expected):
    vocab = Vocab.of(counts)
    ids = np.array(vocab.encode(sentence.split()))
    split = split_tokens(ids, token_halves(vocab, continued), 1.0, np.random.default_rng(0))
    assert split.tolist() == vocab.encode(expected.split())


def test_the_rate_holds_and_the_length_limit_too():
    vocab = Vocab.of({"ab": 1, "a": 1, "b": 1})
    sentence, halves = np.array(vocab.encode(["ab"] * 5000)), token_halves(vocab, "")
    objective = partial(WithSubwordDropout, partial(translation, vocab=vocab), False, [halves, halves], 0.1)
    example = objective(9000)(sentence, sentence, rng=np.random.default_rng(0))
    assert len(example.tokens) == pytest.approx(5500, abs=70)
    assert example.tokens.tolist() != example.targets["lm"].values.tolist()
    assert len(objective(5100)(sentence, sentence, rng=np.random.default_rng(0)).tokens) == len(sentence)
