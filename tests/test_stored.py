"""Folders written by earlier releases must keep opening. Add a folder for each new format; never regenerate one."""

import json
import shutil
from pathlib import Path

import pytest
from harness import PLUGIN, command

import mass
from mass.cli import main

STORED = sorted(Path(__file__).with_name("stored").glob("v*"))
ZOO = Path(__file__).with_name("stored") / "zoo-v2"
# Spec 3, and version 2 of the data directory, model.json and run.json. Its labels are prices.
REGRESSION = Path(__file__).with_name("stored") / "spec-v3"


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.pitfall
def test_the_model_folder_and_the_checkpoint_give_the_recorded_output(stored):
    expected = [json.loads(line) for line in (stored / "expected.jsonl").read_text(encoding="utf-8").splitlines()]
    source = (stored / "data/raw/valid.en").read_bytes()
    output = command("mass", "generate", stored / "model", "--json", stdin=source).ok().out
    assert [json.loads(line) for line in output.splitlines()] == [pytest.approx(line, abs=1e-4) for line in expected]
    checkpoint = ["--path", stored / "model/checkpoint_last.pt", "--gen-subset=valid"]
    run = command("generate", stored / "data", *PLUGIN, *checkpoint).ok()
    assert [text for _, text in run.field("D")] == [line["text"] for line in expected]


def test_the_run_continues_on_its_data(stored):
    run = command("mass", "train", stored / "data", "--save-dir", stored / "model", "--max-update=302").ok()
    assert "update 302" in run.err
    assert "@ 300 updates" in (stored / "model/train.log").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["labelled", "scored", "multilabel", "choices", "squad"])
def test_a_fine_tuned_model_and_its_data_give_the_recorded_scores(kind, capsys):
    expected, model = json.loads((ZOO / "expected.json").read_bytes())[kind], ZOO / "models" / kind
    main(["evaluate", str(model), str(ZOO / "data" / kind), "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert {name: scores[name]["score"] for name in expected["scores"]} == pytest.approx(expected["scores"], abs=1e-2)
    (answer,) = mass.load(model).predict([expected["line"]])
    assert answer.scores == pytest.approx(expected["answer"]["scores"], abs=1e-4)


def test_a_curriculum_continues_on_its_concepts(tmp_path):
    model = shutil.copytree(ZOO / "models/lines", tmp_path / "model")
    run = command("mass", "train", ZOO / "data/lines", "--save-dir", model, "--max-update=42").ok()
    assert "stage 4 of 4 from update 41" in run.err


def test_a_standardized_regression_model_gives_the_recorded_outputs(tmp_path, capsys):
    (tmp_path / "input.csv").write_text("id,description\n7,This teacher has two cats.\n")
    main(["predict", str(REGRESSION / "model"), f"--input={tmp_path / 'input.csv'}", f"--output={tmp_path / 'a.json'}"])
    (row,) = json.loads((tmp_path / "a.json").read_bytes())
    assert row["prediction"] == pytest.approx(324665.3, rel=1e-5)
    capsys.readouterr()
    main(["evaluate", str(REGRESSION / "model"), str(REGRESSION / "data"), "--json"])
    assert json.loads(capsys.readouterr().out)["mse"]["score"] == pytest.approx(1.07697e10, rel=1e-4)


def test_a_run_of_version_2_continues_on_its_data(tmp_path):
    model = shutil.copytree(REGRESSION / "model", tmp_path / "model")
    run = command("mass", "train", REGRESSION / "data", "--save-dir", model, "--max-update=62").ok()
    assert "update 62" in run.err
    assert "@ 60 updates" in (model / "train.log").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["data/mass.json", "model/run.json", "model/model.json"])
def test_a_newer_format_is_refused(stored, name):
    (stored / name).write_text(json.dumps(json.loads((stored / name).read_bytes()) | {"format_version": 99}))
    arguments = ["train", stored / "data", "--save-dir"] if "model.json" not in name else ["generate"]
    assert "format version 99" in command("mass", *arguments, stored / "model").error()
