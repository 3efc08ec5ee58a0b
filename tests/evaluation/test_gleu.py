import pytest

from mass.evaluation.gleu import gleu
from mass.text.lines import read_lines

SOURCE, CORRECT = "she walk to the old mill today", "she walks to the old mill today"


def test_an_error_left_in_costs_more_than_a_new_one():
    def score(hypothesis):
        return gleu([hypothesis], [[CORRECT]], [SOURCE]).score

    assert score(CORRECT) == 100
    assert score(SOURCE.replace("walk", "walked")) == pytest.approx(100 * (6 / 7 * 4 / 6 * 3 / 5 * 2 / 4) ** 0.25)
    assert score(SOURCE) == 0  # two 4-grams are right, and two keep the error
    assert score("she walks to the old") == pytest.approx(67.03, abs=0.005)  # exp(1 - 7 / 5)
    assert score("") == 0


def test_references_are_drawn_rather_than_pooled():
    score = gleu([CORRECT], [[CORRECT], ["no word in common here"]], [SOURCE])
    assert 45 < score.score < 55
    assert "nrefs:2" in score.signature


@pytest.mark.parametrize(("split", "published"), [("test", 40.54), ("dev", 38.21)])
def test_copying_the_source_scores_as_published_for_jfleg(shared, split, published):
    sources, *references = (
        list(read_lines(shared / f"data/jfleg/{split}.{end}")) for end in ("src", "ref0", "ref1", "ref2", "ref3")
    )
    assert gleu(sources, references, sources).score == pytest.approx(published, abs=0.005)
