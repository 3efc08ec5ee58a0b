"""Headers, footers and label cells that must not become records or classes, and records that must stay."""

import io
import json
import unicodedata

import pytest
from harness import ROOT
from preparing import prepare_fixture, read_files, read_lines, read_pairs, read_records, write_files  # noqa: F401
from toy_models import save_toy_model

from mass.spec import InputSpec

STORED = ROOT / "tests/stored"
RECORDS = [(f"review number {index}", "ab"[index % 2]) for index in range(24)]
ROWS = "".join(f"{label},{text}\n" for text, label in RECORDS)
PAIR = ("the brown dog runs across the lawn", "der braune Hund rennt über den Rasen")


@pytest.mark.parametrize("title", ["Reviews, March 2024 (final)", "# exported\n# version,2", "Reviews,2024,March"])
def test_a_title_with_delimiters_is_skipped(prepare, title):
    write_files({"a.csv": f"{title}\nlabel,text\n{ROWS}"})
    assert read_records(prepare("labelled --train a.csv --valid a.csv")) == RECORDS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Exported,2024-01-31\nlabel,text", "line 2 is a header, but the rows above it look like records"),
        ("Is this spam?,What the customer wrote", "line 1 looks like a header"),
    ],
)
def test_a_header_does_not_become_a_class(prepare, rows, message):
    write_files({"a.csv": f"{rows}\n{ROWS}"})
    assert message in prepare.get_error("labelled --train a.csv")


@pytest.mark.parametrize("row_count", [4, 510, 511])  # the footer may start a block of rows, or span two
@pytest.mark.parametrize("footer", ["Total,{0}\nAverage,2", "Total ({1} items),{0}", "Total,{0}\n\nSource: a survey,"])
def test_a_footer_of_several_rows_is_skipped(prepare, footer, row_count):
    scores = [1, 3] * (row_count // 2) + [2] * (row_count % 2)
    rows = "".join(f"item {index},{score}\n" for index, score in enumerate(scores))
    write_files({"a.csv": f"text,score\n{rows}{footer.format(2 * row_count, row_count)}\n"})
    assert prepare("scored --train a.csv --valid a.csv").read_scores("train").tolist() == scores


@pytest.mark.parametrize(
    "header",
    [
        "Deutsch\tEnglisch",
        "ger\teng",
        "German text\tEnglish text",
        "German (DE)\tEnglish (US)",
        "Target text\tSource text",
    ],
)
def test_pair_columns_follow_other_spellings_of_their_names(prepare, header):
    write_files({"a.tsv": f"{header}\n{PAIR[1]}\t{PAIR[0]}\n"})
    assert read_pairs(prepare("pairs --langs en,de --train a.tsv --valid a.tsv")) == [PAIR]


@pytest.mark.parametrize("header", ["Welsh\tEnglish", "headline\tarticle"])
def test_a_partly_known_header_of_pairs_is_rejected(prepare, header):
    write_files({"a.tsv": f"{header}\n{PAIR[1]}\t{PAIR[0]}\n"})
    assert "--source-column" in prepare.get_error("pairs --train a.tsv --valid a.tsv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;text\n1;one\n2;two\n", ["one", "two"]),
        ("id,content\n1,one\n2,two\n", ["one", "two"]),
        ('{"a": 1}\nis an object\n', ['{"a": 1}', "is an object"]),
        ("Hello; text\nfollows\n", ["Hello; text", "follows"]),
    ],
)
def test_the_content_of_a_txt_file_decides_whether_it_is_a_table(prepare, text, expected):
    write_files({"a.txt": text})
    assert read_lines(prepare("lines --train a.txt --valid a.txt")) == expected


@pytest.mark.parametrize("kind", ["labelled", "multilabel"])
def test_exact_labels_keeps_spellings_apart(prepare, kind):
    records = [("a", "US"), ("b", "us"), ("c", "250"), ("d", "250.0")]
    write_files({"a.tsv": "".join(f"{label}\t{text}\n" for text, label in [("text", "label"), *records])})
    assert len(prepare(f"{kind} --train a.tsv --valid a.tsv").labels()) == 2
    assert "--exact-labels" in prepare.printed
    data = prepare(f"{kind} --train a.tsv --valid a.tsv --exact-labels")
    assert read_records(data) == read_records(data, "valid") == records


def test_label_arrays_and_missing_values_of_numpy_are_read(prepare):
    write_files({"a.tsv": "labels\ttext\n['x y' 'z']\ta\nnan\tb\n['z']\tc\n"})
    assert read_records(prepare("multilabel --train a.tsv --valid a.tsv")) == [("a", "x y", "z"), ("b",), ("c", "z")]


@pytest.mark.parametrize("cells", [["[1, 0, 0]", "[0, 1]"], ["[0.9, 0.1]", "[0, 1]"], ["x/y", "x", "y"]])
def test_ambiguous_label_sets_are_rejected(prepare, cells):
    write_files({"a.tsv": "labels\ttext\n" + "".join(f"{cell}\tsome text\n" for cell in cells)})
    assert "--label-separator" in prepare.get_error("multilabel --train a.tsv --valid a.tsv")


@pytest.mark.parametrize("subwords", ["sentencepiece", "char", "space"])
def test_decomposed_text_gives_the_data_directory_of_composed_text(prepare, subwords):
    text = "le café est fermé\nüber die Brücke\n한국어 문장\nTiếng Việt\n"
    write_files({form: unicodedata.normalize(form, text) for form in ("NFC", "NFD")})
    first, second = (prepare(f"lines --train {form} --subwords {subwords}") for form in ("NFC", "NFD"))
    assert read_files(first.path) == read_files(second.path)


def test_evaluation_warns_about_references_that_the_model_cannot_write(prepare):
    write_files({"a.tsv": "We like tea.\t我们喜欢茶。\nWe like tea.\t我们 Привет\n"})
    printed = prepare.run("evaluate", STORED / "v1/model", "a.tsv", "--beam=1")
    assert "1 line, at reference 2: 'Привет'" in printed


def test_evaluation_warns_about_texts_that_the_model_cannot_read(prepare):
    write_files({"a.jsonl": json.dumps({"text": "the cat Я", "label": "pet"})})
    assert "1 line, at text 1: 'Я'" in prepare.run("evaluate", STORED / "zoo-v2/models/labelled", "a.jsonl")


@pytest.mark.parametrize(
    ("kind", "row", "flag"),
    [
        ("multilabel", "well, this is review {index}\tx,{label}", "--text-column"),
        ("choices", "id{index}\tquestion {index}\tyes\tno\t{label}", "--context-column"),
        ("lines", "{index}", "--text-column"),
    ],
)
def test_a_column_without_the_expected_content_is_rejected(prepare, kind, row, flag):
    write_files({"a.tsv": "".join(row.format(index=index, label=index % 2) + "\n" for index in range(20))})
    assert flag in prepare.get_error(f"{kind} --train a.tsv")


def test_minus_one_beside_one_is_not_dropped_from_held_out_data(prepare):
    write_files({"train.tsv": "0\ta\n1\tb\n", "valid.tsv": "-1\tthe cat\n1\tthe fox\n"})
    assert "'-1' does not occur in training" in prepare.get_error("labelled --train train.tsv --valid valid.tsv")
    with pytest.raises(SystemExit):
        prepare.run("evaluate", STORED / "zoo-v2/models/labelled", "valid.tsv")
    assert "the model has no label '-1'" in prepare.printed


def test_json_lines_are_not_scored_as_references(prepare, monkeypatch):
    write_files({"references.jsonl": '{"text": "a b"}\n'})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a b\n")))
    with pytest.raises(SystemExit):
        prepare.run("score bleu --ref references.jsonl")
    assert "references.jsonl is JSON" in prepare.printed


@pytest.mark.parametrize(("text_count", "table"), [(1, "yes\t17\ta text\n"), (2, "label\ttext\nyes\ta text\n")])
def test_evaluation_rejects_another_number_of_texts_than_in_training(prepare, tmp_path, text_count, table):
    save_toy_model(tmp_path / "model", "bert", ["cls"], ("yes", "no"), input=InputSpec(text_count))
    write_files({"a.tsv": table})
    with pytest.raises(SystemExit):
        prepare.run("evaluate model a.tsv")
    assert f"but the model reads {text_count}" in prepare.printed
