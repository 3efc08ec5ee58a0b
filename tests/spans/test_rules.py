"""Windows, decoding and scores, on literal cases."""

import math

import numpy as np
import pytest

from mass.evaluation.spans import ScoredWindow, best_answers
from mass.evaluation.squad import squad_scores
from mass.objectives.windows import best_windows, cut_windows

CONTEXT = "a b c a b f"
OFFSETS = np.array([(start, start + 1) for start in range(0, 12, 2)])


def windows(lengths, capacities, stride):
    return np.stack(cut_windows(np.array(lengths), np.array(capacities), stride), axis=1).tolist()


def test_windows_advance_by_the_stride_and_stop_at_the_end():
    assert windows([10], [6], 3) == [[0, 0, 6], [0, 3, 6], [0, 6, 4]]
    assert windows([6, 0, 9], [6, 6, 6], 3) == [[0, 0, 6], [1, 0, 0], [2, 0, 6], [2, 3, 6]]


def test_a_stride_beyond_the_capacity_skips_nothing():
    assert windows([5], [2], 128) == [[0, 0, 2], [0, 2, 2], [0, 4, 1]]


def test_a_token_belongs_to_the_window_that_shows_most_around_it():
    assert best_windows(np.array([0, 3, 6]), np.array([6, 6, 4])).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 2, 2]
    assert best_windows(np.array([0, 1]), np.array([4, 4])).tolist() == [0, 0, 0, 1, 1]  # token 2 is a tie


def decoded(starts, ends, count=20, longest=30, may_start=(True,) * 6):
    window = ScoredWindow(0, np.array([starts, ends], np.float32).T, np.array(may_start))
    return best_answers(CONTEXT, OFFSETS, [window], count, longest)


def test_an_answer_never_ends_before_it_starts_nor_grows_too_long():
    starts, ends = [0, 3, 0, 0, 0, 0], [9, 0, 1, 0, 0, 7]
    assert decoded(starts, ends)[0].text == "b c a b f"
    assert decoded(starts, ends, longest=4)[0].text == "a"
    assert decoded(starts, ends, count=1)[0].text == "b c a b f"


def test_an_answer_starts_only_in_its_best_window():
    starts, ends = [0, 5, 2, 0, 0, 0], [0, 0, 5, 0, 0, 0]
    assert decoded(starts, ends, may_start=[False] * 2 + [True] * 4)[0].text == "c"


def test_a_text_is_listed_once_and_probabilities_are_the_softmax_of_those_listed():
    best, second = decoded([4, 0, 2, 5, 0, 0], [0, 0, 1, 0, 0, 0], count=2, longest=1)
    assert (best.text, best.start, best.end, best.start_logit, second.text) == ("a", 6, 7, 5, "c")
    assert best.probability == pytest.approx(1 / (1 + math.exp(3 - 5))) == 1 - second.probability


@pytest.mark.parametrize(
    ("text", "answers", "exact_match", "f1"),
    [
        ("The Eiffel Tower!", ["eiffel tower"], 100, 100),
        ("tall Eiffel Tower", ["eiffel tower"], 0, 80),
        ("tall Eiffel Tower", ["Paris", "a tall Eiffel-tower", "tall  eiffel tower"], 100, 100),
        ("no no no", ["no yes"], 0, 40),
        ("theory", ["ory"], 0, 0),
        ("the-end", ["end"], 0, 0),  # punctuation goes before the articles do
        ("", ["tower"], 0, 0),
        ("the", ["a"], 100, 0),
    ],
)
def test_squads_scores(text, answers, exact_match, f1):
    scores = squad_scores([text], [answers])
    assert (scores["exact_match"].score, scores["f1"].score) == pytest.approx((exact_match, f1))


def test_chinese_is_scored_by_character():
    scores = squad_scores(["《北京》。", "北京大学"], [["北京"], ["北京"]])
    assert (scores["exact_match"].score, scores["f1"].score) == pytest.approx((50, (100 + 200 / 3) / 2))
