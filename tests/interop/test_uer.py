import json
import math

import pytest
import torch
import torch.nn.functional as F
from exchange import our_outputs

from mass.errors import UserError
from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel
from mass.interop.uer import flags_of_config
from mass.vocab import BERT_SPECIALS, Vocab
from mass.zoo import spec_of
from mass.zoo.presets import PRESETS

TOKENS = [*BERT_SPECIALS, *"abcdefghijklmnopqrstuvwxyz"]
BERT = {
    **{"emb_size": 16, "hidden_size": 16, "feedforward_size": 24, "heads_num": 2, "layers_num": 2},
    **{"max_seq_length": 12, "hidden_act": "gelu", "data_processor": "bert", "target": ["mlm", "sp"]},
    **{"embedding": ["word", "pos", "seg"], "encoder": "transformer", "mask": "fully_visible", "tie_weights": True},
}
ALBERT = BERT | {
    **{"emb_size": 8, "hidden_act": "relu", "data_processor": "albert", "tie_weights": False},
    **{"factorized_embedding_parameterization": True, "parameter_sharing": True},
}


def written(config, folder):
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def test_every_published_configuration_gives_its_model_or_is_refused(shared):
    paths = sorted((shared / "data/uer/models").glob("*/*config.json"))
    assert len(paths) > 40
    for path in paths:
        config = json.loads(path.read_text())
        if config["encoder"] == "dual":
            with pytest.raises(UserError, match="dual encoder"):
                flags_of_config(path)
            continue
        flags = flags_of_config(path)
        spec = spec_of(flags, Vocab.of_bert(TOKENS))
        found = spec.embedding.dim, spec.encoder.dim, spec.encoder.layers, spec.training.dropout
        assert found == (config["emb_size"], config["hidden_size"], config["layers_num"], config["dropout"])
        if path.parent.name in ("bert", "gpt2", "t5", "t5-v1_1", "bart", "pegasus", "transformer", "rnn", "cnn"):
            preset = PRESETS[flags["arch"]].blueprint  # these presets were written from the same figures
            assert (spec.embedding, spec.encoder.kind) == (preset.embedding, preset.encoder.kind), path
            assert spec == spec_of({"arch": flags["arch"], "task": flags["task"]}, Vocab.of_bert(TOKENS)) or (
                "attention_head_size" in config or config["data_processor"] == "mt"
            ), path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patch_size": 16}, "key patch_size"),
        ({"hidden_act": "mish"}, 'hidden_act to "mish"'),
        ({"layers_num": "12"}, "layers_num"),
        ({"embedding": ["word", "pos", "sinusoidalpos"]}, "embedding"),
        ({"target": ["lm"]}, "trains mlm and sp"),
        ({"decoder": "transformer"}, "does not suit the task bert"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(change, message, tmp_path):
    with pytest.raises(UserError, match=message):
        flags_of_config(written(BERT | change, tmp_path))


class Reference:
    """UER-py's computation, which draws each tensor when it first needs it."""

    def __init__(self, config):
        self.config, self.tensors = config, {}

    def tensor(self, name, *shape):
        return self.tensors.setdefault(name, 0.3 * torch.randn(shape) + name.endswith("gamma"))

    def linear(self, name, x, width):
        return F.linear(x, self.tensor(f"{name}.weight", width, x.shape[-1]), self.tensor(f"{name}.bias", width))

    def norm(self, name, x):
        unit = (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-6)
        return self.tensor(f"{name}.gamma", x.shape[-1]) * unit + self.tensor(f"{name}.beta", x.shape[-1])

    def __call__(self, tokens, segments):
        config, is_albert = self.config, "parameter_sharing" in self.config
        narrow, dim, activation = config["emb_size"], config["hidden_size"], getattr(F, config["hidden_act"])
        words = self.tensor("embedding.word.embedding.weight", len(TOKENS), narrow)
        x = words[tokens] + self.tensor("embedding.pos.embedding.weight", 12, narrow)[: len(tokens)]
        x = self.norm("embedding.layer_norm", x + self.tensor("embedding.seg.embedding.weight", 3, narrow)[segments])
        x = self.linear("encoder.linear", x, dim) if is_albert else x
        for index in range(config["layers_num"]):
            layer = "encoder.transformer" if is_albert else f"encoder.transformer.{index}"
            parts = (self.linear(f"{layer}.self_attn.linear_layers.{part}", x, dim) for part in range(3))
            query, key, value = (part.unflatten(1, (2, -1)).transpose(0, 1) for part in parts)
            mixed = ((query @ key.mT / math.sqrt(dim // 2)).softmax(2) @ value).transpose(0, 1).flatten(1)
            x = self.norm(f"{layer}.layer_norm_1", x + self.linear(f"{layer}.self_attn.final_linear", mixed, dim))
            wide = activation(self.linear(f"{layer}.feed_forward.linear_1", x, config["feedforward_size"]))
            x = self.norm(f"{layer}.layer_norm_2", x + self.linear(f"{layer}.feed_forward.linear_2", wide, dim))
        if config["tie_weights"]:
            self.tensors["target.mlm.linear_2.weight"] = words
        hidden = self.norm("target.mlm.layer_norm", activation(self.linear("target.mlm.linear_1", x, narrow)))
        pooled = self.linear("target.sp.linear_1", x[0], dim).tanh()
        return {
            "mlm": self.linear("target.mlm.linear_2", hidden, len(TOKENS)),
            "sp": self.linear("target.sp.linear_2", pooled, 2),
        }


def converted(tensors, config, folder):
    torch.save(tensors, folder / "model.bin")
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in TOKENS))
    text = TextFiles(dicts=folder / "vocab.txt", config=written(config, folder))
    convert(folder / "model.bin", "mass", folder / "out", text)
    return StoredModel.read(folder / "out")


def run(config):
    torch.manual_seed(0)
    reference = Reference(config)
    return reference(list(range(5, 14)), [1] * 4 + [2] * 5), reference.tensors


@pytest.mark.parametrize("config", [BERT, ALBERT], ids=["bert", "albert"])
def test_converted_weights_give_their_outputs(config, tmp_path):
    expected, tensors = run(config)
    model = converted(tensors, config, tmp_path)
    outputs = our_outputs(model.network(), list(range(5, 14)), second_text=4)
    torch.testing.assert_close({name: outputs[name] for name in expected}, expected, atol=5e-5, rtol=0)
    assert ("tables.any_language-output.weight" in model.weights) != config["tie_weights"]


def test_roberta_with_the_older_names_has_no_pair_head(tmp_path):
    expected, tensors = run(BERT)
    for new, old in (
        ("word.", "word_"),
        ("pos.", "position_"),
        ("seg.", "segment_"),
        ("mlm.lin", "mlm_lin"),
        ("mlm.", ""),
    ):
        tensors = {name.replace(new, old): tensor for name, tensor in tensors.items() if ".sp." not in name}
    model = converted(tensors, BERT, tmp_path)
    assert list(model.spec.heads) == ["mlm"]
    outputs = our_outputs(model.network(), list(range(5, 14)), second_text=4)
    torch.testing.assert_close(outputs["mlm"], expected["mlm"], atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers_num": 1}, "encoder.transformer.1.*no place"),
        ({"layers_num": 3}, "lacks the tensor encoder.transformer.2"),
        ({"data_processor": "lm", "target": ["lm"], "mask": "causal"}, "Only the weights of"),
    ],
)
def test_weights_must_fit_their_configuration(change, message, tmp_path):
    with pytest.raises(UserError, match=message):
        converted(run(BERT)[1], BERT | change, tmp_path)
