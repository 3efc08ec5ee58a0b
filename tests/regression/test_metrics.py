"""A perfect model scores 100, metrics find words in every script, and predictions are written as a valid table."""

import csv
import json
import shutil

import numpy as np
import pytest
from harness import ROOT, command

import mass
from mass.evaluation.classes import class_scores
from mass.evaluation.labels import label_scores
from mass.evaluation.numbers import number_scores
from mass.evaluation.rouge import RougeCounter, rouge_from_counts
from mass.evaluation.squad import squad_scores
from mass.evaluation.translation import BleuCounter, bleu_from_counts

MODELS = ROOT / "tests/stored/zoo-v2/models"
TEXT = "we saw the cat"
# A sentence, and the same with another last letter.
UNSPACED = {
    "Thai": ("วันนี้ฉันไปตลาด", "วันนี้ฉันไปตลาก"),
    "Japanese": ("わたしはとうきょうへいく", "わたしはとうきょうへいき"),
    "Khmer": ("ខ្ញុំទៅសាលារៀនរាល់ថ្ងៃនេះក", "ខ្ញុំទៅសាលារៀនរាល់ថ្ងៃនេះខ"),
    "Tibetan": ("ང་ཚོ་སློབ་གྲྭར་འགྲོ་ག", "ང་ཚོ་སློབ་གྲྭར་འགྲོ་ཁ"),
    "Chinese": ("我们明天一起去北京城", "我们明天一起去北京市"),
}


def copy_with_labels(kind, labels, directory):
    shutil.copytree(MODELS / kind, directory)
    metadata = json.loads((directory / "model.json").read_text("utf-8"))
    (head,) = metadata["spec"]["heads"].values()
    head["labels"] = labels
    (directory / "model.json").write_text(json.dumps(metadata))
    return directory


def write_records(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def evaluate(*arguments):
    return json.loads(command("mass", "evaluate", *arguments, "--json").ok().out)


def read_predictions(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row["prediction"] for row in csv.DictReader(file, delimiter="\t")]


def score_texts(directory, metric, hypotheses, references):
    (path := directory / "references").write_text("".join(f"{line}\n" for line in references), "utf-8")
    flags = ["--source", path] if metric == "gleu" else []
    stdin = "".join(f"{line}\n" for line in hypotheses)
    result = json.loads(command("mass", "score", metric, "--ref", path, "--json", *flags, stdin=stdin).ok().out)
    return [value for value in result.values() if isinstance(value, float)]


@pytest.mark.parametrize(("kind", "field"), [("labelled", "label"), ("multilabel", "labels"), ("scored", "value")])
def test_a_perfect_model_scores_100_on_a_split_with_one_label(tmp_path, kind, field):
    (prediction,) = mass.load(MODELS / kind).predict([TEXT])
    data = write_records(tmp_path / "a.jsonl", [{"text": TEXT, "label": getattr(prediction, field)}] * 2)
    scores = evaluate(MODELS / kind, data)
    assert [row["f1"] for row in scores.pop("per_class", {}).values()] == [100] * (kind != "scored")
    assert scores.pop("mse", {"score": 0})["score"] == pytest.approx(0, abs=1e-10)
    assert {score["score"] for score in scores.values()} == {100}


@pytest.mark.parametrize("seed", range(20))
def test_exact_predictions_score_100_whatever_the_split_lacks(seed):
    rng = np.random.default_rng(seed)
    record_count, labels = rng.integers(1, 5), "abcde"[: rng.integers(2, 6)]
    classes, label_sets = rng.integers(len(labels), size=record_count), rng.random((record_count, len(labels))) < 0.2
    answers = rng.choice(["A", "%", "the tower", "北京。"], record_count).tolist()
    numbers = number_scores(classes, classes)
    assert numbers.pop("mse").score == 0
    groups = [class_scores(classes, classes, labels)[0], label_scores(label_sets, label_sets, labels)[0], numbers]
    groups.append(squad_scores(answers, [[answer] for answer in answers]))
    assert {score.score for scores in groups for score in scores.values()} == {100}


@pytest.mark.parametrize("metric", ["bleu", "chrf", "rouge", "gleu"])
def test_an_exact_copy_of_short_references_scores_100(tmp_path, metric):
    lines = ["yes", "a dog", "👍", ""]
    assert set(score_texts(tmp_path, metric, lines, lines)) == {100}
    assert max(score_texts(tmp_path, metric, ["no", "a cat", "👎", "x"], lines)) < 50


def test_surplus_blank_lines_at_the_end_are_ignored(tmp_path):
    assert score_texts(tmp_path, "chrf", ["a dog"], ["a dog", "", " "]) == [100]
    assert score_texts(tmp_path, "gleu", ["a dog", ""], ["a dog"]) == [100]
    assert score_texts(tmp_path, "chrf", ["a dog", ""], ["a dog", "a cat", ""])[0] < 100


def test_validation_counts_give_the_scores_of_mass_score(tmp_path):
    references, hypotheses = ["yes", "a painter", "café noir"], ["yes", "a paint@@ er", "cafe\u0301 blanc"]
    bleu_counts, rouge_counts = (
        np.add(counter.counts(hypotheses[:2], [0, 1]), counter.counts(hypotheses[2:], [2])).tolist()
        for counter in (BleuCounter(references), RougeCounter(references))
    )
    assert [bleu_from_counts(bleu_counts)] == score_texts(tmp_path, "bleu", hypotheses, references)
    assert bleu_from_counts(bleu_counts) == pytest.approx(100 * (4 / 5 * 1 / 2) ** 0.5)
    assert rouge_from_counts(rouge_counts, ["rouge1"]) == pytest.approx(250 / 3)


@pytest.mark.parametrize("script", UNSPACED)
def test_a_nearly_right_text_scores_high_in_every_script_and_metric(tmp_path, script):
    reference, hypothesis = UNSPACED[script]
    assert 80 < squad_scores([hypothesis], [[reference]])["f1"].score < 100
    for metric in "bleu", "rouge", "gleu":
        assert all(70 < score < 100 for score in score_texts(tmp_path, metric, [hypothesis], [reference])), metric


def test_answers_lose_the_punctuation_of_their_script_but_keep_english_dashes():
    pairs = [("「東京」。", "東京"), ("दिल्ली।", "दिल्ली"), ("1914–18", "191418")]
    assert [squad_scores([text], [[answer]])["exact_match"].score for text, answer in pairs] == [100, 100, 0]


def test_a_small_error_is_printed_with_significant_digits():
    assert "= 2e-08 " in str(number_scores([0, 1], [2e-4, 1])["mse"])


@pytest.mark.parametrize(("label", "cell"), [('"quoted', '"quoted'), ("=1+1", "'=1+1"), ("-1.5", "-1.5")])
def test_predicted_classes_are_valid_tsv_without_formulas(tmp_path, label, cell):
    model = copy_with_labels("labelled", ["other", label], tmp_path / "model")
    evaluate(model, write_records(tmp_path / "a.jsonl", [{"text": TEXT}] * 4), "--predictions", tmp_path)
    assert read_predictions(tmp_path / "predictions.tsv") == [cell] * 4


def test_a_predicted_label_with_a_comma_is_not_two_labels(tmp_path):
    model = copy_with_labels("multilabel", ["a", "b", "c", '=5" screen, black', "d"], tmp_path / "model")
    evaluate(model, write_records(tmp_path / "a.jsonl", [{"text": TEXT}]), "--predictions", tmp_path)
    assert list(map(json.loads, read_predictions(tmp_path / "predictions.tsv"))) == [['=5" screen, black']]
