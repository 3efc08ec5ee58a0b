"""`mass predict --input`, and tables that are sent to standard input by mistake."""

import csv
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from toy_models import run_mass, save_toy_model

import mass
from mass.spec import InputSpec

LABELS = ("yes", "no", "maybe")
TRAINING_INPUT = InputSpec(1, ("id", "Ticket Body", "queue"), ("Ticket Body",))
MODELS = {
    "cls": ("cls", TRAINING_INPUT),
    "imported": ("cls", InputSpec()),
    "pair": ("cls", InputSpec(2, ("claim", "evidence", "label"), ("claim", "evidence"))),
    "quiz": ("choice", InputSpec(None, (), ("passage", "query", "left", "right"), context_column_count=2)),
    **{head: (head, InputSpec(1)) for head in ("labels", "number")},
    **{head: (head, InputSpec()) for head in ("choice", "span", "mlm")},
}
TEXTS = ["a b , c", 'd " e\nf', "", "g\th", "i j k l"]
FRAME = pd.DataFrame({"id": [5, 4, 3, 2, 1], "note": list("vwxyz"), "Ticket Body": TEXTS})
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
READERS = {
    "csv": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "json": pd.read_json,
    "parquet": pd.read_parquet,
    "xlsx": pd.read_excel,
}


@pytest.fixture(scope="module")
def get_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    return cache(lambda name: save_toy_model(root / name, "bert", [MODELS[name][0]], LABELS, input=MODELS[name][1]))


@pytest.fixture
def predict(get_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, *flags, stdin="": run_mass("predict", get_directory(name), *flags, stdin=stdin)


def write_text(name, text):
    Path(name).write_text(text)
    return name


def parse_rows(run):
    return list(csv.reader(run.ok().out.splitlines(keepends=True), delimiter="\t"))


@pytest.mark.parametrize(
    ("source", "target"), [*zip(WRITERS, READERS, strict=True), ("csv", "parquet"), ("xlsx", "csv")]
)
def test_every_row_and_column_is_kept_in_every_format(predict, get_directory, source, target):
    WRITERS[source](FRAME, f"in.{source}")
    assert predict("cls", f"--input=in.{source}", f"--output=out.{target}").ok().out == ""
    actual, expected = READERS[target](f"out.{target}"), mass.load(get_directory("cls")).predict(TEXTS)
    assert list(actual) == [*FRAME, "prediction", "score"]
    assert actual[list(FRAME)].fillna("").astype(str).to_numpy().tolist() == FRAME.astype(str).to_numpy().tolist()
    assert actual["prediction"].fillna("").tolist() == [prediction.label for prediction in expected]
    assert actual["score"].fillna(0).tolist() == pytest.approx([p.scores.get(p.label, 0) for p in expected])


@pytest.mark.parametrize(
    ("name", "record", "flags", "item"),
    [
        ("pair", {"evidence": "c d", "claim": "a b"}, [], ("a b", "c d")),
        ("pair", {"x": "c d", "y": "a b"}, ["--text-column=y", "--text-column=x"], ("a b", "c d")),
        ("imported", {"hypothesis": "c d", "premise": "a b"}, [], ("a b", "c d")),
        ("imported", {"id": 1, "text": "a\tb"}, [], "a b"),
        ("labels", {"body": "a b"}, [], "a b"),
        ("number", {"id": 1, "body": "a b"}, ["--text-column=2"], "a b"),
        ("mlm", {"text": "a [MASK] b"}, [], "a [MASK] b"),
        ("span", {"context": "c d e", "question": "a"}, [], ("a", "c d e")),
        ("span", {"passage": "c d e", "question": "a"}, ["--context-column=passage"], ("a", "c d e")),
        ("quiz", {"right": "d", "left": "c", "query": "b", "passage": "a"}, [], ("a b", "c", "d")),
        (
            "choice",
            {"sent1": "a", "sent2": "b", **{f"ending{i}": "cdef"[i] for i in range(4)}},
            [],
            ("a", "b c", "b d", "b e", "b f"),
        ),
        ("choice", {"question": "a", "choices": "['b', 'c']"}, [], ("a", "b", "c")),
        ("choice", {"question": "a", "choices": ["b", "c d", "e"]}, [], ("a", "b", "c d", "e")),
        ("choice", {"x": "b", "y": "c", "z": "a"}, ["--context-column=z", "--choice-columns", "y", "x"], tuple("acb")),
    ],
)
def test_every_head_reads_its_columns(predict, get_directory, name, record, flags, item):
    predict(name, "--input", write_text("in.jsonl", json.dumps(record)), "--output=out.jsonl", *flags).ok()
    (expected,) = mass.load(get_directory(name)).predict([item])
    typed = {"number": float, "choice": int, "quiz": int, "labels": lambda _: ",".join(expected.labels)}.get(name, str)
    score = pytest.approx(max(expected.scores.values())) if expected.scores else None
    assert json.loads(Path("out.jsonl").read_text()) == record | {"prediction": typed(expected.label), "score": score}
    assert json.loads(predict(name, "--input=in.jsonl", "--json", *flags).ok().out)["label"] == expected.label


def test_blank_rows_of_a_single_column_are_kept(predict):
    rows = parse_rows(predict("cls", "--input", write_text("in.csv", 'Ticket Body\na\n""\n\nb\n')))
    assert [(row[0], bool(row[1])) for row in rows[1:]] == [("a", True), ("", False), ("", False), ("b", True)]


def test_a_file_without_a_header_is_read_by_position(predict):
    expected = predict("cls", stdin="a b\nc\n").ok().out.split()
    for name, text, flags in ("in.txt", "a b\nc\n", []), ("in.tsv", "x\ta b\ny\tc\n", ["--text-column=2"]):
        assert [row[-2] for row in parse_rows(predict("cls", "--input", write_text(name, text), *flags))] == expected
    predict("cls", "--input=in.txt", "--output=out.json").ok()
    assert list(pd.read_json("out.json")) == ["column_1", "prediction", "score"]


def test_several_inputs_are_matched_by_column_name(predict):
    first, second = write_text("1.csv", "id,text\n1,a\n"), write_text("2.jsonl", '{"text": "b", "tag": "x"}\n')
    rows = parse_rows(predict("cls", "--input", first, "--input", second))
    assert [row[:3] for row in rows] == [["id", "text", "tag"], ["1", "a", ""], ["", "b", "x"]]


def test_existing_columns_and_files_are_never_lost(predict):
    content = "text,Score\na,7\n"
    header, row = parse_rows(predict("cls", "--input", write_text("in.csv", content)))
    assert (header, row[:2]) == (["text", "Score", "prediction_2", "score_2"], ["a", "7"])
    Path("link.csv").symlink_to("in.csv")
    for output in "in.csv", "link.csv":
        assert "also an input" in predict("cls", "--input=in.csv", "--output", output, "--overwrite").error()
    assert "--overwrite" in predict("cls", "--input=in.csv", "--output", write_text("old.csv", "old")).error()
    broken = write_text("broken.csv", "text,Score\na,7\nb,8,9\n")
    assert "line 3" in predict("cls", "--input", broken, "--output=old.csv", "--overwrite").error()
    assert (Path("in.csv").read_text(), Path("old.csv").read_text()) == (content, "old")
    predict("cls", "--input=in.csv", "--output=old.csv", "--overwrite").ok()
    assert Path("old.csv").read_text().startswith("text,Score,prediction_2,score_2\n")


def test_warnings_name_the_line_of_the_file(predict):
    rows = "a\n" * 3000 + "Привет\n"
    assert "in.csv, line 3002 has unknown" in predict("cls", "--input", write_text("in.csv", f"text\n{rows}")).ok().err


def test_a_large_number_keeps_its_digits(predict, get_directory, tmp_path):
    heads = mass.load(get_directory("number")).spec.heads
    heads = {"number": replace(heads["number"], target_mean=1_700_000_000.0, target_std=100.0)}
    directory = save_toy_model(tmp_path / "timestamps", "bert", ["number"], heads=heads)
    (prediction,) = mass.load(directory).predict(["a b"])
    assert float(prediction.label) == pytest.approx(prediction.value, abs=1e-3)
    assert "e" not in prediction.label


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        (
            "cls",
            "subject,body\na,b\n",
            [],
            "no known header: 'subject', 'body'. The model was trained on 'Ticket Body'",
        ),
        ("cls", "body\na\n", [], "by name if this row is the header"),
        ("cls", "id,body\n1,a\n", [], "which of the columns 'id', 'body'"),
        ("cls", "id,body\n1,a\n", ["--text-column=text"], "no column 'text' among 'id', 'body'"),
        ("pair", "text\na\n", [], "--text-column, once for each text"),
        ("pair", "text\na\n", ["--text-column=text"], "reads two texts"),
        ("choice", "question,choice1\na,b\n", [], "line 2: a row needs a context and at least two choices"),
        ("cls", "", [], "is empty"),
    ],
)
def test_ambiguous_columns_are_an_error(predict, name, content, flags, message):
    assert message in predict(name, "--input", write_text("in.csv", content), "--output=out.csv", *flags).error()
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("name", "stdin"),
    [
        ("cls", "id,Ticket Body,queue\n1,a,x\n"),
        ("cls", '\ufeff"ID";"ticket body";"Queue"\r\n'),
        ("cls", "Export of May\n\nid\tTicket Body\tqueue\n1\ta\tx\n"),
        ("cls", "created at,Ticket Body\n2024,a\n"),
        ("cls", "Ticket Body\na\n"),
        ("cls", '{"body": "a"}\n'),
        ("cls", '[\n  {\n    "body": "a"\n  }\n]\n'),
        ("pair", "claim\tevidence\na\tb\n"),
        ("imported", "text,stars\na,5\n"),
        ("imported", 'ticket no,message\n1,"a,\nb"\n2,c\n'),
        ("imported", '["a b", "c"]\n'),
        ("cls", "id\tmessage\n1\ta\n2\tb\n"),
        ("span", "question\tcontext\na\tb\n"),
    ],
)
def test_a_table_on_standard_input_is_an_error_that_names_input(predict, name, stdin):
    run = predict(name, stdin=stdin)
    assert ("--input FILE" in run.error(), run.out) == (True, "")
    assert predict(name, "--plain-text", "--top=1", stdin=stdin.replace("\tqueue", "")).ok().out


@pytest.mark.parametrize("line", ["text", "text, call or write", "{a} b", "[1] a", "a, b", "context, label and more"])
def test_prose_is_not_taken_for_a_table(predict, line):
    assert predict("imported", stdin=line).ok().out.strip() in LABELS


@pytest.mark.parametrize("lines", ["a, b\nc, d\ne, f\n", "a,b\nc d\ne,f\n", "a\tb\nc\td\ne\tf\n", "好,好\n" * 3])
def test_lines_with_delimiters_are_not_taken_for_a_table(predict, lines):
    assert len(predict("imported", stdin=lines).ok().out.split()) == 3


def test_json_lines_are_not_translated_as_text(tmp_path):
    directory, line = save_toy_model(tmp_path / "model", "bart", ["lm"], generation={"max_length_b": 2}), '{"a": "b"}'
    assert "--plain-text" in run_mass("generate", directory, stdin=line).error()
    assert run_mass("generate", directory, "--plain-text", stdin=line).ok().out.strip()


def test_table_flags_need_input(predict):
    assert "--output needs --input" in predict("cls", "--output=out.csv", stdin="a\n").error()
