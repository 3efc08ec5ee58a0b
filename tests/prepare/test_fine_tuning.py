"""`mass prepare scored`, `multilabel`, `choices`, `swag` and `glue`."""

from pathlib import Path

import numpy as np
import pytest

from mass.errors import UserError
from mass.prepare.choices import read_choices, read_swag
from mass.prepare.glue import read_glue
from mass.prepare.multilabel import read_multilabel
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder

MARKED = "late again __label__b __label__a\n\n__label__b where is it\nhello\nstill late__label__b__label__b\n"
CHOICES = "rain\twet\tdry\thot\t0\nsun\twet\tcold\thot\t2\n"
SWAG = ",video-id,fold-ind,startphrase,sent1,sent2,gold-source,ending0,ending1,ending2,ending3,label\n"
RTE = "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tentailment\n"
QQP = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"


def label_sets(folder, split, names=None):
    sets = folder.label_sets(split, names or folder.labels())
    return [set(sets[record].tolist()) for record in range(len(sets))]


def words(folder, corpus):
    tokens = folder.vocab(ANY_LANGUAGE).tokens
    return [" ".join(tokens[i] for i in corpus[index][:-1]) for index in range(len(corpus))]


def saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def test_scores_stay_with_their_texts(prepare):
    train = "text_a\ttext_b\tscore\na\tb\t-1.5\n\tb\t9\nc\td\t2e-1\n"
    folder = prepare("scored", train=train, valid="3\ta\td\n", test="a\tb\n")
    first, second, scores = folder.scored("train")
    assert (folder.kind, words(folder, first), words(folder, second)) == ("scored", ["a", "c"], ["b", "d"])
    assert (scores.dtype, scores.tolist()) == (np.float32, pytest.approx([-1.5, 0.2]))
    assert Path("out/label/valid.label").read_text() == "3.0\n"
    assert not folder.has_labels("test")
    assert words(folder, folder.monolingual("train", ANY_LANGUAGE)) == ["a", "c", "b", "d"]
    assert prepare.printed.count("0 also in training") == 2  # `a` and `d` are there, but not as a pair


def test_records_that_are_set_aside_keep_their_scores(prepare):
    folder = prepare("scored", train="".join(f"{n}\t{'x ' * n}\n" for n in range(1, 61)))
    for split, count in ("train", 57), ("valid", 3):
        first, _, scores = folder.scored(split)
        assert (len(scores), scores.tolist()) == (count, (first.sizes - 1).tolist())


@pytest.mark.parametrize(
    ("name", "text", "separator"),
    [
        ("a.txt", MARKED, None),
        ("a.tsv", "b, a\tlate again\nb\twhere is it\n\thello\nb,b\tstill late\n", None),
        ("a.tsv", '"b, a"\tlate again\n"[""b""]"\twhere is it\n()\thello\n{\'b\'}\tstill late\n', None),
        ("a.csv", "text,labels\nlate again,a|b\nwhere is it,b\nhello,\nstill late,b|\n", "|"),
        ("a.tsv", "text\tlabels\nlate again\t['a', 'b']\nwhere is it\t__label__b\nhello\t[]\nstill late\tb\n", None),
        (
            "a.jsonl",
            '{"text": "late again", "labels": ["b", "a"]}\n{"text": "where is it", "labels": "b"}\n'
            '{"text": "hello", "labels": []}\n{"text": "still late", "labels": ["b"]}',
            None,
        ),
    ],
)
def test_every_form_gives_the_same_label_sets(tmp_path, name, text, separator):
    records = read_multilabel(saved(tmp_path, name, text), separator=separator)
    expected = {"late again": ("a", "b"), "where is it": ("b",), "hello": (), "still late": ("b",)}
    assert {record.texts[0]: record.label for record in records} == expected


@pytest.mark.parametrize("flags", ["", "--text-column 1 --label-column 2"])
def test_title_and_totals_rows_are_skipped(prepare, flags):
    folder = prepare(
        "multilabel", flags, train="Posts\t\ntext\tlabels\nx\ta\ny\tb\nTotal\t\n", valid="text\tlabels\nx\ta\n"
    )
    assert words(folder, folder.texts("train")[0]) == ["x", "y"]


def test_a_label_that_training_lacks_is_kept_as_a_miss(prepare):
    folder = prepare("multilabel", train=MARKED, valid="late __label__new __label__a\n", test="late\nhello\n")
    assert "labels that training lacks: new" in prepare.printed
    assert (folder.kind, folder.labels()) == ("multilabel", ("b", "a", "new"))
    assert label_sets(folder, "train") == [{0, 1}, {0}, set(), {0}]
    assert label_sets(folder, "valid", ["new", "other", "a"]) == [{0, 2}]
    with pytest.raises(UserError, match="label 'new'"):
        label_sets(folder, "valid", ["a", "b"])
    assert not folder.has_labels("test")
    assert words(folder, folder.texts("test")[0]) == ["late", "hello"]


def test_the_test_split_adds_no_label_to_a_model(prepare):
    folder = prepare("multilabel", train=MARKED, valid="late __label__a\n", test="late __label__new __label__a\n")
    assert (folder.labels(), folder.labels_in("test")) == (("b", "a"), ("a", "new"))
    assert label_sets(folder, "valid") == [{1}]
    assert "train, line 4 has no label" in prepare.printed


def test_rare_labels_and_texts_without_one_stay_in_training(prepare):
    rare = "".join(f"x __label__{number} __label__usual\n" for number in range(30))
    folder = prepare("multilabel", train=f"y __label__usual\n{rare}x\nx __label__usual\n")
    sets = label_sets(folder, "train")
    assert set().union(*sets) == set(range(len(folder.labels())))
    assert set() in sets


@pytest.mark.parametrize(
    ("name", "text", "first_label"),
    [
        ("a.tsv", "sun\twet\thot\t1\n", 0),
        ("a.tsv", "sun\twet\thot\t2\n", 1),
        ("a.csv", "label,Option B,Option A,question\nB,hot,wet,sun\n", 0),
        ("a.jsonl", '{"context": "sun", "choices": ["wet", "hot"], "label": 1}', 0),
    ],
)
def test_every_form_gives_the_same_choices(tmp_path, name, text, first_label):
    (record,) = read_choices(saved(tmp_path, name, text), first_label=first_label)
    assert (record.texts, record.label) == (("sun", "wet", "hot"), 1)


def test_choices_by_column_number(prepare):
    train = '\train\t"wet\tdry\t0\nn\tsun\tcold\thot\t1\n'
    flags = "--context-column 2 --choice-columns 3 4 --label-column 5"
    folder = prepare("choices", flags, train=train, valid=train, test="n\tsun\thot\tdry\n")
    context, choices, labels = folder.choices("train")
    assert [words(folder, texts) for texts in (context, *choices)] == [
        ["rain", "sun"],
        ['"wet', "cold"],
        ["dry", "hot"],
    ]
    assert labels.tolist() == [0, 1]
    assert folder.choices("test").labels is None
    prepare("choices", f"{flags} --overwrite", train=train)
    assert not Path("out/input0/test.idx").exists()


def test_swag_joins_the_second_sentence_to_each_ending(prepare, tmp_path):
    train = saved(tmp_path, "a.csv", SWAG + '0,v,17,x,It rains.,She,gold,runs,"stops, then runs",sits,waits,3\n')
    test = saved(tmp_path, "b.csv", SWAG.replace(",label", "") + "0,v,23,x,It rains.,She,gold,runs,runs,sits,waits\n")
    folder = prepare("swag", f"--train {train.name} --valid {train.name} --test {test.name}")
    context, choices, labels = folder.choices("valid")
    expected = ["It rains.", "She runs", "She stops, then runs", "She sits", "She waits"]
    assert [words(folder, texts)[0] for texts in (context, *choices)] == expected
    assert (labels.tolist(), folder.dataset, folder.record_ids("test")) == ([3], "swag", ["23"])
    with pytest.raises(UserError, match="no column 'label'"):
        list(read_swag(test))


@pytest.mark.parametrize(
    ("name", "row", "label", "test_row"),
    [
        ("CoLA", "x 1 * A", "1", "7 A"),
        ("SST-2", "A 1", "1", "7 A"),
        ("MRPC", "1 x x A B", "1", "7 x x A B"),
        ("STS-B", "x x x x x x x A B 4.25", 4.25, "7 x x x x x x A B"),
        ("QQP", "x x x A B 1", "1", "7 A B"),
        ("MNLI", "x x x x x x x x A B x neutral", "neutral", "7 x x x x x x x A B"),
        ("MNLI", "x x x x x x x x A B x x x x x neutral", "neutral", "7 x x x x x x x A B"),
        ("QNLI", "x A B not_entailment", "not_entailment", "7 A B"),
        ("RTE", "x A B entailment", "entailment", "7 A B"),
        ("WNLI", "x A B 0", "0", "7 A B"),
    ],
)
def test_each_glue_task_has_its_columns(tmp_path, name, row, label, test_row):
    def read(header, row):
        text = "\ufeff" + f"{header}\r\n{row}\r\n\r\n".lstrip().replace(" ", "\t").replace("A", '"A')
        (record,) = read_glue(saved(tmp_path, "a.tsv", text), name, needs_labels=False)
        return record.label, record.texts, record.id

    texts = ('"A', "B") if "B" in row else ('"A',)
    assert read("" if name == "CoLA" else " ".join("name" for _ in row.split()), row) == (label, texts, None)
    assert read("index" + " name" * test_row.count(" "), test_row) == (None, texts, "7")


@pytest.mark.pitfall
def test_broken_glue_rows_are_counted_and_further_files_are_further_splits(prepare, tmp_path):
    train = QQP + "0\t1\t2\ta\tb\t0\n1\t3\t4\tbroken\nline\tb\t0\n2\t5\t6\tb\ta\t\t1\n"
    saved(tmp_path, "other", QQP + "0\t1\t2\ta\ta\t1\n")
    test = "id\tquestion1\tquestion2\n5\ta\t\n3\tb\tb\n"
    folder = prepare("glue", "--name QQP --valid other", train=train, valid=train, test=test)
    assert "train: 1 row repaired for a stray tab (line 5)" in prepare.printed
    assert "train: 2 rows skipped as broken (lines 3, 4)" in prepare.printed
    assert [folder.labelled(split).labels.tolist() for split in ("train", "valid", "valid1")] == [[0, 1], [0, 1], [1]]
    assert (folder.kind, folder.dataset, folder.record_ids("test")) == ("labelled", "qqp", ["5", "3"])
    assert words(folder, folder.texts("test")[1]) == ["", "b"]
    prepare("glue", "--name qqp --overwrite", train=train, valid=train)


@pytest.mark.parametrize(
    ("kind", "flags", "texts", "message"),
    [
        ("scored", "", {"train": "1\ta\n3 kg\tb\n"}, "train, line 2: the score '3 kg' is not a number"),
        ("scored", "", {"train": "1\ta\ninf\tb\n"}, "line 2: the score 'inf'"),
        ("scored", "", {"train": "1\ta\n1.0\tb\n"}, "every record has the score 1"),
        ("scored", "--text-column 3 --label-column 1", {"train": "1\ta\n"}, "there is no column 3"),
        ("scored", "--text-column 2 --label-column score", {"train": "1\ta\n"}, "no column 'score'"),
        ("multilabel", "", {"train": "a __label__b c\n"}, "line 1: write the labels before or after"),
        ("multilabel", "", {"train": "a b\tx.\nb\ty\n"}, "not clear whether 'a b' is one label"),
        ("multilabel", "", {"train": "['a' 'b', 'c']\tx\nb\ty\n"}, "is not a list of labels"),
        ("multilabel", "", {"train": "tags\tpost\na,b\tx\nb\ty\n"}, "line 1 looks like a header"),
        ("multilabel", "", {"train": MARKED, "valid": "\tx\n"}, "valid has no labels"),
        ("multilabel", "--label-separator |", {"train": MARKED}, "Leave out --label-separator"),
        ("choices", "", {"train": CHOICES + "snow\ta\tb\tc\t3\n"}, "add --first-label 1"),
        ("choices", "", {"train": CHOICES, "valid": "snow\ta\tb\t0\n"}, "found 3 texts"),
        ("choices", "--context-column 1", {"train": CHOICES}, "Give both"),
        ("swag", "", {"train": CHOICES}, "not a SWAG file"),
        ("glue", "--name rtf", {"train": RTE}, "GLUE has no task 'rtf'"),
        ("glue", "--name mrpc", {"train": RTE}, "line 1: found 4 columns between tabs, but mrpc has 5"),
        ("glue", "--name wnli", {"train": RTE}, "line 2: found the label 'entailment'"),
        ("glue", "--name rte", {"train": RTE + "1\ta\tb\tc\tentailment\n"}, "line 3: the row has 5 columns"),
        ("glue", "--name rte", {"train": RTE, "valid": "index\ta\tb\n0\ta\tb\n"}, "can only be the test set"),
    ],
)
def test_mistakes_are_explained(prepare, kind, flags, texts, message):
    assert message in prepare.error(kind, flags, **texts)


def test_folders_of_plain_fairseq_preprocess(tmp_path):
    from fairseq import options
    from fairseq_cli import preprocess

    def binarize(place, text, *flags):
        arguments = ["--only-source", "--trainpref", saved(tmp_path, "text", text), "--destdir", tmp_path / place]
        preprocess.main(options.get_preprocessing_parser().parse_args([*map(str, (*arguments, *flags))]))

    def label_file(text):
        (tmp_path / "label").mkdir(exist_ok=True)
        saved(tmp_path / "label", "train.label", text)
        return DataFolder(tmp_path)

    # Texts lie here as words, since only the plugin gives them the ids that training needs.
    def add_input(place):
        (tmp_path / f"input{place}").mkdir()
        saved(tmp_path / f"input{place}", "dict.txt", "x 1\ny 1\n")
        saved(tmp_path / f"input{place}", "train", "x\ny\nx y\n")

    add_input(0)
    folder = label_file("0.5\n1\n-2\n")
    assert (folder.kind, folder.scored("train").labels.tolist()) == ("scored", [0.5, 1, -2])
    with pytest.raises(UserError, match="has 3 sentences but"):
        label_file("0.5\n").scored("train")

    binarize("label", "a b\n\nb\n")
    folder = DataFolder(tmp_path)
    assert (folder.kind, folder.labels()) == ("multilabel", ("b", "a"))
    assert label_sets(folder, "train") == [{0, 1}, set(), {0}]

    add_input(1)
    add_input(2)
    folder = label_file("1\n0\n1\n")
    assert (folder.kind, folder.choices("train").labels.tolist()) == ("choices", [1, 0, 1])
    with pytest.raises(UserError, match="line 3: found 2, but the choices are numbered from 0 to 1"):
        label_file("1\n0\n2\n").choices("train")
