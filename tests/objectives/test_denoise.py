import numpy as np
import pytest

from mass.objectives.corrupt import Corruption
from mass.objectives.denoise import Noise, denoising
from mass.objectives.mass import Masking, masked_span, scatter_spans


def noised(sentence, vocab, noise, count=400):
    return [denoising(sentence, vocab, np.random.default_rng(seed), noise) for seed in range(count)]


def test_denoising_predicts_the_clean_sentence_from_a_near_shuffle(letters):
    sentence = np.array([*range(5, 25), letters.eos])
    examples = noised(sentence, letters, Noise(shuffle=3, dropout=0, blank=0))
    for example in examples:
        assert example.targets["lm"].values.tolist() == sentence.tolist()
        assert example.decoder_tokens.tolist() == [letters.eos, *sentence[:-1]]
        assert sorted(example.tokens) == sorted(sentence)
    assert max(np.abs(example.tokens - sentence).max() for example in examples) == 2


def test_denoising_drops_and_masks_at_its_rates(letters):
    examples = noised(np.array([*range(5, 25), letters.eos]), letters, Noise(shuffle=0, dropout=0.3, blank=0.2))
    words = np.concatenate([example.tokens[:-1] for example in examples])
    assert len(words) / (20 * len(examples)) == pytest.approx(0.7, abs=0.02)
    assert np.mean(words == letters.mask) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("words", [0, 1, 5])
def test_denoising_leaves_a_word_and_the_end_token(letters, words):
    for example in noised(np.array([*range(5, 5 + words), letters.eos]), letters, Noise(dropout=1), count=5):
        assert (len(example.tokens), example.tokens[-1]) == (1 + bool(words), letters.eos)


def test_scattered_spans_hold_the_count_and_reach_everywhere():
    draws = [scatter_spans(20, 7, 3, np.random.default_rng(seed)) for seed in range(300)]
    assert all(len(draw) == 7 and (np.diff(draw) > 0).all() for draw in draws)
    assert set(np.concatenate(draws)) == set(range(20))
    assert {1 + np.count_nonzero(np.diff(draw) > 1) for draw in draws} >= {2, 3}
    assert max(np.count_nonzero(np.diff(draw) > 1) for draw in draws) == 2


def test_each_scattered_target_has_its_position_and_the_token_before_it(letters):
    sentence, clean = np.array([*range(5, 25), letters.eos]), Corruption(0, 1, 0)
    example = masked_span(sentence, letters, np.random.default_rng(0), Masking(0.5, decoder=clean, longest_span=1))
    at = example.decoder_positions
    assert (len(at), np.diff(at).max() > 1) == (11, True)
    assert example.targets["lm"].values.tolist() == sentence[at].tolist()
    assert example.decoder_tokens.tolist() == np.roll(sentence, 1)[at].tolist()
    assert np.delete(example.tokens, at).tolist() == np.delete(sentence, at).tolist()
