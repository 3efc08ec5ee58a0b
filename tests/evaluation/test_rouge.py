import json
import random
import unicodedata

import pytest
from rouge_score.rouge_scorer import RougeScorer

from mass.errors import UserError
from mass.evaluation.rouge import ROUGE_NAMES, rouge, sentence_rouge
from mass.text.sentences import split_sentences


def assert_equal_to_rouge_score(records, stem):
    scorer = RougeScorer(ROUGE_NAMES, use_stemmer=stem)
    for hypothesis, *references in records:
        expected = {name: score.fmeasure for name, score in scorer.score_multi(references, hypothesis).items()}
        assert sentence_rouge(hypothesis, references, stem=stem, separator="\n") == pytest.approx(expected)


@pytest.mark.parametrize("stem", [False, True])
def test_random_summaries_score_as_in_rouge_score(stem):
    # So few words give many subsequences of equal length, and ROUGE-Lsum depends on which is taken.
    words = ["the", "The", "was", "rose", "roses", "watered", "water's", "3.5%", "a_b", "--", "“dying”", "die", "½"]
    rng = random.Random(0)

    def summary():
        return "\n".join(" ".join(rng.choices(words, k=rng.randint(0, 12))) for _ in range(rng.randint(1, 4)))

    assert_equal_to_rouge_score([[summary() for _ in range(rng.randint(2, 3))] for _ in range(300)], stem)


@pytest.mark.parametrize("stem", [False, True])
def test_news_scores_as_in_rouge_score(shared, stem):
    files = (shared / f"data/summarization/cnndm/cnn_train_{name}.json" for name in ("articles", "human_responses"))
    articles, highlights = (json.loads(path.read_text("utf-8")) for path in files)
    records = [["\n".join(split_sentences(articles[key])[:3]), highlights[key]] for key in list(articles)[:150]]
    without_accents = [texts for texts in records if all(c.isascii() or not c.isalpha() for c in "".join(texts))]
    assert len(without_accents) > 130
    assert_equal_to_rouge_score(without_accents, stem)


@pytest.mark.parametrize(
    ("text", "other", "shared_words", "words"),
    [
        ("今天下雨", "今天下雪", 3, 4),
        ("我用Python3写", "我用Java写", 3, 4),
        ("Кошка спит дома", "кошка спит там", 2, 3),
        ("Ο ΣΚΎΛΟΣ τρέχει", "ο σκύλος τρώει", 2, 3),
        ("القِطّ ينام هنا", "القِطّ ينام هناك", 2, 3),
        ("बिल्ली सोती है", "बिल्ली सोता है", 2, 3),
        ("น้ำดี", "น้ำดู", 2, 3),
        ("ねこがケーキ", "ねこのケーキ", 5, 6),
        ("très âgé café", unicodedata.normalize("NFD", "très âge café"), 2, 3),
    ],
)
def test_every_script_has_words(text, other, shared_words, words):
    assert sentence_rouge(text, [text]) == dict.fromkeys(ROUGE_NAMES, 1)
    assert sentence_rouge(text, [other], stem=True)["rouge1"] == pytest.approx(shared_words / words)


@pytest.mark.parametrize("end", ["\n", "<n>", ". ", " . ", "! ", "。"])
def test_only_lsum_ignores_the_order_of_sentences(end):
    scores = sentence_rouge(f"cats sleep here{end}dogs bark loudly", [f"dogs bark loudly{end}cats sleep here"])
    assert (scores["rouge1"], scores["rougeL"], scores["rougeLsum"]) == (1, 0.5, 1)


def test_marked_sentences_are_not_split_further():
    texts = "a1 a2. b1 b2 <q> c1", ["b1 b2. a1 a2 <q> c1"]
    assert sentence_rouge(*texts, separator="<q>") == sentence_rouge(
        texts[0].replace("<q>", "<n>"), [texts[1][0].replace("<q>", "<n>")]
    )
    assert sentence_rouge(*texts, separator="<q>")["rougeLsum"] == pytest.approx(3 / 5)


def test_a_corpus_gets_the_mean_and_says_how(caplog):
    result = rouge(["the gar ##den ##ers", ""], [["the gardener", "roses"]], stem=True)
    assert result.scores == dict.fromkeys(ROUGE_NAMES, 50)
    assert "stem:porter" in result.signature
    assert "Joined the subword pieces" in caplog.text
    assert "stem:no" in rouge(["a"], [["a"]]).signature
    with pytest.raises(UserError, match="has 2 lines but reference set 1 has 1"):
        rouge(["a", "b"], [["a"]])
