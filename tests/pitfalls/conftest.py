"""Mistakes that give a wrong result without a word. Tests of them that lie elsewhere bear the same marker."""

import gc
import sys
import warnings
from pathlib import Path

import pytest
from harness import Result

from mass.cli import main


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes {name: text} in the working directory, which is new."""
    monkeypatch.chdir(tmp_path)

    def write(texts):
        for name, text in texts.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode())

    return write


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `mass WORDS...` in this process. The first argument is split at spaces."""

    def run(words, *more, stdin=""):
        Path("stdin").write_bytes(stdin.encode())
        with Path("stdin").open() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # hydra's, about how fairseq calls it
            monkeypatch.setattr(sys, "stdin", stream)
            try:
                code = main([*words.split(), *map(str, more)]) or 0
            except SystemExit as stop:
                code = stop.code
        return Result(code, *capsys.readouterr())

    yield run
    gc.unfreeze()
