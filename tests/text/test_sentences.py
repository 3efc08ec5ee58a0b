import pytest

from mass.text.sentences import split_sentences, with_sentence_end


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50 at 5 p.m. in the U.S. capital.", '"Why?"', "Ann B. Lee didn't.", "so it ends"],
        ["the u . s . team won .", "it rained ...", "nobody left !"],
        ["Идёт дождь.", "बारिश हो रही है।", "هل تمطر؟", "Ja"],
    ],
)
def test_sentences_are_found_again(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_chinese_needs_no_space():
    assert split_sentences("下雨了。“真的？”好") == ["下雨了。", "“真的？”", "好"]


@pytest.mark.parametrize(
    ("text", "ended"),
    [
        ("It rains", "It rains."),
        ("It rains!", "It rains!"),
        ("It rains...", "It rains..."),
        ('She said "no"', 'She said "no".'),
        ('She said "no."', 'She said "no."'),
        ("Rain in the U.S.", "Rain in the U.S. ."),
        ("They chose plan B", "They chose plan B ."),
    ],
)
def test_an_added_end_is_one_that_is_found(text, ended):
    assert with_sentence_end(text) == ended
    assert split_sentences(f"{ended} next") == [ended, "next"]
