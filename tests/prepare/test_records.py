import pytest

from mass.errors import UserError
from mass.prepare.columns import Columns
from mass.prepare.records import read_labelled

NAMED = Columns(("Review",), "stars")


@pytest.fixture
def read(tmp_path):
    def run(name, text, columns=None, **options):
        (tmp_path / name).write_bytes(text.encode())
        return list(read_labelled(tmp_path / name, columns, **options))

    return run


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.txt", '1\t"so good, no; yes\n\n0\tdull\u2028book\n', None),
        ("a.tsv", '\ufeffTEXT\t Label\r\n"so good, no; yes\t1\r\ndull\u2028book\t 0\r\n\t\r\n', None),
        ("a.tsv", '"label"\t"text_a"\n1\t"""so good, no; yes"\n0\t"dull\u2028book"\n', None),
        ("a.csv", ',stars,review\n0,1,"""so good,\nno; yes"\n1,0,dull\u2028book\n,,\n', NAMED),
        ("a.tsv", '"1"\t"""so good, no; yes"\n"0"\t"dull\u2028book"\n', None),
        ("a.tsv", '7\t"so good, no; yes\t1\n8\tdull\u2028book\t0\n', Columns(("2",), "3")),
        ("a.csv", '1,"""so good, no; yes",,\n0,dull\u2028book,,', None),
        ("a.CSV", 'label;text\n1;"""so good, no; yes"\n0;dull\u2028book', None),
        ("a.csv", '1, """so good, no; yes"\n0,dull\u2028book', None),
        (
            "a.jsonl",
            '{"stars": 1, "review": "\\"so good,\\nno; yes"}\n{"review": "dull\u2028book", "stars": "0"}',
            NAMED,
        ),
    ],
)
def test_every_format_gives_the_same_records(read, name, text, columns):
    records = [(record.label, record.texts) for record in read(name, text, columns)]
    assert records == [("1", ('"so good, no; yes',)), ("0", ("dull\u2028book",))]


def test_a_record_has_the_number_of_its_first_line(read):
    assert [record.line for record in read("a.csv", 'label,text\n\n1,"a\nb"\n0,c\n')] == [3, 5]


def test_records_that_only_resemble_a_total_are_read(read):
    assert len(read("a.tsv", "1\tTotal\n\n0\ttotal rubbish\n")) == 2


def test_a_column_that_only_starts_empty_is_read(read):
    assert [record.texts for record in read("a.tsv", "1\ta\t\n0\tb\tc\n")] == [("a", ""), ("b", "c")]


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("a.tsv", "1\ta\n \tb\n", ["1", None]),
        ("a.csv", "Reviews,\n\ntext,label\na,1\n", ["1"]),
        ("a.csv", "text,score\na,1\nb,2.5\nTotal:,3.5\n,\n", ["1", "2.5"]),
        ("a.txt", "label,text\n1,a\n", ["1"]),
        ("a.json", '[{"label": 1, "text": "a"}]', ["1"]),
    ],
)
def test_empty_labels_titles_totals_and_arrays_are_read(read, name, text, labels):
    assert [record.label for record in read(name, text)] == labels


def test_a_csv_field_may_be_long(read):
    assert read("a.csv", f"label,text\n1,{'a' * 200_000}\n")[0].texts == ("a" * 200_000,)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.tsv", "a\tb\n"), ("a.csv", "id,text_a,text_b\n7,a,b\n"), ("a.jsonl", '{"text_b": "b", "text_a": "a"}')],
)
def test_labels_may_be_absent_on_request(read, name, text):
    (record,) = read(name, text, text_count=2, needs_labels=False)
    assert (record.label, record.texts) == (None, ("a", "b"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "1\ta\n0\tb\tc\n", "a.tsv, line 2: found 3 columns, but line 1 has 2"),
        ("a.tsv", "label\tsentence\n1\ta\n", "no column 'text' among 'label', 'sentence'. Name one with --text-column"),
        ("a.tsv", "text\tstars\na\t1\n", "no column 'label'"),
        ("a.tsv", "label\ttext\ttext\n", "more than one column 'text'"),
        ("a.tsv", "label\ttext\ttext_a\n", "not clear which"),
        ("a.tsv", "label\ttext\n1\ta\nlabel\ttext\n", "line 3 repeats the header"),
        ("a.tsv", "1\ta\n3\tb\n2\t平均\n", "line 3 looks like a row of totals"),
        ("a.tsv", "Reviews\t\n\t\n1\ta\n", "line 1 looks like a title"),
        ("a.csv", 'label,text\n1,"open\n0,b\n', "line 2: this is not valid CSV"),
        ("a.csv", "label,text\n1,a, b\n", "line 2: found 3 columns"),
        ("a.csv", "good;nice, long\n", "do not show whether"),
        ("a.jsonl", '{"label": 1, "text": "a"}\n{"label": 1', "line 2 is not valid JSON"),
        ("a.jsonl", '{"label": 1, "text": "a"}\n{"label": 1}', "line 2: there is no column 'text'"),
        ("a.jsonl", '{"label": [1, 2], "text": "a"}', "several values"),
        ("a.jsonl", '{"label": 1, "text": "\\ud83d"}', "half of a character"),
    ],
)
def test_mistakes_name_the_line(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(name, text)
