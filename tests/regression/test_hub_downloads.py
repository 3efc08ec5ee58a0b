"""Downloading models by name: revisions, error messages and an empty cache."""

import os
import subprocess
import sys

import httpx2
import pytest
from huggingface_hub import constants, errors
from tiny_transformers import build_tokenizer, save_model

import mass
from mass.cli import main
from mass.errors import UserError


def build_http_error(kind, message):
    return kind(message, response=httpx2.Response(403, request=httpx2.Request("GET", "http://127.0.0.1/")))


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (build_http_error(errors.GatedRepoError, "Access is restricted"), "gated.*HF_TOKEN"),
        (build_http_error(errors.RepositoryNotFoundError, "Repository Not Found"), "Check the name.*HF_TOKEN"),
        (build_http_error(errors.RevisionNotFoundError, "Invalid rev id"), "$"),
        (OSError("No space left on device"), "$"),
    ],
)
def test_a_failed_download_gives_the_librarys_message(error, advice, monkeypatch):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr("huggingface_hub.snapshot_download", raise_error)
    with pytest.raises(UserError, match=f"(?s){error}.*{advice}"):
        mass.load("someone/model")


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7"])
def test_every_download_of_a_pinned_name_uses_its_revision(revision, tmp_path, monkeypatch):
    directory, requests = save_model(tmp_path / "model", "bert", build_tokenizer("bert")), []

    def record_download(name, revision, **options):
        requests.append((name, revision))
        return directory

    monkeypatch.setattr("huggingface_hub.snapshot_download", record_download)
    name = f"someone/model@{revision}"
    (text := tmp_path / "text").write_text("the rain fell\non the hill\n")
    mass.load(name)
    main(["convert", name, "--to=mass", f"--out={tmp_path / 'converted'}"])
    main(["prepare", "lines", f"--train={text}", f"--valid={text}", f"--like={name}", f"--out={tmp_path / 'data'}"])
    assert set(requests) == {("someone/model", revision)}


@pytest.mark.skipif(constants.HF_HUB_OFFLINE, reason="HF_HUB_OFFLINE is set")
def test_a_name_downloads_into_an_empty_cache_with_a_very_large_timeout(tmp_path):
    (text := tmp_path / "text").write_text("the rain fell\non the hill\n")
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_ETAG_TIMEOUT": "1500000000"}
    arguments = [f"--train={text}", f"--valid={text}", "--like=distilbert/distilgpt2", f"--out={tmp_path / 'data'}"]
    subprocess.run([sys.executable, "-m", "mass", "prepare", "lines", *arguments], env=environment, check=True)
    assert list((tmp_path / "cache").glob("*/snapshots/*/tokenizer.json"))
    assert (tmp_path / "data/tokenizer.json").is_file()
