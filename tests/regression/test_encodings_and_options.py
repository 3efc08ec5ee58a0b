"""Byte order marks, --encoding, binary input, and options that are given twice."""

import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, command

from mass.cli import main
from mass.data.writer import write_table
from mass.errors import UserError
from mass.text import lines

TEXT = "a small dog\nthe café was awful\n"


def score_file(path, *flags, stdin=TEXT):
    return command("mass", "score", "chrf", "--json", "--ref", path, *flags, stdin=stdin)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_overrides_the_encoding_option(tmp_path, encoding):
    marked, unmarked = f"\ufeff{TEXT}".encode(encoding), TEXT.encode("cp1252")
    for reference, stdin in (marked, unmarked), (unmarked, marked):
        (path := tmp_path / "reference.GZ").write_bytes(gzip.compress(reference))
        assert json.loads(score_file(path, "--encoding=cp1252", stdin=stdin).ok().out)["score"] == 100


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "gb18030"])
def test_characters_and_line_numbers_do_not_depend_on_chunk_boundaries(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 3)
    monkeypatch.setattr(lines, "_SMALL_BLOCK_BYTES", 3)
    (path := tmp_path / "text").write_bytes(content := "上\u0a0a😀\r\nb\nc".encode(encoding))
    assert list(lines.read_lines(path, "gb18030")) == ["上\u0a0a😀", "b", "c"]
    path.write_bytes(content + b"\x81")
    for read in lines.read_lines, lines.read_line_chunks, lines.read_chunks:
        with pytest.raises(UserError, match="text, line 3: byte 0x81 is not valid"):
            list(read(path, "gb18030"))


def test_a_command_that_streams_standard_input_takes_the_encoding():
    for stdin in TEXT.encode("cp1252"), TEXT.encode("utf-16"):
        assert command("mass", "corrupt", "--rate=0", "--encoding=cp1252", stdin=stdin).ok().out == TEXT


def test_another_encoding_is_an_error_that_names_the_line_and_the_option(tmp_path):
    (path := tmp_path / "reference").write_bytes(TEXT.encode("cp1252"))
    message = score_file(path).error()
    assert "reference, line 2: byte 0xe9 is not valid UTF-8" in message
    assert "--encoding" in message
    assert "Unknown encoding 'base64'" in score_file(path, "--encoding=base64").error()
    path.write_bytes(TEXT.encode("utf-16-le"))
    assert "--encoding utf-16-le" in score_file(path).error()
    score_file(path, "--encoding=utf-16-le", stdin=f"\ufeff{TEXT}").ok()


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_binary_file_is_not_mistaken_for_another_encoding(tmp_path, encoding):
    pq.write_table(pa.table({"text": TEXT.splitlines()}), path := tmp_path / "reference.txt")
    assert "is a Parquet file" in score_file(path, "--encoding", encoding).error()
    tokenizer = next((ROOT / "tests/stored/v1/model").glob("*.model"))
    assert "is a binary file such as a model" in score_file(tokenizer, "--encoding", encoding).error()


@pytest.mark.parametrize(
    "arguments",
    [
        "score bleu --ref a --lang de --lang=en",
        "generate model --beam 1 --beam 5",
        "generate model -s de --source-lang en",
        "prepare labelled --train a --out b --label-column x --label-column y",
        "train data --save-dir a --save-dir b",
        "concepts data --hops 1 --hops 2",
    ],
)
def test_an_option_with_two_values_is_an_error(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert "is given twice, as '" in capsys.readouterr().err


def test_an_option_may_be_repeated_with_the_same_value(tmp_path):
    (tmp_path / "reference").write_text(TEXT, "utf-8")
    assert json.loads(score_file(tmp_path, "--lang=en", "--lang", "en").ok().out)["score"] == 100


def test_a_concept_graph_may_be_several_files_in_any_format(tmp_path):
    data = shutil.copytree(ROOT / "tests/stored/zoo-v2/data/lines", tmp_path / "data")
    (tmp_path / "a.csv").write_bytes("IsA,cat,café\n".encode("cp1252"))
    (directory := tmp_path / "more").mkdir()
    write_table(directory / "b.xlsx", ["tail", "head"], [["pet", "dog"]])
    write_table(directory / "c.jsonl", ["relation", "x", "y"], [["IsA", "hen", "bird"]])
    flags = ["--graph", tmp_path / "a.csv", "--graph", directory, "--encoding=cp1252", "--steps=graph", "--overwrite"]
    assert "6 concepts, 3 links" in command("mass", "concepts", data, *flags).ok().out
