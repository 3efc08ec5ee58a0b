from types import SimpleNamespace

import numpy as np
import pytest
from summarizers import BERT

from mass.objectives.block_spans import block_spans, choose_block_spans
from mass.objectives.corrupt import Corruption

ALWAYS_MASK = Corruption(1, 0, 0)


def test_the_worked_example(letters):
    def spelled(ids):
        return " ".join(letters.tokens[token] for token in ids).replace("<mask>", "_")

    offsets = SimpleNamespace(integers=lambda _: np.array([1, 2]), random=np.random.default_rng(0).random)
    sample = np.array(letters.encode("ABCDEFGHI")[:-1])
    example = block_spans(sample, letters, offsets, 0.5, ALWAYS_MASK, block=4)
    assert spelled(example.tokens) == "A B _ _ E F G _ _"
    assert spelled(example.decoder_tokens) == "B C G H"
    assert example.decoder_positions.tolist() == [1, 2, 6, 7]
    assert spelled(example.targets["lm"].values) == "C D H I"
    assert spelled(sample) == "A B C D E F G H I"


def test_a_full_sample_has_a_span_of_nine_anywhere_in_each_of_eight_blocks():
    spans = np.array([choose_block_spans(512, 0.15, np.random.default_rng(seed)).reshape(8, 9) for seed in range(900)])
    assert (np.diff(spans) == 1).all()
    assert spans.min((0, 2)).tolist() == [1, 65, 129, 193, 257, 321, 385, 449]
    assert spans.max((0, 2)).tolist() == [64, 128, 192, 256, 320, 384, 448, 511]


@pytest.mark.parametrize("size", range(2, 9))
def test_a_short_sample_hides_one_token_but_never_the_first(size):
    found = {tuple(choose_block_spans(size, 0.15, np.random.default_rng(seed))) for seed in range(100)}
    assert found == {(index,) for index in range(1, size)}


def test_noise_reaches_only_the_encoder_and_draws_only_ordinary_words():
    sample = np.full(5000, BERT.unk)
    example = block_spans(sample, BERT, np.random.default_rng(0), 0.5, Corruption(0.5, 0.2, 0.3))
    hidden = example.tokens[example.decoder_positions + 1]
    assert [np.mean(hidden == token) for token in (BERT.mask, BERT.unk)] == pytest.approx([0.5, 0.2], abs=0.04)
    assert set(hidden) - {BERT.mask, BERT.unk} == set(range(7, len(BERT)))
    assert {*example.decoder_tokens, *np.delete(example.tokens, example.decoder_positions + 1)} == {BERT.unk}
