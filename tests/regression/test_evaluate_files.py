"""`mass evaluate` on several files, in any table format, and on GLUE's files with an MNLI model."""

import json
import shutil

import numpy as np
import pytest
from harness import ROOT, command
from safetensors.numpy import load_file, save_file

import mass
from mass.data.writer import write_table

STORED = ROOT / "tests/stored"
MODELS = STORED / "zoo-v2/models"
RECORDS = [("wild", "we saw the cat"), ("pet", "a café dog"), ("wild", "the fox ran"), ("pet", "the hen")]


def evaluate(*arguments):
    return json.loads(command("mass", "evaluate", *arguments, "--json").ok().out)


@pytest.mark.parametrize("kind", ["labelled", "lines"])
def test_several_files_in_any_format_score_as_one(tmp_path, kind):
    write_table(tmp_path / "all.tsv", ["label", "text"], RECORDS)
    (directory := tmp_path / "parts").mkdir()
    write_table(directory / "1.xlsx", ["Text", "Label"], [RECORDS[0][::-1]])
    (directory / "2.CSV").write_bytes("label;text\n{};{}\n".format(*RECORDS[1]).encode("cp1252"))
    write_table(directory / "3.parquet", ["label", "text"], RECORDS[2:3])
    write_table(tmp_path / "4.json", ["label", "text"], RECORDS[3:])
    expected = evaluate(MODELS / kind, tmp_path / "all.tsv")
    assert evaluate(MODELS / kind, directory, tmp_path / "4.json", "--encoding=cp1252") == expected
    if kind == "lines":
        (tmp_path / "text").write_text("".join(f"{text}\n" for _, text in RECORDS), "utf-8")
        assert evaluate(MODELS / kind, tmp_path / "text") == expected
    else:
        assert expected["accuracy"]["signature"] == "texts:4"


def test_a_translator_is_scored_on_named_columns_of_several_tables(tmp_path):
    model, sources = STORED / "v1/model", ["This teacher has two cats.", "We like tea."]
    first, second = zip(mass.load(model).generate(sources), sources, strict=True)
    write_table(tmp_path / "a.xlsx", ["reference", "input"], [first])
    write_table(tmp_path / "b.jsonl", ["reference", "input"], [second])
    flags = ["--source-column=input", "--target-column=reference"]
    assert evaluate(model, tmp_path / "a.xlsx", tmp_path / "b.jsonl", *flags)["chrf"]["score"] == 100


def test_a_data_directory_is_not_mixed_with_files(tmp_path):
    write_table(tmp_path / "a.tsv", None, RECORDS)
    arguments = MODELS / "labelled", tmp_path / "a.tsv", STORED / "zoo-v2/data/labelled"
    assert "is a data directory" in command("mass", "evaluate", *arguments).error()


def test_predictions_do_not_replace_any_input(tmp_path):
    for name in "a.tsv", "predictions.tsv":
        write_table(tmp_path / name, None, RECORDS)
    flags = ["--predictions", tmp_path, "--overwrite"]
    run = command("mass", "evaluate", MODELS / "labelled", tmp_path / "a.tsv", tmp_path / "predictions.tsv", *flags)
    assert "would replace their own input" in run.error()


@pytest.fixture
def mnli_model(tmp_path):
    """The stored classifier with three upper-case labels, which always predicts NEUTRAL."""
    directory = shutil.copytree(MODELS / "labelled", tmp_path / "model")
    metadata = json.loads((directory / "model.json").read_text("utf-8"))
    metadata["spec"]["heads"]["cls"]["labels"] = ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]
    (directory / "model.json").write_text(json.dumps(metadata))
    weights = load_file(directory / "model.safetensors")
    for name, weight in weights.items():
        if ".cls." in name and len(weight) == 2:
            weights[name] = np.float32([0, 1, 0]) if weight.ndim == 1 else np.zeros((3, weight.shape[1]), np.float32)
    save_file(weights, directory / "model.safetensors")
    return directory


def test_an_mnli_model_writes_the_diagnostic_submission(tmp_path, mnli_model):
    (path := tmp_path / "diagnostic.tsv").write_text('index\tsentence1\tsentence2\n0\t"a cat\ta pet\n1\ta fox\ta hen\n')
    for index, flags in enumerate([[], ["--glue=ax"], ["--glue=mnli"]]):
        evaluate(mnli_model, path, "--predictions", output := tmp_path / str(index), *flags)
        assert (output / "AX.tsv").read_text() == "index\tprediction\n0\tneutral\n1\tneutral\n"


def test_upper_case_labels_match_those_of_glue(tmp_path, mnli_model):
    rows = [[*"01234567", "a cat", "a pet", label, label] for label in ("neutral", "entailment")]
    write_table(path := tmp_path / "dev_matched.tsv", [*"abcdefgh", "sentence1", "sentence2", "x", "gold_label"], rows)
    assert evaluate(mnli_model, path, "--glue=mnli")["accuracy"]["score"] == 50
