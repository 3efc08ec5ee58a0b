"""Two processes on this machine, over gloo."""

import subprocess

import faults
import pytest
import torch
from harness import BIN, ENV, PLUGIN, TRAINING, train, weights

# fairseq-train, except that every rank also saves its own weights.
TRAIN_AND_SAVE = """
import os, torch
from fairseq_cli import train
from fairseq.trainer import Trainer

trainers, init = [], Trainer.__init__
Trainer.__init__ = lambda self, *args: (init(self, *args), trainers.append(self))[0]
train.cli_main()
(trainer,) = trainers
state = {"wrapper": type(trainer.model.module).__name__, "weights": trainer.get_model().state_dict()}
torch.save(state, f"{trainer.cfg.checkpoint.save_dir}/rank{os.environ['RANK']}.pt")
"""
MIXED = ["--mass_steps=en-en,zh-zh", "--memt_steps=en-zh,zh-en"]
WRAPPERS = {
    "DistributedDataParallel": [],
    "LegacyDistributedDataParallel": ["--cpu", "--distributed-backend=gloo", "--ddp-backend=legacy_ddp"],
}


def train_in_two(data, folder, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "main.py").write_text(TRAIN_AND_SAVE)
    launcher = [BIN / "torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = [*launcher, "--local-addr=127.0.0.1", "main.py", data, *PLUGIN, *TRAINING, "--save-dir", folder, *flags]
    env = {**ENV, "GLOO_SOCKET_IFNAME": "lo"}
    run = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stderr[:8000]
    first, second = (torch.load(folder / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    return first


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_ranks_end_equal_and_a_resume_changes_nothing(data, tmp_path, wrapper):
    # The low ratio leaves some batches without a step, so that the ranks' last parts differ.
    flags = [*MIXED, *WRAPPERS[wrapper], "--step-ratios=mass:zh-zh=0.2", "--batch-size=3", "--update-freq=2"]
    unbroken = train_in_two(data, tmp_path / "unbroken", *flags, "--max-update=8", "--batch-size-valid=64")
    assert unbroken["wrapper"] == wrapper
    for updates in (3, 8):
        resumed = train_in_two(data, tmp_path / "resumed", *flags, f"--max-update={updates}", "--batch-size-valid=64")
    torch.testing.assert_close(resumed["weights"], unbroken["weights"], atol=1e-6, rtol=0)


@pytest.mark.pitfall
def test_two_spawned_ranks_make_the_update_of_one_rank_that_accumulates_twice(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # each rank must find the plugin from there
    # 400 pairs make five batches, so in the last update one rank has only a dummy batch.
    flags = [*MIXED, "--optimizer=sgd", "--lr=0.1", "--dropout=0", "--precision=fp32", "--max-epoch=1"]
    flags += ["--batch-size=80", "--max-tokens=10000"]
    ranks = ["--distributed-world-size=2", f"--distributed-init-method=file://{tmp_path / 'meeting'}"]
    train(data, "two", *flags, *ranks, before=faults.on_two_devices(start_method="spawn")).ok()
    assert len(train(data, tmp_path, *flags, "--update-freq=2").ok().logs("train_inner")) == 3
    torch.testing.assert_close(weights("two/checkpoint_last.pt"), weights("checkpoint_last.pt"), atol=1e-5, rtol=0)
