"""Public data sets, as they are distributed, give their known numbers of records."""

from collections import Counter
from functools import partial

import pytest

from mass.prepare.choices import ChoiceColumns, read_choices, read_swag
from mass.prepare.columns import Columns
from mass.prepare.glue import Faults, read_glue
from mass.prepare.multilabel import read_multilabel
from mass.prepare.pair_columns import read_pairs
from mass.prepare.records import read_labelled
from mass.spec import ANY_LANGUAGE

GLUE = {
    "CoLA": {"train": 8551, "dev": 1043, "test": 1063},
    "MRPC": {"train": 3668, "dev": 408, "test": 1725},
    "SST-2": {"train": 67349, "dev": 872, "test": 1821},
    "RTE": {"train": 2490, "dev": 277, "test": 3000},
    "STS-B": {"train": 5749, "dev": 1500, "test": 1379},
    "WNLI": {"train": 635, "dev": 71, "test": 146},
    "QNLI": {"train.part": 320, "dev": 5463},
    "QQP": {"train.part": 8000, "dev.part": 2000},
    "MNLI": {"train.part": 480} | {f"{s}_{m}matched.part": 1 for s in ("dev", "test") for m in ("", "mis")},
}
CODAH = partial(read_choices, columns=ChoiceColumns(tuple("23456"), "7"))
EMOTIONS = partial(read_multilabel, columns=Columns(("1",), "2"))
UNLABELLED = partial(read_labelled, needs_labels=False)


@pytest.mark.parametrize("name", GLUE)
def test_glue(shared, name):
    for split, count in GLUE[name].items():
        faults, is_test = Faults(), split.startswith("test")
        records = list(read_glue(shared / f"data/glue/{name}/{split}.tsv", name, needs_labels=False, faults=faults))
        assert len(records) == count
        assert all((record.label is None) == is_test and all(record.texts) for record in records)
        assert faults == Faults({2166} if (name, split) == ("RTE", "train") else set())
        if is_test and count > 1:
            assert [record.id for record in records] == [str(index) for index in range(count)]


@pytest.mark.parametrize(
    ("read", "pattern", "counts"),
    [
        (read_swag, "swag/{}.part.csv", {"val": 91}),
        (CODAH, "codah/{}.tsv", {"full_data": 2776, "fold_0/train": 1665, "fold_0/dev": 556, "fold_0/test": 555}),
        (EMOTIONS, "multilabel/goemotions/{}.tsv", {"train": 43410, "dev": 5426, "test": 5427}),
        (read_multilabel, "multilabel/reuters/{}.txt", {"train": 7769, "test": 3019}),
        (read_labelled, "uer/datasets/book_review/{}.tsv", {"train": 20000, "dev": 8000, "test": 8000}),
        (read_labelled, "uer/datasets/chnsenticorp/{}.tsv", {"train": 9600, "dev": 1200, "test": 1200}),
        (UNLABELLED, "uer/datasets/test_data/{}/test_nolabel.tsv", {"book_review": 50, "chnsenticorp": 50}),
        (read_labelled, "uer/corpora/{}.txt", {"book_review_cls": 5000}),
        (read_pairs, "uer/corpora/{}.txt", {"news-commentary-v13-en-zh_sampled": 1000}),
    ],
)
def test_tables(shared, read, pattern, counts):
    assert {name: sum(1 for _ in read(shared / "data" / pattern.format(name))) for name in counts} == counts


@pytest.mark.parametrize(
    ("read", "name", "count"), [(read_multilabel, "reuters/test.txt", 90), (EMOTIONS, "goemotions/dev.tsv", 28)]
)
def test_label_sets(shared, read, name, count):
    assert len(Counter(label for record in read(shared / "data/multilabel" / name) for label in record.label)) == count


@pytest.mark.parametrize(
    ("kind", "name", "count"), [("lines", "sampled", 2500), ("docs", "bert_sampled", 18141 + 2499)]
)
def test_running_text(shared, prepare, kind, name, count):
    folder = prepare(kind, f"--train {shared}/data/uer/corpora/CLUECorpusSmall_{name}.txt", valid="a\nb\n\nc\n")
    assert len(folder.monolingual("train", ANY_LANGUAGE)) == count  # an empty sentence lies between documents
