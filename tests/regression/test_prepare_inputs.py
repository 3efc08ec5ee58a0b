"""Input that `mass prepare` and `mass evaluate` must neither drop nor misread."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
from harness import ROOT
from preparing import decode_corpus, prepare_fixture, read_files, read_lines, read_pairs, read_records, write_files  # noqa: F401

import mass
from mass.inference.held_out import read_held_out
from mass.inference.records import FileFormat
from mass.spec import ANY_LANGUAGE
from mass.store.questions import open_questions
from mass.text.codec import Codec

STORED = ROOT / "tests/stored"
BERT_VOCABULARY = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n[\n]\nsep\n"
PAIRS = [("a dog", "ein Hund"), ("a cat", "eine Katze")]


def to_json_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("inputs", ["c/a c/b", "c/a --train c/b", "c"])
def test_all_prefixes_are_read(prepare, inputs):
    write_files({"c/a.en": "one\n", "c/a.de": "eins\n\n\n", "c/b.en.gz": gzip.compress(b"two\n"), "c/b.de": "zwei\n"})
    data = prepare(f"parallel --langs en,de --train {inputs} --valid c/b c/a --test c")
    assert read_pairs(data) == read_pairs(data, "test") == [("one", "eins"), ("two", "zwei")]
    assert read_pairs(data, "valid") == [("two", "zwei"), ("one", "eins")]


def test_trailing_blank_lines_do_not_hide_a_missing_line(prepare):
    write_files({"a.en": "one\ntwo\nthree\n", "a.de": "zwei\ndrei\n\n\n"})
    assert "a.en has 3 lines but a.de has 4" in prepare.get_error("parallel --langs en,de --train a")


@pytest.mark.parametrize("kind", ["labelled", "multilabel"])
@pytest.mark.parametrize("inputs", ["d/a.csv d/b.jsonl --train d/c.tsv", "d"])
def test_tables_of_different_formats_and_column_orders_are_joined(prepare, kind, inputs):
    write_files({"d/a.csv": "id,text,label\n7,a,x\n", "d/b.jsonl": '{"label": "y", "text": "b"}', "d/c.tsv": "X\tc\n"})
    data = prepare(f"{kind} --train {inputs} --valid d")
    assert read_records(data) == read_records(data, "valid") == [("a", "x"), ("b", "y"), ("c", "x")]
    assert (data.manifest.header, data.manifest.text_columns) == (["id", "text", "label"], ["text"])


def test_a_test_file_in_the_training_directory_is_reported(prepare):
    write_files({"d/train-0.txt": "a\nb\n", "d/contest.txt": "c\n"})
    prepare("lines --train d")
    assert "includes" not in prepare.printed
    write_files({"d/test-0.txt": "d\n"})
    prepare("lines --train d")
    assert "--train d includes test-0.txt" in prepare.printed


def test_a_document_ends_with_its_file(prepare):
    write_files({"a": "a\nb", "b": "c\nd\n\ne\n", "c.csv": "id,text\n1,F is. G is.\n"})
    assert read_lines(prepare("docs --train a b c.csv --valid a")) == [
        "a",
        "b",
        "",
        "c",
        "d",
        "",
        "e",
        "",
        "F is.",
        "G is.",
    ]
    assert read_lines(prepare("docs --train a b c.csv --valid a --limit 2")) == ["a", "b", "", "c", "d"]
    assert read_lines(prepare("lines --train a b --valid a --limit 3")) == ["a", "b", "c"]


def test_repeated_context_columns_are_joined(prepare):
    write_files({"a.csv": "context,question,x,y,label\nrain,why,wet,dry,0\n"})
    flags = "--context-column context --context-column question --choice-columns x --choice-columns y"
    data = prepare(f"choices --train a.csv --valid a.csv {flags}")
    context, choices, _ = data.choices("train")
    assert [decode_corpus(data, corpus) for corpus in (context, *choices)] == [["rain why"], ["wet"], ["dry"]]


def test_questions_are_read_from_nested_json_and_from_tables(prepare):
    entry = {"question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}
    row = {"context": "Bo saw\n\nBo.", "question": "Whom?", "answers": {"text": ["Bo"], "answer_start": [8]}}
    nested = {"data": [{"paragraphs": [{"context": "Ada ran.", "qas": [entry]}]}]}
    write_files({"a.json": json.dumps(nested), "b.jsonl": to_json_lines(row)})
    raw = open_questions(prepare("squad --train a.json b.jsonl --valid a.json b.jsonl"), "valid").raw
    assert (list(raw.ids), list(raw.contexts)) == (["1", "2"], ["Ada ran.", "Bo saw\n\nBo."])
    assert "repaired" not in prepare.printed


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.jsonl", to_json_lines({"id": 1, "text": "café, bar"}, {"id": 2, "text": "tea"}), ""),
        ("a.txt", to_json_lines({"text": "café, bar"}, {"text": "tea"}), ""),
        ("a.csv", 'id,text\n1,"café,\nbar"\n2,tea\n', ""),
        ("a.csv", 'title,body\n"café,",bar\n,tea\n', "--text-column title --text-column body"),
        ("a.tsv", "1\tcafé, bar\n2\ttea\n", "--text-column 2"),
        ("a.txt", "label\ttext\n1\tcafé, bar\n0\ttea\n".encode("utf-16"), ""),
        ("a.txt", "café,\tbar\ntea\n".encode("cp1252"), "--encoding cp1252"),
    ],
)
def test_running_text_comes_from_the_text_column(prepare, name, text, flags):
    write_files({name: text})
    assert read_lines(prepare(f"lines --train {name} --valid {name} {flags}")) == ["café, bar", "tea"]
    data = prepare(f"parallel --langs fr --mono fr={name} --subwords char {flags}")
    assert len(data.monolingual("train", "fr")) == len(data.monolingual("valid", "fr")) == 1
    assert read_lines(data, "train", "fr")[0] in ("café, bar", "tea")


def test_a_table_without_a_text_column_is_rejected(prepare):
    write_files({"a.csv": "x,y\n1,2\n", "a.jsonl": '{"x": "a", "y": "b"}'})
    for name in "a.csv", "a.jsonl":
        assert "--text-column" in prepare.get_error(f"lines --train {name}")


@pytest.mark.parametrize(
    ("name", "header", "row", "flags"),
    [
        ("a.tsv", "de\ten", "{1}\t{0}", ""),
        ("a.tsv", "Target\tSource", "{1}\t{0}", ""),
        ("a.csv", "id,German,note,English", "7,{1},x,{0}", ""),
        ("a.csv", "de-DE;en-US", "{1};{0}", ""),
        ("a.csv", "b,a,c", "{1},{0},x", "--source-column a --target-column b"),
        ("a.tsv", "", "x\t{1}\t{0}", "--source-column 3 --target-column 2"),
        ("a.tsv", "", "{0}\t{1}\t0.93", ""),
        ("a.jsonl", "", '{{"id": 1, "translation": {{"de": "{1}", "en": "{0}"}}}}', ""),
    ],
)
def test_the_columns_of_pairs_follow_their_names(prepare, name, header, row, flags):
    write_files({name: "\n".join([header, *(row.format(*pair) for pair in PAIRS)])})
    assert read_pairs(prepare(f"pairs --langs en,de --train {name} --valid {name} {flags}")) == PAIRS


@pytest.mark.parametrize("text", ["fr\ten\na\tb\n", "fr\tit\na\tb\n", "a\tb\tc\nd\te\tf\n"])
def test_ambiguous_columns_of_pairs_are_rejected(prepare, text):
    write_files({"a.tsv": text})
    assert "--source-column and --target-column" in prepare.get_error("pairs --langs en,de --train a.tsv")


def test_an_unknown_header_of_pairs_is_not_trained_on(prepare):
    write_files({"a.csv": "Subject,Body\nlate,the parcel has still not arrived here\n"})
    assert "looks like a header: 'Subject', 'Body'" in prepare.get_error("pairs --train a.csv --valid a.csv")
    data = prepare("pairs --train a.csv --valid a.csv --source-column body --target-column subject")
    assert read_pairs(data) == [("the parcel has still not arrived here", "late")]


def test_evaluation_reads_pairs_by_name(prepare):
    source, target = "This teacher has two cats.", "这位老师有两只猫。"
    write_files({"plain.tsv": f"{source}\t{target}\n", "named.csv": f"zh,id,en\n{target},1,{source}\n"})
    expected, actual = (
        prepare.run("evaluate -s en -t zh", STORED / "v1/model", name) for name in ("plain.tsv", "named.csv")
    )
    assert actual == expected


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.jsonl", '{{"text": "{}", "labels": [{:.1f}, {:.1f}, {:.1f}]}}'),
        ("a.csv", '{},"[{}, {}, {}]"'),
        ("a.csv", "{},[{}. {}. {}.]"),
        ("a.tsv", "{}\t{},{},{}"),
    ],
)
def test_indicator_vectors_give_labels_by_position(prepare, name, row):
    header = {"a.csv": "text,labels", "a.tsv": "text\tlabels"}.get(name, "")
    write_files(
        {name: "\n".join([header, row.format("x", 1, 0, 1), row.format("y", 0, 0, 0), row.format("z", 0, 1, 0)])}
    )
    data = prepare(f"multilabel --train {name} --valid {name}")
    assert read_records(data) == [("x", "0", "2"), ("y",), ("z", "1")]


def test_another_label_separator_needs_the_flag(prepare):
    write_files({"a.csv": 'text,labels\nx,"a,b"\ny,a;b\n', "b.csv": "text,labels\nx,a;b\ny,b\n"})
    assert "a.csv, line 3" in (error := prepare.get_error("multilabel --train a.csv"))
    assert "--label-separator ';'" in error
    data = prepare("multilabel --train b.csv --valid b.csv --label-separator ;")
    assert read_records(data) == [("x", "a", "b"), ("y", "b")]


@pytest.mark.parametrize(("header", "columns"), [("message,category\n", "'message', 'category'"), ("", "2: 'spam'")])
def test_a_text_in_the_label_column_is_rejected(prepare, header, columns):
    write_files({"a.csv": header + "".join(f"message number {n % 20},{('spam', 'ham')[n % 2]}\n" for n in range(60))})
    error = prepare.get_error("labelled --train a.csv")
    assert columns in error
    assert "--text-column" in error


@pytest.mark.parametrize(
    ("labels", "report", "merged"),
    [
        ("1 0 1.0 0.0 1 0", "2 labels: 0 (3), 1 (3)", "Merged into '1': '1.0'"),
        ("good bad Good bad good BAD", "2 labels: bad (3), good (3)", "Merged into 'bad': 'BAD'"),
        ("café tea cafe\u0301 café", "2 labels: café (3), tea (1)", "Merged into 'café'"),
        ("1 0 -1 1 0 NA nan _", "2 labels: 0 (2), 1 (2)", "4 dropped without a label"),
        ("good bad good. nan #N/A", "2 labels: bad (1), good (2)", "2 dropped without a label"),
        ("1 0 -1 1 0 -1", "3 labels: -1 (2), 0 (2), 1 (2)", ""),
        ("EU NA EU 1.1 1.10 01 1", "6 labels: 01 (1), 1 (1), 1.1 (1), 1.10 (1), EU (2), NA (1)", ""),
    ],
)
def test_spellings_of_a_label_are_one_class(prepare, labels, report, merged):
    rows = "".join(f"{label.strip('_')},text {n}\n" for n, label in enumerate(labels.split()))
    write_files({"a.csv": f"label,text\n{rows}"})
    prepare("labelled --train a.csv --valid a.csv")
    assert report in prepare.printed
    assert merged in prepare.printed


def test_missing_labels_can_be_named(prepare):
    write_files({"a.tsv": "1\ta\n0\tb\n-1\tc\n1\td\n0\te\n"})
    assert prepare("labelled --train a.tsv --valid a.tsv --missing-labels", "").labels() == ("-1", "0", "1")
    assert prepare("labelled --train a.tsv --valid a.tsv --missing-labels 1").labels() == ("-1", "0")


def test_held_out_and_evaluated_labels_take_the_spelling_of_training(prepare):
    write_files({"a.tsv": "good\ta\n2\tb\n" * 2, "b.tsv": "GOOD\ta\n2.0\tb\n\ta\n"})
    data = prepare("labelled --train a.tsv --valid b.tsv --test b.tsv")
    assert read_records(data, "valid") == read_records(data, "test") == [("a", "good"), ("b", "2")]

    model = STORED / "zoo-v2/models/labelled"
    (head,) = (
        head for head in json.loads((model / "model.json").read_text())["spec"]["heads"].values() if head["labels"]
    )
    respelled = [f"{label}.0" if label.isdecimal() else label.swapcase() for label in head["labels"]]
    for name, labels in ("same.tsv", head["labels"]), ("other.tsv", [*respelled, "", "NA"]):
        write_files({name: "label\ttext\n" + "".join(f"{label}\tthe book\n" for label in labels)})
    expected = prepare.run("evaluate --json", model, "same.tsv").splitlines()[0]
    assert prepare.run("evaluate --json", model, "other.tsv").splitlines()[0] == expected


@pytest.mark.parametrize("kind", ["labelled", "multilabel"])
@pytest.mark.parametrize("tags", ["B-PER O B-LOC", "NOUN VERB ADV"])
def test_tag_sequences_are_rejected(prepare, kind, tags):
    write_files({"a.tsv": f"text_a\tlabel\nAda likes Rome\t{tags}\nit is so\tO O O\n"})
    assert "tagged data" in prepare.get_error(f"{kind} --train a.tsv")


def test_decimal_commas_and_empty_scores_are_read(prepare):
    write_files({"A.CSV.GZ": gzip.compress(b"sep=;\ntext;score\na;1.234,5\nb;\nc;4,5\n")})
    assert prepare("scored --train A.CSV.GZ --valid A.CSV.GZ").read_scores("train").tolist() == [1234.5, 4.5]
    assert "1 dropped without a label" in prepare.printed


@pytest.mark.parametrize("kind", ["lines", "docs", "pairs", "labelled", "scored", "multilabel"])
def test_another_encoding_needs_the_flag(prepare, kind):
    text = "1\tcafé\n0\tthé\n"
    write_files({"utf8": text, "latin": text.encode("cp1252")})
    assert "--encoding" in prepare.get_error(f"{kind} --train latin")
    expected = read_files(prepare(f"{kind} --train utf8 --valid utf8").path)
    assert read_files(prepare(f"{kind} --train latin --valid latin --encoding cp1252").path) == expected


def test_the_diagnostic_set_is_a_test_file_of_mnli(prepare):
    train = "".join("\t".join(["7"] * 8 + ["a", "b", "x", label]) + "\n" for label in ("neutral", "entailment"))
    write_files({"train.tsv": train, "AX.tsv": "index\tsentence1\tsentence2\n0\ta\tb\n"})
    data = prepare("glue --name mnli --train train.tsv --valid train.tsv --test AX.tsv")
    assert (data.record_ids("test"), decode_corpus(data, data.texts("test")[1])) == (["0"], ["b"])


def test_special_tokens_are_encoded_as_in_prediction(prepare):
    write_files({"vocab.txt": BERT_VOCABULARY, "a.tsv": "1\ta [SEP] b\n0\tb\n"})
    for flag, expected in ("", [5, 7, 9, 8, 6]), ("--special-tokens", [5, 3, 6]):
        data = prepare(f"labelled --train a.tsv --valid a.tsv --like vocab.txt {flag}")
        codec = Codec(data.tokenizer(ANY_LANGUAGE), data.vocab(ANY_LANGUAGE))
        assert data.texts("train")[0][0][:-1].tolist() == expected == codec.encode("a [SEP] b", bool(flag))
        assert data.manifest.special_tokens == bool(flag)


def test_mask_tokens_in_the_text_are_not_taken_for_shifted_ids(prepare):
    write_files({"a": "a <mask> b\n"})
    data = prepare("lines --train a --valid a --special-tokens")
    assert data.monolingual("train", ANY_LANGUAGE)[0][1] == data.vocab(ANY_LANGUAGE).mask


def test_one_unknown_character_is_reported_with_its_line(prepare):
    rows = "".join(f"a\t{'b ż' if n == 70 else 'b a'}\n" for n in range(100))
    write_files({"vocab.txt": BERT_VOCABULARY, "a.tsv": "a\tb\n", "b.tsv": f"source\ttarget\n{rows}"})
    prepare("pairs --train a.tsv b.tsv --valid a.tsv --like vocab.txt")
    (warning,) = (line for line in prepare.printed.splitlines() if "vocabulary lacks" in line)
    assert "train.src-tgt.tgt" in warning
    assert "1 line, at b.tsv, line 72: 'ż'" in warning


def test_a_huge_line_is_truncated_before_it_is_tokenized(prepare):
    write_files({"a": "ab cd " * 2_000_000, "b": "cd\n"})
    tracemalloc.start()
    data = prepare("lines --train a --valid b --max-length 4")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read_lines(data) == ["ab cd ab"]
    assert peak < 8 * Path("a").stat().st_size  # its list of words alone would take 17 times its size


def test_evaluation_truncates_raw_sources_as_preparation_did(prepare):
    model, source, target = STORED / "v1/model", "This teacher has two cats.", "这位老师有两只猫。"
    write_files({"long.tsv": f"{source} {source} {source}\t{target}\n"})
    data = prepare("pairs --langs en,zh --train long.tsv --valid long.tsv --truncate --max-length 8 --like", model)
    held_out = read_held_out([data.path], None, data.direction(), mass.load(model).models[0], FileFormat())
    assert held_out.sources == decode_corpus(data, data.parallel("valid", "en", "zh")[0], "en")
    assert (len(held_out.sources[0]) < 2 * len(source), held_out.references) == (True, [target])


def test_the_manifest_lists_the_truncated_splits(prepare):
    write_files({"a": "a b c d\tx\nb\ty\n", "b": "a\tx\n"})
    assert prepare("pairs --train b --valid a --max-length 3").manifest.truncated == {"valid": 3}
