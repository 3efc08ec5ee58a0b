"""One random table, written by the standard writer of every format and dialect, gives the same cells."""

import csv
import datetime
import gzip
import json
import random
import re

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mass.data.tables import open_table
from mass.data.writer import write_table
from mass.text import lines

FRAGMENTS = ["rain", "Zoë", "北京", "👩‍🌾", *" \t\"',;|\\\n[{", "\r\n", "\u2028", "<mask>", "1", "null"]
NAMES = ("id", "label", "text", "score", "day")


def is_header(names):
    return "text" in names or "label" in names


def generate_rows(rng):
    return [
        (
            index,
            rng.choice(["good", "so bad", "a, b"]),
            rng.choice("x\"' ") + "".join(rng.choices(FRAGMENTS, k=rng.randrange(8))) + ".",
            rng.choice([None, rng.randrange(-99, 99) + 0.25]),
            datetime.date(2024, 1, rng.randrange(1, 29)),
        )
        for index in range(30)
    ]


def write_formats(directory, rows, rng):
    frame = pd.DataFrame(rows, columns=NAMES)
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    for index, (suffix, delimiter) in enumerate([*(("csv", mark) for mark in ",;\t|"), ("tsv", "\t"), ("TXT", "\t")]):
        for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC:
            encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
            with (directory / f"{index}-{quoting}.{suffix}").open("w", encoding=encoding, newline="") as file:
                terminator = rng.choice(["\n", "\r\n"])
                csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=terminator).writerows(
                    [NAMES, *rows]
                )
    frame.to_csv(directory / "index.csv")
    frame.to_csv(directory / "index.tsv.gz", sep="\t")
    frame.sample(frac=1, random_state=0).sort_index().set_axis(frame.index * 2 % 31).to_parquet(
        directory / "index.parquet"
    )
    frame.to_excel(directory / "index.xlsx", startrow=2, startcol=1, engine="xlsxwriter")
    text_frame = frame.astype({"day": str})
    for orient in "records", "columns", "split", "table":
        text_frame.to_json(directory / f"{orient}.json", orient=orient, index=None if orient != "table" else False)
    text_frame.to_json(directory / "pandas.jsonl", orient="records", lines=True)
    (directory / "lists.json").write_text(
        json.dumps(dict(zip(NAMES, zip(*rows, strict=True), strict=True)), default=str)
    )
    (directory / "indented.JSON").write_text(json.dumps(records, default=str, indent=2, ensure_ascii=False), "utf-16")
    (directory / "stream.json").write_text("\n".join(json.dumps(record, default=str, indent=1) for record in records))
    content = "".join(json.dumps(record, default=str, ensure_ascii=False) + "\r\n" for record in records).encode()
    (directory / "lines.JSONL.GZ").write_bytes(gzip.compress(content))
    (directory / "lines.txt").write_bytes(content)
    pq.write_table(pa.Table.from_pylist(records), directory / "groups.parquet", row_group_size=7)
    workbook = openpyxl.Workbook()
    for row in NAMES, *rows:
        workbook.active.append(row)
    workbook.save(directory / "openpyxl.xlsx")


def read_cells(path):
    table = open_table(path, is_header=is_header)
    assert tuple(table.column_names[index] for index in table.data_columns) == NAMES, path.name
    return [cells for _, cells in table.read_texts(table.data_columns)]


def render_rows(rows):
    return [tuple("" if value is None else re.sub("[\r\n]+", " ", str(value)) for value in row) for row in rows]


@pytest.mark.parametrize("seed", range(12))
def test_every_format_and_dialect_gives_the_same_cells(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    write_formats(tmp_path, rows := generate_rows(rng), rng)
    if seed % 2:  # so that fields, records and characters cross the boundaries of chunks
        monkeypatch.setattr(lines, "_BLOCK_BYTES", rng.randrange(300, 500))
    paths = list(tmp_path.iterdir())
    assert len(paths) == 34
    for path in paths:
        assert read_cells(path) == render_rows(rows), path.name


@pytest.mark.parametrize("source_suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "json", "parquet", "xlsx"])
def test_raw_rows_are_written_back_unchanged(tmp_path, source_suffix, suffix):
    rows = generate_rows(random.Random(0))
    write_table(source := tmp_path / f"source.{source_suffix}", NAMES, rows)
    table = open_table(source, is_header=is_header)
    write_table(output := tmp_path / f"output.{suffix}", table.raw_column_names, table.read_raw_rows(), like=table)
    assert read_cells(output) == render_rows(rows)
    assert [row[2] for row in open_table(output, is_header=is_header).read_raw_rows()] == [row[2] for row in rows]
