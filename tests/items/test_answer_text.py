import re

import pytest

from mass.evaluation.spans import Answer
from mass.items.answer_text import strip_punctuation


def strip_marked_answers(*marked_contexts):
    """Each context is the same text with an answer between bars. Tokens are separated by spaces."""
    context = marked_contexts[0].replace("|", "")
    ranges = [(marked.index("|"), marked.rindex("|") - 1) for marked in marked_contexts]
    answers = [Answer(context[start:end], 1 / len(ranges), 0, 0, start, end) for start, end in ranges]
    stripped = strip_punctuation(answers, context, [match.start() for match in re.finditer(r"\S+", context)])
    assert all(context[answer.start : answer.end] == answer.text for answer in stripped)
    return [(answer.text, answer.probability) for answer in stripped]


@pytest.mark.parametrize(
    ("marked_context", "expected"),
    [
        ("It opened in |1999.| Then", "1999"),
        ("in |(Paris),| they say", "Paris"),
        ("the |Tower (Paris).|", "Tower (Paris)"),
        ('called |"the rock".|', "the rock"),
        ("(near |Rome)| it", "Rome"),
        ("|(near| Rome) it", "near"),
        ("the |U.S.| Army", "U.S."),
        ("by |Acme Inc.,| which", "Acme Inc."),
        ("by |Ada.| She", "Ada"),
        ("about |50%,| or", "50%"),
        ("|北京。| 他", "北京"),
        ("the band |Wham !| sang", "Wham !"),
        ("the mark |.| ends", "."),
    ],
)
def test_punctuation_is_stripped_only_inside_a_token(marked_context, expected):
    assert strip_marked_answers(marked_context) == [(expected, 1)]


def test_answers_that_become_equal_are_merged():
    assert strip_marked_answers("|Rome,| or Rome.", "Rome, or |Rome.|") == [("Rome", 1)]
