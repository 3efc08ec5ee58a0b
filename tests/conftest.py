import fcntl
import os
from pathlib import Path

import pytest
from harness import SAMPLE, command, train

from mass.vocab import Vocab


@pytest.fixture(scope="session")
def shared():
    """A folder of real data and reference files that is not part of the project."""
    folder = os.environ.get("MASS_SHARED")
    if not folder:
        pytest.skip("MASS_SHARED is not set")
    return Path(folder)


@pytest.fixture
def letters():
    return Vocab.of(dict.fromkeys("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A small joint-vocabulary folder from `mass prepare`, with monolingual text. Do not change it."""
    folder = tmp_path_factory.mktemp("prepared") / "data"
    splits = [f"--{split}={SAMPLE / split}" for split in ("train", "valid", "test")]
    mono = [f"--mono={lang}={SAMPLE / f'mono.{lang}'}" for lang in ("en", "zh")]
    command("mass", "prepare", "parallel", "--langs=en,zh", *splits, *mono, "--limit=400", "--out", folder).ok()
    return folder


@pytest.fixture(scope="session")
def full_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared") / "data"
    splits = [f"--{split}={SAMPLE / split}" for split in ("train", "valid", "test")]
    command("mass", "prepare", "parallel", "--langs=en,zh", *splits, "--vocab-size=1500", "--out", folder).ok()
    return folder


@pytest.fixture(scope="session")
def translator(full_data, tmp_path_factory):
    """A checkpoint that translates the sample both ways, passably. The first worker that needs it trains it for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "translator"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _train_translator(full_data, folder)
    return folder / "checkpoint_last.pt"


def _train_translator(full_data, folder):
    sizes = ["--encoder-embed-dim=64", "--encoder-ffn-embed-dim=128", "--encoder-layers=2", "--decoder-layers=2"]
    schedule = ["--lr=1e-2", "--lr-scheduler=polynomial_decay", "--warmup-updates=40", "--total-num-update=450"]
    norms = ["--encoder-normalize-before", "--decoder-normalize-before", "--max-source-positions=64"]
    flags = ["--mt_steps=en-zh,zh-en", "--max-update=450", "--dropout=0", "--log-interval=100"]
    flags += ["--max-tokens=1000", "--share-all-embeddings", "--adam-betas=(0.9,0.98)", "--validate-interval=100"]
    train(full_data, folder, *sizes, *schedule, *norms, *flags).ok()


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """The sample's text as a data folder of each kind, all with one vocabulary. Do not change them."""
    folder = tmp_path_factory.mktemp("corpora")
    english, chinese = ((SAMPLE / f"train.{lang}").read_text("utf-8").split("\n")[:330] for lang in ("en", "zh"))
    documents = [english[start : start + 5] for start in range(0, len(english), 5)]
    texts = {
        "pairs": ["\t".join(pair) for pair in zip(english, chinese, strict=True)],
        "lines": [" ".join(document) for document in documents],
        "docs": ["\n".join(document) + "\n" for document in documents],
        "labelled": [f"{'long' if len(line) > 45 else 'short'}\t{line}" for line in english],
    }
    for kind, records in texts.items():
        cut = len(records) // 10
        for split, chosen in (("train", records[cut:]), ("valid", records[:cut])):
            (folder / f"{kind}.{split}").write_text("\n".join(chosen) + "\n", "utf-8")
        splits = [f"--{split}={folder / f'{kind}.{split}'}" for split in ("train", "valid")]
        vocabulary = ["--vocab-size=700"] if kind == "pairs" else ["--like", folder / "pairs"]
        command("mass", "prepare", kind, *splits, *vocabulary, "--out", folder / kind).ok()
    return folder
