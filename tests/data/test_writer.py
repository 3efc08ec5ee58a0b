import csv
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mass.data import parquet_writer
from mass.data.tables import open_table
from mass.data.writer import write_table
from mass.errors import UserError

FORMULAS = ["=1+1", "+a", "-x", "@SUM(A1)", " =1", "\t=1", "-1+1"]
TEXTS = ["-1.5", "-1,5", "+3", "a=b", "{=1}", "<r>a & b</r>", "https://example.org", "007"]


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_delimited_text_has_no_formulas_and_keeps_numbers(tmp_path, suffix, delimiter):
    write_table(path := tmp_path / f"a.{suffix}", ["=name"], [[value] for value in (*FORMULAS, *TEXTS, -1.5, "a\rb")])
    with path.open(newline="") as file:
        actual = [cell for (cell,) in csv.reader(file, delimiter=delimiter)]
    assert actual == ["'=name", *(f"'{text}" for text in FORMULAS), *TEXTS, "-1.5", "a\rb"]


def test_a_workbook_keeps_text_as_text(tmp_path):
    write_table(tmp_path / "a.xlsx", None, [[*FORMULAS, *TEXTS, -1.5, True, 2**60]])
    (cells,) = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [cell.value for cell in cells] == [*FORMULAS, *TEXTS, -1.5, True, str(2**60)]
    assert "f" not in {cell.data_type for cell in cells}


def test_a_csv_table_keeps_its_dialect_and_its_numbers(tmp_path):
    (tmp_path / "a.csv").write_bytes(content := "\ufeffzip;price;text\n007;-1.5;café, 1\n".encode())
    table = open_table(tmp_path / "a.csv", is_header=lambda names: "text" in names)
    for name in "b.csv", "b.xlsx":
        write_table(tmp_path / name, table.raw_column_names, table.read_raw_rows(), like=table)
    assert (tmp_path / "b.csv").read_bytes() == content
    assert list(openpyxl.load_workbook(tmp_path / "b.xlsx").active.values)[1] == ("007", -1.5, "café, 1")


def test_json_records_keep_their_own_keys(tmp_path):
    records = [{"text": "=a", "meta": {"n": 1.0}}, {"text": "\ud83d", "note": None}]
    (tmp_path / "a.json").write_text(json.dumps(records))
    table = open_table(tmp_path / "a.json", is_header=any)
    rows = ([*row, float("nan")] for row in table.read_raw_rows())
    write_table(tmp_path / "b.json", [*table.raw_column_names, "text"], rows)
    assert json.loads((tmp_path / "b.json").read_text()) == [record | {"text_2": None} for record in records]


def test_parquet_types_hold_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_writer, "_BATCH_ROW_COUNT", 1)
    pq.write_table(pa.table({"id": pa.array([1, 2], pa.int8())}), tmp_path / "a.parquet")
    rows = [[1, None, 1, 1, []], [2, "a", 0.5, "b", ["c"]]]
    like = open_table(tmp_path / "a.parquet", is_header=any)
    write_table(tmp_path / "b.parquet", ["id", "late", "widened", "mixed", "list"], rows, like=like)
    written = pq.read_table(tmp_path / "b.parquet")
    assert [list(record.values()) for record in written.to_pylist()] == [[1, None, 1.0, "1", []], rows[1]]
    assert written.schema.field("id").type == pa.int8()


@pytest.mark.parametrize("suffix", ["csv", "json.gz", "parquet", "xlsx"])
def test_a_failure_leaves_the_previous_file(tmp_path, suffix):
    def generate_rows():
        yield ["a"]
        raise UserError("Interrupted.")

    (path := tmp_path / f"a.{suffix}").write_text("previous")
    with pytest.raises(UserError, match="Interrupted"):
        write_table(path, ["text"], generate_rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_a_text_that_exceeds_a_cell_is_not_truncated(tmp_path):
    with pytest.raises(UserError, match="row 2 has a text of 40,000 characters"):
        write_table(tmp_path / "a.xlsx", ["text"], [["a" * 40_000]])
