"""Folders of the zoo's kinds, as fairseq-preprocess writes them."""

import shutil

import pytest
from harness import command

from mass.errors import UserError
from mass.spec import ANY_LANGUAGE
from mass.store.corpus import Corpus, CorpusWriter
from mass.store.folder import DataFolder

PLUGIN = ["--user-dir", "mass", "--task", "masked_s2s"]


def preprocess(folder, train, valid, *flags):
    folder.mkdir(parents=True)
    prefixes = []
    for split, text in ("train", train), ("valid", valid):
        (folder / f"{split}.txt").write_text(text)
        prefixes += [f"--{split}pref", folder / f"{split}.txt"]
    command("preprocess", "--only-source", *prefixes, "--destdir", folder, *flags).ok()


def write(prefix, sentences):
    with CorpusWriter(prefix, 100) as writer:
        writer.write(Corpus.of(sentences))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("fairseq")
    preprocess(root / "input0", "a b\nb\n\nc\n", "c\n", *PLUGIN)
    for name, flags in ("label", []), ("with_plugin", PLUGIN):
        preprocess(root / name, "yes\nyes\nno\nmaybe\n", "maybe\n", *flags)
    return root


@pytest.fixture
def root(written, tmp_path):
    return shutil.copytree(written, tmp_path / "data")


@pytest.mark.parametrize("plugin", [False, True])
def test_labels_are_read_with_or_without_the_plugin(root, plugin):
    if plugin:
        shutil.rmtree(root / "label")
        (root / "with_plugin").rename(root / "label")
    folder = DataFolder(root)
    assert (folder.kind, folder.labels()) == ("labelled", ("maybe", "no", "yes"))
    first, second, labels = folder.labelled("train")
    assert [folder.vocab(ANY_LANGUAGE).tokens[index] for index in first[0]] == ["a", "b", "</s>"]
    assert (second, labels.tolist()) == (None, [2, 2, 1, 0])
    assert folder.labelled("valid").labels.tolist() == [0]


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ([[4, 2]] * 3, "has 4 sentences but .* has 3"),
        ([[4, 2], [3, 2]], "line 2: the label is not in the dictionary"),
        ([[4, 5, 2]], "line 1: found 2 words"),
        ([[5, 2]] * 4, "does not show whether"),
    ],
)
def test_labels_that_do_not_fit_are_refused(root, sentences, message):
    write(root / "label" / "train", sentences)
    with pytest.raises(UserError, match=message):
        DataFolder(root).labelled("train")


def test_both_texts_need_one_dictionary(root):
    shutil.copytree(root / "input0", root / "input1")
    assert len(DataFolder(root).labelled("train").second) == 4
    (root / "input1" / "dict.txt").write_text("c 1\nb 1\na 1\n")
    with pytest.raises(UserError, match="--srcdict"):
        DataFolder(root).labelled("train")


def test_a_blank_line_inside_the_text_makes_documents(root):
    assert DataFolder(root / "input0").kind == "docs"
    write(root / "input0" / "train", [[5, 2], [6, 2], [2]])
    assert DataFolder(root / "input0").kind == "lines"
