"""The metrics of classes, label sets and numbers, beside plain twins."""

import math
import statistics

import numpy as np
import pytest

from mass.evaluation.classes import ClassScores, class_scores
from mass.evaluation.labels import chosen_labels, label_scores
from mass.evaluation.numbers import number_scores


def values(scores):
    return {name: score.score for name, score in scores.items()}


def test_scores_of_each_class():
    overall, by_label = class_scores(np.array([0, 0, 0, 1]), np.array([0, 1, 2, 1]), "abcd")
    assert by_label["a"] == ClassScores(100 / 3, 100, 50, 1)
    assert by_label["b"] == ClassScores(100, 50, 200 / 3, 2)
    assert by_label["c"] == ClassScores(0, 0, 0, 1)
    assert "d" not in by_label
    expected = {"accuracy": 50, "macro_f1": (50 + 200 / 3) / 3, "matthews": 300 / math.sqrt(60)}
    assert values(overall) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 20_000])  # the product under the root then exceeds 64 bits
def test_two_classes_follow_the_textbook(scale):
    tp, tn, fp, fn = (scale * count for count in (6, 3, 1, 2))
    predicted, true = (np.repeat(side, [tp, tn, fp, fn]) for side in ([1, 0, 1, 0], [1, 0, 0, 1]))
    found = values(class_scores(predicted, true, "01")[0])
    assert found["f1"] == pytest.approx(200 * tp / (2 * tp + fp + fn))
    root = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    assert found["matthews"] == pytest.approx(100 * (tp * tn - fp * fn) / root)


def test_a_constant_guess_has_no_correlation():
    assert values(class_scores(np.ones(3, int), np.array([0, 1, 1]), "01")[0])["matthews"] == 0
    assert values(number_scores([0.1] * 3, [1, 2, 3])) == pytest.approx({"pearson": 0, "spearman": 0, "mse": 12.83 / 3})


def test_correlations_give_ties_their_mean_rank():
    predicted, true = (side.tolist() for side in np.random.default_rng(0).integers(0, 6, (2, 40)))
    ranks = ([sum(other < x for other in side) + (side.count(x) + 1) / 2 for x in side] for side in (predicted, true))
    found = values(number_scores(np.array(predicted, np.float32)[:, None], true))
    assert found["pearson"] == pytest.approx(100 * statistics.correlation(predicted, true))
    assert found["spearman"] == pytest.approx(100 * statistics.correlation(*ranks))
    assert found["spearman"] != pytest.approx(found["pearson"])


def test_micro_pools_the_counts_and_macro_averages_the_labels_that_occur_or_are_predicted():
    overall, by_label = label_scores([[1, 0], [1, 0]], [[1, 1], [1, 0]], "ab")
    assert values(overall) == pytest.approx({"micro_f1": 80, "macro_f1": 50, "mean_f1": 65})
    assert by_label == {"a": ClassScores(100, 100, 100, 2), "b": ClassScores(0, 0, 0, 1)}
    assert values(label_scores([[1, 0]], [[1, 0]], "ab")[0])["macro_f1"] == 100
    assert values(label_scores([[1, 1]], [[1, 0]], "ab")[0])["macro_f1"] == 50


def test_the_top_label_is_forced_only_if_every_text_has_one():
    true = np.array([[1, 0, 0], [1, 1, 1], [0, 0, 0]], bool)
    logits = np.where(true, math.log(9), -math.log(9)) + np.array([0, 0.1, 0])
    assert (chosen_labels(logits, may_be_empty=True) == true).all()
    assert chosen_labels(logits, may_be_empty=False).tolist() == [*true[:2].tolist(), [False, True, False]]
    assert chosen_labels([0.0, 0.3, -0.1], may_be_empty=True).tolist() == [True, True, False]
