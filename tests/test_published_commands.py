"""Shell blocks run as printed, from a folder that is not the checkout. Only sizes and lengths are appended."""

import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from harness import ENV, ROOT, SAMPLE, TOY, command, quick_env

SPLITS = ("train", "valid", "test")
AS_GERMAN = (("en", "en"), ("de", "zh"))
REVIEWS = (SAMPLE / "train.en").read_text(encoding="utf-8").replace(",", "").split("\n")[:40]
SMALL = f"""
set -euo pipefail
fairseq-train() {{ command fairseq-train "$@" {" ".join(TOY)} --max-update 3; }}
fairseq-generate() {{ command fairseq-generate "$@" --max-len-b 8; }}
fairseq-interactive() {{ command fairseq-interactive "$@" --max-len-b 8; }}
mass() {{
    case $1 in
    train) command mass "$@" --max-update 2 ;;
    generate | evaluate) command mass "$@" ${{SHORT_OUTPUT:+--max-length-b 5}} ;;
    *) command mass "$@" ;;
    esac
}}
"""


def tokenized_sample(folder, first="en", second="zh"):
    for lang, name in (("en", first), ("zh", second)):
        counts = Counter()
        for kind, split, source in [
            ("mono", "train", "mono"),
            ("mono", "valid", "test"),
            ("para", "train", "train"),
            ("para", "valid", "valid"),
        ]:
            raw = (SAMPLE / f"{source}.{lang}").read_text(encoding="utf-8").split("\n")[:40]
            text = "".join(" ".join(line.split() if lang == "en" else line) + "\n" for line in raw)
            (folder / "data" / kind).mkdir(parents=True, exist_ok=True)
            (folder / "data" / kind / f"{split}.{name}").write_text(text, encoding="utf-8")
            counts.update(text.split())
        for kind in ("mono", "para"):
            entries = "".join(f"{word} {count}\n" for word, count in counts.most_common())
            (folder / "data" / kind / f"dict.{name}.txt").write_text(entries, encoding="utf-8")


def shell(script, folder, env=None):
    run = subprocess.run(
        ["bash", "-c", SMALL + script], cwd=folder, env=env or quick_env(), capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-4000:]
    assert "Warning" not in run.stderr
    return run.stdout + run.stderr


def blocks(path, start="", end=None, language="(?:ba)?sh"):
    """The code from the heading `start` to the heading `end`."""
    text = path.read_text(encoding="utf-8")
    text = text[text.index(start) : end and text.index(end)]
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def copy_sample(folder, files):
    """The first lines of the sample's files, under new names."""
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"".join((SAMPLE / source).read_bytes().splitlines(keepends=True)[:40]))


def write_reviews(path, separator, text_column):
    rows = [("label", text_column), *(("question" if line.endswith("?") else "statement", line) for line in REVIEWS)]
    path.write_text("".join(separator.join(row) + "\n" for row in rows), encoding="utf-8")


@pytest.fixture(scope="module")
def public_model(corpora, tmp_path_factory):
    """A toy masked LM in Hugging Face's format."""
    folder = tmp_path_factory.mktemp("public")
    flags = ["--arch=mass_roberta_toy", "--encoder-layers=1", "--max-update=1"]
    command("mass", "train", corpora / "lines", "--save-dir", folder / "ours", *flags).ok()
    command("mass", "convert", folder / "ours", "--to=hf", "--out", folder / "hf").ok()
    return folder / "hf"


def test_the_manuals_commands(tmp_path):
    tokenized_sample(tmp_path)
    output = shell("".join(blocks(ROOT / "docs/fairseq.md")[:3]), tmp_path)
    assert len(re.findall(r"^H-\d+\t", output, flags=re.MULTILINE)) == 41


def test_the_commands_of_mass_supnmt(shared, tmp_path):
    script = blocks(shared / "specs/mass.md")[0]
    translation, summarization = script.split("# The separate")[0].split("# Summarization with the same task")
    tokenized_sample(tmp_path / "en-zh")
    output = shell(translation, tmp_path / "en-zh")
    assert "dropped: decoders.zh, encoders.en" in output
    assert len(re.findall(r"^H-\d+\t", output, flags=re.MULTILINE)) == 40
    assert "BLEU4 = " in output

    tokenized_sample(tmp_path / "ar-ti", "ar", "ti")
    binarize = re.sub(r"\bzh\b", "ti", re.sub(r"\ben\b", "ar", translation.split("# Pre-train")[0]))
    assert "ar-ti:loss" in shell(f"{binarize}#{summarization}", tmp_path / "ar-ti")


def test_the_readmes_commands(public_model, tmp_path):
    # The first two are the business of scripts/check_install.sh and test_scripts.py.
    install, translating, scripts, through_fairseq, fine_tuning = blocks(ROOT / "README.md")
    assert (install.split()[0], scripts.split()[0]) == ("pip", "scripts/quickstart.sh")
    copy_sample(tmp_path, {f"data/{split}.{lang}": f"{split}.{lang}" for split in SPLITS for lang in ("en", "zh")})
    (python,) = blocks(ROOT / "README.md", language="python")
    output = shell(f"{translating}python <<'END'\n{python}END\n{through_fairseq}", tmp_path, ENV)
    assert (tmp_path / "runs/translations.zh").read_bytes().count(b"\n") == 40
    assert output.count("BLEU = ") == 2

    write_reviews(tmp_path / "reviews.csv", ",", "text")
    shutil.copytree(public_model, tmp_path / "distilbert/distilbert-base-uncased")  # a path wins over a Hub name
    assert re.search(r"^(question|statement)$", shell(fine_tuning, tmp_path), flags=re.MULTILINE)


def test_the_page_on_translation(tmp_path):
    prefixes = {f"corpus/{split}": split for split in SPLITS} | {"news": "mono", "medical/train": "test"}
    copy_sample(tmp_path, {f"{new}.{a}": f"{old}.{b}" for new, old in prefixes.items() for a, b in AS_GERMAN})
    script = "".join(blocks(ROOT / "docs/translation.md", end="## Scripts"))
    output = shell(f"SHORT_OUTPUT=1\n{script}", tmp_path)
    assert "chrF" in output
    assert (tmp_path / "translations.de").read_bytes().count(b"\n") == 40
    assert (tmp_path / "models/with-news/pretrained").is_dir()
    assert "dropped: nothing" in (tmp_path / "models/medical/train.log").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no build for it")
def test_the_recipe_for_chinese_reviews(public_model, tmp_path):
    (tmp_path / "my reviews").mkdir()
    for split in ("train", "dev"):
        write_reviews(tmp_path / f"my reviews/{split}.tsv", "\t", "text_a")
    script = shlex.join([str(ROOT / "scripts/fine-tuning/chinese_reviews.sh"), "my reviews", "my run"])
    # The comparison takes as long as all the rest, and interop/test_fine_tuned.py runs it.
    comparison = 'python() { ls "$1" "$2/model.json" "$3/model.onnx" "$4/config.json" && cat >compared; }'
    variables = {"MODEL": str(public_model), "COMPARED": "3"}
    output = shell(f"{comparison}; export -f mass python; {script}", tmp_path, quick_env() | variables)
    assert "accuracy" in output
    assert (tmp_path / "compared").read_text("utf-8") == "".join(f"{line}\n" for line in REVIEWS[:3])
