"""`mass prepare lines`, `docs`, `pairs` and `labelled`."""

import gzip
import json
import os
from pathlib import Path

import pytest
from tokenizers import ByteLevelBPETokenizer

from mass import workers
from mass.errors import UserError
from mass.prepare import source
from mass.spec import ANY_LANGUAGE

DOCUMENTS = [[f"Story {number} has part {part}." for part in range(1 + number % 4)] for number in range(60)]
DOCS = "\n\n".join(map("\n".join, DOCUMENTS))
LINES = "\n".join(map(" ".join, DOCUMENTS))
PAIRS = "".join(f"ein {number}\tone {number}\n" for number in range(40))
LABELLED = "".join(f"{(10, 2, -1)[number % 3]}\tbook {number}\n" for number in range(40))


def decoded(folder, corpus, lang=ANY_LANGUAGE):
    vocab, tokenizer = folder.vocab(lang), folder.tokenizer(lang)
    assert all(corpus[index][-1] == vocab.eos for index in range(len(corpus)))
    return [tokenizer.decode([vocab.tokens[i] for i in corpus[index][:-1]]) for index in range(len(corpus))]


def text(folder, split="train"):
    return "\n".join(decoded(folder, folder.monolingual(split, ANY_LANGUAGE)))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_lines_lose_nothing_but_blank_lines(prepare):
    long = " ".join(["rain"] * 5000)
    folder = prepare("lines", train=f"\n{long}\n \n\nsnow <mask>\n", valid="snow <mask>\n\nhail")
    assert folder.kind == "lines"
    assert text(folder) == f"{long}\nsnow <mask>"
    assert text(folder, "valid") == "snow <mask>\n<unk>"
    assert "3 dropped as empty" in prepare.printed
    assert "1 also in training" in prepare.printed
    assert "33.33%" in prepare.printed


def test_lines_are_limited_and_cut_on_request(prepare):
    folder = prepare("lines", "--limit 2 --max-length 3", train="a b c\n\nb\nc\n", valid="a\nb\na\n")
    assert (text(folder), text(folder, "valid")) == ("a b\nb", "a\nb\na")
    assert "1 cut" in prepare.printed


def test_blank_lines_make_one_separator(prepare):
    folder = prepare("docs", train="\n\na\nb\n\n \n\nc\r\n\r\nd\ne", valid="a\nb\n\nc\n\n\n")
    assert folder.kind == "docs"
    assert (text(folder), text(folder, "valid")) == ("a\nb\n\nc\n\nd\ne", "a\nb\n\nc")
    assert "3 documents" in prepare.printed


def test_whole_documents_are_set_aside(prepare):
    folder = prepare("docs", "--subwords char", train=DOCS)
    train, valid = (text(folder, split).split("\n\n") for split in ("train", "valid"))
    assert len(valid) == 3
    assert sorted(train + valid) == sorted(DOCS.split("\n\n"))
    assert "warning" not in prepare.printed


@pytest.mark.parametrize("limit", ["", "--limit 30"])
def test_split_sentences_gives_the_same_folder(prepare, limit):
    prepare("docs", limit, train=DOCS)
    prepare("docs", f"--split-sentences {limit}", out="split", train=LINES.replace("\n", "\n\n", 2))
    assert files("split") == files("out")
    assert ("28 documents" in prepare.printed) == bool(limit)


def test_a_wrong_layout_of_documents_is_pointed_out(prepare):
    folder = prepare("docs", "--subwords char", train=LINES)
    assert "train is a single document" in prepare.printed
    assert f"{text(folder)}\n{text(folder, 'valid')}" == LINES
    prepare("docs", out="other", train=LINES.replace("\n", "\n\n"))
    assert "only one sentence" in prepare.printed


@pytest.mark.parametrize(("kind", "train"), [("docs", DOCS), ("pairs", PAIRS), ("labelled", LABELLED)])
def test_cores_blocks_gzip_and_windows_files_change_nothing(prepare, monkeypatch, kind, train):
    prepare(kind, train=train)
    expected = files("out")
    monkeypatch.setattr(workers, "_usable_cores", lambda: 2)
    monkeypatch.setattr(source, "_BLOCK_BYTES", 100)
    Path("train.gz").write_bytes(gzip.compress(train.replace("\n", "\r\n").encode("utf-8-sig")))
    prepare(kind, "--train train.gz --overwrite")
    assert files("out") == expected


def test_pairs_give_the_folder_of_parallel_files(prepare):
    train = PAIRS + "leer\t\n" + "ein " * 9 + "\tlong\n"
    for place, lang in enumerate(["de", "en"]):
        Path(f"both.{lang}").write_text("".join(line.split("\t")[place] + "\n" for line in train.splitlines()))
    flags = "--langs de,en --separate-vocab --pairs-as-mono --max-length 8"
    prepare("parallel", f"{flags} --train both", out="parallel")
    assert prepare("pairs", flags, train=train + "\n").kind == "pairs"
    assert "1 dropped as empty; 1 dropped as too long" in prepare.printed
    Path("out/mass.json").write_text(Path("out/mass.json").read_text().replace('"pairs"', '"parallel"'))
    assert files("out") == files("parallel")
    assert Path("raw/valid.en") in files("out")


def test_pairs_have_default_names_and_one_vocabulary(prepare):
    folder = prepare("pairs", "--limit 2", train=PAIRS, valid="ein 1\tone 0\n")
    assert folder.direction() == ("src", "tgt")
    assert folder.vocab("src") == folder.vocab("tgt")
    assert decoded(folder, folder.parallel("train", "src", "tgt")[1], "tgt") == ["one 0", "one 1"]


def test_integer_labels_sort_by_value_and_match_by_name(prepare):
    folder = prepare("labelled", train=LABELLED + "2\t \n", valid="2\tbook 0\n10\t\n", test="book 1\n")
    assert (folder.kind, folder.labels()) == ("labelled", ("-1", "2", "10"))
    first, second, labels = folder.labelled("train")
    assert second is None
    assert (
        "".join(f"{folder.labels()[i]}\t{t}\n" for i, t in zip(labels, decoded(folder, first), strict=True)) == LABELLED
    )
    assert folder.labelled("valid", ["10", "other", "2"]).labels.tolist() == [2, 0]
    assert "3 labels: -1 (13), 2 (13), 10 (14)" in prepare.printed
    with pytest.raises(UserError, match="label '10'"):
        folder.labelled("valid", ["2"])
    assert decoded(folder, folder.texts("test")[0]) == ["book 1"]
    with pytest.raises(UserError, match="has no labels"):
        folder.labelled("test")


def test_labels_may_be_any_words_and_all_stay_in_training(prepare):
    names = ("<unk>", "bad", "Very good", "好 书", *(f"类{letter}" for letter in "abcdefghijklmnop"))
    rows = [*names[::-1], "bad", "bad"]
    folder = prepare("labelled", train="text_b\tLabel\ttext_a\n" + "".join(f"y\t{name}\tx\n" for name in rows))
    assert folder.labels() == names
    first, second, labels = folder.labelled("train")
    assert (decoded(folder, first)[0], decoded(folder, second)[0]) == ("x", "y")
    assert set(labels) == set(range(len(names)))
    assert folder.labelled("valid").labels.tolist() == [1]


def test_an_edited_label_dictionary_is_refused(prepare):
    folder = prepare("labelled", train=LABELLED)
    Path("out/label/dict.txt").write_text("2 1\n-1 1\n10 1\n")
    with pytest.raises(UserError, match="another dictionary"):
        folder.labelled("train")


@pytest.mark.parametrize(
    ("kind", "texts", "message"),
    [
        ("lines", {"train": "\n \n"}, "train holds no text"),
        ("lines", {"train": "one line"}, "too few"),
        ("pairs", {"train": "a\tb\n\nc\td\te\n"}, "train, line 3: found 3 columns"),
        ("pairs", {"train": PAIRS, "valid": "a b\n"}, "valid, line 1: found 1 column "),
        ("labelled", {"train": ""}, "holds no records"),
        ("labelled", {"train": LABELLED, "valid": "2\ta\n3\tb\n"}, "valid, line 2: the label '3' does not occur"),
        ("labelled", {"train": LABELLED, "test": "2\ta\n\tb\n"}, "test, line 2: the label is empty"),
        ("labelled", {"train": LABELLED, "valid": "2\ta\tb\n"}, "found 2 texts"),
        ("labelled", {"train": "0\ta\tb\n1\tc\td\n" * 2, "test": "0\ta\n"}, "training has two texts"),
        ("labelled", {"train": "1\ta\n1\tb\n"}, "every record has the label '1'"),
        ("labelled", {"train": "stars\treview\n" + LABELLED}, "line 1 looks like a header"),
        ("labelled", {"train": PAIRS}, "The label must come first"),
    ],
)
def test_mistakes_are_explained(prepare, kind, texts, message):
    assert message in prepare.error(kind, **texts)


def test_like_needs_a_language_only_without_a_shared_vocabulary(prepare):
    joint = prepare("pairs", out="joint", train=PAIRS)
    separate = prepare("pairs", "--separate-vocab", out="separate", train=PAIRS)
    assert "--lang" in prepare.error("lines", "--like separate", train=LINES)
    assert "which has src, tgt" in prepare.error("lines", "--like separate --lang fr", train=LINES)
    assert prepare("lines", "--like separate --lang tgt", train=LINES).vocab(ANY_LANGUAGE) == separate.vocab("tgt")
    assert prepare("lines", "--like joint", out="lines", train=LINES).vocab(ANY_LANGUAGE) == joint.vocab("src")
    again = prepare("pairs", "--like lines --langs a,b", out="again", train=PAIRS)
    assert again.vocab("a") == again.vocab("b") == joint.vocab("src")


@pytest.mark.parametrize("flag", ["jieba", "zh=jieba"])
def test_segment_needs_no_language(prepare, flag):
    folder = prepare("lines", f"--segment {flag}", train="我们喜欢北京\n", valid="北京\n")
    assert {"我们", "北京"} < set(folder.vocab(ANY_LANGUAGE).tokens)


@pytest.mark.parametrize("scheme", ["sentencepiece", "subword-nmt", "wordpiece", "char", "space"])
def test_added_tokens_extend_a_borrowed_vocabulary(prepare, scheme):
    old = prepare("lines", f"--subwords {scheme}", out="old", train=LINES).vocab(ANY_LANGUAGE)
    Path("tokens").write_text("zyx\n")
    folder = prepare("lines", "--like old --add-tokens tokens", train="Story zyx has", valid="part")
    assert folder.vocab(ANY_LANGUAGE).tokens == (*old.tokens, "zyx")
    assert len(old) in folder.monolingual("train", ANY_LANGUAGE)[0]
    assert text(folder) == "Story zyx has"


def test_like_a_published_model_with_one_special_token(prepare, tmp_path, caplog):
    published = ByteLevelBPETokenizer()
    published.train_from_iterator([LINES], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    (tmp_path / "gpt").mkdir()
    published.save("gpt/tokenizer.json")
    Path("gpt/config.json").write_text(json.dumps({"model_type": "gpt2"}))
    folder = prepare("docs", "--like gpt", train="Story  雨\nx\n \ny\n", valid="a\nb\n\nc\n")
    expected = [[*published.encode(line).ids, 0] for line in ("Story  雨", "x", "", "y")]
    corpus = folder.monolingual("train", ANY_LANGUAGE)
    assert [corpus[index].tolist() for index in range(len(corpus))] == expected
    assert prepare.printed.count(" 0.00%") == 2
    assert not caplog.records


def test_a_line_that_the_tokenizer_empties_does_not_end_a_document(prepare):
    Path("vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n")
    folder = prepare("docs", "--like vocab.txt", train="a\n\u200b\nb\n\na\n", valid="a\nb\n\nb\n")
    assert text(folder) == "a\nb\n\na"
    assert "1 dropped as empty" in prepare.printed


@pytest.mark.parametrize("kind", ["lines", "docs", "pairs", "labelled", "scored", "multilabel", "swag", "squad"])
@pytest.mark.parametrize("name", ["pipe", "-"])
def test_a_pipe_is_refused_before_it_is_opened(prepare, kind, name):
    os.mkfifo("pipe")
    assert f"{name} is a pipe" in prepare.error(kind, f"--train {name}")


def test_a_label_behind_a_second_byte_order_mark_is_the_same_class(prepare):
    assert prepare("labelled", train="\ufeff1\ta\n0\tb\n" * 2).labels() == ("0", "1")
