"""`mass train`, through the command."""

import json
import shlex
import shutil
import signal
import subprocess
import time

import pytest
import torch
from harness import BIN, SAMPLE, TOY, command, weights

from mass.inference.folder import StoredModel
from mass.store.folder import DataFolder
from mass.store.lock import locked

LAST = "checkpoint_last.pt"


def mass_train(data, folder, *flags):
    """On the pairs alone, unless the flags name steps."""
    recipe = [] if any("_steps" in str(flag) for flag in flags) else ["--recipe=mt"]
    return command("mass", "train", data, "--save-dir", folder, *recipe, *flags, "--print-command")


def rows(folder, split):
    return [
        row for row in map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()) if row["split"] == split
    ]


def printed(run):
    return shlex.split(next(line for line in run.err.split("\n") if line.startswith("fairseq-train ")))[1:]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "a model"
    return folder, mass_train(data, folder, *TOY, "--max-epoch=8", "--batch-size=50", "--subword-dropout=0.1").ok()


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "copy")


def test_a_run_leaves_a_model_its_curves_and_one_line_of_output(trained):
    folder, run = trained
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert [row["update"] for row in rows(folder, "valid")] == [20, 40, 60, 64]
    assert rows(folder, "train")[-1]["lr"] == 0
    assert run.out.count("\n") == 1
    assert f"BLEU {max(row['bleu'] for row in rows(folder, 'valid')):.2f}" in run.out
    assert "fairseq_cli" not in run.err
    assert "fairseq_cli" in (folder / "train.log").read_text()
    best = {key.removeprefix("network."): value for key, value in weights(folder / "checkpoint_best.pt").items()}
    torch.testing.assert_close(dict(StoredModel.read(folder).weights), best, atol=0, rtol=0)


def test_the_printed_command_trains_the_same_weights(trained, tmp_path):
    folder, run = trained
    command("train", *printed(run), "--save-dir", tmp_path).ok()
    torch.testing.assert_close(weights(tmp_path / LAST), weights(folder / LAST), atol=0, rtol=0)


def test_validation_bleu_is_that_of_the_raw_chinese_text(full_data, tmp_path):
    mass_train(full_data, tmp_path, "--max-update=100", "--precision=fp32", "--save-interval-updates=100").ok()
    source, target = DataFolder(full_data).parallel("valid", "en", "zh")
    limit = [f"--max-length-a={1.5 * target.sizes.sum() / source.sizes.sum()}", "--max-length-b=10"]
    output = (
        command("mass", "generate", tmp_path, "--beam=1", *limit, stdin=(SAMPLE / "valid.en").read_bytes()).ok().out
    )
    scored = command("mass", "score", "bleu", "--json", "--ref", SAMPLE / "valid.zh", stdin=output).ok()
    assert rows(tmp_path, "valid")[-1]["bleu"] > 10
    assert rows(tmp_path, "valid")[-1]["bleu"] == pytest.approx(json.loads(scored.out)["score"], abs=0.3)


def test_a_finished_run_does_nothing_and_a_larger_limit_continues_it(data, copy):
    before = (copy / LAST).read_bytes()
    for flags in ([], ["--max-epoch=8"], ["--max-epoch=3"], ["--max-update=64"]):
        assert "already finished" in mass_train(data, copy, *flags).ok().out
    assert (copy / LAST).read_bytes() == before
    run = mass_train(data, copy, "--max-update=80").ok()
    assert "--encoder-embed-dim=32" in printed(run)
    assert [row["update"] for row in rows(copy, "valid")] == [20, 40, 60, 64, 80]


def test_a_stopped_run_resumes_to_the_same_weights(data, tmp_path):
    flags = [*TOY, "--recipe=mt", "--max-update=150", "--dropout=0.1"]
    mass_train(data, tmp_path / "unbroken", *flags).ok()
    folder = tmp_path / "stopped"
    process = subprocess.Popen(
        [BIN / "mass", "train", data, "--save-dir", folder, *flags], stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and not (
        (folder / "metrics.jsonl").exists() and (folder / "metrics.jsonl").stat().st_size
    ):
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    assert "The same command resumes" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    mass_train(data, folder, *flags).ok()
    torch.testing.assert_close(weights(folder / LAST), weights(tmp_path / "unbroken" / LAST), atol=0, rtol=0)
    assert [row["bleu"] for row in rows(folder, "valid")] == [
        row["bleu"] for row in rows(tmp_path / "unbroken", "valid")
    ]


def test_a_budget_ends_the_run_annealed_and_is_remembered(full_data, tmp_path):
    mass_train(full_data, tmp_path, "--budget=5s").ok()
    assert rows(tmp_path, "train")[-1]["lr"] == 0
    assert "already finished" in mass_train(full_data, tmp_path, "--budget=5s").ok().out
    updates = rows(tmp_path, "train")[-1]["update"]
    mass_train(full_data, tmp_path, "--budget=9s").ok()
    assert rows(tmp_path, "train")[-1]["update"] > updates


def test_a_run_that_stops_improving_anneals_and_ends_early(data, tmp_path):
    # A falling loss that is told to rise never improves.
    stuck = ["--best-checkpoint-metric=loss", "--maximize-best-checkpoint-metric", "--lr=1e-3"]
    run = mass_train(data, tmp_path, *TOY, *stuck, "--budget=1h", "--save-interval-updates=10").ok()
    assert "has stopped improving" in run.err
    assert (rows(tmp_path, "train")[-1]["update"], rows(tmp_path, "train")[-1]["lr"]) == (60, 0)


def test_max_epoch_ends_with_a_saved_model(data, tmp_path):
    mass_train(data, tmp_path, *TOY, "--max-epoch=2", "--disable-validation").ok()
    assert (rows(tmp_path, "train")[-1]["epoch"], rows(tmp_path, "train")[-1]["lr"]) == (2, 0)
    assert StoredModel.read(tmp_path).directions == [("en", "zh")]


def test_init_sets_the_architecture_and_reports_what_it_used(data, tmp_path):
    steps = ["--mass_steps", "en-en,zh-zh", "--max-update", "2"]
    assert "BLEU" not in mass_train(data, tmp_path / "pre", *TOY, *steps).ok().out
    run = mass_train(
        data, tmp_path / "tuned", "--init", tmp_path / "pre", "-s", "zh", "-t", "en", "--max-update=1", "--lr=0"
    ).ok()
    assert "unused: zh decoder, en encoder" in run.err
    start = StoredModel.read(tmp_path / "pre").weights
    assert all(torch.equal(value, start[key]) for key, value in StoredModel.read(tmp_path / "tuned").weights.items())


def test_other_flags_replace_the_defaults_and_the_command_line_beats_the_file(data, tmp_path):
    (tmp_path / "flags").write_text(
        "\ufeff# mine\r--optimizer adam --lr 0.1\r\n--lr-scheduler inverse_sqrt \\\r\n--max-update 1\r\n"
    )
    flags = [
        "--config",
        tmp_path / "flags",
        "--lr",
        "0.002",
        "--arch=xtransformer",
        *TOY,
        "--tensorboard-logdir",
        tmp_path / "board",
    ]
    words = printed(mass_train(data, tmp_path / "model", *flags).ok())
    assert {"--optimizer=adam", "--lr=0.002", "--lr-scheduler=inverse_sqrt"} <= set(words)
    encoder = StoredModel.read(tmp_path / "model").spec.encoder
    assert (encoder.positions, encoder.pre_norm, encoder.gated) == ("sinusoidal", False, False)
    assert list((tmp_path / "board/valid").glob("events.*"))


def test_resuming_something_else_is_refused(data, full_data, trained, copy):
    assert "another task" in mass_train(data, copy, "--mt_steps=zh-en", "--max-update=99").error()
    assert "another --optimizer" in mass_train(data, copy, "--optimizer=adam", "--max-update=99").error()
    assert "--reset-dataloader" in mass_train(data, copy, "--batch-size=9", "--max-update=99").error()
    assert "other data" in mass_train(full_data, copy, "--max-update=99").error()
    assert "other weights" in mass_train(data, copy, "--init", trained[0], "--max-update=99").error()
    assert "another architecture" in mass_train(data, copy, "--encoder-layers=3", "--max-update=99").error()
    assert (copy / "run.json").read_bytes() == (trained[0] / "run.json").read_bytes()


def test_a_model_is_never_overwritten_nor_shared_by_two_runs(data, copy):
    with locked(copy, "unused"):
        assert "Another run" in mass_train(data, copy, "--max-update=99").error()
    (copy / LAST).unlink()
    assert "Name a new folder" in mass_train(data, copy, "--max-update=99").error()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--budget 10", "such as 90s, 10m or 8h"),
        ("--max-update 0", "at least 1"),
        ("--max-update many", "--max-update needs a number"),
        ("--max-update 1 --no-such-flag", "unrecognized arguments: --no-such-flag"),
        ("--max-update 1 --init nope", "nope is not a local path"),
        pytest.param("--max-update 1 --init nope.pt", "nope.pt does not exist", marks=pytest.mark.pitfall),
        ("--max-update 1 --mt_steps en-fr", "dict.fr.txt"),
        ("--max-update 1 --reload_checkpoint x", "takes --init"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(data, tmp_path, flags, message):
    assert message in mass_train(data, tmp_path / "model", *flags.split()).error()
    assert not (tmp_path / "model").exists()


def test_continuing_without_validation_exports_the_last_weights_and_is_not_inherited(data, copy):
    mass_train(data, copy, "--max-update=70", "--disable-validation", "--device=cpu").ok()
    last = {key.removeprefix("network."): value for key, value in weights(copy / LAST).items()}
    torch.testing.assert_close(dict(StoredModel.read(copy).weights), last, atol=0, rtol=0)
    assert not {"--cpu", "--disable-validation"} & set(printed(mass_train(data, copy, "--max-update=72").ok()))


def test_a_run_killed_after_its_last_checkpoint_is_finished_without_training(data, copy):
    record, before = json.loads((copy / "run.json").read_text()), (copy / LAST).read_bytes()
    (copy / "run.json").write_text(json.dumps(record | {"reached": {}, "best": {}}))
    (copy / "model.safetensors").unlink()
    assert "at update 64" in mass_train(data, copy).ok().out
    assert (copy / "model.safetensors").exists()
    assert (copy / LAST).read_bytes() == before


def test_a_generous_budget_ends_at_the_most_epochs_and_a_larger_one_goes_on(tmp_path):
    flags = ["--langs=en,zh", "--train", SAMPLE / "train", "--limit=20", "--out", tmp_path / "data"]
    command("mass", "prepare", "parallel", *flags).ok()
    for budget, epochs in (("1h", 150), ("2h", 300)):
        once = ["--batch-size=50", "--save-interval-updates=1000"]
        mass_train(tmp_path / "data", tmp_path / "model", *TOY, *once, "--budget", budget).ok()
        assert rows(tmp_path / "model", "train")[-1]["epoch"] == epochs


def test_an_average_is_exported_only_if_it_validates_better(data, tmp_path):
    code = "from mass.training import supervisor as s; s._FEWEST_UPDATES_TO_AVERAGE = 0; import mass.cli as c; c.main()"
    # At a constant high rate the weights jump about, and their mean is better.
    noisy = ["--lr-scheduler=fixed", "--lr=0.1", "--warmup-updates=1", "--best-checkpoint-metric=loss"]
    flags = [*TOY, *noisy, "--recipe=mt", "--max-update=80", "--save-interval-updates=76"]
    run = subprocess.run(
        [BIN / "python", "-c", code, "train", data, "--save-dir", tmp_path, *flags], capture_output=True, text=True
    )
    assert "; kept" in run.stderr
    (earlier,), name = tmp_path.glob("checkpoint_*_76.pt"), "network.tables.shared.weight"
    mean = (weights(earlier)[name] + weights(tmp_path / LAST)[name]) / 2
    torch.testing.assert_close(StoredModel.read(tmp_path).weights["tables.shared.weight"], mean)
