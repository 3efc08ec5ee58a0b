import io
import json

import pytest

from mass.cli import main


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    def run(hypotheses, references, *flags):
        (tmp_path / "ref.txt").write_bytes(references.encode())
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(hypotheses.encode()), encoding="ascii"))
        main(["score", *flags, "--ref", str(tmp_path / "ref.txt")])
        return capsys.readouterr()

    return run


@pytest.mark.pitfall
@pytest.mark.parametrize(
    ("mark", "pieces"),
    [
        ("@@", "a young paint@@ er mix@@ es the blues"),
        ("##", "a young paint ##er mix ##es the blues"),
        ("▁", "▁a ▁young ▁paint er ▁mix es ▁the ▁blues"),
    ],
)
def test_subword_pieces_are_joined_with_a_notice(score, mark, pieces):
    reference = "a young painter mixes the greens"
    assert score(pieces, reference, "chrf").out == score("a young painter mixes the blues", reference, "chrf").out
    out, err = score(pieces, reference, "bleu")
    assert out.startswith("BLEU = 75.98 ")
    assert "tok:13a" in out
    assert err.startswith(f"warning: Joined the subword pieces marked with {mark}")


@pytest.mark.pitfall
def test_json_has_the_score_and_signature_whatever_the_locale(score):
    result = json.loads(score("我们明天去北京", "\ufeff我们明天去上海\r\n", "bleu", "--json").out)
    assert result["score"] == pytest.approx(61.48, abs=0.005)
    assert "tok:zh" in result["signature"]


def test_only_line_feeds_count(score):
    assert score("a b\rc\u2028d\ne\n", "a b c d\ne\n", "chrf").out.startswith("chrF2 = 100.00 ")


@pytest.mark.pitfall
def test_unequal_counts_name_both_sides(score, capsys):
    with pytest.raises(SystemExit, match="1"):
        score("a\n" * 5, "a\n" * 4, "bleu")
    err = capsys.readouterr().err
    assert "Standard input has 5 lines but" in err
    assert "ref.txt has 4" in err


def test_rouge_prints_all_four_and_its_settings(score):
    texts = "dogs barked loudly | cats sleep here\n", "\ufeffcats sleep here | dogs bark loudly\r\n"
    result = json.loads(score(*texts, "rouge", "--json", "--stem", "--sentence-separator=|").out)
    assert [result[name] for name in ("rouge1", "rouge2", "rougeL", "rougeLsum")] == [100, 80, 50, 100]
    assert result["signature"].endswith("stem:porter|sents:|")
    assert score(*texts, "rouge").out.startswith("ROUGE-1 = 83.33  ROUGE-2 = 40.00  ROUGE-L = 50.00  ROUGE-Lsum = 50")


def test_a_language_that_the_metric_ignores_is_reported(score):
    assert "--lang has no effect" in score("a\n", "a\n", "rouge", "--lang=zh").err


@pytest.mark.pitfall
@pytest.mark.parametrize("text", ["今天下雨", "Река замёрзла ночью", "नदी रात में जम गई"])
def test_rouge_is_100_for_the_same_text_in_any_script(score, text):
    assert score(text, text, "rouge").out.startswith("ROUGE-1 = 100.00  ROUGE-2 = 100.00  ROUGE-L = 100.00 ")


@pytest.mark.pitfall
@pytest.mark.parametrize(("flags", "stemming"), [([], "stem:no"), (["--stem"], "stem:porter")])
def test_swapped_sentences_halve_rouge_l_and_leave_lsum(score, flags, stemming):
    out = score("Owls hunt late. Bees work early.", "Bees work early. Owls hunt late.", "rouge", *flags).out
    assert "ROUGE-L = 50.00  ROUGE-Lsum = 100.00" in out
    assert stemming in out


def test_gleu_reads_its_source(score, tmp_path):
    (tmp_path / "source").write_text("x b c d e f g\n")
    flags = "gleu", f"--source={tmp_path / 'source'}"
    assert score("x b c d e f g\n", "a b c d e f g\n", *flags).out.startswith("GLEU = 61.48 ")


@pytest.mark.parametrize(
    ("flags", "message"),
    [("gleu", "Add --source"), ("bleu --stem", "--stem applies only to rouge"), ("gleu --source=two", "two has 2")],
)
def test_flags_must_suit_the_metric(score, flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two").write_text("a\nb\n")
    with pytest.raises(SystemExit, match="1"):
        score("a\n", "a\n", *flags.split())
    assert message in capsys.readouterr().err
