from pathlib import Path

import pytest

from mass.cli import main
from mass.store.folder import DataFolder


@pytest.fixture
def prepare(tmp_path, monkeypatch, capsys):
    """Writes the texts to files named after their splits, and returns the folder. `prepare.printed` is the output."""
    monkeypatch.chdir(tmp_path)

    def run(kind, flags="", out="out", **texts):
        for split, text in texts.items():
            Path(split).write_bytes(text.encode())
        scheme = [] if "--like" in flags or "--subwords" in flags else ["--subwords=space"]
        try:
            main(["prepare", kind, *(f"--{split}={split}" for split in texts), *scheme, *flags.split(), "--out", out])
        finally:
            run.printed = "".join(capsys.readouterr())
        return DataFolder(Path(out))

    def error(*args, **texts):
        with pytest.raises(SystemExit):
            run(*args, **texts)
        assert not Path(texts.get("out", "out")).exists()
        return run.printed

    run.error = error
    return run
