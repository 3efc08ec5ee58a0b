import gzip
import json
import shutil
from pathlib import Path

import pytest
from harness import SAMPLE
from sacrebleu import corpus_bleu, corpus_chrf

import mass
from mass.cli import main
from mass.evaluation.rouge import rouge

ENGLISH, CHINESE = ((SAMPLE / f"valid.{lang}").read_text("utf-8").splitlines() for lang in ("en", "zh"))


@pytest.fixture(scope="module")
def model(translator, full_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("evaluate") / "model"
    main(["convert", str(translator), f"--dicts={full_data}", "--to=mass", f"--out={out}"])
    return out


@pytest.fixture
def evaluate(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def evaluate(data, *flags):
        capsys.readouterr()
        main(["evaluate", str(model), str(data), "--beam=1", "--json", *flags])
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err

    return evaluate


def test_scores_are_sacrebleus_on_the_whole_raw_split(evaluate, model, full_data):
    scores, _ = evaluate(full_data)
    output = mass.load(model).generate(ENGLISH, beam=1)
    assert scores["bleu"]["score"] == pytest.approx(corpus_bleu(output, [CHINESE], tokenize="zh").score)
    assert scores["chrf"]["score"] == pytest.approx(corpus_chrf(output, [CHINESE]).score)
    assert scores["rouge2"]["score"] == pytest.approx(rouge(output, [CHINESE]).scores["rouge2"])
    assert scores["rouge2"]["score"] > 10
    assert scores["bleu"]["score"] > 10
    assert "tok:zh" in scores["bleu"]["signature"]
    assert evaluate(full_data, "--split=test")[0] == evaluate(SAMPLE / "test")[0] != scores


def test_every_form_of_the_same_text_scores_alike(evaluate, full_data, data):
    Path("pairs.tsv").write_text("".join(f"{zh}\t{en}\t\r\n" for zh, en in zip(CHINESE, ENGLISH, strict=True)), "utf-8")
    Path("text.en.gz").write_bytes(gzip.compress((SAMPLE / "valid.en").read_bytes()))
    shutil.copy(SAMPLE / "valid.zh", "text.zh")
    expected, _ = evaluate(full_data, "-s", "zh")
    assert "tok:13a" in expected["bleu"]["signature"]
    for form in "pairs.tsv", "text", data:  # the last has another vocabulary
        assert evaluate(form, "-s", "zh")[0] == expected

    shutil.copytree(full_data, "binarized", ignore=shutil.ignore_patterns("raw", "mass.json"))
    scores, notices = evaluate("binarized", "-s", "zh")
    assert scores["bleu"]["score"] == pytest.approx(expected["bleu"]["score"], abs=0.1)
    assert "no raw valid text" in notices


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nope", "there is no nope.en"),
        ("short.en", "line 1: found 1 column instead of 2"),
        ("titled", "line 1: found 1 column instead of 2"),
        pytest.param("short", "short.en has 2 lines but short.zh has 1", marks=pytest.mark.pitfall),
        ("short --split test", "--split picks from a data folder"),
        ("empty", "empty holds no text"),
        ("other", "another en dictionary"),
        ("other --split dev", "no en-zh text for the split 'dev'"),
        ("short -t de", "not trained to go to de"),
    ],
)
def test_mistakes_are_named(evaluate, data, arguments, message, capsys):
    tables = {"empty": "", "titled": "Title\t\na\tb\n"}
    for name, text in {"short.en": "a\nb\n", "short.zh": "a\n", **tables}.items():
        Path(name).write_text(text)
    shutil.copytree(data, "other", ignore=shutil.ignore_patterns("raw"))
    with pytest.raises(SystemExit):
        evaluate(*arguments.split())
    assert message in capsys.readouterr().err
