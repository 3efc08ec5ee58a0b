"""`predict` and `mass evaluate` on random toy models with each answer head."""

import csv
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import mass
from mass.batch import Packed
from mass.cli import main
from mass.evaluation.spans import Answer
from mass.inference.folder import PRETOKENIZED, StoredModel
from mass.nn.dropout import Dropout
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE
from mass.vocab import Vocab
from mass.zoo.presets import PRESETS

VOCAB = Vocab.of(dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 1))
LINES = ["a b c d e f", "g", "h i j k l m n o p q r s t u v w", "t u v", "x y", "z z a"]
LENGTH = 12  # of training
MODELS = {
    "cls": ("bad", "good"),
    "cls-stars": ("1", "2"),
    "cls-mnli": ("neutral", "entailment", "contradiction"),
    "labels": ("red", "green", "blue"),
    "labels-silent": ("red", "green", "blue"),
    "labels-forced": ("red", "green", "blue"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("fine-tuned")

    def folder(name):
        head, _, variety = name.partition("-")
        if not (root / name).exists():
            torch.manual_seed(0)
            vocabs = {ANY_LANGUAGE: VOCAB}
            spec = PRESETS["mass_bert_toy"].blueprint.spec(vocabs, [head], MODELS.get(name, ()))
            heads = {head: replace(spec.heads[head], may_be_empty=variety == "silent")}
            spec = replace(spec, heads=heads, training=replace(spec.training, sample_length=LENGTH))
            network = Network(spec).requires_grad_(False)
            for weight in network.parameters():
                weight += 0.3 * torch.randn_like(weight)  # so that the answers depend on the text
            network.heads[head].bias += {"silent": -50, "forced": -50, "high": 50}.get(variety, 0)
            StoredModel(spec, network.state_dict(), vocabs, {ANY_LANGUAGE: PRETOKENIZED}, root, []).save(root / name)
        return root / name

    return folder


def logits(model, first, second=None):
    """Of one input, on the network as it is trained."""
    tokens = [VOCAB.bos, *VOCAB.encode(first.split()[: LENGTH - 2])]
    start = None if second is None else len(tokens)
    tokens += [] if second is None else VOCAB.encode(second.split())
    source = Packed.of([np.array(tokens)], second_texts=[start])
    return model.networks[0].answer_logits(source, ANY_LANGUAGE, Dropout(active=False))[0]


def write(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return name


def table(path):
    header, *rows = (line.split("\t") for line in Path(path).read_text().splitlines())
    assert header == ["index", "prediction"]
    return dict(rows)


def prepare(kind, model, capsys, *flags):
    main(["prepare", kind, *flags, f"--like={model}", "--out=data"])
    capsys.readouterr()
    return "data"


def test_a_number_for_each_line_with_texts_cut_as_in_training(cli, folder):
    found, notices = cli("predict", "number", "--json", stdin="\n".join([*LINES, "", LINES[2]]))
    expected = [float(logits(mass.load(folder("number")), line)) for line in LINES]
    assert [row["value"] for row in found[:6]] == pytest.approx(expected, abs=1e-4)
    assert [float(row["label"]) for row in found[:6]] == pytest.approx(expected, abs=1e-4)
    assert found[6] == {"label": "", "scores": {}}
    assert notices == "warning: line 3 has 18 tokens; it and all long lines are cut to 12, as in training\n"

    rows = [("label", "text"), *((value + 2, line) for value, line in zip(expected, LINES, strict=True))]
    (scores,), _ = cli("evaluate", "number", write("scores.tsv", rows), "--json")
    found = {name: score["score"] for name, score in scores.items()}
    assert found == pytest.approx({"pearson": 100, "spearman": 100, "mse": 4}, abs=1e-3)
    assert cli("evaluate", "number", "scores.tsv", "--json", "--tokens-per-sample=20")[0] != [scores]


@pytest.mark.pitfall
def test_labels_are_those_above_one_half(cli, folder):
    found, model = cli("predict", "labels", "--json", stdin="\n".join(LINES))[0], mass.load(folder("labels"))
    for line, row in zip(LINES, found, strict=True):
        expected = dict(zip(MODELS["labels"], logits(model, line).sigmoid().tolist(), strict=True))
        assert row["scores"] == pytest.approx(expected, abs=1e-4)
        assert set(row["labels"]) == {name for name, p in expected.items() if p >= 0.5 or p == max(expected.values())}
        assert row["label"].split() == row["labels"]
    assert max(len(row["labels"]) for row in found) > 1
    assert cli("predict", "labels-silent", stdin="a\nb")[0] == ["", ""]
    assert cli("predict", "labels-forced", stdin=LINES[0])[0] == found[0]["labels"][:1]


def test_a_label_that_the_model_lacks_counts_as_missed(cli, folder, capsys):
    sets = [found.labels for found in mass.load(folder("labels")).predict(LINES)]
    lines = [" __label__".join([line, *labels]) for line, labels in zip(LINES, sets, strict=True)]
    Path("marked").write_text("\n".join(lines) + " __label__rare")
    (scores,), notices = cli("evaluate", "labels", "marked", "--json", "--predictions=out")
    hits = sum(map(len, sets))
    assert scores["micro_f1"]["score"] == pytest.approx(200 * hits / (2 * hits + 1))
    assert scores["per_class"]["rare"] == {"precision": 0, "recall": 0, "f1": 0, "count": 1}
    assert "count as missed: rare" in notices
    assert [set(cell.split(",")) for cell in table("out/predictions.tsv").values()] == list(map(set, sets))
    Path("usual").write_text("\n".join([*lines, "a __label__red", "b __label__green"]))
    data = prepare("multilabel", folder("labels"), capsys, "--train=usual", "--valid=usual", "--test=marked")
    assert cli("evaluate", "labels", data, "--json", "--split=test")[0] == [scores]
    assert "rare" not in cli("evaluate", "labels", data, "--json")[0][0]["per_class"]


@pytest.mark.parametrize("head", ["cls", "number"])
def test_a_file_with_hidden_labels_is_predicted_and_not_scored(cli, head):
    assert cli("evaluate", head, write("new.tsv", [(-1, line) for line in LINES]), "--predictions=out")[0] == []
    assert len(table("out/predictions.tsv")) == len(LINES)


@pytest.mark.pitfall
@pytest.mark.parametrize("head", ["cls", "labels", "number", "choice", "span"])
def test_every_line_gets_one_line(cli, head):
    texts, rest = ["a\u2028b\x85c", "\u200b", "a\rb\x0c", "\0", "a " * 40], "\tb" * (head == "choice")
    lines = ["", " \t", *(f"{text}\t{text}{rest}" for text in texts), f"a\t{rest}", f"\ta{rest}", ""]
    found = cli("predict", head, stdin="\r\n".join(lines) + "\r\n")[0]
    assert len(found) == len("\n".join([*found, ""]).splitlines()) == len(lines)


def test_choices_keep_their_numbers(cli, folder):
    lines = ["a b\tc d\tc e f\tc g\tc h", "z\tc y\tc x w\tc v\tc u", "a\tb\t\tc\t"]
    found, model = cli("predict", "choice", "--json", stdin="\n".join(lines))[0], mass.load(folder("choice"))
    for line, row in zip(lines, found, strict=True):
        context, *choices = line.rstrip().split("\t")
        expected = torch.cat([logits(model, context, choice or None) for choice in choices]).softmax(0)
        assert row["scores"] == pytest.approx({str(i): p for i, p in enumerate(expected.tolist())}, abs=1e-4)
        assert row["label"] == str(int(expected.argmax()))

    best = [int(row["label"]) for row in found[:2]]
    with Path("val.csv").open("w") as file:
        rows = csv.writer(file)
        rows.writerow(["", "fold-ind", "sent1", "sent2", *(f"ending{i}" for i in range(4)), "label"])
        for index, (line, label) in enumerate(zip(lines, [best[0], (best[1] + 1) % 4], strict=False)):
            context, *choices = line.split("\t")
            rows.writerow([index, 70 + index, context, "c", *(choice[2:] for choice in choices), label])
    assert cli("evaluate", "choice", "val.csv", "--predictions=out")[0] == ["Accuracy = 50.00 [texts:2]"]
    assert table("out/predictions.tsv") == {"70": str(best[0]), "71": str(best[1])}
    write("own.tsv", [(*line.split("\t"), label + 1) for line, label in zip(lines, best, strict=False)])
    assert cli("evaluate", "choice", "own.tsv", "--first-label=1")[0] == ["Accuracy = 100.00 [texts:2]"]


def test_answers_are_stretches_of_the_context(cli, monkeypatch):
    context = f"{LINES[2]}\t {LINES[0]}"  # several windows
    (found, blank), _ = cli("predict", "span", "--json", "--top=3", stdin=f"a b\t{context}\n\n")
    assert found["label"] == context[slice(*found["span"])] == next(iter(found["scores"])) != blank["label"]
    assert len(found["scores"]) == 3

    answers = [{"text": found["label"], "answer_start": found["span"][0]}]
    paragraph = {"context": context, "qas": [{"id": "q", "question": "a b", "answers": answers}]}
    Path("dev.json").write_text(json.dumps({"data": [{"paragraphs": [paragraph]}]}))
    (scores,), _ = cli("evaluate", "span", "dev.json", "--json", "--predictions=out")
    assert scores["exact_match"]["score"] == 100
    assert json.loads(Path("out/predictions.json").read_text()) == {"q": found["label"]}
    assert json.loads(Path("out/nbest_predictions.json").read_text())["q"][0]["text"] == found["label"]

    monkeypatch.setattr("mass.inference.spans.answer", lambda *_: [[Answer("x\ry\u2028z\n.", 1, 0, 0, 0, 7)]])
    assert cli("predict", "span", stdin="a\tb")[0] == ["x y z ."]


def test_numbers_stand_for_a_models_words_by_position(cli, folder, capsys):
    labels = [str(MODELS["cls"].index(found.label)) for found in mass.load(folder("cls")).predict(LINES)]
    true = [str(1 - int(labels[0])), *labels[1:]]
    dev = write("SST-2/dev.tsv", [("sentence", "label"), *zip(LINES, true, strict=True)])
    (scores,), notices = cli("evaluate", "cls", dev, "--json")
    assert scores["accuracy"]["score"] == pytest.approx(500 / 6)
    assert "0 = bad, 1 = good" in notices

    test = write("hidden.tsv", [("index", "sentence"), *enumerate(LINES, start=10)])
    expected = {str(index): label for index, label in enumerate(labels, start=10)}
    assert cli("evaluate", "cls", test, "--glue=sst2", "--predictions=raw")[0] == []
    assert table("raw/SST-2.tsv") == expected

    train = write("train.tsv", [("sentence", "label"), ("a", 0), ("b", 1)])
    data = prepare(
        "glue", folder("cls"), capsys, "--name=sst-2", f"--train={train}", f"--valid={dev}", f"--test={test}"
    )
    assert cli("evaluate", "cls", data, "--json")[0] == [scores]
    cli("evaluate", "cls", data, "--split=test", "--predictions=prepared")
    assert table("prepared/SST-2.tsv") == expected
    for split, message in ("test", "has no labels. --predictions DIR"), ("dev", "no labelled text for the split"):
        with pytest.raises(SystemExit):
            cli("evaluate", "cls", data, f"--split={split}")
        assert message in capsys.readouterr().err


def test_submissions_have_the_names_and_range_of_glue(cli):
    write("STS-B/test.tsv", [["index", *"abcdefgh"], [0, *"abcdefgh"]])
    cli("evaluate", "number-high", "STS-B/test.tsv", "--predictions=out")
    assert table("out/STS-B.tsv") == {"0": "5"}
    for name, submission in ("matched", "MNLI-m"), ("mismatched", "MNLI-mm"):
        test = write(f"MNLI/test_{name}.tsv", [["index", *"abcdefghi"], [3, *"abcdefghi"]])
        cli("evaluate", "cls-mnli", test, "--predictions=out")
        assert [table(f"out/{submission}.tsv")["3"]] == cli("predict", "cls-mnli", stdin="h\ti")[0]


def test_a_partly_labelled_file_gets_a_prediction_for_every_record(cli):
    path = write("some.tsv", [("label", "text"), ("good", "a"), ("", "b")])
    assert "1 of 2 records have no label" in cli("evaluate", "cls", path, "--predictions=out")[1]
    assert list(table("out/predictions.tsv")) == ["0", "1"]


def test_files_are_replaced_only_when_asked(cli, capsys):
    write("out/predictions.tsv", [("label", "text"), ("good", "a")])
    write("mine.tsv", [("text",), ("a",)])
    before = Path("out/predictions.tsv").read_text()
    for arguments, message in (["mine.tsv"], "with --overwrite"), (["out/predictions.tsv", "--overwrite"], "own input"):
        with pytest.raises(SystemExit):
            cli("evaluate", "cls", *arguments, "--predictions=out")
        assert message in capsys.readouterr().err
        assert Path("out/predictions.tsv").read_text() == before
    cli("evaluate", "cls", "mine.tsv", "--predictions=out", "--overwrite")
    assert list(table("out/predictions.tsv")) == ["0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict span", "Line 1 has no tab"),
        ("predict choice", "Line 1 has too few columns"),
        ("evaluate cls-stars bits.tsv", "line 1: the model has no label '0'"),
        ("evaluate cls from-one.tsv", "the model has no label '1'"),
        ("evaluate cls-mnli SST-2/dev.tsv", "The labels of sst-2 are 0, 1"),
        ("evaluate number SST-2/dev.tsv", "SST-2 has classes"),
        ("evaluate labels some.tsv", "has the labels good, and the model only red"),
        ("evaluate cls bits.tsv --predictions bits.tsv", "is a file"),
        ("evaluate cls pipe", "pipe is a pipe"),
        ("evaluate cls bits.tsv --overwrite", "--overwrite needs --predictions"),
    ],
)
def test_mistakes_are_named(cli, capsys, arguments, message):
    write("bits.tsv", [(0, "a"), (1, "b")])
    os.mkfifo("pipe")
    write("from-one.tsv", [(1, "a"), (2, "b")])
    write("some.tsv", [("label", "text"), ("good", "a"), ("", "b")])
    write("SST-2/dev.tsv", [("sentence", "label"), ("a", 0)])
    with pytest.raises(SystemExit):
        cli(*arguments.split(), stdin="a b\n")
    assert message in capsys.readouterr().err
