"""Whole models with their tokenizers: from the Hub, from checkpoints, and out to other programs."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from exchange import assert_agree, load_strictly, shaken
from harness import SAMPLE, command

import mass
from mass.cli import main
from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.inference.hub import open_model
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, Route
from mass.store.folder import DataFolder
from mass.zoo.presets import PRESETS

TEXT = "translate English to German: The café isn't far. 我们在北京学习NLP。"
LINE = (SAMPLE / "test.en").read_text("utf-8").split("\n")[0]


def convert(*arguments):
    main(["convert", *map(str, arguments)])


def greedy(model, tokenizer, text, **options):
    inputs = tokenizer(text, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=6, **options)[0].tolist()
    return ids[1:] if model.config.is_encoder_decoder else ids[inputs["input_ids"].shape[1] :]


@pytest.mark.parametrize(("name", "kind"), [("distilbert/distilgpt2", "CausalLM"), ("google-t5/t5-small", "Seq2SeqLM")])
def test_a_public_model_gives_the_ids_logits_and_text_of_transformers(name, kind):
    ours, tokenizer = mass.load(name, device="cpu"), transformers.AutoTokenizer.from_pretrained(name)
    theirs = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name)
    ids = tokenizer(TEXT)["input_ids"]
    assert ours.tokenize([TEXT]) == [ids]
    assert_agree(ours.networks[0], theirs, ids, [0, *ids], atol=1e-3)
    prompt = TEXT.partition(".")[0]
    expected = tokenizer.decode(greedy(theirs, tokenizer, prompt), skip_special_tokens=True)
    assert ours.generate([prompt], beam=1, max_length_b=6) == [expected]


def random_model(arch, data, route, folder, heads=("lm",)):
    data, (source, target) = DataFolder(data), ("en" if lang == ANY_LANGUAGE else lang for lang in route)
    vocabs = dict(zip(route, map(data.vocab, (source, target)), strict=True))
    tokenizers = dict(zip(route, map(data.manifest.tokenizers.get, (source, target)), strict=True))
    spec = PRESETS[arch].blueprint.spec(vocabs, heads, sources=[route.source], targets=[route.target])
    torch.manual_seed(0)
    network = shaken(Network(spec))
    network.table(route.target)[vocabs[route.target].bos] = 0  # or a tied table makes it repeat its start token
    weights = network.state_dict()
    StoredModel(spec, weights, vocabs, tokenizers, data.path, [route] * ("lm" in heads)).save(folder)
    return mass.load(folder, device="cpu")


@pytest.mark.parametrize(
    ("arch", "route"),
    [("mass_gpt2_toy", ONE_LANGUAGE), ("mass_pegasus_toy", ONE_LANGUAGE), ("mass_mt_toy", Route("en", "zh"))],
)
def test_an_export_reads_and_writes_text_as_we_do(arch, route, data, tmp_path):
    ours = random_model(arch, data, route, tmp_path / "model")
    convert(tmp_path / "model", "--to=hf", "--out", tmp_path / "hf")
    theirs, tokenizer = load_strictly(tmp_path / "hf"), transformers.AutoTokenizer.from_pretrained(tmp_path / "hf")
    assert [tokenizer(LINE)["input_ids"]] == ours.tokenize([LINE])
    (text,) = ours.generate([LINE], beam=1, max_length_b=6)
    assert text.strip() == tokenizer.decode(greedy(theirs, tokenizer, LINE), skip_special_tokens=True).strip() != ""

    convert(tmp_path / "hf", "--to=mass", "--out", tmp_path / "back")
    assert mass.load(tmp_path / "back", device="cpu").generate([LINE], beam=1, max_length_b=6) == [text]


def test_a_masked_lm_exports_with_its_segments(data, tmp_path):
    ours = random_model("mass_bert_toy", data, ONE_LANGUAGE, tmp_path / "model", heads=("mlm", "sp"))
    convert(tmp_path / "model", "--to=hf", "--out", tmp_path / "hf")
    pair, (ids,) = transformers.AutoTokenizer.from_pretrained(tmp_path / "hf")(LINE, LINE), ours.tokenize([LINE])
    assert pair["input_ids"] == ids + ids[1:]
    assert pair["token_type_ids"].index(1) == len(ids)
    assert_agree(ours.networks[0], load_strictly(tmp_path / "hf"), pair["input_ids"], None, len(ids))
    assert open_model(tmp_path / "hf").spec == ours.spec


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines") / "data"
    main(["prepare", "lines", f"--train={SAMPLE / 'mono.en'}", "--limit=200", "--subwords=char", f"--out={folder}"])
    return folder


@pytest.fixture(scope="module")
def t5(lines):
    run = lines.parent / "run"
    flags = ["--task=t5", "--arch=mass_t5_toy", "--optimizer=adam", "--lr=1e-3", "--max-tokens=600", "--max-update=1"]
    command("train", lines, "--user-dir=mass", *flags, "--disable-validation", "--save-dir", run).ok()
    convert(run / "checkpoint_last.pt", "--dicts", lines, "--to=mass", "--out", run / "model")
    return run / "model"


def test_a_t5_checkpoint_gets_its_sentinels_and_its_direction(t5, lines):
    model = StoredModel.read(t5)
    assert model.vocabs[ANY_LANGUAGE] == DataFolder(lines).vocab(ANY_LANGUAGE).with_sentinels()
    assert model.directions == [ONE_LANGUAGE]


def test_tokenizers_are_compared_even_if_the_vocabularies_differ_by_added_tokens(t5, lines, tmp_path):
    (tmp_path / "added").write_text("zebra\n")
    flags = [f"--train={SAMPLE / 'mono.en'}", "--limit=50", f"--like={t5}", f"--add-tokens={tmp_path / 'added'}"]
    main(["prepare", "lines", *flags, f"--out={tmp_path / 'data'}"])
    model = StoredModel.read(t5)
    for data in DataFolder(lines), DataFolder(tmp_path / "data"):
        assert data.vocab(ANY_LANGUAGE) != model.vocabs[ANY_LANGUAGE]
        model.check_tokenizers(data)
        with pytest.raises(UserError, match="different tokenizers"):
            replace(model, tokenizers={ANY_LANGUAGE: {"subwords": "space"}}).check_tokenizers(data)


def test_the_note_of_a_ctranslate2_export_runs_a_preset(data, tmp_path, monkeypatch):
    pytest.importorskip("ctranslate2")
    ours = random_model("mass_bart_toy", data, ONE_LANGUAGE, tmp_path / "model")
    convert(tmp_path / "model", "--to=ctranslate2", "--out", tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    code, names = re.search("```python(.*)```", Path("README.md").read_text("utf-8"), re.DOTALL)[1], {}
    exec(re.sub(r"max_decoding_length=\d+", "max_decoding_length=6", code).replace("beam_size=5", "beam_size=1"), names)
    assert names["translate"]([LINE]) == ours.generate([LINE], beam=1, max_length_b=6)


def test_a_folder_that_is_no_model_says_what_it_lacks(t5, tmp_path):
    with pytest.raises(UserError, match=r"has no model\.json"):
        open_model(tmp_path)
    convert(t5, "--to=hf", "--out", tmp_path / "hf")
    shutil.move(tmp_path / "hf/model.safetensors", tmp_path)
    with pytest.raises(UserError, match="holds no weights"):
        open_model(tmp_path / "hf")
