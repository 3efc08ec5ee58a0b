"""fairseq-preprocess must not replace the data of `mass prepare`."""

import shutil
from pathlib import Path

import pytest
from fine_tuning_runs import prepare_records
from harness import PLUGIN, SAMPLE, command, train


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def make_options(data_directory, source, target, text_directory):
    for lang in ("en", "zh"):
        lines = (SAMPLE / f"train.{lang}").read_text("utf-8").split("\n")[:50]
        (text_directory / f"small.{lang}").write_text("\n".join(lines) + "\n", "utf-8")
    dictionaries = [f"--{side}dict={data_directory / 'dict.en.txt'}" for side in ("src", "tgt")]
    return ["-s", source, "-t", target, *dictionaries, "--trainpref", text_directory / "small"]


@pytest.mark.parametrize("task", [PLUGIN, ["--user-dir=mass"]], ids=["plugin task", "stock task"])
def test_a_prepared_directory_is_not_overwritten(data, tmp_path, task):
    directory = shutil.copytree(data, tmp_path / "data")
    before, options = read_files(directory), make_options(directory, "en", "zh", tmp_path)
    assert "Choose another --destdir" in command("preprocess", *task, *options, "--destdir", directory).error()
    assert read_files(directory) == before


def test_a_model_directory_is_not_overwritten(data, tmp_path):
    directory = shutil.copytree(Path(__file__).parents[1] / "stored/v1/model", tmp_path / "model")
    before, options = read_files(directory), make_options(data, "en", "zh", tmp_path)
    assert "holds a model" in command("preprocess", *PLUGIN, *options, "--destdir", directory).error()
    assert read_files(directory) == before


def test_the_labels_of_a_prepared_directory_are_not_overwritten(tmp_path):
    directory = prepare_records(tmp_path / "data", "labelled", ["good\ta b", "bad\tc d"], "--subwords=space")
    before, options = read_files(directory), ["--user-dir=mass", "--task=cls", "--only-source"]
    options += ["--srcdict", directory / "label/dict.txt", "--trainpref", tmp_path / "data.tsv"]
    assert "Choose another --destdir" in command("preprocess", *options, "--destdir", directory / "label").error()
    assert read_files(directory) == before


@pytest.mark.parametrize("langs", [("en", "zh"), ("zh", "en")], ids=["replaced", "shadowed"])
def test_training_rejects_a_directory_that_was_overwritten_earlier(data, tmp_path, langs):
    directory = shutil.copytree(data, tmp_path / "data")
    (directory / "mass.json").rename(tmp_path / "mass.json")
    command("preprocess", *PLUGIN, *make_options(directory, *langs, tmp_path), "--destdir", directory).ok()
    (tmp_path / "mass.json").rename(directory / "mass.json")
    message = train(directory, tmp_path / "model", f"--mt_steps={'-'.join(langs)}", "--max-update=1").error()
    assert "fairseq-preprocess has replaced train.en-zh" in message
