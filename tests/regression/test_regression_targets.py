"""A regression model predicts on the scale of its labels, wherever it runs and however training continues."""

import json

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
import transformers
from fine_tuning_runs import evaluate_model, fine_tune, prepare_records, run_fairseq_train, save_random_model
from harness import command

import mass
from mass.cli import main

TEXTS, LEVELS = ["small flat", "large house", "huge villa"], np.array([1.0, 3.0, 9.0])
PRICES = 100_000 * LEVELS
TRAINING = ["--lr=3e-3", "--max-update=60"]
FROZEN = ["--lr=1e-12", "--max-update=1"]


def prepare_scores(directory, labels, like=None):
    rows = [
        f"{text} no {number}\t{label!r}"
        for number in range(16)
        for text, label in zip(TEXTS, labels.tolist(), strict=True)
    ]
    vocabulary = f"--like={like}" if like else "--subwords=wordpiece"
    return prepare_records(directory, "scored", ["text\tscore", *rows], vocabulary)


def predict_values(model_directory, **options):
    predictions = mass.load(model_directory, **options).predict([f"{text} no 1" for text in TEXTS])
    return np.array([prediction.value for prediction in predictions])


def convert_checkpoint(run_directory, data_directory):
    checkpoint, output_directory = run_directory / "checkpoint_last.pt", run_directory / "converted"
    main(["convert", str(checkpoint), f"--dicts={data_directory}", "--to=mass", f"--out={output_directory}"])
    return output_directory


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds `data` with prices, the encoder `initial`, the regression model `trained`, and its export `hf`."""
    root = tmp_path_factory.mktemp("prices")
    save_random_model(prepare_scores(root / "data", PRICES), root / "initial")
    fine_tune(root / "data", root / "initial", root / "trained", *TRAINING)
    main(["convert", str(root / "trained"), "--to=hf", f"--out={root / 'hf'}"])
    return root


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_prices_are_predicted_on_their_scale(root, precision):
    assert predict_values(root / "trained", precision=precision) == pytest.approx(PRICES, abs=40_000)


@pytest.mark.parametrize("labels", [1e-9 * LEVELS, 1.7e9 + LEVELS], ids=["tiny scale", "large offset"])
def test_fairseq_train_learns_labels_of_any_scale(root, tmp_path, capsys, labels):
    data = prepare_scores(tmp_path / "data", labels, like=root / "data")
    run = run_fairseq_train(data, "regression", tmp_path, f"--reload-checkpoint={root / 'initial'}", *TRAINING).ok()
    model = convert_checkpoint(tmp_path, data)
    assert predict_values(model) == pytest.approx(labels, rel=0, abs=0.15 * labels.std())
    validation_error = float(run.logs("valid")[-1]["valid_mse"])
    assert 0 < validation_error < 0.02 * labels.var()
    for source in (data, data.with_suffix(".tsv")):
        assert evaluate_model(capsys, model, source)["mse"]["score"] == pytest.approx(validation_error, rel=0.01, abs=0)


def test_exports_predict_on_the_labels_scale(root, tmp_path):
    expected, texts = predict_values(root / "trained"), [f"{text} no 1" for text in TEXTS]
    inputs = transformers.AutoTokenizer.from_pretrained(root / "hf")(texts, padding=True, return_tensors="pt")
    logits = transformers.AutoModelForSequenceClassification.from_pretrained(root / "hf")(**inputs).logits
    assert logits[:, 0].tolist() == pytest.approx(expected, rel=1e-4)

    main(["convert", str(root / "trained"), "--to=onnx", f"--out={tmp_path / 'onnx'}"])
    encodings = tokenizers.Tokenizer.from_file(str(tmp_path / "onnx/tokenizer.json")).encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: np.array([getattr(encoding, field) for encoding in encodings]) for name, field in fields.items()}
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").run(None, feed)
    assert (outputs.dtype, outputs[:, 0]) == (np.float32, pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("initial_model", ["trained", "hf"])
def test_continued_training_starts_from_the_same_predictions(root, tmp_path, initial_model):
    data = prepare_scores(tmp_path / "data", 2 * PRICES + 50_000, like=root / initial_model)
    fine_tune(data, root / initial_model, tmp_path / "model", *FROZEN)
    assert predict_values(tmp_path / "model") == pytest.approx(predict_values(root / "trained"), rel=1e-4)


def test_a_head_for_another_scale_is_replaced(root, tmp_path):
    data = prepare_scores(tmp_path / "data", LEVELS, like=root / "data")
    fine_tune(data, root / "trained", tmp_path / "model", *TRAINING)
    assert predict_values(tmp_path / "model") == pytest.approx(LEVELS, abs=0.4)
    checkpoint = f"--finetune-from-model={root / 'trained/checkpoint_last.pt'}"
    assert "--reload-checkpoint" in run_fairseq_train(data, "regression", tmp_path / "run", checkpoint, *FROZEN).error()


def test_a_checkpoint_without_a_target_scale_resumes_unchanged(root, tmp_path):
    run_fairseq_train(root / "data", "regression", tmp_path, f"--reload-checkpoint={root / 'initial'}", *FROZEN).ok()
    mass.register()
    state = torch.load(tmp_path / "checkpoint_last.pt")
    spec = state["cfg"]["model"].mass_spec
    del spec["input"], spec["heads"]["number"]["target_mean"], spec["heads"]["number"]["target_std"]
    spec["format_version"], spec["training"]["sample_length"] = 2, 128
    torch.save(state, tmp_path / "checkpoint_last.pt")

    run_fairseq_train(root / "data", "regression", tmp_path, "--lr=1e-12", "--max-update=2").ok()
    model = convert_checkpoint(tmp_path, root / "data")
    assert np.abs(predict_values(model)).max() < 5
    assert mass.load(model).spec.training.sample_length == 128


def test_the_command_prints_a_price(root):
    assert float(command("mass", "predict", root / "trained", stdin="huge villa no 1\n").ok().out) > 800_000


def test_training_keeps_the_weights_that_fit_the_new_scale(root, tmp_path):
    """The initial weights rank the texts perfectly, so a correlation could not tell that they are off by half."""
    data = prepare_scores(tmp_path / "data", 2 * PRICES, like=root / "data")
    fine_tune(data, root / "trained", tmp_path / "model", *TRAINING)
    assert predict_values(tmp_path / "model") == pytest.approx(2 * PRICES, abs=80_000)
    assert json.loads((tmp_path / "model/run.json").read_bytes())["flags"]["best-checkpoint-metric"] == "mse"
