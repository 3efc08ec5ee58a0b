"""The fairseq commands that docs/zoo.md prints, and the recipe."""

import json
import re
import shlex
import subprocess

from harness import ROOT, command, quick_env

SMALL = ["--encoder-layers=1", "--encoder-embed-dim=32", "--encoder-ffn-embed-dim=32", "--encoder-attention-heads=2"]


def run_block(task, extra):
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/zoo.md").read_text("utf-8"), re.DOTALL)
    (block,) = (block for block in blocks if f"--task {task} --only-source" in block)
    for line in block.replace("\\\n", " ").strip().split("\n"):
        program, *words = shlex.split(line)
        flags = [*SMALL, *extra, "--max-update=2", "--log-format=json"] if program == "fairseq-train" else []
        result = command(program.removeprefix("fairseq-"), *words, *flags).ok()
        if flags:
            scores = result.logs("valid")[-1]
    return scores


def test_gap_sentences_from_fairseq_preprocess(corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "valid"):
        (tmp_path / f"{split}.docs").write_bytes((corpora / f"docs.{split}").read_bytes())
    assert float(run_block("gsg", ["--decoder-layers=1"])["valid_gsg:loss"]) > 0


def test_classification_from_fairseq_preprocess(corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "valid"):
        rows = [line.split("\t") for line in (corpora / f"labelled.{split}").read_text("utf-8").splitlines()]
        for column, name in enumerate(("label", "text")):
            (tmp_path / f"{split}.{name}").write_text("".join(f"{row[column]}\n" for row in rows), "utf-8")
    assert 0 < float(run_block("bert_cls", [])["valid_accuracy"]) < 100
    answer = json.loads(command("mass", "predict", "models/classifier", "--json", stdin="a dog\n").ok().out)
    assert answer["scores"].keys() == {"long", "short"}


def test_the_recipe_goes_from_raw_text_to_perplexity(corpora, tmp_path):
    script = [ROOT / "scripts/pretraining/family.sh", "gru_lm", corpora / "lines.train", tmp_path / "my run"]
    run = subprocess.run([*script, "--max-update=2"], env=quick_env() | {"WIDTH": "16"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    assert "perplexity" in run.stdout.lower()
