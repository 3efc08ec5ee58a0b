"""One table gives the same data directory, whichever standard writer saves it."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from preparing import prepare_fixture, read_files, read_lines  # noqa: F401

WORDS = [
    "rain",
    "Zoë",
    "北京",
    "👩‍🌾",
    "it's",
    '"so"',
    '5"',
    "a,b",
    "c;d",
    "x|y",
    "\\",
    "\n",
    "\t",
    "<mask>",
    "1.0",
    "NA",
]
LABELS = ["good", "Food, drink", '"Top" pick', "好"]


def generate_columns(kind, rng, row_count=24):
    def generate_texts():
        return [" ".join([f"w{index}", *rng.choice(WORDS, rng.integers(5)), "end"]) for index in range(row_count)]

    def choose(values):
        return [values[index] for index in rng.permutation(row_count) % len(values)]

    columns = {
        "lines": lambda: {"text": generate_texts()},
        "docs": lambda: {"text": [f"First {text}. Second one." for text in generate_texts()]},
        "pairs": lambda: {"source": generate_texts(), "target": generate_texts()},
        "labelled": lambda: {
            "text": generate_texts(),
            "label": choose([LABELS, [0, 1, 2], [0.0, 1.0], [True, False]][rng.integers(4)]),
        },
        "scored": lambda: {
            "text_a": generate_texts(),
            "text_b": generate_texts(),
            "score": choose([-2.0, 0.25, 1234.5, 7.0]),
        },
        "multilabel": lambda: {"text": generate_texts(), "labels": choose([LABELS[:2], LABELS[1:], LABELS[:1], []])},
        "choices": lambda: (
            {name: generate_texts() for name in ("context", "choice0", "choice1")} | {"label": choose([0, 1])}
        ),
    }[kind]() | {"id": list(range(row_count))}
    return {name: columns[name] for name in map(str, rng.permutation(list(columns)))}


def write_every_format(columns):
    """Yield the name of each file that has been written, and the flags that it needs."""
    frame, names, rows = pd.DataFrame(columns), list(columns), list(zip(*columns.values(), strict=True))
    records = [dict(zip(names, row, strict=True)) for row in rows]
    flat_rows = [[str(cell) if isinstance(cell, list) else cell for cell in row] for row in rows]
    dialects = [("excel", ",", csv.QUOTE_MINIMAL), ("unix", ";", csv.QUOTE_ALL), ("excel", "\t", csv.QUOTE_NONNUMERIC)]
    for (dialect, delimiter, quoting), encoding in zip(dialects, ["utf-8-sig", "gb18030", "utf-16"], strict=True):
        with Path(name := "a.tsv" if delimiter == "\t" else "a.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, dialect, delimiter=delimiter, quoting=quoting).writerows([names, *rows])
        yield name, "--encoding gb18030" * (encoding == "gb18030")
    Path("a.JSONL.GZ").write_bytes(gzip.compress("".join(f"{json.dumps(record)}\n" for record in records).encode()))
    Path("a.json").write_text(json.dumps(records, indent=2, ensure_ascii=False), "utf-8")
    frame.to_csv("pandas.csv")
    frame.to_csv("decimal.csv", sep=";", decimal=",", index=False)
    frame.to_csv("pandas.tsv", sep="\t", index=False)
    frame.to_json("pandas.jsonl", orient="records", lines=True)
    frame.to_parquet("pandas.parquet")
    frame.to_excel("pandas.xlsx", engine="openpyxl")
    pa.parquet.write_table(pa.table(columns), "arrow.parquet", row_group_size=5)
    pa.csv.write_csv(pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in flat_rows]), "arrow.csv")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Data")
    for row in [["Export"], [], names, *flat_rows]:
        sheet.append(row)
    workbook.save("title.xlsx")
    yield "title.xlsx", "--sheet Data"
    for name in "a.JSONL.GZ", "a.json", "decimal.csv", *Path().glob("pandas.*"), *Path().glob("arrow.*"):
        yield name, ""
    Path("parts").mkdir()
    frame[:10].to_csv("parts/part-2.csv", index=False)
    frame[10:][names[::-1]].to_parquet("parts/part-10.parquet")
    yield "parts", ""


def read_directory(data):
    files = read_files(data.path)
    manifest = json.loads(files.pop("mass.json"))
    del manifest["header"]  # pandas adds its index
    return files, manifest


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *(("labelled", seed) for seed in range(6)),
        *zip(["lines", "docs", "pairs", "scored", "multilabel", "choices"], range(6), strict=True),
    ],
)
def test_every_format_gives_the_same_data_directory(prepare, kind, seed):
    columns, expected = generate_columns(kind, np.random.default_rng(seed)), None
    for name, flags in write_every_format(columns):
        data = prepare(f"{kind} --train {name} {flags}")
        expected = expected or read_directory(data)
        assert read_directory(data) == expected, name
    if kind in ("lines", "labelled", "multilabel"):
        assert set(read_lines(data)) < {" ".join(text.split()) for text in columns["text"]}
