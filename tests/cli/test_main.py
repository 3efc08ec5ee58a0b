import os
import subprocess
import sys

import pytest

from mass.cli import main, score
from mass.errors import UserError


@pytest.mark.parametrize(
    "command", [[], ["prepare"], ["prepare", "parallel"], ["prepare", "stories"], ["score"], ["wordpiece"]]
)
def test_help_shows_an_example_and_imports_nothing_slow(command):
    argv = [sys.executable, "-X", "importtime", "-m", "mass", *command, "--help"]
    result = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "example:\n  mass " in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "torch", "fairseq", "sacrebleu", "sentencepiece", "jieba", "tokenizers"}


@pytest.mark.parametrize("argv", [[], ["translate"], ["score", "bleu"]])
def test_a_wrong_command_line_gets_one_line(argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "--help" in err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (UserError("Wrong."), 1, "mass: error: Wrong.\n"),
        (PermissionError(13, "Permission denied", "a.txt"), 1, "mass: error: a.txt: Permission denied.\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures_end_without_a_traceback(error, status, message, monkeypatch, capsys):
    def fail(args):
        raise error

    monkeypatch.setattr(score, "run", fail)
    with pytest.raises(SystemExit) as stop:
        main(["score", "bleu", "--ref", "any"])
    assert (stop.value.code, *capsys.readouterr()) == (status, "", message)


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "ref").write_text("a\n")
    reader, writer = os.pipe()
    os.close(reader)
    argv = [sys.executable, "-m", "mass", "score", "chrf", "--ref", tmp_path / "ref"]
    result = subprocess.run(argv, input=b"a\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
