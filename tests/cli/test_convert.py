"""`mass convert` on checkpoints of our own, and fairseq's commands on what it writes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import PLUGIN, SAMPLE, command, train

from mass.cli import main
from mass.inference.folder import StoredModel
from mass.store.manifest import Manifest

LINE = (SAMPLE / "test.en").read_text("utf-8").split("\n")[0]


@pytest.fixture(scope="module")
def checkpoint(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(data, folder, "--memt_steps=zh-en", "--mt_steps=en-zh", "--max-update=3", "--disable-validation").ok()
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="module")
def model(checkpoint, data):
    main(["convert", str(checkpoint), f"--dicts={data}", "--to=mass", f"--out={checkpoint.parent / 'model'}"])
    return checkpoint.parent / "model"


@pytest.fixture
def here(checkpoint, data, model, tmp_path, monkeypatch):
    """A working folder with short names for everything."""
    monkeypatch.chdir(tmp_path)
    for name, path in {"ours.pt": checkpoint, "data": data, "model": model}.items():
        Path(name).symlink_to(path)
    shutil.copytree(data, "plain", ignore=shutil.ignore_patterns("mass.json"))
    Path("codes").write_text("#version: 0.2\nd o\n")
    Path("cut.pt").write_bytes(checkpoint.read_bytes()[:5000])
    torch.save({"other.weight": torch.ones(1)}, "foreign.pt")
    return tmp_path


def test_directions_and_tokenizers_come_from_the_run_and_the_data(model, data):
    stored = StoredModel.read(model)
    assert stored.directions == [("en", "zh"), ("zh", "en")]
    assert stored.tokenizers == Manifest.find(data).tokenizers


def test_converting_needs_no_fairseq(here):
    script = "import sys; sys.modules['fairseq'] = None; from mass.cli import main; main()"
    flags = "convert ours.pt --dicts data -s zh -t en --to mass --out new"
    subprocess.run([sys.executable, "-c", script, *flags.split()], check=True)
    assert StoredModel.read(Path("new")).directions == [("zh", "en"), ("en", "zh")]


def test_a_plain_dictionary_folder_takes_its_tokenizers_from_the_flags(here, capsys):
    main(
        ["convert", "ours.pt", "--dicts=plain", "--bpe-codes=en=codes", "--segment=zh=jieba", "--to=mass", "--out=new"]
    )
    stored = StoredModel.read(Path("new"))
    assert stored.tokenizer("en").encode("dog") == ["do@@", "g"]
    assert stored.tokenizers["zh"] == {"subwords": "space", "segment": "jieba"}
    assert "zh dictionary holds subwords" in capsys.readouterr().err
    result = command("generate", "data", *PLUGIN, "--path=new")
    assert "different tokenizers" in result.error()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nope.pt --dicts data", "nope.pt does not exist"),
        ("cut.pt --dicts data", "damaged"),
        ("codes --dicts data", "no checkpoint"),
        ("foreign.pt --dicts data", "not written by fairseq-train"),
        ("data", "not a model folder"),
        ("ours.pt", "Add --dicts"),
        ("ours.pt --dicts swapped", "another en dictionary"),
        ("ours.pt --dicts data --bpe-codes codes", "brings its own tokenizers"),
        ("ours.pt --dicts plain --bpe-codes de=codes", "names de"),
        ("ours.pt --dicts plain --bpe-codes data/mass.json", "not a subword-nmt codes file"),
        ("model --dicts data", "takes no --dicts"),
        ("model -s en", "both -s"),
        ("model -s en -t de", "cannot go from en to de"),
        ("model --out plain", "not empty"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(here, flags, message, capsys):
    first, second, *rest = Path("data/dict.en.txt").read_bytes().splitlines(keepends=True)
    (shutil.copytree("plain", Path("swapped")) / "dict.en.txt").write_bytes(b"".join([second, first, *rest]))
    before = sorted(here.iterdir())
    with pytest.raises(SystemExit):
        main(["convert", "--to=mass", *([] if "--out" in flags else ["--out=new"]), *flags.split()])
    assert message in capsys.readouterr().err
    assert sorted(here.iterdir()) == before


def test_the_note_in_an_export_runs_and_translates_as_we_do(here, monkeypatch):
    pytest.importorskip("ctranslate2")
    main(["convert", "model", "--to=ctranslate2", "--out=export"])
    monkeypatch.chdir("export")
    note = {}
    exec(re.search(r"```python\n(.*)```", Path("README.md").read_text(), re.DOTALL)[1], note)
    assert len(note["translate"]([LINE, ""])) == 2

    result = command(
        "interactive",
        here / "model",
        *PLUGIN,
        "--path",
        here / "model",
        *["-s", "en", "-t", "zh"],
        "--beam=1",
        "--max-len-b=5",
        stdin=LINE,
    )
    ((_, tokens),) = result.ok().field("H")
    (found,) = note["translator"].translate_batch([note["source"].encode(LINE)], beam_size=1, max_decoding_length=5)
    assert found.hypotheses[0] == tokens.split()


def test_fairseq_finds_the_same_in_the_folder_as_in_the_checkpoint(here):
    def generate(path):
        return command("generate", "data", *PLUGIN, "--beam=2", "--max-len-b=3", "--path", path).ok().field("H")

    def validate(path, *flags):
        result = command("validate", "data", *PLUGIN, "--max-tokens=4000", "--log-format=json", "--path", path, *flags)
        return re.findall(r'"valid_nll_loss": "([\d.]+)"', result.ok().out + result.err)[-1]

    assert generate("model:ours.pt") == generate("ours.pt:ours.pt") != []
    assert validate("model", "-s", "zh", "-t", "en") == validate("ours.pt", "-s", "zh", "-t", "en") != validate("model")


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("validate", "nope.pt", "nope.pt does not exist"),
        ("validate", "foreign.pt", "not written by fairseq-train"),
        ("generate", "model:cut.pt", "cut.pt is damaged"),
        ("interactive", "plain", "not a model folder"),
    ],
)
def test_fairseq_refuses_a_wrong_path_briefly(here, name, path, message):
    assert message in command(name, "data", *PLUGIN, "--batch-size=1", "--path", path).error()


def test_prepare_reuses_a_model_folders_vocabulary(here):
    splits = [f"--{split}={SAMPLE / split}" for split in ("train", "valid")]
    main(["prepare", "parallel", "--langs=en,zh", *splits, "--limit=5", "--like=model", "--out=new"])
    for name in "dict.zh.txt", "sentencepiece.model", "valid.en-zh.zh.bin":
        assert Path("new", name).read_bytes() == Path("data", name).read_bytes()
