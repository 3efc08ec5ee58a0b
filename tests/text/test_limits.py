"""The limits that docs/input.md states."""

import io
import json

import pytest
from harness import ROOT

from mass.errors import UserError
from mass.prepare.multilabel import read_multilabel
from mass.prepare.questions import read_training_questions
from mass.prepare.records import read_labelled
from mass.text import lines
from mass.text.json_values import DEEPEST_NESTING, read_json


def test_the_docs_state_the_limits():
    page = (ROOT / "docs/input.md").read_text("utf-8")
    assert f"| Longest line | {lines.LONGEST_LINE:,} characters" in page
    assert f"| Deepest JSON | {DEEPEST_NESTING} levels" in page


@pytest.mark.parametrize("door", ["file", "pipe"])
def test_reading_stops_soon_after_a_line_passes_the_limit(tmp_path, monkeypatch, door):
    monkeypatch.setattr(lines, "LONGEST_LINE", limit := 1 << 21)
    (tmp_path / "text").write_bytes(b"a\n" + b"b" * limit + b"\nc\n" + b"d" * 5 * limit)
    found = []
    with (tmp_path / "text").open("rb") as file:
        blocks = lines.arriving_lines(file.fileno(), "text") if door == "pipe" else [lines.decode_lines(file, "text")]
        with pytest.raises(UserError, match="text, line 4 is longer than the limit of 2,097,152 characters"):
            found.extend(len(line) for block in blocks for line in block)
        assert file.raw.tell() < 3 * limit
    assert found == [1, limit, 1][: max(len(found), 2)]


def test_a_line_just_over_the_limit_is_refused_among_short_ones(monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 4)
    monkeypatch.setattr(lines, "_SMALL_BLOCK_BYTES", 3)
    with pytest.raises(UserError, match="line 3 is longer"):
        list(lines.decode_lines(io.BytesIO(b"a\nbbbb\nccccc\nd\n"), "text"))


def test_a_json_file_may_be_one_longer_line(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 4)
    qas = [{"question": "Who?", "answers": [{"text": "Ada"}]}]
    (tmp_path / "a.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": "Ada", "qas": qas}]}]}))
    assert read_training_questions(tmp_path / "a.json")[0].place == (0, 3)


def nested(depth):
    """Brackets inside a text do not count."""
    return f'{{"label": 1, "text": "{"[" * 999}", "note": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'


def test_json_may_be_nested_up_to_the_limit(tmp_path):
    (tmp_path / "a.jsonl").write_text(nested(DEEPEST_NESTING))
    assert [record.label for record in read_labelled(tmp_path / "a.jsonl")] == ["1"]


@pytest.mark.parametrize("depth", [DEEPEST_NESTING + 1, 1_000_000])
@pytest.mark.parametrize("read", [read_labelled, read_training_questions, read_json])
def test_deeper_json_is_refused(tmp_path, read, depth):
    (tmp_path / "a.json").write_text("\n" + nested(depth))
    with pytest.raises(UserError, match=r"a\.json(, line 2)?: the JSON is nested more than 200 levels"):
        list(read(tmp_path / "a.json"))


@pytest.mark.parametrize("cell", ["[" * 999 + "]" * 999, f"[{'-' * 99_999}1]"], ids=["brackets", "signs"])
def test_a_deeply_nested_list_of_labels_is_refused(tmp_path, cell):
    (tmp_path / "a.tsv").write_text(f"text\tlabels\na\t{cell}\n")
    with pytest.raises(UserError, match=r"line 2: .* is not a list of labels"):
        list(read_multilabel(tmp_path / "a.tsv"))
