"""No file that a user loads can run code, whichever command opens it."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import PLUGIN, command, train

import mass
from mass.cli import main
from mass.errors import UserError
from mass.interop.pickles import load_pickle

STORED = Path(__file__).with_name("stored")
DATA, CHECKPOINT = STORED / "v1/data", STORED / "v1/model/checkpoint_last.pt"


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def trap(tmp_path):
    yield MakesAFolder(tmp_path / "sprung")
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def checkpoint(trap, tmp_path):
    torch.save(load_pickle(CHECKPOINT, "--path") | {"note": trap}, tmp_path / "checkpoint_last.pt")
    return tmp_path / "checkpoint_last.pt"


def refusal(capsys, *words):
    with pytest.raises(SystemExit):
        main(list(map(str, words)))
    return capsys.readouterr().err


@pytest.mark.pitfall
def test_a_checkpoint_that_names_a_function_is_refused_by_every_command(checkpoint, tmp_path, capsys):
    for message in (
        refusal(capsys, "convert", checkpoint, "--dicts", DATA, "--to=mass", "--out", tmp_path / "out"),
        command("mass", "train", DATA, "--save-dir", tmp_path / "out", "--init", checkpoint).error(),
        train(DATA, tmp_path, "--mt_steps=en-zh").error(),
        command("generate", DATA, *PLUGIN, "--path", checkpoint, "--gen-subset=valid").error(),
    ):
        assert "mkdir, which is unsafe" in message


def test_a_setting_in_a_checkpoint_is_never_run(trap, tmp_path):
    # This is plain data to the loader, but fairseq hands the layers of its convolutional model to `eval`.
    state = load_pickle(CHECKPOINT, "--path")
    vars(state["cfg"]["model"]).update(_name="fconv", encoder_layers=f"__import__('os').mkdir({str(trap.path)!r})")
    torch.save(state, tmp_path / "model.pt")
    run = command("generate", DATA, *PLUGIN, "--path", tmp_path / "model.pt", "--gen-subset=valid")
    assert "is code, which is unsafe" in run.error()


def test_settings_that_are_values_keep_their_meaning():
    from fairseq import utils

    mass.register()
    assert utils.eval_str_list("[-1] * 2 + [3]", int) == [-1, -1, 3]
    assert (utils.eval_str_list("0.5, 1e-3"), utils.eval_str_dict("{'a': (1, None)}")) == (
        [0.5, 1e-3],
        {"a": (1, None)},
    )
    assert (utils.eval_bool("True"), utils.eval_bool(1, default=False)) == (True, False)


def test_a_pickle_in_place_of_a_model_folders_weights_is_refused(trap, tmp_path):
    folder = shutil.copytree(CHECKPOINT.parent, tmp_path / "model")
    torch.save(trap, folder / "model.safetensors")
    with pytest.raises(UserError, match="damaged"):
        mass.load(folder)


def test_published_weights_that_name_a_function_are_refused(trap, tmp_path):
    from mass.interop.hf.files import read_weights

    torch.save({"weight": trap}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="mkdir, which is unsafe"):
        read_weights(tmp_path)


@pytest.mark.parametrize("as_array", [True, False])
def test_a_pickle_in_a_data_folder_is_refused(trap, tmp_path, capsys, as_array):
    folder = shutil.copytree(STORED / "zoo-v2/data/squad", tmp_path / "data")
    if as_array:
        np.save(folder / "valid.places.npy", np.array([trap], object))
    else:
        (folder / "valid.places.npy").write_bytes(pickle.dumps(trap))
    assert "damaged" in refusal(capsys, "evaluate", STORED / "zoo-v2/models/squad", folder)
