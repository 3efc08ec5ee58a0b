"""Fine-tuning from raw files to scores."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ENV, ROOT, command, train

from mass.cli import main
from mass.inference.folder import StoredModel

QUICK = ["--lr=4e-3", "--max-epoch=16", "--precision=fp32", "--batch-size=16"]


def commands_of(script, folder, *arguments, **variables):
    """What a recipe asks of `mass`. Starting each command afresh would take longer than the training."""
    # A recipe deletes its temporary --config file when the command ends.
    keep_config = 'if [ "$2" = --config ]; then cp "$3" config; shift 3; set -- train --config "$PWD/config" "$@"; fi'
    (folder / "mass").write_text(f"#!/bin/sh\n{keep_config}\nprintf '%s\\t' \"$@\" >> calls; echo >> calls\n")
    (folder / "mass").chmod(0o755)
    env = ENV | variables | {"PATH": f"{folder}:{ENV['PATH']}"}
    subprocess.run([ROOT / "scripts/fine-tuning" / script, *arguments], cwd=folder, env=env, check=True)
    return [line.split("\t")[:-1] for line in (folder / "calls").read_text().splitlines()]


def best_scores(model):
    return json.loads((model / "run.json").read_text())["best"]


def evaluated(capsys, *arguments):
    capsys.readouterr()
    main(["evaluate", *map(str, arguments), "--json"])
    return {name: row.get("score") for name, row in json.loads(capsys.readouterr().out).items()}


@pytest.mark.parametrize(
    ("script", "kind", "metric", "published"),
    [
        ("glue.sh", "scored", "spearman", "0"),
        ("squad.sh", "squad", "f1", "1"),
        ("choices.sh", "choices", "accuracy", "0"),
    ],
)
def test_a_recipe_learns_and_evaluation_repeats_validation(animals, tmp_path, capsys, script, kind, metric, published):
    raw, out = tmp_path / "my files/STS-B", tmp_path / "my run"
    raw.mkdir(parents=True)
    files = [shutil.copy(animals / f"{kind}.{a}", raw / f"{b}.tsv") for a, b in (("train", "train"), ("valid", "dev"))]
    inputs = {"glue.sh": [raw], "squad.sh": files, "choices.sh": ["codah", *files]}[script]
    variables = {"MODEL": str(animals / "start"), "PUBLISHED": published}
    prepare, training, evaluate = commands_of(script, tmp_path, *inputs, out, *QUICK, **variables)
    main(prepare)
    command("mass", *training).ok()
    assert json.loads((out / "model/run.json").read_text())["flags"]["best-checkpoint-metric"] == metric
    best = best_scores(out / "model")
    assert best[metric] > 85
    assert evaluated(capsys, *evaluate[1:])[metric] > 85
    assert evaluated(capsys, out / "model", out / "data")[metric] == pytest.approx(best[metric], abs=0.01)


@pytest.mark.pitfall
def test_multilabel_data_trains_a_text_cnn_that_remembers_how(animals, tmp_path, capsys):
    flags = [*QUICK[2:], "--lr=0.03", "--max-epoch=8", "--arch=mass_text_cnn_toy", "--tokens-per-sample=20"]
    flags += ["--validate-interval=3", "--save-interval=3"]
    command("mass", "train", animals / "multilabel", "--save-dir", tmp_path, *flags).ok()
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows if "micro_f1" in row] == [3, 6, 8]
    assert evaluated(capsys, tmp_path, animals / "multilabel")["mean_f1"] > 85
    spec = StoredModel.read(tmp_path).spec
    assert (spec.training.sample_length, spec.heads["labels"].may_be_empty) == (20, False)


def test_the_encoder_of_a_translation_model_becomes_a_classifier(data, animals, tmp_path):
    train(data, tmp_path, "--mt_steps=en-zh", "--max-update=2", "--disable-validation").ok()
    translator = tmp_path / "checkpoint_last.pt"
    splits = [f"--{split}={animals / f'labelled.{split}'}" for split in ("train", "valid")]
    main(["prepare", "labelled", *splits, f"--like={data}", f"--out={tmp_path / 'data'}"])
    command("mass", "train", tmp_path / "data", "--save-dir", tmp_path / "model", "--init", translator, *QUICK).ok()
    assert "dropped: decoders." in (tmp_path / "model/train.log").read_text("utf-8")
    assert best_scores(tmp_path / "model")["matthews"] > 50


def test_two_processes_score_the_whole_split_once(animals, tmp_path):
    # Three batches, so that one process is left with a dummy.
    flags = ["--task=regression", "--arch=mass_start", f"--reload-checkpoint={animals / 'start'}", "--batch-size=8"]
    flags += ["--optimizer=adamw", "--lr=1e-12", "--max-update=1", "--precision=fp32", "--log-format=json", "--cpu"]
    flags += ["--user-dir=mass", f"--save-dir={tmp_path}", "--best-checkpoint-metric=pearson"]
    flags += ["--distributed-world-size=2", "--distributed-no-spawn", f"--distributed-init-method=file://{tmp_path}/rv"]
    with ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(command, "train", animals / "scored", *flags, f"--distributed-rank={n}") for n in (0, 1)]
    two, _ = (rank.result().ok() for rank in ranks)
    two = two.logs("valid")[-1]
    again = ["--user-dir=mass", "--task=regression", "--log-format=json", "--path", tmp_path / "checkpoint_last.pt"]
    one = command("validate", animals / "scored", *again).ok().logs("valid")[-1]
    for name in ("valid_pearson", "valid_spearman", "valid_mse"):
        assert float(two[name]) == pytest.approx(float(one[name]), abs=0.01)
