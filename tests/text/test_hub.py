"""Names on the Hub, with a cache made here and no network."""

import io
from importlib import import_module
from pathlib import Path

import pytest
from huggingface_hub import constants

from mass.errors import UserError
from mass.text import hub


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_cached_name_needs_no_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", "cache")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model, commit = tmp_path / "cache/models--someone--model", "0" * 40
    for name, text in ("refs/main", commit), (f"snapshots/{commit}/config.json", "{}"):
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)
    assert hub.locate("someone/model", ["config.json"]).samefile(model / "snapshots" / commit)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        hub.locate("someone/other", ["config.json"])
    Path("someone").mkdir()
    with pytest.raises(UserError, match="as someone is here"):
        hub.locate("someone/model", ["config.json"])


@pytest.mark.parametrize(
    ("stream", "delay", "is_shown"), [(Terminal, 60, False), (Terminal, 0, True), (io.StringIO, 0, False)]
)
def test_only_a_slow_download_on_a_terminal_shows_a_bar(stream, delay, is_shown, monkeypatch):
    def download(name, tqdm_class, **options):
        with tqdm_class(total=1, file=output) as bar:
            bar.update()
            bar.set_description("Done")
        return name

    output = stream()
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(import_module("huggingface_hub.utils.tqdm"), "are_progress_bars_disabled", lambda *_: False)
    monkeypatch.setattr(hub, "_QUIET_SECONDS", delay)
    hub.locate("someone/model", [])
    assert ("Done" in output.getvalue()) == is_shown
