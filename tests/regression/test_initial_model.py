"""What training takes from the model that it starts from."""

import json
from dataclasses import replace

import pytest
import torch
from fairseq import tasks
from fine_tuning_runs import evaluate_model, fine_tune, prepare_records, save_random_model
from harness import command, train

import mass
from mass.cli import main
from mass.inference.folder import StoredModel
from mass.training.configure import configuration

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # hydra's, about how fairseq calls it


@pytest.mark.parametrize(
    ("labels", "expected_rows"),
    [
        (["positive", "negative"], {"negative": 1, "positive": 0}),
        (["0", "1"], {"0": 0, "1": 1}),
        (["NEGATIVE", "NEUTRAL", "POSITIVE"], {"NEGATIVE": 1, "POSITIVE": 0}),
        (["sport", "weather"], {}),
    ],
)
def test_a_classifier_keeps_the_weights_of_the_labels_that_it_knows(tmp_path, labels, expected_rows):
    rows = ["label\ttext", *(f"{label}\tsome text {number}" for number in range(3) for label in labels)]
    data = prepare_records(tmp_path / "data", "labelled", rows, "--subwords=space")
    initial = save_random_model(data, tmp_path / "initial", "cls", ["POSITIVE", "NEGATIVE"])
    fine_tune(data, initial, tmp_path / "model", "--lr=1e-12", "--max-update=1")
    before, after = (StoredModel.read(path) for path in (initial, tmp_path / "model"))
    kept_rows = {
        label: index
        for label, row in zip(after.spec.heads["cls"].labels, after.weights["heads.cls.weight"], strict=True)
        for index, old_row in enumerate(before.weights["heads.cls.weight"])
        if torch.allclose(row, old_row, atol=1e-6)
    }
    assert kept_rows == expected_rows
    assert (after.spec.input.header, after.spec.input.text_columns) == (("label", "text"), ("text",))


def test_generation_defaults_survive_fine_tuning(data, tmp_path):
    train(data, tmp_path, "--mt_steps=en-zh", "--max-update=1", "--disable-validation").ok()
    main(
        ["convert", str(tmp_path / "checkpoint_last.pt"), f"--dicts={data}", "--to=mass", f"--out={tmp_path / 'plain'}"]
    )
    model, defaults = StoredModel.read(tmp_path / "plain"), {"beam": 3, "min_length": 2}
    replace(model, spec=replace(model.spec, generation=defaults)).save(tmp_path / "initial")
    flags = ["--max-update=1", "--disable-validation"]
    command("mass", "train", data, "--init", tmp_path / "initial", "--save-dir", tmp_path / "model", *flags).ok()
    assert mass.load(tmp_path / "model").spec.generation == defaults


@pytest.mark.parametrize(("arch", "expected"), [("mass_pegasus_toy", "gsg"), ("mass_bart_toy", "bart")])
def test_training_and_evaluation_choose_the_same_task(corpora, tmp_path, capsys, arch, expected):
    data, flags = corpora / "docs", ["--max-update=1", "--max-tokens=600", "--disable-validation"]
    options = ["--user-dir=mass", f"--task={expected}", f"--arch={arch}", "--optimizer=adam", "--save-dir", tmp_path]
    command("train", data, *options, *flags).ok()
    initial = tmp_path / "initial"
    main(["convert", str(tmp_path / "checkpoint_last.pt"), f"--dicts={data}", "--to=mass", f"--out={initial}"])
    command("mass", "train", data, "--init", initial, "--save-dir", tmp_path / "model", *flags).ok()
    assert json.loads((tmp_path / "model/run.json").read_bytes())["flags"]["task"] == expected
    assert f"task:{expected}|" in evaluate_model(capsys, initial, data)["loss"]["signature"]


def test_cross_lingual_lm_draws_new_masks_in_each_epoch(corpora, tmp_path):
    (tmp_path / "dict.txt").symlink_to(corpora / "lines/dict.txt")
    for suffix in ("bin", "idx"):
        (tmp_path / f"train.en.{suffix}").symlink_to(corpora / f"lines/train.{suffix}")
    flags = ["--task=cross_lingual_lm", "--monolingual-langs=en", "--tokens-per-sample=64", "--masked-lm-only"]
    flags += ["--criterion=legacy_masked_lm_loss", "--arch=mass_xlmr_toy", "--optimizer=adam", "--batch-size=1000"]
    mass.register()
    config = configuration([str(tmp_path), *flags, f"--save-dir={tmp_path}"])
    task = tasks.setup_task(config.task)
    task.build_model(config.model)

    def read_targets(epoch):
        """Request the iterator as fairseq's trainer does, with a loader worker."""
        batches = task.get_batch_iterator(task.dataset("train"), max_sentences=1000, num_workers=1, epoch=epoch)
        (batch,) = batches.next_epoch_itr()
        return batch["lm_target"].tolist()

    task.load_dataset("train")
    first, second = read_targets(1), read_targets(2)
    task.load_dataset("train", epoch=2)  # as when a run resumes
    assert first != second == read_targets(2)
