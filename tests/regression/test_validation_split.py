"""The automatic validation split: stratified, and with duplicates on one side."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from preparing import prepare_fixture, read_lines, read_records, write_files  # noqa: F401

from mass.prepare.duplicates import find_groups
from mass.store.questions import open_questions

SPELLINGS = ["Café no {}", "café no {}", " CAFE\u0301  no\u00a0{} ", "Ｃafé no {}"]
ROWS = {
    "lines": "{0}\n",
    "docs": "{0}\nmore\n\n",
    "pairs": "{0}\ttarget {2}\n",
    "labelled": "{1}\t{0}\n",
    "scored": "{2}\t{0}\n",
    "multilabel": "x,y{1}\t{0}\n",
    "choices": "{0}\tyes\tno {2}\t{1}\n",
}


def get_numbers(data, split, corpus=None):
    """Return the number in each text, which is its last word. Every number is in the vocabulary."""
    if corpus is None and data.kind == "pairs":
        corpus = data.parallel(split, "src", "tgt")[0]
    elif corpus is None:
        corpus = (
            data.texts(split)[0] if data.kind == "choices" else data.monolingual(split, next(iter(data.manifest.langs)))
        )
    tokens = data.vocab(data.manifest.langs[0]).tokens
    words = (tokens[corpus[index][-2]] for index in range(len(corpus)) if len(corpus[index]) > 1)
    return [int(word) for word in words if word.isdecimal()]


@pytest.fixture(autouse=True)
def _write_vocabulary(prepare):
    write_files({"vocab.txt": "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(500))])})


@pytest.mark.parametrize("kind", ROWS)
def test_copies_stay_on_one_side(prepare, kind):
    rows = [ROWS[kind].format(SPELLINGS[n // 100].format(n % 100), n % 2, n) for n in range(400)]
    write_files({"a": "".join(rows)})
    data = prepare(f"{kind} --train a --like vocab.txt")
    train, valid = get_numbers(data, "train"), get_numbers(data, "valid")
    assert not set(train) & set(valid)
    assert sorted(train + valid) == sorted(list(range(100)) * 4)
    assert 20 <= len(valid) <= 40


def test_pairs_that_share_a_target_stay_on_one_side(prepare):
    write_files({"a": "".join(f"source {n}\ttarget {n % 200}\n" for n in range(400))})
    data = prepare("pairs --train a --like vocab.txt")
    train, valid = ({n % 200 for n in get_numbers(data, split)} for split in ("train", "valid"))
    assert (len(valid), train & valid) == (10, set())


def test_targets_that_are_categories_do_not_link_pairs(prepare):
    write_files({"a": "".join(f"source {n}\ttarget {n % 20}\n" for n in range(400))})
    data = prepare("pairs --train a --like vocab.txt")
    assert {n % 20 for n in get_numbers(data, "train")} == set(range(20))
    assert len(get_numbers(data, "valid")) == 20
    assert "0 also in training" in prepare.printed


@pytest.mark.parametrize("line_count", [200, 400])
def test_monolingual_text_does_not_leak_either_validation_split(prepare, line_count):
    write_files({"a.en": "".join(f"{n}\n" for n in range(200)), "a.de": "".join(f"Satz {n}\n" for n in range(200))})
    write_files({"mono": "".join(f"{n}\n" for n in range(line_count))})
    data = prepare("parallel --langs en,de --train a --mono en=mono --like vocab.txt")
    train, valid = (
        {*get_numbers(data, split), *get_numbers(data, split, data.parallel(split, "en", "de")[0])}
        for split in ("train", "valid")
    )
    assert not train & valid
    assert train | valid == set(range(line_count))


def test_the_leakage_count_of_pairs_counts_pairs(prepare):
    write_files({"a": "a\tx\nb\ty\n", "b": "A\tx\na\ty\nc\tx\n"})
    prepare("pairs --train a --valid b")
    assert prepare.printed.count("  1 also in training") == 2


def test_copies_of_a_context_stay_on_one_side(prepare):
    answers = [{"text": "no", "answer_start": None}]
    paragraphs = [
        {"context": SPELLINGS[n // 30].format(n % 30), "qas": [{"question": "What?", "answers": answers}]}
        for n in range(120)
    ]
    Path("a.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    contexts = open_questions(prepare("squad --train a.json"), "valid").raw.contexts
    assert set(Counter(context.split()[-1] for context in contexts).values()) == {4}


def test_every_class_is_validated_in_proportion(prepare):
    sizes = {"a": 600, "b": 200, "c": 10, "d": 10, "e": 2, "f": 1}
    write_files({"a": "".join(f"{name}\t{name} {n}\n" for name, size in sizes.items() for n in range(size))})
    data = prepare("labelled --train a")
    assert Counter(label for _, label in read_records(data, "valid")) == {"a": 30, "b": 10, "c": 1, "d": 1, "e": 1}
    assert {label for _, label in read_records(data)} == sizes.keys()


def test_every_label_of_a_set_is_on_both_sides(prepare):
    write_files({"a": "".join(f"usual,rare{n % 60},other{n % 7}\ttext {n}\n" for n in range(300))})
    data = prepare("multilabel --train a")
    assert set(data.labels_in("valid")) == set(data.labels_in("train")) == set(data.labels())
    assert len(data.texts("valid")[0]) == 60


def test_every_range_of_scores_is_validated(prepare):
    write_files({"a": "".join(f"{n}\ttext {n}\n" for n in range(400))})
    scores = prepare("scored --train a").read_scores("valid")
    assert np.bincount((scores // 40).astype(int)).tolist() == [2] * 10


def test_a_frequent_line_does_not_fill_the_validation_split(prepare):
    write_files({"a": "".join(f"thanks {n % 50}\n" for n in range(2000)) + "".join(f"line {n}\n" for n in range(400))})
    valid = read_lines(prepare("lines --train a"), "valid")
    assert (len(valid), {line.split()[0] for line in valid}) == (120, {"line"})


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_the_connected_components(seed):
    keys = np.random.default_rng(seed).integers(400, size=(2, 200))
    is_linked = (keys[:, None, :, None] == keys[None, :, None, :]).any(axis=(0, 1))
    for _ in range(8):  # transitive closure
        is_linked = is_linked @ is_linked
    groups = find_groups(list(keys))
    assert ((groups[:, None] == groups) == is_linked).all()
