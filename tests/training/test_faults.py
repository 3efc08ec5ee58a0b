"""Kills, signals, a full disk and a lack of memory. `scripts/kills.py` is the long form."""

import json
import re
import shutil
import signal

import faults
import pytest
import torch
from harness import SAMPLE, TOY, command, train, weights

from mass.interop.pickles import load_pickle
from mass.store.lock import locked

LAST, BEST = "checkpoint_last.pt", "checkpoint_best.pt"
# A falling loss that is told to rise: the first validation stays the best, and later ones cannot make up for its loss.
FIRST_IS_BEST = ["--best-checkpoint-metric=loss", "--maximize-best-checkpoint-metric"]
# Two updates an epoch. No score is ever better by so much, so the rate is halved after every second epoch.
PLATEAU = ["--lr-scheduler=reduce_lr_on_plateau", "--lr-patience=1", "--lr-threshold=0.9", "--lr-shrink=0.5"]
STOCK = ["--mt_steps=en-zh", "--batch-size=8", "--dropout=0.1", "--max-update=12", *PLATEAU]
HALF = [*STOCK, "--fp16", "--fp16-init-scale=4"]


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def saved(folder):
    return load_pickle(folder / LAST, "--save-dir")


def assert_same_weights(folder, other):
    for name in (LAST, BEST):
        torch.testing.assert_close(weights(folder / name), weights(other / name), atol=0, rtol=0)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """16 pairs, for training and for validation."""
    folder = tmp_path_factory.mktemp("few")
    for lang in ("en", "zh"):
        (folder / f"text.{lang}").write_bytes(b"".join((SAMPLE / f"train.{lang}").read_bytes().splitlines(True)[:16]))
    text = ["--langs=en,zh", "--train", folder / "text", "--valid", folder / "text", "--pairs-as-mono"]
    command("mass", "prepare", "parallel", *text, "--out", folder / "data").ok()
    return folder / "data"


@pytest.fixture(scope="module")
def unbroken(few, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert float(train(few, folder, *STOCK).ok().logs("train_inner")[-1]["lr"]) == 2e-3 / 4
    return folder


def test_a_recipe_that_is_killed_while_it_saves_ends_like_an_unbroken_one(few, tmp_path):
    flags = [*TOY, *FIRST_IS_BEST, "--recipe=mass+bt", "--max-update=7", "--batch-size=4", "--batch-size-valid=16"]
    flags += ["--dropout=0.1", "--lr=1e-3", "--save-interval-updates=3"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    command("mass", "train", few, "--save-dir", whole, *flags).ok()
    # With weights exported but no checkpoint; between a best score and its export; with only the initial weights
    # exported; after the last checkpoint.
    for path in (f"pretrained/{LAST}", "model.safetensors", LAST, "curves.png"):
        run = command("mass", "train", few, "--save-dir", killed, *flags, before=faults.kill_before(killed / path))
        assert run.code == -signal.SIGKILL, run.err
    command("mass", "train", few, "--save-dir", killed, *flags).ok()
    assert names(killed) == names(whole)
    assert_same_weights(killed, whole)
    assert (killed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    for folder in (killed, whole):
        rows = map(json.loads, (folder / "metrics.jsonl").read_bytes().splitlines())
        assert [row["update"] for row in rows if row["split"] == "valid"] == [0, 3, 5]
        record = json.loads((folder / "run.json").read_bytes())
        assert (record["best"]["update"], record["best_trained"]["update"]) == (0, 3)


@pytest.mark.pitfall
def test_fairseq_train_survives_a_kill_signals_and_a_full_disk(few, unbroken, tmp_path):
    assert train(few, tmp_path, *STOCK, before=faults.kill_before(tmp_path / LAST)).code == -signal.SIGKILL

    for update, number in (4, signal.SIGINT), (7, signal.SIGTERM):  # at the end of an epoch, and inside one
        run = train(
            few, tmp_path, *STOCK, "--num-workers=1", before=faults.at_update(update, faults.signal_all(number))
        )
        assert (run.code, "Traceback" in run.err) == (128 + number, False)
        assert f"Stopped and saved at update {update}." in run.out

    before = {name: (tmp_path / name).read_bytes() for name in names(tmp_path)}
    run = train(few, tmp_path, *STOCK, before=faults.limit_files(len(before[LAST]) // 2))
    assert (run.code, "Traceback" in run.err) == (1, False)
    assert f"{tmp_path / BEST}: File too large. The checkpoints saved so far are untouched" in run.err
    assert {name: (tmp_path / name).read_bytes() for name in names(tmp_path)} == before

    train(few, tmp_path, *STOCK).ok()
    assert names(tmp_path) == {LAST, BEST}
    assert not (tmp_path / LAST).samefile(tmp_path / BEST)
    assert_same_weights(tmp_path, unbroken)


def test_fairseq_train_leaves_a_finished_a_busy_and_a_stripped_folder_alone(few, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "copy")
    assert "has reached --max-update" in train(few, folder, *STOCK, "--max-update=11").ok().out
    with locked(folder, "unused"):
        assert "Another run" in train(few, folder, *STOCK, "--max-update=20").error()
    assert_same_weights(folder, unbroken)
    (folder / LAST).unlink()
    assert "would replace" in train(few, folder, *STOCK).error()


@pytest.mark.parametrize("name", ["metrics.jsonl", "sentencepiece.model"])
def test_mass_train_replaces_no_file_of_the_user(few, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"holds {name}" in command("mass", "train", few, "--save-dir", tmp_path, "--max-update=1").error()
    assert names(tmp_path) == {name}


def train_in_two(data, folder, *flags, fault=None):
    meeting = f"--distributed-init-method=file://{folder.with_suffix('.meeting')}"
    return train(data, folder, *flags, "--distributed-world-size=2", meeting, before=faults.on_two_devices(fault))


def test_an_empty_last_batch_does_not_hide_the_real_one_before_it(few, tmp_path):
    # Three batches for two ranks that accumulate twice: the second rank has a real one and then an empty one.
    flags = ["--mt_steps=en-zh", "--optimizer=sgd", "--lr=1", "--dropout=0", "--precision=fp32", "--max-update=1"]
    flags += ["--batch-size=6", "--required-batch-size-multiple=1"]
    train_in_two(few, tmp_path / "two", *flags, "--update-freq=2").ok()
    train(few, tmp_path / "one", *flags, "--update-freq=3").ok()
    torch.testing.assert_close(weights(tmp_path / "two" / LAST), weights(tmp_path / "one" / LAST), atol=1e-5, rtol=0)


def test_a_signal_to_the_launcher_stops_both_ranks_with_a_checkpoint(few, tmp_path):
    fault = faults.at_update(2, faults.signal_parent(signal.SIGTERM), rank=1)
    run = train_in_two(few, tmp_path / "two", *STOCK, "--max-update=500", "--ddp-backend=legacy_ddp", fault=fault)
    assert (run.code, "Traceback" in run.err) == (128 + signal.SIGTERM, False)
    assert "Stopped and saved" in run.out


@pytest.mark.pitfall
def test_one_rank_out_of_memory_ends_both_and_names_the_flag(few, tmp_path):
    run = train_in_two(few, tmp_path / "two", *STOCK, fault=faults.at_update(2, faults.run_out_of_memory, rank=1))
    assert run.code == 1
    assert "Out of memory at update 2. Lower --max-tokens" in run.err


def test_one_process_skips_batches_that_lack_memory_but_not_for_ever(few, tmp_path):
    run = train(few, tmp_path, *STOCK, before=faults.at_update(1, faults.run_out_of_memory))
    assert run.out.count("attempting to recover") == 10
    assert "Out of memory at update 1" in run.error()


@pytest.mark.pitfall
def test_a_run_in_two_parts_has_the_weights_rate_and_patience_of_a_whole_one(few, tmp_path):
    flags = [*STOCK, *FIRST_IS_BEST, "--patience=50"]
    for name, updates in ("whole", 20), ("parts", 7), ("parts", 20):
        train(few, tmp_path / name, *flags, f"--max-update={updates}").ok()
    assert_same_weights(tmp_path / "parts", tmp_path / "whole")
    for state in map(saved, (tmp_path / "whole", tmp_path / "parts")):
        assert state["extra_state"]["patience"]["num_runs"] == 9  # the epochs after the first
        assert state["last_optimizer_state"]["param_groups"][0]["lr"] == 2e-3 / 16


@pytest.mark.pitfall
def test_one_overflow_in_fp16_skips_one_update(few, tmp_path):
    run = train(few, tmp_path, *HALF, "--optimizer=muon", "--max-update=3", before=faults.in_fp16({2})).ok()
    logs = [(log["num_updates"], log["epoch"], float(log["loss_scale"])) for log in run.logs("train_inner")]
    assert logs == [("1", 1, 4), ("2", 2, 2), ("3", 2, 2)]
    assert_goes_on_in_bf16(few, tmp_path, 4, "--optimizer=muon")


@pytest.mark.pitfall
def test_a_lasting_overflow_keeps_the_checkpoint_and_its_advice_works(few, tmp_path):
    train(few, tmp_path, *HALF, "--max-update=2", before=faults.in_fp16(())).ok()
    good = weights(tmp_path / LAST)
    run = train(few, tmp_path, *HALF, "--min-loss-scale=0.3", before=faults.in_fp16(range(100)))
    assert re.search(r"diverged at update 3 .* Use --bf16", run.error())
    torch.testing.assert_close(weights(tmp_path / LAST), good, atol=0, rtol=0)

    (whole,) = saved(tmp_path)["last_optimizer_state"]["state"].values()  # under --fp16, Adam sees one vector
    parts = assert_goes_on_in_bf16(few, tmp_path, 3, "--optimizer-overrides={'betas': (0.9, 0.999999)}")
    squares = torch.cat([state["exp_avg_sq"].flatten() for state in parts])
    torch.testing.assert_close(squares, whole["exp_avg_sq"], atol=1e-5, rtol=0.01)
    assert whole["exp_avg_sq"].max() > 1e-4


def assert_goes_on_in_bf16(data, folder, update, *flags):
    run = train(data, folder, *STOCK, "--bf16", f"--max-update={update}", *flags).ok()
    assert [log["num_updates"] for log in run.logs("train_inner")] == [str(update)]
    states = saved(folder)["last_optimizer_state"]["state"].values()
    assert {int(state["step"]) for state in states if "step" in state} == {update}
    return states


@pytest.mark.pitfall
@pytest.mark.parametrize(
    ("flags", "cause"), [("--lr=1e30", "validation loss is"), ("--lr=1e40 --disable-validation", "not finite")]
)
def test_an_update_that_ruins_the_weights_is_not_saved(few, unbroken, tmp_path, flags, cause):
    folder = shutil.copytree(unbroken, tmp_path / "copy")
    run = train(few, folder, "--mt_steps=en-zh", "--max-update=13", "--reset-lr-scheduler", *flags.split())
    assert (run.code, "Traceback" in run.err) == (1, False)
    assert re.search(f"diverged at update 13 .*{cause}", run.err)
    assert_same_weights(folder, unbroken)
