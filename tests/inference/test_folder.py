import json

import pytest
import safetensors.torch
import torch
from networks import ROUTE, VOCAB, network

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.folder import StoredModel
from mass.store.folder import DataFolder
from mass.store.manifest import Manifest

BPE = {"subwords": "subword-nmt", "model": "bpe.codes"}


@pytest.fixture
def ours():
    return network(positions="learned")


@pytest.fixture
def folder(ours, tmp_path):
    (tmp_path / "bpe.codes").write_text("#version: 0.2\nw 1</w>\n")
    vocabs, tokenizers = dict.fromkeys(ROUTE, VOCAB), dict.fromkeys(ROUTE, BPE)
    StoredModel(ours.spec, ours.state_dict(), vocabs, tokenizers, tmp_path, [ROUTE]).save(tmp_path / "saved")
    (tmp_path / "bpe.codes").unlink()
    return (tmp_path / "saved").rename(tmp_path / "moved")


def test_a_moved_folder_gives_back_everything(ours, folder):
    random_state = torch.get_rng_state()
    model = StoredModel.read(folder)
    torch.testing.assert_close(dict(model.network().named_buffers()), dict(ours.named_buffers()))
    torch.testing.assert_close(model.network().state_dict(), ours.state_dict(), atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert (model.spec, model.directions, model.vocabs["a"]) == (ours.spec, [ROUTE], VOCAB)
    assert model.tokenizer("a").encode("w1 w2") == ["w1", "w@@", "2"]
    assert Checkpoint.read(folder, "--path").spec == ours.spec


def edit_card(folder, **fields):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | fields))


def edit_weights(folder, edit):
    weights = {name: tensor.clone() for name, tensor in StoredModel.read(folder).weights.items()}
    edit(weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "not a model folder"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: edit_card(folder, tokenizers={}), "damaged"),
        (lambda folder: edit_card(folder, format_version=99), "format version 99"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "damaged"),
        (lambda folder: (folder / "dict.a.txt").write_text("pear 1\n"), "another a dictionary"),
        (lambda folder: edit_weights(folder, lambda w: w.pop("tables.b.weight")), "lacks the tensor tables.b"),
        (lambda folder: edit_weights(folder, lambda w: w.update(extra=torch.ones(1))), "tensor extra"),
        (lambda folder: edit_weights(folder, lambda w: w.update({"tables.a.weight": torch.ones(1)})), "of shape"),
    ],
)
def test_damage_is_named_without_checksums(folder, damage, message):
    edit_card(folder, format_version=1, checksums={})
    damage(folder)
    with pytest.raises(UserError, match=message):
        StoredModel.read(folder).network()


def test_data_with_the_same_dictionary_must_have_the_same_tokenizer(folder, tmp_path):
    def read_beside(settings, codes=""):
        VOCAB.save(tmp_path / "dict.a.txt")
        (tmp_path / "other.codes").write_text(codes)
        Manifest("parallel", ["a"], {"a": settings}, {}).save(tmp_path)
        return Checkpoint.read(folder, "--path", DataFolder(tmp_path))

    renamed, codes = BPE | {"model": "other.codes"}, (folder / "bpe.codes").read_text()
    assert read_beside(renamed, codes).weights
    assert read_beside({"subwords": "space"}).weights
    for settings, other_codes in (renamed, codes + "w 2</w>\n"), (renamed | {"segment": "jieba"}, codes):
        with pytest.raises(UserError, match="different tokenizers"):
            read_beside(settings, other_codes)
