"""What `mass train` keeps and reports: the best weights, the last line, the losses and the exit status."""

import json
import math
import re
import shutil
import time
from functools import partial

import faults
import pytest
import torch
from harness import ROOT, SAMPLE, TOY, command, train, weights

from mass.cli import main
from mass.inference.folder import StoredModel
from mass.training.flags import parse_duration
from mass.training.record import Record
from mass.training.report import describe_chance_level, describe_undertraining

LAST, BEST = "checkpoint_last.pt", "checkpoint_best.pt"
BY_BLEU = "--best-checkpoint-metric=bleu"
STORED = ROOT / "tests/stored"


def run_training(data, directory, *flags, before=None):
    return command("mass", "train", data, "--save-dir", directory, *flags, before=before)


def read_rows(directory, split):
    rows = map(json.loads, (directory / "metrics.jsonl").read_bytes().splitlines())
    return [row for row in rows if row["split"] == split]


def read_record(directory):
    return json.loads((directory / "run.json").read_bytes())


def assert_model_has_weights(directory, expected):
    expected = {name.removeprefix("network."): tensor for name, tensor in expected.items()}
    torch.testing.assert_close(dict(StoredModel.read(directory).weights), expected, atol=0, rtol=0)


def evaluate_loss(capsys, model, data):
    capsys.readouterr()
    main(["evaluate", str(model), str(data), "--json"])
    return json.loads(capsys.readouterr().out)["loss"]["score"]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """16 pairs, for training and for validation."""
    directory = tmp_path_factory.mktemp("pairs")
    for lang in ("en", "zh"):
        lines = (SAMPLE / f"train.{lang}").read_bytes().splitlines(keepends=True)
        (directory / f"text.{lang}").write_bytes(b"".join(lines[:16]))
    text = ["--langs=en,zh", "--train", directory / "text", "--valid", directory / "text"]
    command("mass", "prepare", "parallel", *text, "--out", directory / "data").ok()
    return directory / "data"


@pytest.fixture(scope="module")
def partly_trained(pairs, tmp_path_factory):
    directory = tmp_path_factory.mktemp("partly-trained")
    return directory, run_training(pairs, directory, *TOY, BY_BLEU, "--max-update=20").ok()


@pytest.fixture(scope="module")
def language_model(corpora, tmp_path_factory):
    directory = tmp_path_factory.mktemp("language-model")
    flags = ["--arch=mass_bert_toy", "--task=mlm", "--label-smoothing=0.3", "--max-update=4", "--precision=fp32"]
    return directory, run_training(corpora / "lines", directory, *flags).ok()


def test_initial_weights_are_kept_if_training_degrades_them(pairs, partly_trained, tmp_path):
    initial, _ = partly_trained
    flags = ["--init", initial, BY_BLEU, "--lr=1", "--save-interval-updates=2"]
    bleu = read_record(initial)["best"]["bleu"]
    for updates in (3, 4):  # the second command resumes
        run = run_training(pairs, tmp_path, *flags, f"--max-update={updates}").ok()
        trained = max(row["bleu"] for row in read_rows(tmp_path, "valid")[1:])
        assert trained < bleu
        assert f"validation BLEU {bleu:.2f}" in run.out
        assert "did not improve the validation BLEU, so the model keeps the initial weights" in run.out
        assert f"best after training: BLEU {trained:.2f}" in run.out
        assert "undertrained" not in run.out
        assert_model_has_weights(tmp_path, StoredModel.read(initial).weights)
        assert_model_has_weights(tmp_path, weights(tmp_path / BEST))


def test_the_last_line_compares_with_the_initial_weights_whose_validation_changes_no_update(
    pairs, partly_trained, tmp_path
):
    initial, _ = partly_trained
    flags = ["--init", initial, BY_BLEU, "--max-update=20", "--dropout=0.1"]
    run = run_training(pairs, tmp_path / "validated", *flags).ok()
    before, after = (read_record(path)["best"] for path in (initial, tmp_path / "validated"))
    assert after["bleu"] > before["bleu"]
    assert run.out.endswith(
        f"validation BLEU {after['bleu']:.2f}, loss {after['loss']:.3f} at update 20 "
        f"(before training: BLEU {before['bleu']:.2f}, loss {before['loss']:.3f}).\n"
    )
    run_training(pairs, tmp_path / "not validated", *flags, "--validate-after-updates=1").ok()
    assert [row["update"] for row in read_rows(tmp_path / "not validated", "valid")] == [20]
    assert_model_has_weights(tmp_path / "validated", weights(tmp_path / "not validated" / LAST))


def test_a_failed_first_update_leaves_the_directory_open_to_other_flags(pairs, partly_trained, tmp_path):
    flags = ["--init", partly_trained[0], "--max-update=1", "--best-checkpoint-metric=loss"]
    failed = run_training(pairs, tmp_path, *flags, before=faults.at_update(1, faults.run_out_of_memory))
    assert "Out of memory" in failed.error()
    run_training(pairs, tmp_path, *flags, "--batch-size=2").ok()
    assert read_record(tmp_path)["flags"]["batch-size"] == "2"


def test_two_processes_validate_initial_weights_on_steps_that_they_do_not_train(pairs, partly_trained, tmp_path):
    # Three batches, so that one process needs a dummy batch in the second update.
    flags = ["--init", partly_trained[0], "--memt_steps=en-zh", "--valid-lang-pairs=en-zh", "--batch-size=6", BY_BLEU]
    flags += ["--max-update=2", "--distributed-world-size=2", f"--distributed-init-method=file://{tmp_path}/rendezvous"]
    run_training(pairs, tmp_path / "model", *flags, before=faults.on_two_devices()).ok()
    assert read_record(tmp_path / "model")["initial"]["bleu"] == read_record(partly_trained[0])["best"]["bleu"]


def test_a_new_head_is_validated_within_the_budget_and_a_short_budget_is_reported(corpora, language_model, tmp_path):
    # On this clock, an update takes 10 seconds and a validation 20.
    flags = ["--init", language_model[0], "--budget=100s", "--max-epoch=4", "--batch-size=4"]
    run = run_training(corpora / "labelled", tmp_path, *flags, before=partial(faults.simulate_clock, 10, 20)).ok()
    record = read_record(tmp_path)
    assert "new: classification head" in run.err
    assert [row["update"] for row in read_rows(tmp_path, "valid")] == [0, record["reached"]["max-update"]]
    assert record["reached"]["max-update"] <= 5
    assert 20 <= record["overhead_seconds"] < 30
    epochs = f"{record['reached']['max-epoch']:.2g}"
    assert f"epoch {epochs} of 4, update" in run.err
    advice = re.search(
        f"undertrained: the budget ended training after {epochs} of the 4 epochs.* --budget (\\w+)", run.out
    )
    required_seconds = 4 * math.ceil(297 / 4) * 10
    assert required_seconds < parse_duration(advice[1]) < 1.4 * required_seconds


def test_a_short_run_from_scratch_is_undertrained_until_it_continues_with_the_advised_budget(pairs, tmp_path):
    flags = [*TOY, "--disable-validation", "--batch-size=1", "--optimizer=adamw", "--precision=fp32"]
    clock = partial(faults.simulate_clock, 10, 1)
    short = run_training(pairs, tmp_path, *flags, "--budget=35s", before=clock).ok()
    assert "100%" not in short.err
    advice = re.search(
        r"undertrained: the budget ended training after 0.25 of the 13 epochs.* --budget (\w+)", short.out
    )
    assert "undertrained" not in run_training(pairs, tmp_path, *flags, "--budget", advice[1], before=clock).ok().out


@pytest.mark.parametrize(
    ("changes", "is_undertrained"),
    [
        ({}, True),
        ({"stopped_by": "max-update"}, True),
        ({"min_epochs": 3}, False),
        ({"stopped_by": None}, False),  # early stopping
        ({"best_trained": {"update": 20}}, False),  # it overfits already
        ({"best_trained": {"update": 100, "selection_score": 100}}, False),
        ({"stopped_by": "max-epoch", "init_fingerprint": "0"}, False),  # the user's choice of epochs
        ({"earlier": {"max-epoch": 6, "max-update": 300, "budget": 30}}, False),
    ],
)
def test_only_a_run_that_was_cut_short_is_undertrained(changes, is_undertrained):
    fields = {"data": "", "init": None, "init_fingerprint": None, "flags": {"best-checkpoint-metric": "accuracy"}}
    fields |= {"limits": {"budget": 10}, "last_epoch": 150, "interval": 20, "overhead_seconds": 1, "min_epochs": 10}
    fields |= {"stopped_by": "budget", "reached": {"max-epoch": 2, "max-update": 100, "budget": 10}}
    assert bool(describe_undertraining(Record(**fields | changes))) == is_undertrained


@pytest.mark.parametrize(
    ("scores", "is_chance_level"),
    [
        ({"accuracy": 90, "matthews": 0}, True),  # it always predicts the majority class
        ({"accuracy": 60, "matthews": 20}, False),
        ({"pearson": -3}, True),
        ({"bleu": 0}, False),
    ],
)
def test_a_model_at_chance_level_is_reported(scores, is_chance_level):
    record = Record("", None, None, {}, {}, last_epoch=1, interval=1, overhead_seconds=0, best=scores)
    assert bool(describe_chance_level(record)) == is_chance_level


def test_the_loss_is_that_of_mass_evaluate_everywhere(corpora, language_model, capsys):
    directory, run = language_model
    expected, (*_, row) = evaluate_loss(capsys, directory, corpora / "lines"), read_rows(directory, "valid")
    shown = [float(re.findall(r"validation .*loss ([\d.]+)", text)[-1]) for text in (run.out, run.err)]
    assert [*shown, row["loss"], read_record(directory)["best"]["loss"]] == pytest.approx([expected] * 4, abs=2e-3)
    assert [name for name in row if "loss" in name] == ["loss"]
    log = (directory / "train.log").read_text()
    for split, nats in ("valid", expected), ("train", read_rows(directory, "train")[-1]["loss"]):
        bits = re.findall(rf"\| {split} \| .* nll_loss ([\d.]+)", log)[-1]
        assert float(bits) * math.log(2) == pytest.approx(nats, abs=0.05)  # training averages by update, not by token


def test_a_run_of_version_1_resumes_with_its_best_score(tmp_path):
    directory = shutil.copytree(STORED / "zoo-v2/models/lines", tmp_path / "model")
    record, before = read_record(directory), StoredModel.read(directory).weights
    # Without the curriculum, the best weights are kept. In nats, a loss of up to 5.06 bits would beat their 3.508.
    del record["flags"]["concept-curriculum"]
    (directory / "run.json").write_text(json.dumps(record))
    flags = ["--max-update=42", "--lr=0.3", "--decay-share=0.01"]
    run = run_training(STORED / "zoo-v2/data/lines", directory, *flags).ok()
    losses = {row["update"]: row["loss"] for row in read_rows(directory, "valid")}
    assert losses[40] == pytest.approx(3.508 * math.log(2), abs=1e-4)
    assert losses[40] < losses[42] < 3.508
    assert "loss 2.432 at update 40" in run.out
    assert_model_has_weights(directory, before)


def test_ema_weights_are_validated_exported_and_resumed_exactly(corpora, tmp_path, capsys):
    flags = ["--arch=mass_gpt2_toy", "--store-ema", "--ema-update-freq=2", "--precision=fp32"]
    flags += ["--lr-scheduler=fixed", "--lr=0.01", "--warmup-updates=1", "--encoder-layers=1", "--batch-size=4"]
    for name, updates in ("whole", 8), ("parts", 3), ("parts", 8):
        run_training(corpora / "lines", tmp_path / name, *flags, f"--max-update={updates}").ok()
    state = torch.load(tmp_path / "whole" / LAST)
    averaged, trained = state["extra_state"]["ema"], state["model"]
    assert not any(torch.equal(averaged[name], trained[name]) for name in trained if trained[name].dim() == 2)
    assert_model_has_weights(tmp_path / "whole", averaged)
    assert_model_has_weights(tmp_path / "parts", averaged)
    first, *_, last = read_rows(tmp_path / "parts", "valid")
    assert last["loss"] == pytest.approx(evaluate_loss(capsys, tmp_path / "whole", corpora / "lines"), abs=2e-3)
    assert last["loss"] < first["loss"] - 0.05  # at fairseq's default decay, the average would stay at its start


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("has_init_method", [True, False])
def test_several_processes_without_a_gpu_are_an_error(pairs, tmp_path, has_init_method):
    flags = ["--max-update=1", "--distributed-world-size=2"]
    flags += [f"--distributed-init-method=file://{tmp_path}/rendezvous"] * has_init_method
    for run in (run_training(pairs, tmp_path / "model", *flags), train(pairs, tmp_path / "model", *flags)):
        assert "starts one process per GPU, and torch finds 0 GPUs" in run.error()
    assert not (tmp_path / "model").exists()


def test_a_limit_that_allows_no_update_is_an_error(pairs, tmp_path):
    run = run_training(pairs, tmp_path / "model", *TOY, "--max-update=5", "--stop-min-lr=1")
    assert "would end training before the first update" in run.error()


def test_a_finished_run_rebuilds_a_missing_model_or_fails(pairs, partly_trained, tmp_path):
    directory = shutil.copytree(partly_trained[0], tmp_path / "copy")
    (directory / "model.safetensors").unlink()
    assert f"rebuilt from {BEST}" in run_training(pairs, directory).ok().err
    assert_model_has_weights(directory, StoredModel.read(partly_trained[0]).weights)

    (directory / "model.json").unlink()
    record = read_record(directory)
    (directory / "run.json").write_text(json.dumps(record | {"best": record["best"] | {"update": 7}}))
    assert "no checkpoint holds its weights of update 7" in run_training(pairs, directory).error()


@pytest.mark.parametrize("process_count", [1, 2])
def test_the_heartbeat_timeout_ends_a_stalled_run(pairs, tmp_path, process_count):
    flags = [*TOY, "--max-update=9", "--heartbeat-timeout=2", "--disable-validation"]
    stall = faults.at_update(3, partial(time.sleep, 3600), rank=process_count - 1)
    if process_count == 2:
        flags += ["--distributed-world-size=2", f"--distributed-init-method=file://{tmp_path}/rendezvous"]
        stall = faults.on_two_devices(stall)
    run = run_training(pairs, tmp_path / "model", *flags, before=stall)
    assert run.code == 1
    assert "No progress within --heartbeat-timeout 2 seconds" in run.err


def test_the_terminal_summarizes_the_settings_and_the_log_has_the_command(partly_trained, language_model):
    for directory, run in (partly_trained, language_model):
        flags = read_record(directory)["flags"]
        assert f"learning rate {flags['lr']}" in run.err
        assert re.search(r"^Batch size: +[\d,]+ tokens$", run.err, flags=re.MULTILINE)
        assert max(map(len, run.err.splitlines())) < 120
        assert not re.search("fairseq-train|any_language|xmasked|mass_|nll_loss|matrix products", run.err + run.out)
        assert "\nfairseq-train " in (directory / "train.log").read_text()


def test_print_command_shows_the_command_of_a_finished_run(pairs, partly_trained):
    directory, _ = partly_trained
    _, line = run_training(pairs, directory, "--print-command").ok().err.splitlines()
    assert line.startswith("fairseq-train ")
    assert f"\n{line}\n" in (directory / "train.log").read_text()


def test_help_lists_the_common_options_and_an_example(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--help"])
    pattern = r"--lr .*learning rate.*--batch-size .*batch size.*--max-epoch .*epochs.*example:\n  mass train "
    assert re.search(pattern, capsys.readouterr().out, flags=re.DOTALL)
