"""The shell recipes, from raw synthetic text to a score."""

import json
import re
import subprocess

import pytest
from harness import ROOT, SAMPLE, TOY, quick_env

ENGLISH = (SAMPLE / "train.en").read_text(encoding="utf-8").split("\n")
WIDTHS = ["--decoder-embed-dim=32", "--decoder-ffn-embed-dim=64"]


def recipe(script, folder, published, *arguments):
    run = subprocess.run(
        [ROOT / "scripts" / script, "raw text", *arguments, "my run", "--max-update=2", *TOY, *WIDTHS],
        cwd=folder,
        env=quick_env() | {"PUBLISHED": published},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr[-4000:]
    card = json.loads((folder / "my run/model/model.json").read_text(encoding="utf-8"))
    return run, card


@pytest.mark.parametrize("published", ["0", "1"])
def test_chinese_to_english(tmp_path, published):
    (tmp_path / "raw text").mkdir()
    for name in "train.en", "train.zh", "valid.en", "valid.zh", "test.en", "test.zh", "mono.zh":
        lines = (SAMPLE / name).read_bytes().splitlines(keepends=True)
        (tmp_path / "raw text" / name).write_bytes(b"".join(lines[: 3 if name.startswith(("valid", "test")) else 40]))
    run, card = recipe("translation/en_zh.sh", tmp_path, published)
    assert re.fullmatch(r"BLEU = [\d.]+ .*tok:13a.*\n", run.stdout)
    assert card["directions"] == [["zh", "en"]]
    assert card["tokenizers"]["zh"] == {"subwords": "subword-nmt", "segment": "jieba", "model": "bpe.zh.codes"}
    assert (tmp_path / "my run/translations.en").read_bytes().count(b"\n") == 3


@pytest.mark.parametrize("published", ["0", "1"])
def test_stories_to_rouge(tmp_path, published):
    (tmp_path / "raw text").mkdir()
    for number in range(40):
        sentences = ENGLISH[4 * number : 4 * number + 4]
        story = "\n\n".join([*sentences, "@highlight", sentences[0], "@highlight", sentences[2]])
        (tmp_path / f"raw text/{number}.story").write_text(story, encoding="utf-8")
    run, card = recipe("summarization/cnndm.sh", tmp_path, published)
    assert re.fullmatch(r"ROUGE-1 = .*ROUGE-Lsum = [\d.]+ .*stem:porter.*\n", run.stdout)
    assert card["directions"] == [["ar", "ti"]]
    assert (tmp_path / "my run/summaries.txt").read_bytes().count(b"\n") == 2


@pytest.mark.parametrize("published", ["0", "1"])
def test_unsupervised_translation(tmp_path, published):
    (tmp_path / "raw text").mkdir()
    for name, count in {"mono.en": 60, "mono.zh": 60, "test.en": 3, "test.zh": 3}.items():
        (tmp_path / "raw text" / name).write_bytes(b"".join((SAMPLE / name).read_bytes().splitlines(True)[:count]))
    run, card = recipe("translation/unsupervised.sh", tmp_path, published, "en", "zh")
    assert re.fullmatch(r"BLEU = [\d.]+ .*tok:zh.*\n", run.stdout)
    assert card["directions"] == [["en", "zh"], ["zh", "en"]]
    assert (tmp_path / "my run/translations.zh").read_bytes().count(b"\n") == 3


@pytest.mark.parametrize("published", ["0", "1"])
def test_grammar_correction(tmp_path, published):
    paragraph = 'A heading\nShe said "no", and didn’t stay. We left.\nWe left.\n'
    (tmp_path / "raw text").write_text(paragraph + "\n".join(ENGLISH[:60]), encoding="utf-8")
    (tmp_path / "jfleg").mkdir()
    for name in (f"{split}.{side}" for split in ("dev", "test") for side in ("src", "ref0", "ref1", "ref2", "ref3")):
        (tmp_path / "jfleg" / name).write_text("\n".join(ENGLISH[100:103]), encoding="utf-8")
    run, card = recipe("correction/jfleg.sh", tmp_path, published, "jfleg")
    assert re.fullmatch(r"GLEU = [\d.]+ .*\n", run.stdout)
    assert card["directions"] == [["wrong", "right"]]
    sentences = (tmp_path / "my run/text/english").read_text(encoding="utf-8").split("\n")
    assert sentences[:2] == ['She said " no " , and did n\'t stay .', "We left ."]
    assert sentences.count("We left .") == 1
