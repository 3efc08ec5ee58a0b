"""A model directory with a corrupt or foreign file is rejected, and one that training refreshes never is."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import SAMPLE, command
from toy_models import run_mass, save_toy_model

import mass
from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.store import card

TOKENIZER = {"subwords": "subword-nmt", "model": "bpe.codes"}


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "bpe.codes").write_text("#version: 0.2\na b</w>\n")
    return save_toy_model(tmp_path / "model", "bart", ["lm"], tokenizer=TOKENIZER)


def save_other_weights(directory):
    return save_toy_model(directory, "bart", ["lm"], tokenizer=TOKENIZER, seed=1)


def zero_weights(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    return path.name


def swap_weights(directory):
    return Path(shutil.copy(save_other_weights(directory.with_name("other")) / "model.safetensors", directory)).name


def swap_tokenizer(directory):
    (directory / "bpe.codes").write_text("#version: 0.2\nb a</w>\n")
    return "bpe.codes"


def edit_dictionary(directory):
    path = directory / "dict.txt"
    path.write_text(path.read_text().replace("a 1", "a 2"))  # the fingerprint covers only the tokens
    return path.name


@pytest.mark.parametrize("corrupt", [zero_weights, swap_weights, swap_tokenizer, edit_dictionary])
def test_every_reader_rejects_a_changed_file(directory, tmp_path, corrupt):
    message = f"{corrupt(directory)} has the checksum"
    with pytest.raises(UserError, match=message):
        mass.load(directory)
    for arguments in (
        ["generate", directory],
        ["convert", directory, "--to=hf", "--out", tmp_path / "export"],
        ["prepare", "lines", "--train", SAMPLE / "valid.en", "--like", directory, "--out", tmp_path / "data"],
    ):
        assert message in run_mass(*arguments, stdin="a b\n").error()


def test_training_and_fairseq_reject_a_changed_file(directory, data, tmp_path):
    message = f"{zero_weights(directory)} has the checksum"
    assert message in command("mass", "train", data, "--init", directory, "--save-dir", tmp_path / "run").error()
    flags = ["--user-dir=mass", "--task=xmasked_seq2seq", "--path", directory]
    assert message in command("generate", data, *flags).error()


def test_crlf_line_endings_and_a_deliberate_edit_are_accepted(directory):
    expected = mass.load(directory).generate(["a b"], max_length_b=4)
    for path in directory / "dict.txt", directory / "bpe.codes":
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert mass.load(directory).generate(["a b"], max_length_b=4) == expected

    metadata = json.loads((directory / "model.json").read_text())
    del metadata["checksums"][swap_weights(directory)]
    (directory / "model.json").write_text(json.dumps(metadata))
    assert mass.load(directory).generate(["a b"], max_length_b=4) != expected


def test_the_directory_is_valid_after_every_rename_of_a_refresh(directory, monkeypatch):
    snapshots, replace = [], Path.replace

    def replace_and_copy(source, target):
        replace(source, target)
        snapshots.append(shutil.copytree(directory, directory.with_name(f"snapshot{len(snapshots)}")))

    old_checksums = json.loads((directory / "model.json").read_text())["checksums"]
    monkeypatch.setattr(Path, "replace", replace_and_copy)
    save_other_weights(directory)
    assert len(snapshots) == 5
    assert all(StoredModel.read(snapshot).weights for snapshot in snapshots)
    new_checksums = json.loads((directory / "model.json").read_text())["checksums"]
    assert len(new_checksums["model.safetensors"]) == 1
    assert new_checksums != old_checksums


def test_a_refresh_during_the_check_gives_the_new_weights(directory, monkeypatch):
    compute_file_checksum = card.compute_file_checksum

    def refresh_and_compute(path):
        monkeypatch.undo()
        save_other_weights(directory)
        return compute_file_checksum(path)

    monkeypatch.setattr(card, "compute_file_checksum", refresh_and_compute)
    other = save_other_weights(directory.with_name("other"))
    actual = StoredModel.read(directory).weights
    torch.testing.assert_close(dict(actual), dict(StoredModel.read(other).weights), atol=0, rtol=0)
