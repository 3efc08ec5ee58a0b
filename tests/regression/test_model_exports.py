"""The examples of docs/models.md as printed, exports of imported models, and the advice for a rejected export."""

import re
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from exchange import shaken
from harness import ROOT
from tiny_transformers import MODELS, PAIRS, TEXTS, build_tokenizer, save_model

import mass
from mass.errors import UserError
from mass.inference.convert import TextFiles, convert
from mass.inference.folder import StoredModel, usual_directions
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder
from mass.zoo.presets import PRESETS

needs_onnxruntime = pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no build for it")


def find_examples(path):
    return re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_example(export_name, source, to, monkeypatch):
    """Export `source` to the path that an example of the manual names, run it, and return what it prints."""
    (code,) = [code for code in find_examples(ROOT / "docs/models.md") if f'"models/{export_name}"' in code]
    monkeypatch.chdir(source.parent)
    Path("models").mkdir()
    convert(source, to, Path("models", export_name), TextFiles())
    printed = []
    exec(code, {"print": printed.append})
    return printed[0]


def test_every_example_of_the_manual_is_run_here():
    names = [re.search('"models/(.*?)"', code)[1] for code in find_examples(ROOT / "docs/models.md")]
    assert names == ["reviews-hf", "en-de-hf", "squad-hf", "reviews-onnx"]


def test_the_classification_example(tmp_path, monkeypatch):
    source = save_model(tmp_path / "source", "bert", build_tokenizer("bert"))
    (expected,) = mass.load(source).predict(["a fine book"])
    score = pytest.approx(expected.scores[expected.label], abs=1e-4)
    assert run_example("reviews-hf", source, "hf", monkeypatch) == [{"label": expected.label, "score": score}]


def test_the_translation_example(tmp_path, monkeypatch):
    generation = {"num_beams": 2, "max_new_tokens": 6, "min_new_tokens": 3, "suppress_tokens": [0, 1, 3, 4]}
    source = save_model(tmp_path / "source", "bart", build_tokenizer("roberta"), generation=generation)
    assert run_example("en-de-hf", source, "hf", monkeypatch) == mass.load(source).generate(["a fine book"])


def test_the_question_answering_example(tmp_path, monkeypatch):
    tokenizer, source = build_tokenizer("bert"), tmp_path / "source"
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer), **MODELS["bert"][1])
    shaken(transformers.BertForQuestionAnswering(config)).save_pretrained(source)
    tokenizer.save_pretrained(source)
    (expected,) = mass.load(source).predict([("Who fell?", "The rain fell on the hill.")])
    assert run_example("squad-hf", source, "hf", monkeypatch) == expected.label


@needs_onnxruntime
def test_the_onnx_example_and_its_tokenizers_template(tmp_path, monkeypatch):
    tokenizer = build_tokenizer("xlm-roberta", truncation_side="left", model_max_length=13)
    source = save_model(tmp_path / "source", "bert", tokenizer)
    model = mass.load(source)
    expected = [model.predict([item])[0].label for item in ("a fine book", ("a first text", "and its second"))]
    assert run_example("reviews-onnx", source, "onnx", monkeypatch) == expected
    exported = tokenizers.Tokenizer.from_file("models/reviews-onnx/tokenizer.json")
    for pair in PAIRS:
        row = exported.encode(*pair)
        assert (row.ids, any(row.type_ids)) == (tokenizer(*pair, truncation=True)["input_ids"], False)


@pytest.mark.parametrize("tokenizer_family", ["t5", "gpt2"])
def test_a_ctranslate2_export_keeps_the_template_and_the_defaults(tokenizer_family, tmp_path, monkeypatch):
    tokenizer = build_tokenizer(
        tokenizer_family, bos_token="<s>", pad_token="<pad>", truncation_side="left", model_max_length=9
    )
    generation = {"num_beams": 1, "max_new_tokens": 6, "min_new_tokens": 6, "no_repeat_ngram_size": 1}
    generation["suppress_tokens"] = [tokenizer.bos_token_id, tokenizer.pad_token_id]
    source = save_model(
        tmp_path / "source", "bart", tokenizer, generation=generation, decoder_start_token_id=tokenizer.pad_token_id
    )
    convert(source, "ctranslate2", tmp_path / "export", TextFiles())
    monkeypatch.chdir(tmp_path / "export")
    exec(find_examples(Path("README.md"))[0], names := {})
    assert names["translate"](TEXTS) == mass.load(source).generate(TEXTS)


@pytest.mark.parametrize(
    ("preset", "head", "switches", "to", "advised"),
    [
        ("gpt2", "lm", {}, "onnx", "hf"),
        ("gpt2", "lm", {}, "ctranslate2", "hf"),
        ("bart", "lm", {"positions": "rotary"}, "onnx", "ctranslate2"),
        ("bart", "lm", {"positions": "rotary"}, "hf", "ctranslate2"),
        ("lstm_lm", "lm", {}, "onnx", None),
        ("bert", "cls", {"encoder": "rnn"}, "hf", None),
    ],
)
def test_a_rejected_export_advises_only_a_format_that_works(preset, head, switches, to, advised, data, tmp_path):
    data = DataFolder(data)
    vocabs, settings = {ANY_LANGUAGE: data.vocab("en")}, {ANY_LANGUAGE: data.manifest.tokenizers["en"]}
    spec = PRESETS[f"mass_{preset}_toy"].blueprint.but(**switches).spec(vocabs, [head], ("no", "yes"))
    source = tmp_path / "model"
    StoredModel(spec, Network(spec).state_dict(), vocabs, settings, data.path, usual_directions(spec)).save(source)
    with pytest.raises(UserError) as caught:
        convert(source, to, tmp_path / "rejected", TextFiles())
    assert re.findall(r"Try --to (\w+)", str(caught.value)) == [advised] * bool(advised)
    if advised:
        convert(source, advised, tmp_path / "export", TextFiles())
