import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from mass.data.files import expand_paths
from mass.data.options import ReadOptions
from mass.data.tables import open_table
from mass.errors import UserError
from mass.text import lines
from mass.text.numbers import find_number_format

RECORDS = [("good", "a"), ("bad", "b")]


def is_header(names):
    return not {"label", "text", "score"}.isdisjoint(names)


def read_table(path, **options):
    table = open_table(path, ReadOptions(**options), is_header=is_header)
    return [cells for _, cells in table.read_rows(table.data_columns)]


@pytest.fixture
def read_text_table(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_table(tmp_path / name, **options)

    return read


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "sep=;\r\ngood;a\r\nbad;b\r\n"),
        ("a.csv", '\ufeff"sep=:"\nlabel:text\ngood:a\nbad:b\n'),
        ("a.csv", "Reviews, all of them\nlabel;text\ngood;a\nbad;b\n"),
        ("a.csv", "Reviews,\nExported,2024-01-31\n,\nlabel,text\ngood,a\nbad,b\n"),
        ("a.tsv", "Text\n\nlabel\ttext\ngood\ta\nbad\tb\n"),
        ("a.csv", ",label,,text,\n,good,,a,\n,,,,\n\n,bad,,b\n"),
        ("a.csv", ",good,a,,\n,bad,b,,\n"),
        ("a.csv", "Unnamed: 0,label,text\n7,good,a\n9,bad,b\n"),
        ("a.csv", 'label, text\ngood, "a"\nbad, b\n'),
        ("a.csv", 'label, text\n"good", "a"\nbad, b\n'),
        ("a.csv", "label,text\ngood,a\nbad,b\nTotal,2\n"),
        ("a.csv", "label,text\ngood,a\nbad,b\nTotal,\n"),
        ("a.txt", "label;text\ngood;a\nbad;b\n"),
        ("a.csv", "good|a\nbad|b\n"),
        ("a.json", '{"version": 1, "data": [{"label": "good", "text": "a"}, {"label": "bad", "text": "b"}]}'),
    ],
)
def test_rows_and_columns_without_records_are_skipped(read_text_table, name, text):
    assert read_text_table(name, text) == RECORDS


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", '\ntext\na\n\nb\n""\n\n', ["a", "", "b", ""]),
        ("a.tsv", "text\n\na\n", ["", "a"]),
        ("a.csv", "text,score\na,1\n\n,\nb,5\nTotal,6\n,\n", ["a", "", "b"]),
    ],
)
def test_blank_rows_are_kept_on_request(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    table = open_table(tmp_path / name, is_header=is_header, keep_blank_rows=True)
    assert [cell for _, (cell,) in table.read_texts([0])] == [row[0] for row in table.read_raw_rows()] == expected


def test_a_record_that_spells_a_column_name_is_not_a_header(read_text_table):
    assert read_text_table("a.tsv", "good\ta\n\nbad\ttext\n") == [("good", "a"), ("bad", "text")]


@pytest.mark.parametrize("row", ["Total:;7,5", "Average;2,50", "合计;=SUM(B2:B4)"])
def test_a_totals_row_is_dropped_with_one_notice(tmp_path, caplog, row):
    (tmp_path / "a.csv").write_text(f"text;score\na;1\nb;2,5\nc;4\n{row}\n;\n", "utf-8")
    caplog.set_level("INFO")
    table = open_table(tmp_path / "a.csv", is_header=is_header)
    assert [cells for _, cells in table.read_rows([0])] == [("a",), ("b",), ("c",)]
    assert len(list(table.read_raw_rows())) == 3
    assert caplog.text.count("a.csv, line 5 is a totals row") == 1


@pytest.mark.parametrize(
    "text",
    [
        "1\ta\n5\tb\n2\tAverage\n",
        "1\ta\n2\tb\n3\tTotal\n",
        "average\t1\ngood\t2\naverage\t3\n",
        "Sun\tSonne\nDog\tHund\nSum\tSumme\n",
    ],
)
def test_a_record_that_resembles_a_totals_row_is_kept(read_text_table, text):
    assert len(read_text_table("a.tsv", text)) == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('1\t"a ""b"""\n0\tc\n', ['a "b"', "c"]),
        ('1\t"a\nb"\n0\t"c\td"\n', ["a b", "c\td"]),
        ('1\t"a"\n0\t"b" c\n', ['"a"', '"b" c']),
        ('1\t"a"\n0\tb "c" d\n', ['"a"', 'b "c" d']),
        ('1\t"a\n0\tb\n1\t5"\n', ['"a', "b", '5"']),
    ],
)
def test_tsv_quotes_are_removed_only_if_the_whole_file_is_validly_quoted(read_text_table, text, expected):
    assert [cells[1] for cells in read_text_table("a.tsv", text)] == expected


def test_a_bare_quote_far_into_a_tsv_file_makes_all_quotes_text(read_text_table, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 64)
    assert read_text_table("a.tsv", '1\t"a"\n' * 100 + '0\t5" nail\n')[0] == ("1", '"a"')


@pytest.mark.parametrize(
    "text",
    [
        'label,text\ngood,"Best\nbad,Broke\nbad,Only 5"\ngood,Fine\nbad,Dull\n',
        'label,text\ngood,Fine\ngood,"Best\nbad,Only 5"\n',
        'text;score\nFine;2\n"Best;1\nOnly 5";0\n',
        'A dog,Ein Hund\n"A cat,Eine Katze\nA 5",Ein 5\n',
    ],
)
def test_a_stray_quote_that_absorbs_records_is_an_error_that_quoting_settles(read_text_table, text):
    with pytest.raises(UserError, match=r"a quoted field spans lines \d to \d.* --quoting none"):
        read_text_table("a.csv", text)
    record_count = text.count("\n") - is_header(text.replace(";", ",").split("\n")[0].split(","))
    assert len(read_text_table("a.csv", text, quoting="none")) == record_count
    assert len(read_text_table("a.csv", text, quoting="csv")) < record_count


@pytest.mark.parametrize("field", ["Hello\nthanks, Bob", "Price\nabout 1,000", "Dear Sir,\nhello"])
def test_a_multiline_text_with_commas_is_one_record(read_text_table, field):
    assert read_text_table("a.csv", f'label,text\n1,"{field}"\n0,b\n') == [("1", field.replace("\n", " ")), ("0", "b")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "1\ta\n3\tb\n2\tAverage\n", "line 3 looks like a row of totals"),
        ("a.tsv", "1\ta\n0\tb\tc\n", "line 2: found 3 columns, but line 1 has 2"),
        ("a.csv", "label,text\n1,a\n0\n", "line 3: found 1 column, but line 1 has 2"),
        ("a.csv", 'label,text\n1,"open\n0,b\n', "line 2: this is not valid CSV"),
        ("a.csv", "good;nice, long\n", "whether ',' or ';' separates the columns. Pass --delimiter"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"},{"text": "c"}\n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n', "line 2: there is no column 'text'"),
        ("a.jsonl", '{"text": ' + "1" * 5000 + "}", "line 1: an integer has too many digits"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2 is not valid JSON"),
        ("a.json", '[{"text": "a"}]\n\n[]', "line 3 is not valid JSON"),
        ("a.json", '[{"text": "a"},\n7]', "line 2 is not a JSON object"),
        ("a.json", '[{"text": "a"}, {"text": "\\ud83d"}]', "record 2: 'text' holds .* half of a character"),
        ("a.json", '[{"text": ' + "[" * 300 + "]" * 300 + "}]", "nested more than 200 levels"),
        ("a.parquet", "label,text\n", "not a readable Parquet file"),
        ("a.xlsx", "label,text\n", "not a readable workbook"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_input_is_named(read_text_table, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_text_table(name, text)


def test_typed_cells_and_nested_keys_are_rendered_alike(tmp_path):
    record = {"n": 1.0, "ok": True, "none": None, "tags": [1, 2], "translation": {"en": "a\nb", "de": "c"}, "x": 0.1}
    (tmp_path / "a.jsonl").write_text(json.dumps(record | {"day": "2024-01-31", "price": 2.5}))
    arrow = pa.Table.from_pylist([record | {"day": datetime.datetime(2024, 1, 31), "price": Decimal("2.50")}])
    pq.write_table(arrow.set_column(5, "x", arrow["x"].cast(pa.float32())), tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert read_table(path) == [("1", "true", "", ("1", "2"), "a b", "c", "0.1", "2024-01-31", "2.5")]
        table = open_table(path, is_header=is_header)
        assert [table.find_column(name, "--x") for name in ("DE", "translation.en", "2")] == [5, 4, 1]
        assert next(table.read_raw_rows())[4] == record["translation"]
        with pytest.raises(UserError, match="'tags' holds several values"):
            list(table.read_texts([3]))


def test_a_key_that_first_occurs_late_is_a_column(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n' * 2000 + '{"text": "b", "label": 1}\n')
    *_, before, last = open_table(tmp_path / "a.jsonl", is_header=is_header).read_rows([0, 1], optional=[1])
    assert (before, last) == ((2000, ("a", "")), (2001, ("b", "1")))


def test_a_workbook_with_several_tables_needs_the_sheet_option(tmp_path, caplog):
    caplog.set_level("INFO")
    header, path = ("label", "text"), tmp_path / "a.xlsx"
    write_workbook(path, {"Notes": [["Collected in May"]], "Empty": [], "Data": [header, *RECORDS]})
    assert read_table(path) == RECORDS
    assert "reading the sheet 'Data', not 'Notes'" in caplog.text
    for second in [header, ("good", "c")], [("good", "c")]:
        write_workbook(path, {"May": [header, *RECORDS], "June": second})
        with pytest.raises(UserError, match=r"has data in the sheets 'May', 'June'\. Choose one with --sheet"):
            read_table(path)
        assert read_table(path, sheet="june") == read_table(path, sheet="2") == [("good", "c")]
    with pytest.raises(UserError, match="no sheet 'July'"):
        read_table(path, sheet="July")


def test_a_merged_cell_applies_to_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:C2", "Reviews")
        sheet.write_row("B4", ["label", "text"])
        sheet.merge_range("B5:B6", "good")
        sheet.write_column("C5", ["a", "b", "c"])
    table = open_table(tmp_path / "a.xlsx", is_header=is_header)
    assert list(table.read_rows([1, 2])) == [(5, ("good", "a")), (6, ("good", "b")), (7, ("", "c"))]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["4,5", "1.234", "\N{MINUS SIGN}1.234,5", "n/a"], [4.5, 1234, -1234.5, None]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "2.5", "12,34,567"], [1234, 2.5, 1234567]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "１e3", "1\u202f234", "1'234.5"], [1.234, 1000, 1234, 1234.5]),
    ],
)
def test_the_whole_column_decides_the_decimal_separator(texts, expected):
    assert list(map(find_number_format(texts, "a.csv").parse, texts)) == expected


def test_ambiguous_and_mixed_numbers_are_errors():
    with pytest.raises(UserError, match=r"'1,234' may be 1234 or 1\.234\. Pass --decimal-separator"):
        find_number_format(["7", "1,234"], "a.csv")
    assert [find_number_format([], "", separator).parse("1,234") for separator in ".,"] == [1234, 1.234]
    with pytest.raises(UserError, match=r"'1\.5' has a decimal point and '2,5' a decimal comma"):
        find_number_format(["1.5", "2,5"], "a.csv")


def test_a_directory_gives_its_data_files_in_natural_order(tmp_path):
    expected = [tmp_path / name for name in ("b/z.csv", "part-2.csv", "part-10.csv")]
    for path in *expected, *(tmp_path / name for name in (".DS_Store", "README.md", "_SUCCESS", "~$a.xlsx", ".git/a")):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert expand_paths([tmp_path]) == expected
    with pytest.raises(UserError, match=r"z\.csv is given twice"):
        expand_paths([tmp_path, expected[0]])
    with pytest.raises(UserError, match="contains no data files"):
        expand_paths([tmp_path], lambda path: path.suffix == ".tsv")
