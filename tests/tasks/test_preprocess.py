"""fairseq-preprocess with the plugin, and training on what it wrote."""

import random
import re

import pytest
from harness import PLUGIN, command, train

from mass.store.folder import DataFolder

SOURCE, TARGET = b"red bus\nblue car\nred car\n", b"bus rot\nauto blau\nauto rot\n"


@pytest.fixture
def preprocess(tmp_path):
    def run(*flags, source=SOURCE, target=TARGET, task=PLUGIN):
        (tmp_path / "text.en").write_bytes(source)
        (tmp_path / "text.de").write_bytes(target)
        target_lang = [] if "--only-source" in flags else ["-t", "de"]
        prefixes = ["--trainpref", tmp_path / "text", "--validpref", tmp_path / "text"]
        return command("preprocess", *task, "-s", "en", *target_lang, *prefixes, "--destdir", tmp_path / "data", *flags)

    return run


def stored(folder, lang="en"):
    data = DataFolder(folder)
    corpus = data.parallel("train", "de", "en")[lang == "en"]
    return [" ".join(data.vocab(lang).tokens[token] for token in corpus[index][:-1]) for index in range(len(corpus))]


@pytest.mark.parametrize("kind", ["mmap", "cached", "lazy", "raw"])
def test_any_format_trains_without_naming_it(preprocess, tmp_path, kind):
    preprocess(f"--dataset-impl={kind}").ok()
    assert stored(tmp_path / "data") == ["red bus", "blue car", "red car"]
    train(tmp_path / "data", tmp_path, "--mt_steps=de-en", "--max-update=1").ok()


@pytest.mark.pitfall
@pytest.mark.parametrize("workers", [1, 30])
@pytest.mark.parametrize(
    "source",
    [
        b"red\rbus\nblue car\nred\rcar\n",
        b"\xef\xbb\xbfred bus\r\nblue car\r\nred car",
        "red\u2028bus\nblue\x85car\nred car\n".encode(),
        b"red bus\rblue car\rred car\r",
    ],
    ids=["stray CR", "Windows", "Unicode separators", "old Mac"],
)
def test_files_as_people_save_them_give_the_same_pairs(preprocess, tmp_path, source, workers):
    preprocess(f"--workers={workers}", source=source).ok()
    assert stored(tmp_path / "data") == ["red bus", "blue car", "red car"]


@pytest.mark.parametrize("kind", ["mmap", "cached"])
def test_the_dictionary_the_ids_and_the_summary_are_stock_fairseqs(preprocess, tmp_path, kind):
    rng = random.Random(0)
    words = ["<unk>", *(f"{number}{'ü' * 90}" for number in range(500))]
    lines = (rng.choice(" \t\xa0").join(rng.choices(words, k=rng.randrange(9))) for _ in range(3000))
    text = "".join(f"{line}\n" for line in lines).encode()  # several blocks
    flags = "--only-source", "--thresholdsrc=20", "--padding-factor=1", f"--dataset-impl={kind}"
    ours = preprocess(*flags, "--workers=2", source=text).ok()
    (tmp_path / "data").rename(tmp_path / "ours")
    stock = preprocess(*flags, source=text, task=["--task=cross_lingual_lm"]).ok()  # it has <mask> too

    assert ours.out.partition(" sents, ")[2].split("\n")[0] == stock.out.partition(" sents, ")[2].split("\n")[0] != ""
    for name in ("dict.en.txt", "train.en-None.en.bin", "train.en-None.en.idx"):
        assert (tmp_path / "ours" / name).read_bytes() == (tmp_path / "data" / name).read_bytes()


def test_empty_lines_stay_aligned_and_special_tokens_stay_out(preprocess, tmp_path):
    preprocess(source=b"red <mask> </s>\n\nblue\n").ok()
    assert stored(tmp_path / "data") == ["red <unk> <unk>", "", "blue"]
    train(tmp_path / "data", tmp_path, "--memt_steps=de-en,en-de", "--max-update=1").ok()


def test_monolingual_files_are_found_without_renaming(preprocess, tmp_path):
    preprocess("--only-source", source=b"red bus\n\nblue\n").ok()
    train(tmp_path / "data", tmp_path, "--mass_steps=en-en", "--word_mask=0.5", "--max-update=1").ok()


@pytest.mark.pitfall
def test_bad_input_leaves_no_folder(preprocess, tmp_path):
    assert re.search(r"text.en has 3 lines but .*text.de has 2\.", preprocess(target=b"a\nb\n").error())
    assert "nope.txt does not exist" in preprocess("--srcdict=nope.txt").error()
    assert "line 2" in preprocess(source=b"a\n\xff\nb\n").error()
    (tmp_path / "dict").write_text("red 1\nbus 1\npear\n")
    assert "dict, line 3: expected `token count`" in preprocess("--srcdict", tmp_path / "dict").error()
    assert not (tmp_path / "data").exists()


def test_a_dictionary_that_data_depends_on_is_not_replaced(preprocess, tmp_path):
    preprocess("--only-source").ok()
    before = (tmp_path / "data/dict.en.txt").read_bytes()
    (tmp_path / "dict").write_text("bus 1\n")
    assert "dict.en.txt exists" in preprocess("--srcdict", tmp_path / "dict").error()
    assert (tmp_path / "data/dict.en.txt").read_bytes() == before
    preprocess("--srcdict", tmp_path / "data/dict.en.txt").ok()


def test_data_from_the_stock_task_is_refused(preprocess, tmp_path):
    preprocess(task=["--task=translation"]).ok()
    assert "every id one too low" in train(tmp_path / "data", tmp_path, "--mt_steps=en-de").error()


def test_ids_beyond_the_dictionary_are_refused(preprocess, tmp_path):
    preprocess().ok()
    (tmp_path / "data/dict.en.txt").write_text("red 1\n")
    assert "holds id 8, but the last is 5" in train(tmp_path / "data", tmp_path, "--mt_steps=en-de").error()


@pytest.mark.pitfall
def test_sides_of_unequal_length_are_refused(preprocess, tmp_path):
    preprocess(task=["--task=cross_lingual_lm"], target=b"a\nb\n").ok()
    assert "has 3 sentences but" in train(tmp_path / "data", tmp_path, "--mt_steps=en-de").error()


@pytest.mark.pitfall
def test_many_unknown_tokens_are_reported(preprocess, tmp_path):
    (tmp_path / "dict").write_text("red 1\nblue 1\n")
    preprocess("--srcdict", tmp_path / "dict").ok()
    run = train(tmp_path / "data", tmp_path, "--mt_steps=en-de", "--max-update=1").ok()
    assert re.search("50% of the tokens .* check the tokenization", run.out)
