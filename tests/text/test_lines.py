import gzip

import pytest

from mass.errors import UserError
from mass.text.lines import read_lines


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("red\rbus\nblue car\n", ["red\rbus", "blue car"]),
        ("a\r\n\r\nb\r\n", ["a", "", "b"]),
        ("a\nb\u2028c\u2029d\x85e\x0bf\x0cg\nh\n", ["a", "b\u2028c\u2029d\x85e\x0bf\x0cg", "h"]),
        ("\ufeffa\nb", ["a", "b"]),
        ("a\n\n", ["a", ""]),
        ("a\r\r\nb\r", ["a", "b"]),
        ("a\r\rb\r", ["a", "", "b"]),
        ("", []),
        ("\ufeff", []),
    ],
)
@pytest.mark.parametrize(("name", "pack"), [("text", bytes), ("text.gz", gzip.compress)])
def test_only_a_line_feed_ends_a_line_unless_there_is_none(tmp_path, content, lines, name, pack):
    (tmp_path / name).write_bytes(pack(content.encode()))
    assert list(read_lines(tmp_path / name)) == lines


def test_lines_and_characters_that_straddle_blocks_stay_whole(tmp_path):
    lines = [f"第{number}行" for number in range(200_000)]
    (tmp_path / "text").write_bytes("\r\n".join(lines).encode())
    assert list(read_lines(tmp_path / "text")) == lines


@pytest.mark.parametrize("good_lines", [2, 300_000])
def test_invalid_utf8_is_reported_with_its_line(tmp_path, good_lines):
    (tmp_path / "text").write_bytes(b"fine\n" * good_lines + "café\n".encode("latin-1"))
    with pytest.raises(UserError, match=rf"text, line {good_lines + 1}: byte 0xe9 is not valid UTF-8"):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("content", [b"plain text\n", gzip.compress(b"some text\n", mtime=0)[:-6]])
def test_a_broken_gzip_file_is_named(tmp_path, content):
    (tmp_path / "text.gz").write_bytes(content)
    with pytest.raises(UserError, match=r"text\.gz is not a complete gzip file"):
        list(read_lines(tmp_path / "text.gz"))
