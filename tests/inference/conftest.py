import gc
import json
import sys
from pathlib import Path

import pytest

from mass.cli import main


@pytest.fixture
def cli(folder, tmp_path, monkeypatch, capsys):
    """Runs a command in this process on a model of the module's `folder`. Gives its output lines and its notices."""
    monkeypatch.chdir(tmp_path)

    def cli(name, family, *flags, stdin=""):
        Path("stdin").write_text(stdin)
        with Path("stdin").open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            main([name, str(folder(family)), *flags])
        out, err = capsys.readouterr()
        return [json.loads(line) if "--json" in flags else line for line in out.split("\n")[:-1]], err

    yield cli
    gc.unfreeze()
