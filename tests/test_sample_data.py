import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parents[1] / "data"
SPLITS = ["train", "valid", "test", "mono"]


def read_lines(name):
    return (DATA / name).read_text(encoding="utf-8").removesuffix("\n").split("\n")


def test_committed_files_are_what_the_generator_writes(tmp_path):
    subprocess.run([sys.executable, DATA / "generate.py", "--out", tmp_path], check=True)

    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(written) == {f"{split}.{language}" for split in SPLITS for language in ("en", "zh")}
    stale = [name for name, content in written.items() if (DATA / name).read_bytes() != content]
    assert not stale, "run python data/generate.py"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_no_sentence_occurs_twice_within_or_across_splits(language):
    sentences = [line for split in SPLITS for line in read_lines(f"{split}.{language}")]

    assert len(set(sentences)) == len(sentences)


@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_parallel_files_ask_questions_on_the_same_lines(split):
    english, chinese = read_lines(f"{split}.en"), read_lines(f"{split}.zh")

    assert [line.endswith("?") for line in english] == [line.endswith("？") for line in chinese]
