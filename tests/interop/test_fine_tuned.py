"""Fine-tuned models from raw text to an answer, here, in onnxruntime and in Transformers' pipeline."""

import io
import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from exchange import shaken
from harness import ROOT, SAMPLE

import mass
from mass.batch import Packed
from mass.errors import UserError
from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel
from mass.interop.onnx import export as onnx
from mass.interop.onnx.padded import PADDING_LOGIT, PaddedNetwork
from mass.nn.dropout import Dropout
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder
from mass.zoo.presets import PRESETS

LABELS, LIMIT = ("bad", "so so", "好"), 24
LINES = (SAMPLE / "test.en").read_text("utf-8").split("\n")
TEXTS = [LINES[0], " ".join(LINES[:9]), "Hi </s> you"]  # the second is cut, and the third spells a special token

needs_onnxruntime = pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no build for it")


@pytest.fixture
def model(data):
    """A function that makes a random fine-tuned model."""
    folder = DataFolder(data)
    vocabs, tokenizers = {ANY_LANGUAGE: folder.vocab("en")}, {ANY_LANGUAGE: folder.manifest.tokenizers["en"]}

    def make(head, family="bert", **switches):
        blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(**{"encoder_layers": 1} | switches)
        spec = blueprint.spec(vocabs, [head], LABELS)
        spec = replace(spec, training=replace(spec.training, sample_length=LIMIT))
        torch.manual_seed(0)
        return StoredModel(spec, shaken(Network(spec)).state_dict(), vocabs, tokenizers, folder.path, [])

    return make


def exported(stored, to, folder):
    """The model as we load it. Its export is `folder / to`."""
    stored.save(folder / "model")
    convert(folder / "model", to, folder / to, TextFiles())
    return mass.load(folder / "model", device="cpu")


@pytest.mark.parametrize("head", ["cls", "labels", "number"])
def test_the_pipeline_of_transformers_gives_our_scores(head, model, tmp_path):
    ours = exported(model(head), "hf", tmp_path)
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "hf"), device="cpu", top_k=None)
    rows = pipeline(TEXTS, truncation=True, split_special_tokens=True)
    for found, row in zip(ours.predict(TEXTS), rows, strict=True):
        expected = {"score": found.value} if head == "number" else found.scores
        assert {entry["label"]: entry["score"] for entry in row} == pytest.approx(expected, abs=1e-4)


@needs_onnxruntime
def test_the_documented_onnx_example_and_the_recipes_comparison_agree_with_us(model, tmp_path, monkeypatch, capsys):
    ours = exported(model("cls"), "onnx", tmp_path)
    manual = (ROOT / "docs/models.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", manual.partition("\n## ONNX")[2], re.DOTALL)[1]
    texts = [*TEXTS, ("A dog.", "A cat.")]
    code = re.sub(r"texts = .*", lambda _: f"texts = {texts!a}", code.replace("models/reviews-onnx", "onnx"))
    code = f"import sys; sys.modules['torch'] = sys.modules['mass'] = None\n{code}print(logits.tolist())"
    run = subprocess.run([sys.executable, "-Xutf8", "-c", code], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    labels, logits = run.stdout.splitlines()

    expected = ours.predict([*TEXTS, "A dog.\tA cat."])
    assert labels == str([found.label for found in expected])
    scores = [[found.scores[label] for label in LABELS] for found in expected]
    np.testing.assert_allclose(torch.tensor(json.loads(logits)).softmax(1), scores, atol=1e-5)
    assert str(ROOT).encode() not in (tmp_path / "onnx/model.onnx").read_bytes()

    convert(tmp_path / "model", "hf", tmp_path / "hf", TextFiles())
    monkeypatch.setattr(sys, "argv", ["", *(str(tmp_path / name) for name in ("model", "onnx", "hf"))])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(ROOT / "scripts/fine-tuning/compare_exports.py"), run_name="__main__")
    assert capsys.readouterr().out.count("the same label for 3 of 3") == 2


@needs_onnxruntime
def test_a_span_model_in_onnx_scores_every_window_and_never_the_padding(model, tmp_path):
    import onnxruntime
    from tokenizers import Tokenizer

    network = exported(model("span", positions="rotary"), "onnx", tmp_path).networks[0]
    first = Tokenizer.from_file(str(tmp_path / "onnx/tokenizer.json")).encode("Who?", TEXTS[1])
    windows = [first, *first.overflowing]
    fields = ("ids", "attention_mask", "type_ids")
    ids, mask, types = (np.array([getattr(window, field) for window in windows]) for field in fields)
    assert len(windows) > 2
    assert not mask.all()
    session = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx")
    ends = session.run(["start_logits", "end_logits"], dict(zip(onnx.INPUTS, (ids, mask, types), strict=True)))

    source = Packed.of([row[real == 1] for row, real in zip(ids, mask, strict=True)], second_texts=types.argmax(1))
    expected = network.answer_logits(source, ANY_LANGUAGE, Dropout(active=False))
    np.testing.assert_allclose(np.stack(ends, 2)[mask == 1], expected, atol=1e-4)
    assert (np.stack(ends, 2)[mask == 0] == PADDING_LOGIT).all()


@pytest.mark.parametrize(
    ("head", "family", "switches"),
    [("labels", "text_cnn", {"kernel_sizes": (2, 3)}), ("number", "lstm_cls", {}), ("choice", "gated_cnn", {})],
)
@needs_onnxruntime
def test_other_encoders_export_to_onnx(head, family, switches, model, tmp_path):
    network = model(head, family, **switches).network()
    assert onnx.export(network, ANY_LANGUAGE, tmp_path) < 1e-4
    network.heads[head].bias += 1  # tracing a wrong graph would take seconds
    with pytest.raises(UserError, match="differ from the model's"):
        onnx._check(network, ANY_LANGUAGE, tmp_path / onnx.GRAPH_FILE)


@pytest.mark.parametrize(
    ("head", "family", "switches"),
    [
        ("choice", "gpt2", {}),
        ("cls", "prefix_lm", {"pooling": "max"}),
        ("cls", "t5", {"decoder": "none", "pooling": "mean"}),
        ("cls", "elmo", {"encoder_layers": 2}),
        ("cls", "gated_cnn", {"encoder_mask": "full"}),
        ("cls", "text_cnn", {"encoder_layers": 2, "padded_convolutions": False}),
    ],
)
def test_the_padded_network_gives_the_logits_of_the_packed_one(head, family, switches, model):
    network, lengths = model(head, family, **switches).network(), torch.tensor([[12], [1], [7]])
    ids, places = torch.randint(5, 100, (3, 12)), torch.arange(12).expand(3, 12)
    source = Packed.of([row[:size].numpy() for row, size in zip(ids, lengths, strict=True)], second_texts=[4, 4, 4])
    (logits,) = PaddedNetwork(network, ANY_LANGUAGE)(ids, places < lengths, (places >= 4).long())
    torch.testing.assert_close(logits, network.answer_logits(source, ANY_LANGUAGE, Dropout(active=False)))


@needs_onnxruntime
def test_what_onnx_cannot_take_is_named(model, monkeypatch):
    with pytest.raises(UserError, match=r"fine-tuned model.*heads are: mlm"):
        onnx.check_exportable(model("mlm").spec)
    with pytest.raises(UserError, match="plain rnn"):
        onnx.check_exportable(model("cls", "lstm_cls", encoder="rnn").spec)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UserError, match=r"pip install '\.\[onnx\]'"):
        onnx.check_exportable(model("cls").spec)
