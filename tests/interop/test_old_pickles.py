"""torch's format before version 1.6."""

import os
from argparse import Namespace

import pytest
import torch

from mass.errors import UserError
from mass.interop.pickles import load_pickle


def saved(state, folder):
    torch.save(state, folder / "old.pt", _use_new_zipfile_serialization=False)
    return folder / "old.pt"


def test_tensors_keep_their_types_strides_and_sharing(tmp_path):
    table = torch.randn(5, 3)
    tensors = {"table": table, "part": table[1:].T, "half": table.half(), "ids": torch.arange(3), "none": table[:0] + 1}
    state = load_pickle(saved({"args": Namespace(lang="中"), "model": tensors}, tmp_path), "--path")
    assert state["args"].lang == "中"
    torch.testing.assert_close(state["model"], tensors, atol=0, rtol=0)
    assert state["model"]["part"].data_ptr() == state["model"]["table"][1].data_ptr()


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    path = saved({"a": torch.ones(4), "b": torch.ones(2)}, tmp_path)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match=r"damaged|unsafe"):
            load_pickle(path, "--path")


def test_a_tensor_that_reaches_past_its_storage_is_refused(tmp_path):
    path = saved(torch.ones(100)[:77], tmp_path)
    whole = path.read_bytes()
    assert whole.count(b"K" + bytes([77])) == 1  # its length, as pickle writes it
    path.write_bytes(whole.replace(b"K" + bytes([77]), b"K" + bytes([200])))
    with pytest.raises(UserError, match="damaged"):
        load_pickle(path, "--path")


def test_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="mkdir, which is unsafe"):
        load_pickle(saved(MakesAFolder(), tmp_path), "--path")
    assert not (tmp_path / "made").exists()
