from collections import Counter

import numpy as np
import pytest

from mass.example import seeded_rng
from mass.objectives.corrupt import Corruption, corrupt
from mass.objectives.mass import Masking, choose_span, masked_span, predict_span
from mass.objectives.translation import masked_translation, translation

ALWAYS, NEVER = Corruption(mask=1, keep=0, random=0), Corruption(mask=0, keep=1, random=0)


def ids(vocab, text):
    return np.array(vocab.encode(text.split()))


def text(vocab, tokens):
    return " ".join("_" if token == vocab.mask else vocab.tokens[token] for token in tokens)


class Scripted:
    """A generator whose draws are given."""

    def __init__(self, *draws):
        self.draws = list(draws)

    def random(self, size=None):
        return np.broadcast_to(self.draws.pop(0), size) if size else self.draws.pop(0)


@pytest.mark.parametrize(
    ("draws", "encoder", "decoder", "positions", "target"),
    [
        ((0.9, 0.5), "A B _ _ _ F </s>", "B C D", [2, 3, 4], "C D E"),
        ((0.1,), "_ _ _ D E F </s>", "</s> A B", [0, 1, 2], "A B C"),
        ((0.3,), "A B C D _ _ _", "D E F", [4, 5, 6], "E F </s>"),
    ],
)
def test_mass_worked_examples(letters, draws, encoder, decoder, positions, target):
    rng = Scripted(*draws, 0.0, 0.9)  # then: mask the whole span, keep the decoder's input
    example = masked_span(ids(letters, "A B C D E F"), letters, rng, Masking(ratio=0.4))
    assert text(letters, example.tokens) == encoder
    assert text(letters, example.decoder_tokens) == decoder
    assert example.decoder_positions.tolist() == positions
    assert text(letters, example.targets["lm"].values) == target


def test_memt_worked_example(letters):
    rng = Scripted([0.1, 0.9, 0.1], [0.9, 0.05, 0.9])
    example = masked_translation(ids(letters, "A B C D"), ids(letters, "X Y Z"), letters, letters, rng, Masking())
    assert text(letters, example.tokens) == "A _ C _ </s>"
    assert text(letters, example.decoder_tokens) == "</s> X _ Z"
    assert text(letters, example.targets["lm"].values) == "X Y Z </s>"
    assert example.decoder_positions is None


def test_mt_worked_example(letters):
    example = translation(ids(letters, "A B C D"), ids(letters, "X Y Z"), letters)
    assert text(letters, example.tokens) == "A B C D </s>"
    assert text(letters, example.decoder_tokens) == "</s> X Y Z"
    assert text(letters, example.targets["lm"].values) == "X Y Z </s>"


def test_memt_spares_both_ends_of_the_source_and_the_start_token(letters):
    rng, masking = np.random.default_rng(0), Masking(ratio=1, decoder=ALWAYS)
    example = masked_translation(ids(letters, "A B C"), ids(letters, "X Y"), letters, letters, rng, masking)
    assert (text(letters, example.tokens), text(letters, example.decoder_tokens)) == ("A _ _ </s>", "</s> _ _")


@pytest.mark.parametrize("ratio", [0, 0.15, 0.5, 1])
@pytest.mark.parametrize("words", [0, 1, 2, 7, 26])
def test_exactly_the_targets_are_hidden_at_any_length(letters, ratio, words):
    sentence = ids(letters, " ".join(letters.tokens[5 : 5 + words]))
    before = sentence.copy()
    for seed in range(30):
        example = masked_span(sentence, letters, np.random.default_rng(seed), Masking(ratio, ALWAYS, NEVER))
        hidden = np.flatnonzero(example.tokens == letters.mask)
        assert len(hidden) >= 1
        assert hidden.tolist() == example.decoder_positions.tolist()
        assert sentence[hidden].tolist() == example.targets["lm"].values.tolist()
    assert sentence.tolist() == before.tolist()


@pytest.mark.parametrize(("size", "length"), [(4, 2), (6, 4), (20, 10)])  # 2.5 and 3.5 round to even
def test_the_span_follows_its_own_sentence(size, length):
    span = choose_span(size, 0.5, np.random.default_rng(0))
    assert span.stop - span.start == length


def test_where_spans_start():
    rng = np.random.default_rng(0)
    starts = Counter(choose_span(7, 0.4, rng).start for _ in range(20_000))
    assert [starts[start] / 20_000 for start in range(5)] == pytest.approx([0.35, 0.15, 0.15, 0.15, 0.2], abs=0.012)


def test_default_noise_is_80_10_10_in_the_encoder_and_10_80_10_in_the_decoder(letters):
    sentence = np.full(40_000, letters.unk)  # no random word equals it
    example = predict_span(sentence, slice(1, 40_000), letters, np.random.default_rng(0), Masking())
    for tokens, expected in ((example.tokens, [0.8, 0.1, 0.1]), (example.decoder_tokens, [0.1, 0.8, 0.1])):
        shares = [(tokens == letters.mask).mean(), (tokens == letters.unk).mean(), (tokens >= 5).mean()]
        assert shares == pytest.approx(expected, abs=0.01)


def test_random_words_cover_all_words_and_no_special_token(letters):
    tokens = corrupt(np.zeros(5000, dtype=np.int64), letters, np.random.default_rng(0), Corruption(0, 0, 1))
    assert set(tokens.tolist()) == set(range(5, len(letters)))


def test_every_part_of_the_seed_matters():
    keys = [(1, "a", 1, 1), (2, "a", 1, 1), (1, "b", 1, 1), (1, "a", 2, 1), (1, "a", 1, 2), (1, "a", 11, 1)]
    assert len({seeded_rng(*key).random() for key in [*keys, *keys]}) == len(keys)
