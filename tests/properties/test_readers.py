"""Every reader, on files that are saved or damaged at random."""

import csv
import gzip
import io
import json
import os
import threading
from functools import partial
from itertools import chain

import numpy as np
import pytest

from mass.concepts.triples import read_links
from mass.errors import UserError
from mass.prepare.choices import is_swag, read_choices, read_swag
from mass.prepare.glue import read_glue
from mass.prepare.multilabel import read_multilabel
from mass.prepare.pair_columns import read_pairs
from mass.prepare.questions import read_training_questions
from mass.prepare.records import read_labelled
from mass.prepare.scored import read_scored
from mass.prepare.stories import read_story
from mass.prepare.vocabulary import read_added_tokens
from mass.store.labels import read_names
from mass.text import lines
from mass.text.bert import BertVocabulary
from mass.text.subwords import read_codes
from mass.text.vectors import read_vectors
from mass.vocab import BERT_SPECIALS, Vocab

BITS = ["rain", "Zoë", "北京", "👩‍🌾", *" \t\"',;\\", "\u2028", "\x85", "\x0c", "<mask>", "[SEP]", "1"]
QUESTION = {"id": "q", "question": "Who?", "answers": [{"text": "Zoë", "answer_start": 3}]}
SQUAD = json.dumps({"data": [{"paragraphs": [{"context": "Hi Zoë.", "qas": [QUESTION]}]}]}, indent=1)
SWAG = "fold-ind,sent1,sent2,ending0,ending1,ending2,ending3,label\n7,Zoë sits.,She,eats.,naps.,reads.,sings.,2"


def records(read):
    return lambda path: [(record.label, record.texts) for record in read(path)]


def vectors(path):
    return {word: vector.tolist() for word, vector in read_vectors(path, {"Zoë", "2"}, 2).items()}


# The file's name -> its reader, a clean text, and what that holds.
READERS = {
    "labelled.tsv": (records(read_labelled), "label\ttext\n1\tZoë\n0\tb", [("1", ("Zoë",)), ("0", ("b",))]),
    "labelled.jsonl": (records(read_labelled), '{"label": 1, "text": "Zoë"}', [("1", ("Zoë",))]),
    "scored.csv": (records(read_scored), 'text;score\n"a;b";-1.5\nZoë;2', [(-1.5, ("a;b",)), (2, ("Zoë",))]),
    "marked.txt": (records(read_multilabel), "Zoë __label__a __label__b\nc", [(("a", "b"), ("Zoë",)), ((), ("c",))]),
    "lists.csv": (records(read_multilabel), "text,labels\nZoë,\"['a', 'b']\"", [(("a", "b"), ("Zoë",))]),
    "choices.tsv": (records(read_choices), "Zoë\ta\tb\t1\nc\td\te\tA", [(1, ("Zoë", "a", "b")), (0, ("c", "d", "e"))]),
    "swag.csv": (
        lambda path: [(record.label, record.texts[3], is_swag(path)) for record in read_swag(path)],
        SWAG.replace("sent", "Sent"),
        [(2, "She reads.", True)],
    ),
    "sst.tsv": (records(partial(read_glue, name="sst-2")), "sentence\tlabel\nZoë\t1", [("1", ("Zoë",))]),
    "squad.json": (lambda path: [question.place for question in read_training_questions(path)], SQUAD, [(3, 6)]),
    "pairs.tsv": (
        lambda path: [list(pair) for _, pair in read_pairs(path)],
        "Source\tTarget\nZoë\ta\nb\tc\t",
        [["Zoë", "a"], ["b", "c"]],
    ),
    "a.story": (partial(read_story, most_words=9), "Zoë ran\nfar.\n@highlight\nGone", ("Zoë ran. far.", "Gone.")),
    "graph.csv": (lambda path: list(read_links(path, "en")), "IsA,Zoë,a\nHasA,b,c", [("zoë", "a"), ("b", "c")]),
    "tokens.txt": (read_added_tokens, "<b>\nZoë", ["<b>", "Zoë"]),
    "bpe.codes": (read_codes, "#version: 0.2\no ë \nZ oë", ["#version: 0.2", "o ë", "Z oë"]),
    "words.vec": (vectors, "2 2\nZoë 1 -2\n2 0.5 1e1", {"Zoë": [1, -2], "2": [0.5, 10]}),
    "labels.txt": (read_names, "very good 2\nZoë 1", ["very good", "Zoë"]),
    "dict.txt": (lambda path: Vocab.load(path).tokens[5:], "a 2\nZoë 1", ("a", "Zoë")),
    "vocab.txt": (
        lambda path: BertVocabulary.find(path).vocab.tokens[4:],
        "\n".join([*BERT_SPECIALS, "zoë"]),
        ("[MASK]", "zoë"),
    ),
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "Zoë's 数据 (1)").mkdir()
    return folder


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_text(rng, bits=BITS):
    return "".join(pick(rng, bits) for _ in range(rng.integers(6)))


def saved(rows, rng, ends=("\n", "\r\n", "\r", "\r\r\n")):
    end = pick(rng, ends)
    last = pick(rng, [end, ""]) if rows[-1] else end
    return (pick(rng, ["", "\ufeff"]) + end.join(rows) + last).encode()


def with_blank_rows(rows, rng):
    return [line for row in rows for line in [""] * rng.integers(2) + [row]] + [""] * rng.integers(3)


@pytest.mark.parametrize("name", READERS)
def test_any_way_of_saving_gives_the_same_result(folder, name):
    read, text, expected = READERS[name]
    for seed in range(30):
        rng, path, rows = np.random.default_rng(seed), folder / name, text.split("\n")
        if name == "vocab.txt":  # a line's number is its id
            content = saved(rows + [""] * rng.integers(3), rng, ["\n", "\r\n", "\r"])
        else:
            content = saved(with_blank_rows(rows, rng), rng)
        if seed % 3 == 0 and name not in ("dict.txt", "vocab.txt"):
            path, content = folder / f"{name}.gz", gzip.compress(content)
        path.write_bytes(content)
        assert read(path) == expected, content


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_selects_the_encoding(folder, name, encoding):
    read, text, expected = READERS[name]
    (folder / name).write_bytes(text.encode(encoding))
    assert read(folder / name) == expected


@pytest.mark.parametrize("name", READERS)
def test_another_encoding_is_named(folder, name):
    read, text, _ = READERS[name]
    text = text.replace("\\u00eb", "ë")
    line = text[: text.index("ë")].count("\n") + 1
    for content, message in [
        *((text.encode(encoding), f"{name} contains NUL bytes") for encoding in ("utf-16-le", "utf-16-be")),
        (text.encode("cp1252"), f"{name}, line {line}: byte 0xeb is not valid UTF-8"),
        (b"\xef\xbb\xbf" + text.replace("\n", "\r").encode("cp1252"), f"{name}, line {line}: byte 0xeb"),
        (gzip.compress(text.encode()), f"{name} is compressed with gzip"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\xa1\x9c", f"{name} is a zip archive or a workbook"),
    ]:
        (folder / name).write_bytes(content)
        with pytest.raises(UserError, match=message):
            read(folder / name)


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused_by_its_name(folder, name):
    read, text, _ = READERS[name]
    junk, path, refusals = [*(bytes([byte]) for byte in b'\t\n\r ",;:[]{}\\-0\0\xff'), b""], folder / name, []
    for seed in range(80):
        rng, content = np.random.default_rng(seed), bytearray(text.encode())
        for start in rng.integers(len(content), size=rng.integers(1, 4)):
            content[start : start + pick(rng, [0, 1, 1, 4, 99])] = pick(rng, junk)
        path.write_bytes(content)
        try:
            read(path)
        except UserError as error:
            refusals.append(str(error))
    assert refusals
    assert [message for message in refusals if str(path) not in message] == []


@pytest.mark.parametrize("seed", range(10))
def test_lines_do_not_depend_on_blocks_or_on_how_a_pipe_is_fed(folder, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = [random_text(rng) for _ in range(60)]
    (folder / "text").write_bytes(content := saved(rows, rng))
    monkeypatch.setattr(lines, "_SMALL_BLOCK_BYTES", size := int(rng.integers(1, 40)))
    assert list(lines.read_lines(folder / "text")) == rows

    def feed(descriptor):
        with open(descriptor, "wb", buffering=0) as pipe:  # noqa: PTH123
            pipe.writelines(np.split(np.frombuffer(content, np.uint8), np.sort(rng.integers(len(content), size=20))))

    reading, writing = os.pipe()
    threading.Thread(target=feed, args=(writing,)).start()
    assert list(chain.from_iterable(lines.arriving_lines(reading, "pipe", size))) == rows
    os.close(reading)


@pytest.mark.parametrize("seed", range(30))
def test_a_table_comes_back_from_whatever_the_csv_module_writes(folder, seed):
    rng = np.random.default_rng(seed)
    expected = [(pick(rng, ["1", "so good"]), (f"a{random_text(rng)}", f"b{random_text(rng)}")) for _ in range(20)]
    spellings = [str.lower, str.upper, str.title, " {} ".format]
    header = [pick(rng, spellings)(name) for name in ("label", "text_a", "text_b", "note")]
    order, text = rng.permutation(4), io.StringIO()
    quoting = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=pick(rng, ",;\t"), quoting=quoting, lineterminator="\n")
    for row in [header, *((label, *texts, random_text(rng)) for label, texts in expected)]:
        writer.writerows([[row[place] for place in order]] + [[""] * 4] * rng.integers(2))
    (folder / "table.csv").write_bytes(saved(text.getvalue().split("\n"), rng))
    assert records(read_labelled)(folder / "table.csv") == expected
