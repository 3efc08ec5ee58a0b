import pytest

from mass.errors import UserError
from mass.evaluation.translation import bleu, chrf


def test_marks_that_the_references_use_are_text(caplog):
    line = "write to me@@ or tag it ##news today"
    assert bleu([line], [[line]]).score == 100
    assert not caplog.text


def test_accents_in_another_unicode_form_match(caplog):
    assert chrf(["cafe\u0301"], [["cafe\u0301"]]).score == 100
    assert not caplog.text
    assert chrf(["cafe\u0301"], [["caf\xe9"]]).score == 100
    assert "NFC" in caplog.text


@pytest.mark.parametrize("lang", ["zh", "zh_CN", "ZH-TW", "tgt", None])
def test_chinese_is_scored_by_character(lang):
    score = bleu(["我们明天去北京"], [["我们明天去上海"]], lang)
    assert score.score == pytest.approx(61.48, abs=0.005)
    assert "tok:zh" in score.signature


@pytest.mark.parametrize(
    ("line", "lang", "tokenizer"),
    [
        ("わたしは明日東京へ行きます", "ja", "char"),
        ("나는 내일 서울에 간다", "ko", "char"),
        ("พรุ่งนี้ฉันจะไปตลาด", "th", "char"),
        ("the sign on the door says 北京", "en", "13a"),
        ("我们 用 Python 写 代码", "zh", "zh"),
        ("我 们 明 天 去 。", "zh", "zh"),
        ("завтра мы поедем в город", "ru", "13a"),
    ],
)
def test_the_script_picks_the_same_tokenizer_as_the_language(line, lang, tokenizer):
    score = bleu([line], [[line]])
    assert score == bleu([line], [[line]], lang)
    assert score.score == 100
    assert f"tok:{tokenizer}" in score.signature


@pytest.mark.parametrize("metric", [bleu, chrf])
def test_any_reference_set_may_match(metric):
    score = metric(["a small dog runs home"], [["something else entirely"], ["a small dog runs home"]])
    assert score.score == 100
    assert "nrefs:2" in str(score)
    assert "\n" not in str(score)


@pytest.mark.parametrize("metric", [bleu, chrf])
def test_unequal_or_empty_input_is_refused(metric):
    with pytest.raises(UserError, match="has 2 lines but reference set 2 has 1"):
        metric(["a", "b"], [["a", "b"], ["a"]])
    with pytest.raises(UserError, match="nothing to score"):
        metric([], [[]])
    assert metric([""], [["a small dog"]]).score == 0
