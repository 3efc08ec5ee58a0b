import pytest

from mass.errors import UserError
from mass.store.labels import read_numbers
from mass.text.numbers import parse_number


@pytest.mark.parametrize(
    "text", ["1", "-2.5", "+.5e-3", "7.", " 3\t", "", ".", "1e", "e1", "1-2", "1e39", "1e999", "nan", "inf", "1_0", "٣"]
)
def test_a_file_of_numbers_is_as_strict_as_one_number(tmp_path, text):
    (tmp_path / "numbers").write_text(f"0.25\n{text}\n", encoding="utf-8")
    if (number := parse_number(text)) is None:
        with pytest.raises(UserError, match="line 2: expected one number"):
            read_numbers(tmp_path / "numbers")
    else:
        assert read_numbers(tmp_path / "numbers").tolist() == [0.25, number]


def test_a_mistake_is_found_at_its_line_in_a_large_file(tmp_path):
    (tmp_path / "numbers").write_text("0.123456789012345\n" * 70_000 + "x\n")
    with pytest.raises(UserError, match="line 70,001: expected one number, found 'x'"):
        read_numbers(tmp_path / "numbers")
